"""Jobs on a real SLURM of two nodes."""

import csv
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from gcp_train.results.run_folder import find_runs

pytestmark = pytest.mark.usefixtures("slurm")

LAUNCHER = Path(__file__).parents[2] / "launch" / "submit.py"

# Stands in for a container: what it runs sees neither SLURM's commands nor its configuration.
APPTAINER = f"""\
#!/bin/bash
[[ $1 == exec && $2 == --bind && $4 == "my image.sif" ]] || exit 9
shift 4
exec env SLURM_CONF=/dev/null PATH={Path(sys.executable).parent}:/usr/bin "$@"
"""


def slurm_says(*words):
    return subprocess.run(words, check=True, capture_output=True, text=True).stdout.strip()


def queue():
    return slurm_says("squeue", "--noheader", "--format=%i").split()


@pytest.fixture
def profile(tmp_path):
    def write(**values):
        (tmp_path / "profile.yaml").write_text(json.dumps({"cpus_per_rank": 1, **values}))
        return "--cluster", tmp_path / "profile.yaml"

    yield write
    subprocess.run(["scancel", "--me"], check=True)


def test_eight_ranks_on_two_nodes_validate_every_image_once(
    command, tiny, prepared, profile, tmp_path
):
    out = tmp_path / 'it\'s "é" $HOME & `co`'
    flags = "--normalizer", "legendre", "--gpus", "8", "--device", "cpu", "--data", prepared
    flags += "--seeds", "0"
    staged = profile(setup=[f"export DISK={tmp_path}"], stage_to="$DISK/node's disk")
    subprocess.run(
        [sys.executable, LAUNCHER, *flags, "--recipe", tiny, "--out", out, "--wait", *staged],
        check=True,
    )
    [run] = find_runs(out)
    assert (run.read("environment")["ranks"], run.read("environment")["nodes"]) == (8, 2)
    scored = json.loads(command("evaluate", run.path, "--format", "json").out)
    assert (run.read("result")["images"], run.read("result")["top1"]) == (200, scored["top1"])
    assert run.metrics()[-1]["validation_loss"] == pytest.approx(scored["validation_loss"], 1e-5)
    assert len(list(tmp_path.glob("node's disk/*/train.beton"))) == 1
    [report] = out.glob(".jobs/*/*_result.pkl")
    assert "legendre" in report.with_name(report.name.replace("result.pkl", "log.out")).read_text()


def test_preemption_a_requeue_and_a_killed_rank_change_no_bit(
    command, until, tiny, profile, meddler, tmp_path, same_weights
):
    shape = "--gpus", 4, "--device", "cpu", "--seeds", 0, *profile(gpus_per_node=2)
    submit = "submit", "--recipe", tiny, "--epochs", 3, "--normalizer", meddler.name, *shape
    command(*submit, "--out", tmp_path / "calm", "--wait")
    for file in meddler.folder.glob("step-*"):
        file.unlink()

    (meddler.folder / "slow").touch()
    command(*submit, "--out", tmp_path / "rough")
    [run] = find_runs(tmp_path / "rough")
    job = run.read("job")["id"]

    def training_again(attempt):
        until(lambda: run.log(0).exists() and run.log(0).read_text().count("Started") == attempt)
        reached = meddler.furthest()
        until(lambda: meddler.furthest() > reached + 2)

    training_again(1)
    slurm_says("sbatch", "-p", "urgent", "-N2", "--gres=gpu:4", "-o", os.devnull, "--wrap=true")
    training_again(2)
    slurm_says("scancel", "--signal=USR2", job)
    training_again(3)
    os.kill(run.read("environment")["pid"], signal.SIGKILL)
    (meddler.folder / "slow").unlink()
    until(lambda: not queue(), pause=0.5)

    log = run.log(0).read_text()
    assert (log.count("Started"), log.count("and saved"), log.count("Resuming")) == (4, 2, 3)
    assert same_weights(find_runs(tmp_path / "calm")[0].path, run.path)
    assert [epoch["epoch"] for epoch in run.metrics()] == [1, 2, 3]


def test_a_report_shows_every_ending_and_only_the_crash_is_queued_again(
    command, until, tiny, profile, meddler, tmp_path
):
    out = tmp_path / "runs"
    shared = "--recipe", tiny, "--out", out, "--seeds", 0, "--processes", 1, *profile()
    shared += "--optimizer.name", "sgd", "--execution.retries", 1
    (meddler.folder / "crash-0").touch()
    command("submit", *shared, "--normalizer", "legendre", "--lr", 1e30)
    sweep = "submit", *shared, "--normalizer", "gap", meddler.name
    command(*sweep)
    assert "0 of 2 run(s) to do" in command(*sweep).out
    source = meddler.module.read_text()
    meddler.module.write_text("raise SystemExit('Jobs must run the code as it was submitted.')")
    until(lambda: not queue(), pause=0.5)

    rows = csv.DictReader((out / "report.csv").read_text().splitlines())
    endings = {row["normalizer"]: (row["n"], row["diverged"], row["failed"]) for row in rows}
    assert endings == {"gap": tuple("100"), "legendre": tuple("010"), meddler.name: tuple("001")}
    assert "Rank 0: RuntimeError: the meddler struck" in command("status", out).out
    attempts = {run.log(0).read_text().count("Started") for run in find_runs(out)}
    assert attempts == {1, 2}

    meddler.module.write_text(source)
    (meddler.folder / "crash-0").unlink()
    assert "0 of 1" in command("submit", *shared, "--normalizer", "legendre", "--lr", 1e30).out
    assert "1 of 2 run(s) to do" in command(*sweep, "--wait").out
    assert "2 finished" in command("status", out).out


def test_a_container_requeues_and_cancel_stops_only_its_own(
    command, until, tiny, profile, meddler, tmp_path, monkeypatch
):
    (tmp_path / "apptainer").write_text(APPTAINER)
    (tmp_path / "apptainer").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    other = slurm_says("sbatch", "--parsable", "--hold", "--wrap=true")
    (meddler.folder / "slow").touch()
    flags = "--normalizer", meddler.name, "--processes", 1, "--max-concurrent", 1, "--seeds", 0, 1
    cluster = profile(container={"image": "my image.sif"}, stage_to=f"{tmp_path}/new")
    monkeypatch.setenv("SBATCH_PARTITION", "missing")
    command("submit", "--recipe", tiny, "--out", tmp_path / "runs", *flags, *cluster)
    until(lambda: meddler.furthest() >= 0)
    assert "1 running, 1 queued" in command("status", tmp_path / "runs").out

    assert (tmp_path / "new").is_dir()

    first, second = find_runs(tmp_path / "runs")
    command("cancel", second.path)
    slurm_says("scancel", "--signal=USR2", first.read("job")["id"])
    until(lambda: "Resuming" in first.log(0).read_text())
    assert "Cancelled 1 run" in command("cancel", tmp_path / "runs").out
    until(lambda: queue() == [other], pause=0.5)
    assert first.log(0).read_text().count("and saved") == 2
    assert "2 stopped" in command("status", tmp_path / "runs").out


@pytest.mark.parametrize(
    ("flags", "values", "message"),
    [
        (["--gpus", 16], {}, "needs 4 node(s) with 4 GPUs each, and the partition has 2"),
        ([], {"partition": "mian"}, "no partition 'mian'"),
        ([], {"gpu_type": "h100"}, "no h100 GPUs"),
        ([], {"memory_gb_per_rank": 999}, "sbatch failed"),
    ],
)
def test_what_slurm_cannot_run_is_not_queued(
    command, tiny, profile, tmp_path, flags, values, message
):
    submit = "submit", "--recipe", tiny, "--out", tmp_path / "runs", *flags, *profile(**values)
    assert message in command(*submit, code=1).error
    assert not (tmp_path / "runs").exists()


def test_the_doctor_sees_the_cluster_and_a_changed_byte(command, prepared, tmp_path):
    copy = shutil.copytree(prepared, tmp_path / "copy")
    with (copy / "val.beton").open("r+b") as file:
        file.seek(-100, os.SEEK_END)
        file.write(b"\xff\xff")
    lines = command("doctor", "--data", prepared, copy, code=1).out.splitlines()
    assert "2 node(s) with 8 GPU(s)" in lines[1]
    assert [line.split()[0] for line in (lines[3], *lines[-2:])] == ["ok", "ok", "FIX"]
