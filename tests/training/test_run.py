"""Whole runs on one rank, in this process."""

import json
import os
import shutil
import signal

import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import gcp_train
from gcp_train.files import locked
from gcp_train.results.run_folder import RunFolder
from gcp_train.training.learner import Learner


@pytest.fixture
def train(command, tiny, tmp_path):
    def run(*flags, out="run", code=0):
        return command("train", "--recipe", tiny, "--out", tmp_path / out, *flags, code=code)

    return run


@pytest.fixture
def at_step(monkeypatch):
    """Calls a function once, just before the step of that number."""
    actions, step = {}, Learner.step

    def meddling(self, images, labels, number, rate):
        actions.pop(number, lambda: None)()
        return step(self, images, labels, number, rate)

    monkeypatch.setattr(Learner, "step", meddling)
    return actions.__setitem__


def terminate():
    os.kill(os.getpid(), signal.SIGTERM)


def raising(error):
    def action():
        raise error

    return action


def events(run):
    return EventAccumulator(str(run / "tensorboard")).Reload()


def test_a_run_learns_and_leaves_its_files(finished):
    result = json.loads((finished / "result.json").read_text())
    epochs = [json.loads(line) for line in (finished / "metrics.jsonl").read_text().splitlines()]
    assert (result["status"], result["images"]) == ("finished", 200)
    assert result["top1"] == epochs[-1]["top1"] > 40  # chance is 12.5
    assert [epoch["epoch"] for epoch in epochs] == [1, 2, 3, 4, 5, 6]
    assert all(epoch["images_per_second"] > 0 for epoch in epochs)
    assert torch.load(finished / "checkpoint.pt", weights_only=True)["step"] == 96
    assert "torch" in json.loads((finished / "environment.json").read_text())["libraries"]


def test_tensorboard_has_curves_settings_and_the_spectrum(finished):
    shown = events(finished)
    curves = "loss", "lr", "images_per_second", "data_wait_seconds_per_step"
    assert {"validation/top1", *(f"train/{name}" for name in curves)} <= {*shown.Tags()["scalars"]}
    assert shown.Tags()["histograms"] == ["covariance/log10_spectrum"]
    assert shown.PluginTagToContent("hparams")


def test_a_runs_config_repeats_it(command, finished, tmp_path, same_weights):
    command("train", "--recipe", finished / "config.yaml", "--out", tmp_path)
    assert same_weights(finished, tmp_path)


def test_a_runs_config_gives_another_head_its_own_defaults(finished):
    other = gcp_train.from_recipe(finished / "config.yaml", normalizer="gap")
    assert (other.head_lr_factor, other.degree, other.epochs) == (300, None, 6)


def test_the_seed_matters(train, tmp_path, same_weights):
    train("--epochs", 1, out="first")
    train("--epochs", 1, "--seed", 1, out="second")
    assert not same_weights(tmp_path / "first", tmp_path / "second")


def test_a_finished_run_is_left_alone(train, finished, tmp_path):
    shutil.copytree(finished, tmp_path / "run")
    before = {file: file.stat().st_mtime_ns for file in (tmp_path / "run").glob("[a-z]*")}
    assert "on 200 images" in train("--epochs", 6).out
    assert before == {file: file.stat().st_mtime_ns for file in before}


@pytest.mark.parametrize(
    "flags",
    [
        "--numerics.precision bf16 --optimizer.ema 0.9 --augment.label-smoothing 0.1",
        "--optimizer.name sgd --optimizer.clip 1 --execution.accumulate 2 --normalizer dropcov",
        "--schedule.frozen-epochs 1 --image-size 96 --schedule.start-size 64 --normalizer gap",
        "--numerics.precision fp16 --normalizer pcm --head.blocks spdnet:4,gyro",
    ],
)
def test_a_resume_is_exact(train, at_step, tmp_path, same_weights, flags):
    train(*flags.split(), out="undisturbed")
    for step in 4, 14, 20:  # 14 stops it between an epoch's last step and its validation
        at_step(step, terminate)
        assert "resumes" in train(*flags.split(), code=130).out
    train(*flags.split())
    assert same_weights(tmp_path / "undisturbed", tmp_path / "run")
    first, second = (RunFolder(tmp_path / name).metrics() for name in ("undisturbed", "run"))
    assert [each["loss"] for each in first] == pytest.approx([each["loss"] for each in second])


def test_a_damaged_checkpoint_falls_back_and_no_step_shows_twice(
    train, at_step, finished, tmp_path, same_weights
):
    at_step(40, terminate)
    train("--epochs", 6, code=130)
    checkpoint = tmp_path / "run" / "checkpoint.pt"
    content = bytearray(checkpoint.read_bytes())
    content[len(content) // 2 : len(content) // 2 + 4096] = bytes([1]) * 4096
    checkpoint.write_bytes(content)

    said = train("--epochs", 6).out
    assert "checkpoint.pt is damaged" in said
    assert "Resuming at step 32" in said
    assert same_weights(finished, tmp_path / "run")
    assert [each["epoch"] for each in RunFolder(tmp_path / "run").metrics()] == [1, 2, 3, 4, 5, 6]
    for tag in "train/loss", "validation/top1":
        resumed, whole = (events(run).Scalars(tag) for run in (tmp_path / "run", finished))
        assert [event.step for event in resumed] == [event.step for event in whole]


def test_with_no_whole_checkpoint_nothing_starts_over(train, at_step, tmp_path):
    at_step(2, terminate)
    train(code=130)
    (tmp_path / "run" / "checkpoint.pt").write_bytes(b"")
    assert "No checkpoint" in train(code=2).error


def test_a_full_disk_leaves_the_last_checkpoint(train, at_step, finished, tmp_path, same_weights):
    at_step(30, lambda: (tmp_path / "run" / ".checkpoint.pt.partial").symlink_to("/dev/full"))
    assert "no room left" in train("--epochs", 6, code=2).error
    (tmp_path / "run" / ".config.yaml.partial").symlink_to("/dev/full")
    assert "no room left" in train("--epochs", 6, code=1).error
    assert torch.load(tmp_path / "run" / "checkpoint.pt")["step"] == 16
    train("--epochs", 6)
    assert same_weights(finished, tmp_path / "run")


def test_the_timer_saves_in_mid_epoch(train, at_step, tmp_path):
    at_step(9, raising(RuntimeError("a fault")))
    assert "a fault" in train("--execution.checkpoint-minutes", 1e-6, code=1).error
    assert 0 < torch.load(tmp_path / "run" / "checkpoint.pt")["step"] <= 9


def test_divergence_is_a_result_and_is_never_saved(train, tmp_path):
    assert "diverged" in train("--lr", 1e30, "--optimizer.name", "sgd", code=3).error
    assert RunFolder(tmp_path / "run").read("result")["status"] == "diverged"
    assert not list((tmp_path / "run").glob("*.pt")) + list((tmp_path / "run").glob("*.safe*"))


def test_out_of_memory_names_the_setting(train, at_step):
    at_step(1, lambda: torch.empty(1 << 60, dtype=torch.uint8))
    assert "--execution.accumulate 2" in train(code=2).error
    train("--execution.accumulate", 2)


def test_another_experiment_is_refused_with_the_difference(train, finished, prepared, tmp_path):
    shutil.copytree(finished, tmp_path / "run")
    assert "epochs was 6 and is now 2" in train(code=1).error
    assert "data was" in train("--epochs", 6, "--data", prepared, code=1).error
    train("--epochs", 6, "--execution.workers", 2, "--head.eps", 0.1)  # neither is part of it


def test_two_jobs_cannot_share_a_folder(train, tmp_path):
    (tmp_path / "run").mkdir()
    with locked(RunFolder(tmp_path / "run").lock, ""):
        assert "Another job" in train(code=1).error


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--gpus 2", "needs 2 GPU"),
        ("--device cuda", "torch sees 0"),
        ("--processes 3", "does not divide"),
        ("--batch-size 1024", "fewer than one batch"),
        ("--backbone resnet51", "Unknown backbone"),
        ("--normalizer legendr", "Did you mean 'legendre'"),
        ("--data nowhere", "no data at"),
        ("--model.weights nowhere.pt", "does not exist"),
        ("--image-size 32", "one position"),
        ("--epoch 3", "the nearest is --epochs"),
        ("--lr fast", "lr cannot be 'fast'"),
    ],
)
def test_bad_input_is_one_line_and_writes_nothing(train, tmp_path, flags, message):
    error = train(*flags.split(), code=1).error
    assert message in error
    assert len(error.splitlines()) == 1
    assert not (tmp_path / "run").exists()


def test_a_folder_of_other_files_is_refused(train, tmp_path):
    (tmp_path / "run").mkdir()
    (tmp_path / "run" / "thesis.tex").touch()
    assert "neither empty nor a run" in train(code=1).error


def test_python_gets_the_result_of_the_command(tiny, finished, tmp_path, same_weights):
    result = gcp_train.train(gcp_train.from_recipe(tiny, out=tmp_path, epochs=6))
    assert (result.status, result.images, len(result.history)) == ("finished", 200, 6)
    assert result.top1 == RunFolder(finished).read("result")["top1"]
    assert same_weights(result.folder, finished)


def test_python_hears_of_every_other_ending(tiny, at_step, tmp_path):
    def train(out, **changes):
        return gcp_train.train(gcp_train.from_recipe(tiny, out=tmp_path / out, **changes))

    assert train("a", lr=1e30, optimizer={"name": "sgd"}).status == "diverged"
    at_step(1, raising(RuntimeError("a fault")))
    with pytest.raises(RuntimeError, match="a fault"):
        train("b")
    at_step(1, lambda: os.kill(os.getpid(), signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        train("c")
    with pytest.raises(ValueError, match="Did you mean 'epochs'"):
        train("d", epoch=3)
