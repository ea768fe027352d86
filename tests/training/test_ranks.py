"""Runs of real processes on this machine."""

import os
import random
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from gcp_train.results.run_folder import RunFolder

# With these, nothing depends on which images share a rank.
RANK_FREE = "--model.freeze-batch-norm", "--schedule.frozen-epochs", 1, "--lr", 1e-4
KILLS = int(os.environ.get("GCP_TRAIN_TEST_KILLS", 4))


def losses(run):
    return [epoch["loss"] for epoch in RunFolder(run).metrics()]


def listening_addresses(group):
    """Of the processes in a process group, in /proc's hexadecimal."""
    sockets = set()
    for process in Path("/proc").glob("[0-9]*"):
        try:
            if os.getpgid(int(process.name)) == group:
                sockets |= {link.readlink().name for link in (process / "fd").iterdir()}
        except OSError:
            continue
    rows = [
        line.split() for f in Path("/proc/net").glob("tcp*") for line in f.read_text().split("\n")
    ]
    rows = [row for row in rows if len(row) > 9 and row[3] == "0A"]
    return {row[1].split(":")[0] for row in rows if f"socket:[{row[9]}]" in sockets}


def test_ranks_do_not_change_the_losses_even_in_mid_run(
    command, start, until, tiny, meddler, tmp_path
):
    train = "train", "--recipe", tiny, "--normalizer", meddler.name, *RANK_FREE
    command(*train, "--out", tmp_path / "one")
    command(*train, "--out", tmp_path / "two", "--processes", 2, "--execution.accumulate", 2)
    assert losses(tmp_path / "two") == pytest.approx(losses(tmp_path / "one"), rel=1e-5)

    for file in meddler.folder.glob("step-*"):
        file.unlink()
    (meddler.folder / "slow").touch()
    process = start(*train, "--out", tmp_path / "mixed", "--processes", 2)
    until(lambda: meddler.furthest() >= 2)
    assert listening_addresses(process.pid) == {"0100007F"}
    os.killpg(process.pid, signal.SIGINT)  # Ctrl-C
    assert process.wait() == 130
    assert "Resuming at step" in command(*train, "--out", tmp_path / "mixed").out
    assert losses(tmp_path / "mixed") == pytest.approx(losses(tmp_path / "one"), rel=1e-5)


def test_torchrun_starts_the_ranks(tiny, tmp_path):
    torchrun = sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"
    # Its own store would listen on every interface, so a file serves for the meeting.
    meeting = (
        "--rdzv-backend=c10d",
        f"--rdzv-endpoint={tmp_path}/meeting",
        "--rdzv-conf=store_type=file",
    )
    train = "-m", "gcp_train", "train", "--recipe", tiny, "--out", tmp_path / "run"
    subprocess.run([*torchrun, *meeting, "--local-addr=127.0.0.1", *train], check=True)
    folder = RunFolder(tmp_path / "run")
    assert (folder.read("environment")["ranks"], folder.read("result")["images"]) == (2, 200)


def test_kills_at_random_moments_change_nothing(
    command, start, until, tiny, tmp_path, same_weights
):
    train = "train", "--recipe", tiny, "--epochs", KILLS, "--execution.checkpoint-minutes", 1e-3
    command(*train, "--out", tmp_path / "undisturbed")
    run, generator, torn = tmp_path / "run", random.Random(0), 0
    scratch = run / ".checkpoint.pt.partial"
    for kill in range(KILLS):
        (run / "progress.json").unlink(missing_ok=True)
        process = start(*train, "--out", run)
        until((run / "progress.json").exists, pause=0.005)
        if kill % 2:
            began = time.time_ns()
            until(lambda since=began: modified(scratch) > since, pause=0)
        else:
            time.sleep(generator.uniform(0, 0.4))
        process.kill()
        assert process.wait() == -signal.SIGKILL
        torn += scratch.exists()
    assert torn
    command(*train, "--out", run)
    assert same_weights(tmp_path / "undisturbed", run)


def modified(file):
    try:
        return file.stat().st_mtime_ns
    except FileNotFoundError:
        return 0


@pytest.mark.parametrize(
    ("fault", "flags", "cause"),
    [
        ("crash-1", [], "Rank 1: RuntimeError: the meddler struck"),
        ("hang-1", ["--execution.hang-minutes", 0.1], "Rank [01] (made no progress|hung)"),
    ],
)
def test_one_ranks_fault_ends_all(command, tiny, meddler, tmp_path, fault, flags, cause):
    (meddler.folder / fault).touch()
    train = "train", "--recipe", tiny, "--normalizer", meddler.name, "--processes", 2, *flags
    assert re.search(cause, command(*train, "--out", tmp_path / "run", code=1).error)
    assert re.search(f"failed .*{cause}", command("status", tmp_path / "run").out)
