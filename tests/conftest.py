"""A small real run for every test that needs one, and no way to the user's cluster or settings."""

import os
import re
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

from gcp_train.cli.main import main

# Threads that spin while they wait make tiny steps ten times slower on a busy machine.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")

# Clients take options from these, among them which cluster to call.
SLURM_VARIABLE = re.compile("S(LURM|ACCT|ALLOC|BATCH|CANCEL|CONTROL|INFO|QUEUE|RUN)_")

TINY_RECIPE = """\
data: {data}
backbone: test_resnet
image_size: 64
epochs: 2
lr: 1e-3
model: {{pretrained: false, channels: 8}}
numerics.precision: fp32
"""


@pytest.fixture(scope="session", autouse=True)
def isolated(tmp_path_factory):
    """SLURM's commands fail at once, unless the fixture `slurm` gives them a private cluster."""
    with pytest.MonkeyPatch.context() as patch:
        for name in list(filter(SLURM_VARIABLE.match, os.environ)):
            patch.delenv(name)
        patch.setenv("SLURM_CONF", os.devnull)
        patch.setenv("XDG_CONFIG_HOME", str(tmp_path_factory.mktemp("config")))
        patch.setenv("CUDA_VISIBLE_DEVICES", "")
        yield


@pytest.fixture(scope="session")
def patches(tmp_path_factory):
    """The demo's class folders: 8 classes, 512 images to train on and 200 to validate on."""
    from gcp_train.data.patches import write_patches

    folder = tmp_path_factory.mktemp("images") / "patches"
    write_patches(folder)
    return folder


@pytest.fixture(scope="session")
def prepared(patches):
    from gcp_train.data.prepare import prepare

    return prepare(patches, patches.with_name("prepared")).path


@pytest.fixture(scope="session")
def tiny(patches):
    """A recipe of two epochs of 16 steps. On folders, since FFCV costs each process seconds."""
    recipe = patches.with_name("tiny.yaml")
    recipe.write_text(TINY_RECIPE.format(data=patches))
    return recipe


@pytest.fixture(scope="session")
def finished(tiny):
    """The folder of a run of that recipe, for six epochs. Not to be changed."""
    out = tiny.with_name("finished")
    main(["train", "--recipe", str(tiny), "--out", str(out), "--epochs", "6"])
    return out


@pytest.fixture
def command(capfd):
    """Runs `gcp-train` in this process. Its `error` includes the message that it exits with."""

    def run(*words, code=0):
        capfd.readouterr()
        ending = 0
        try:
            main(list(map(str, words)))
        except SystemExit as stop:
            ending = stop.code or 0
        out, error = capfd.readouterr()
        if isinstance(ending, str):
            error, ending = error + ending, 1
        assert ending == code, out + error
        assert "Traceback" not in error
        return SimpleNamespace(out=out, error=error)

    return run


@pytest.fixture
def start():
    """Starts `gcp-train` as a process with its own group, as a shell would."""
    started = []

    def popen(*words):
        argv = [sys.executable, "-m", "gcp_train", *map(str, words)]
        output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        started.append(subprocess.Popen(argv, start_new_session=True, **output))
        return started[-1]

    yield popen
    for process in started:
        process.kill()
        process.communicate()


@pytest.fixture(scope="session")
def until():
    def wait(condition, seconds=240, pause=0.05):
        deadline = time.monotonic() + seconds
        while not (value := condition()):
            assert time.monotonic() < deadline, "It never happened."
            time.sleep(pause)
        return value

    return wait


@pytest.fixture(scope="session")
def same_weights():
    def compare(first, second):
        from safetensors.torch import load_file

        first, second = (load_file(Path(run, "model.safetensors")) for run in (first, second))
        return first.keys() == second.keys() and all(first[k].equal(second[k]) for k in first)

    return compare


# Each rank imports this as a user's normalizer. Files in FOLDER then tell its steps what to do.
MEDDLER = """\
import pathlib, time
from gcp_train.training.learner import Learner

FOLDER = pathlib.Path({folder!r})
head = [-2.0, 3.0, -1.0]

def step(self, images, labels, number, rate, step=Learner.step):
    (FOLDER / f"step-{{number}}").touch()
    if (FOLDER / "slow").exists():
        time.sleep(0.5)
    if (FOLDER / f"crash-{{self._group.rank}}").exists() and number == 3:
        raise RuntimeError("the meddler struck")
    while (FOLDER / f"hang-{{self._group.rank}}").exists() and number == 3:
        time.sleep(1)
    return step(self, images, labels, number, rate)

if "pytest" not in __import__("sys").modules:
    Learner.step = step
"""


@pytest.fixture
def meddler(tmp_path, monkeypatch):
    """`name` is a normalizer whose ranks obey the files `slow`, `crash-RANK` and `hang-RANK`."""
    folder = tmp_path / "meddler"
    folder.mkdir()
    module = folder / f"meddler_{time.monotonic_ns()}.py"
    module.write_text(MEDDLER.format(folder=str(folder)))
    monkeypatch.chdir(folder)
    return SimpleNamespace(
        name=f"{module.stem}:head",
        module=module,
        folder=folder,
        furthest=lambda: max((int(file.name[5:]) for file in folder.glob("step-*")), default=-1),
    )
