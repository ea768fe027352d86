from itertools import count

import pytest

from gcp_train.cli.main import main
from gcp_train.results.run_folder import RunFolder
from gcp_train.settings.experiment import run_config
from gcp_train.settings.schema import Settings


@pytest.fixture
def add_run(tmp_path):
    """Writes a run below `tmp_path`. `outcome` is its top-1, a failure's status, or None."""
    numbers = count()

    def add(outcome, name=None, data="birds", fingerprint=None, cause="", curve=None, **settings):
        folder = RunFolder(tmp_path / (name or f"run-{next(numbers):03}"))
        folder.path.mkdir(parents=True)
        inputs = {
            "data_name": data,
            "data_fingerprint": fingerprint or data.encode().hex(),
            "weights_sha256": settings.get("backbone", "resnet").encode().hex(),
        }
        folder.write_config(run_config(Settings(**settings), inputs))
        if isinstance(outcome, str):
            folder.write("result", {"status": outcome, "cause": cause})
        elif outcome is not None:
            measures = {"top1": outcome, "top5": 95.0, "images": 500, "training_seconds": 600}
            folder.write("result", {"status": "finished", **measures})
            curve = curve or [outcome / 2, outcome]
        if curve:
            epochs = enumerate(curve, 1)
            folder.write_metrics([{"epoch": e, "top1": v, "loss": 5 - v / 20} for e, v in epochs])
        return folder

    return add


@pytest.fixture
def report(tmp_path, capsys):
    """What `gcp-train report` prints for `tmp_path`."""

    def run(*flags):
        main(["report", str(tmp_path), *map(str, flags)])
        return capsys.readouterr().out

    return run
