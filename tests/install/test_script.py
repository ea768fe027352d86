"""What the script decides to install. CI runs it for real; here its tools only keep a record."""

import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
REAL = ("bash", "cat", "cksum", "cp", "dirname", "env", "grep", "ln", "mkdir", "tee", "true")
STAND_INS = {
    "apt-get": "",
    "pkg-config": "",
    "sbatch": "",
    "id": "echo 1000",
    "sudo": '[ -z "$NO_ROOT" ] && "$@"',
    "dpkg-query": 'case " $MISSING " in *" $4 "*) exit 1;; esac; echo installed',
    "pip": """case "$*" in
        freeze) cat "$HOME/ffcv";;
        *ffcv==*) echo "$5" >"$HOME/ffcv"; [ -z "$NO_COMPILER" ];;
    esac""",
    "python3": """case "$*" in
        *version_info*) echo "${OLD_PYTHON:-3.12}"; [ -z "$OLD_PYTHON" ];;
        *ensurepip*) case "$MISSING" in *-venv*) exit 1;; esac;;
        *sysconfig*) echo "$HOME";;
        *ffcv*) [ -z "$NO_COMPILER" ];;
        "-m venv .venv") mkdir -p .venv/bin; ln -s "$0" .venv/bin/python; cp "$PATH/pip" .venv/bin;;
    esac""",
}


@pytest.fixture
def checkout(tmp_path):
    folder = tmp_path / "my checkout"
    shutil.copytree(ROOT / "scripts", folder / "scripts")
    shutil.copy(ROOT / "pyproject.toml", folder)
    return folder


@pytest.fixture
def install(tmp_path, checkout):
    """Runs the script as a user, and returns the process and the calls that it made."""
    tools, calls = tmp_path / "bin", tmp_path / "calls"
    tools.mkdir()
    (tmp_path / "Python.h").touch()
    for name in REAL:
        (tools / name).symlink_to(shutil.which(name))
    for name, body in STAND_INS.items():
        record = f'#!/bin/sh\nPATH="{tools}"\necho "{name} $*" >>"{calls}"\n'
        (tools / name).write_text(record + body)
        (tools / name).chmod(0o755)

    def run(*flags, **machine):
        calls.write_text("")
        env = {"PATH": tools, "HOME": tmp_path, **machine}
        command = [checkout / "scripts/install", *flags]
        return subprocess.run(command, env=env, capture_output=True, text=True), calls.read_text()

    return run


def test_only_missing_packages_are_installed(install):
    done, calls = install(MISSING="g++ python3.12-venv")
    assert done.returncode == 0, done.stderr
    assert "--no-remove g++ python3.12-venv\n" in calls


def test_a_complete_machine_needs_no_root_and_a_second_run_no_pip(install, checkout):
    done, calls = install("--tests", NO_ROOT="1")
    assert done.returncode == 0, done.stderr
    assert "sudo" not in calls
    assert "pip install -e .[dev]" in calls
    assert "ffcv==1.0.2" in calls
    assert "pip install" not in install("--tests")[1] + install()[1]

    with (checkout / "pyproject.toml").open("a") as file:
        file.write("# changed\n")
    _, calls = install()
    assert "pip install -e ." in calls
    assert "ffcv==" not in calls


def test_an_existing_slurm_is_left_alone(install):
    done, calls = install("--tests", MISSING="slurmctld slurmd slurm-client munge")
    assert done.returncode == 0, done.stderr
    assert "sudo" not in calls


def test_a_failed_build_is_tried_again(install):
    assert install(NO_COMPILER="1")[0].returncode != 0
    assert "pip install" in install()[1]


@pytest.mark.parametrize(
    ("machine", "cause"),
    [
        ({"OLD_PYTHON": "3.10"}, "needs Python 3.11 or later, and python3 is 3.10"),
        ({"MISSING": "g++", "NO_ROOT": "1"}, "takes root"),
    ],
)
def test_a_machine_that_cannot_do_it_is_sent_to_conda(install, checkout, machine, cause):
    done, calls = install(**machine)
    assert done.returncode == 1
    assert cause in done.stderr
    assert "environment.yml" in done.stderr
    assert "apt-get" not in calls
    assert not (checkout / ".venv").exists()


def test_the_conda_route_never_asks_the_system(install, checkout, tmp_path):
    (checkout / ".conda/bin").mkdir(parents=True)
    shutil.copy(tmp_path / "bin/python3", checkout / ".conda/bin/python")
    done, calls = install("--tests", MISSING="g++")
    assert done.returncode == 0, done.stderr
    assert "dpkg-query" not in calls
    assert (checkout / ".venv/bin/python").samefile(checkout / ".conda/bin/python")
