import runpy
import sys
from pathlib import Path

import numpy as np
import pytest

from gcp_train import spd

EXAMPLE = Path(__file__).parents[2] / "examples" / "spd_classifiers.py"


@pytest.fixture
def accuracies(monkeypatch, capsys):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", [str(EXAMPLE), *map(str, arguments)])
        runpy.run_path(str(EXAMPLE), run_name="__main__")
        rows = map(str.split, capsys.readouterr().out.splitlines()[1:])
        return {(backbone, metric): float(accuracy) for backbone, metric, accuracy in rows}

    return run


@pytest.fixture
def arrays():
    """Two named classes of covariances, in the tiny units of EEG."""
    classes = np.arange(80) % 2
    scales = 1e-6 * np.array([[3, 1, 1, 1], [1, 1, 1, 3]])[classes]
    signals = scales[..., None] * np.random.default_rng(0).normal(size=(80, 4, 200))
    return {"matrices": signals @ signals.swapaxes(1, 2), "labels": np.array(["l", "r"])[classes]}


def test_the_photographs_are_told_apart_far_above_chance(accuracies):
    assert min(accuracies("--metrics", "pcm", "--epochs", 5).values()) > 40


def test_every_classifier_learns_a_users_arrays(accuracies, arrays, tmp_path):
    np.savez(tmp_path / "data.npz", **arrays)
    results = accuracies(tmp_path / "data.npz", "--epochs", 20, "--lr", 0.1)
    assert len(results) == 2 * len(spd.METRICS)
    assert min(results.values()) >= 90


def test_a_bad_matrix_is_named_by_its_place_in_the_file(accuracies, arrays, tmp_path):
    arrays["matrices"][57] *= -1
    np.savez(tmp_path / "data.npz", **arrays)
    with pytest.raises(SystemExit, match="index 57 is not positive definite"):
        accuracies(tmp_path / "data.npz")


def test_arrays_under_other_names_get_the_expected_ones(accuracies, arrays, tmp_path):
    np.savez(tmp_path / "data.npz", *arrays.values())
    with pytest.raises(SystemExit, match="matrices=X, labels=y"):
        accuracies(tmp_path / "data.npz")
