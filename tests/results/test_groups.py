import json
import shutil

import pytest


@pytest.fixture
def groups(report):
    return lambda: json.loads(report("--format", "json"))


def test_the_deviation_is_the_sample_one(add_run, groups):
    for seed, top1 in enumerate([70.0, 72.0, 77.0]):
        add_run(top1, seed=seed)
    (group,) = groups()
    assert group["normalizer"] == "legendre"
    assert (group["seeds"], group["n"], group["images"]) == ([0, 1, 2], 3, 500)
    assert group["top1_mean"] == 73
    assert group["top1_std"] == pytest.approx(((9 + 1 + 16) / 2) ** 0.5)


def test_one_seed_has_no_deviation_and_the_last_epoch_counts(add_run, groups, report):
    add_run(70.0, curve=[90.0, 70.0])
    assert (groups()[0]["top1_mean"], groups()[0]["top1_std"]) == (70, None)
    assert "| 70.00 " in report()
    assert "70.00 ±" not in report()


@pytest.mark.parametrize(
    "change",
    [{"lr": 0.01}, {"degree": 6}, {"fingerprint": "other"}, {"augment": {"flip": False}}],
    ids=str,
)
def test_different_experiments_are_not_averaged(add_run, groups, change):
    add_run(70.0, seed=0)
    add_run(80.0, seed=1, **change)
    assert sorted(group["top1_mean"] for group in groups()) == [70, 80]


def test_how_a_run_executed_does_not_split_its_group(add_run, groups):
    add_run(70.0, seed=0, normalizer="gap", gpus=8, fingerprint="same")
    add_run(80.0, seed=1, normalizer="gap", degree=4, data="moved", fingerprint="same")
    assert [group["top1_mean"] for group in groups()] == [75]


def test_a_seed_in_two_folders_counts_once(add_run, groups, report, tmp_path):
    add_run("failed", "a", seed=0)
    shutil.copytree(add_run(70.0, "b", seed=0).path, tmp_path / "c")
    add_run(80.0, "d", seed=1)
    (group,) = groups()
    assert (group["seeds"], group["top1_mean"], group["duplicate"]) == ([0, 1], 75, 2)
    assert "Duplicate: a (seed 0): failed, but b has the same settings and seed" in report()


@pytest.mark.parametrize("form", ["markdown", "latex", "html"])
def test_every_run_outside_the_mean_is_shown(add_run, report, form):
    add_run(70.0, seed=0)
    add_run("diverged", seed=1, cause="loss is nan")
    add_run("failed", seed=2, cause="rank 1 died", curve=[3.0])
    add_run(None, seed=3)
    add_run("failed", normalizer="gap")
    text = report("--format", form)
    assert "70.00 (n=1, 1 diverged, 1 failed, 1 missing)" in text
    for note in ("loss is nan", "rank 1 died", "Missing: seed 3 of legendre", "Failed: run-004"):
        assert note in text


DAMAGE = [
    b"",
    b"\xff\x00",
    b"[]",
    b'[{"format": 1}]',
    b'{"format": 1}',
    b'{"format": 99}',
    b'{"format": 1, "status": "finished", "top1": NaN, "top5": 1, "images": 1,'
    b' "training_seconds": 1}',
]


@pytest.mark.parametrize("file", ["config.yaml", "result.json"])
@pytest.mark.parametrize("content", DAMAGE)
def test_a_damaged_run_is_shown_and_spares_the_rest(add_run, groups, report, file, content):
    add_run(70.0, seed=0)
    (add_run(80.0, "broken", seed=1).path / file).write_bytes(content)
    assert groups()[0]["top1_mean"] == 70
    assert sum(group["unreadable"] for group in groups()) == 1
    assert "Unreadable: broken" in report()


@pytest.mark.parametrize("form", ["markdown", "csv", "json", "latex", "html"])
def test_nothing_but_an_unreadable_run(add_run, report, form):
    (add_run(70.0, "broken").path / "config.yaml").write_text("{")
    assert "broken" in report("--format", form)
