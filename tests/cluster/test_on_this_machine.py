import os
import signal

import torch

from gcp_train import Settings
from gcp_train.cluster.on_this_machine import slots
from gcp_train.results.run_folder import find_runs


def test_ctrl_c_saves_and_the_same_command_finishes(command, start, until, tiny, meddler, tmp_path):
    out = tmp_path / "runs"
    submit = "submit", "--recipe", tiny, "--out", out, "--normalizer", meddler.name, "--seeds"
    (meddler.folder / "slow").touch()
    process = start(*submit, 0, 1)
    until(lambda: meddler.furthest() >= 1)
    assert "1 running, 1 queued" in command("status", out).out
    os.killpg(process.pid, signal.SIGINT)
    assert process.wait() == 1
    assert "2 stopped" in command("status", out).out

    (meddler.folder / "slow").unlink()
    assert "(n=1, 1 missing)" in command(*submit, 0).out
    assert "Resuming at step" in find_runs(out)[0].log(0).read_text()


def test_cancel_stops_a_plain_train(command, start, until, tiny, meddler, tmp_path):
    (meddler.folder / "slow").touch()
    process = start(
        "train", "--recipe", tiny, "--out", tmp_path / "r", "--normalizer", meddler.name
    )
    until(lambda: meddler.furthest() >= 0)
    command("cancel", tmp_path / "r")
    assert process.wait() == 130
    assert (tmp_path / "r" / "checkpoint.pt").exists()


def test_runs_share_out_the_visible_gpus(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 5)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1,3,4,6,7")
    assert slots(Settings(gpus=2), None) == ["1,3", "4,6"]
    assert slots(Settings(), 2) == ["1", "3"]
