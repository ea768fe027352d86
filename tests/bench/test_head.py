"""The head benchmark measures what it says. No test here judges a time."""

import json
import subprocess
import sys

import pytest
import torch
from PIL import Image

from gcp_train import CovariancePooling
from gcp_train.bench import head, references
from gcp_train.bench.memory import peak_bytes
from gcp_train.cli.main import main

CPU = torch.device("cpu")
SMALL = [
    "bench",
    "head",
    "--batch-size",
    "2",
    "--channels",
    "8",
    "--positions",
    "4",
    "--rounds",
    "1",
]


@pytest.fixture(autouse=True)
def single_calls(monkeypatch):
    monkeypatch.setattr(head, "_TURN_SECONDS", 1e-9)


@pytest.mark.parametrize(
    ("name", "reference"),
    {
        "legendre": references.legendre_recurrence,
        "isqrt": references.newton_schulz,
        "mln": references.eigh_log,
    }.items(),
)
def test_references_compute_what_our_heads_do(name, reference):
    torch.manual_seed(0)
    maps = torch.randn(2, 8, 4, 4, dtype=torch.float64, requires_grad=True)
    results = [f(maps) for f in (CovariancePooling(name), references.PlainPooling(reference))]
    torch.testing.assert_close(*results)
    torch.testing.assert_close(*(torch.autograd.grad(y.square().sum(), maps) for y in results))


def test_peak_memory_counts_what_is_held_at_once():
    def work():
        for _ in range(3):
            torch.empty(1000) + torch.empty(1000)

    assert peak_bytes(work, CPU) == 3 * 4000


@pytest.mark.parametrize("side", [8, 16])
def test_legendre_needs_at_most_half_the_memory_of_the_recurrence(side, monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 1)  # chunks grow with the threads
    maps = torch.randn(32, 256, side, side, requires_grad=True)
    ours, plain = (
        peak_bytes(lambda f=f: torch.autograd.grad(f(maps).sum(), maps), CPU)
        for f in (CovariancePooling(), references.PlainPooling(references.legendre_recurrence))
    )
    assert ours <= plain / 2


def test_json_and_plot(tmp_path, capsys):
    main([*SMALL, "--format", "json", "--plot", str(tmp_path / "times.png")])
    rows = [row for row in json.loads(capsys.readouterr().out)["rows"] if not row["cuda_graph"]]
    by_name = {(row["name"], row["degree"], row["positions"]): row for row in rows}
    assert {("mln", None, None), ("dropcov", None, 4), ("pade", 10, None)} <= set(by_name)
    ours, plain = by_name["legendre", 6, 4], by_name["plain recurrence", 6, 4]
    if not torch.cuda.is_available():
        ratio = plain["milliseconds"] / ours["milliseconds"]
        assert ours["speedup"]["plain recurrence"] == pytest.approx(ratio)
    assert Image.open(tmp_path / "times.png").width > 1000


def test_runs_with_only_torch_and_numpy():
    absent = ["pydantic", "timm", "ffcv", "rich", "matplotlib", "scipy", "yaml", "PIL", "submitit"]
    code = (
        f"import sys; sys.modules.update(dict.fromkeys({absent}));"
        "import gcp_train.bench.head as head; head._TURN_SECONDS = 1e-9;"
        "import gcp_train.__main__"
    )
    output = subprocess.check_output([sys.executable, "-c", code, *SMALL, "--inference"], text=True)
    assert "vs eigh" in output and "jacobi 8" in output


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--channels 0", "positive whole number"),
        ("--normalizer pade --degree 7", "even"),
        ("--plot times.txt", "png"),
        ("--channels 4096 --batch-size 4096", "Lower"),
    ],
)
def test_bad_flags(flags, message):
    with pytest.raises(SystemExit, match=message):
        main([*SMALL, *flags.split()])
