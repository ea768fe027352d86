import json
import os
import shutil

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gcp_train.data.dataset import open_dataset
from gcp_train.data.holdout import hold_out
from gcp_train.data.prepare import prepare
from gcp_train.errors import InputError


@pytest.fixture
def copy(routes, tmp_path):
    return lambda route: shutil.copytree(routes[route], tmp_path / "copy")


def overwrite(path, offset, data):
    with path.open("r+b") as file:
        file.seek(offset, os.SEEK_END if offset < 0 else os.SEEK_SET)
        file.write(data)


@pytest.mark.parametrize("route", ["folders", "jpeg"])
def test_a_copy_is_the_same_data_set(routes, route, copy):
    original, moved = open_dataset(routes[route]), copy(route)
    assert (original.name, original.classes) == ("photographs", ["astronaut", "cat", "coffee"])
    assert (original.train_size, original.validation_size) == (36, 11)
    for path in moved.rglob("*"):
        os.utime(path, (0, 0))
    assert open_dataset(moved).fingerprint == original.fingerprint
    assert open_dataset(moved, holdout=0.2).fingerprint != original.fingerprint


@pytest.mark.parametrize(
    "change",
    [
        lambda root: overwrite(root / "train/cat/05.png", 300, b"other"),
        lambda root: (root / "train/cat/00.png").rename(root / "train/astronaut/99.png"),
        lambda root: (root / "train/coffee/11.png").rename(root / "val/coffee/11.png"),
        lambda root: (root / "val/coffee/00.png").unlink(),
        lambda root: (root / "train/cat").rename(root / "train/cats"),
    ],
    ids=["content", "label", "split", "removed", "class name"],
)
def test_any_change_changes_the_fingerprint(routes, copy, change):
    change(root := copy("folders"))
    assert open_dataset(root).fingerprint != open_dataset(routes["folders"]).fingerprint


def test_the_listed_files_are_a_whole_copy(routes, tmp_path):
    dataset = open_dataset(routes["jpeg"])
    for file in dataset.files:
        shutil.copy(file, tmp_path)
    staged = open_dataset(tmp_path)
    staged.verify()
    assert staged.fingerprint == dataset.fingerprint
    assert open_dataset(routes["folders"]).files == []


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda root: os.truncate(root / "train.beton", 9000), "train.beton is truncated"),
        (lambda root: os.truncate(root / "val.beton", 0), "val.beton is truncated"),
        (lambda root: overwrite(root / "train.beton", 0, bytes(24)), "does not end where"),
        (lambda root: overwrite(root / "train.beton", 2122, b"\1"), "index has changed"),
        (lambda root: overwrite(root / "val.beton", -48, bytes(48)), "index has changed"),
        (lambda root: (root / "val.beton").unlink(), "val.beton is missing"),
        (lambda root: [file.unlink() for file in root.glob("*.beton")], "train.beton is missing"),
        (lambda root: (root / "dataset.json").unlink(), "has not finished"),
        (lambda root: os.truncate(root / "dataset.json", 50), "not a whole manifest"),
        (lambda root: (root / "dataset.json").write_text(json.dumps({"format": 2})), "Upgrade"),
        (shutil.rmtree, "no data at"),
    ],
)
def test_damaged_prepared_data_is_refused_on_opening(copy, damage, message):
    damage(root := copy("jpeg"))
    with pytest.raises(InputError, match=message):
        open_dataset(root)


def test_the_checksum_finds_a_changed_pixel(copy):
    root = copy("raw")
    overwrite(root / "train.beton", 20_000, b"\1\2")
    dataset = open_dataset(root)
    with pytest.raises(InputError, match=r"train\.beton is damaged: its checksum"):
        dataset.verify()


def test_missing_and_empty_images_are_listed_together(copy):
    root = copy("folders")
    (root / "train/cat/empty.jpg").touch()
    (root / "train/cat/link.jpg").symlink_to("nowhere")
    os.mkfifo(root / "train/cat/pipe.jpg")
    with pytest.raises(InputError, match=r"(?s)3 of 39 .*empty\.jpg.*link\.jpg.*pipe\.jpg"):
        open_dataset(root)


def test_only_a_size_that_prepare_took_away_is_refused(routes, tmp_path):
    for route in routes.values():
        open_dataset(route).check_image_size(2048)
    shrunk = prepare(routes["folders"], tmp_path / "small", max_size=64)
    shrunk.check_image_size(64)
    with pytest.raises(InputError, match=r"shrunk to 64 px.*--max-size 65"):
        shrunk.check_image_size(65)


def test_without_a_validation_split_a_tenth_is_held_out(routes, tmp_path):
    direct = open_dataset(routes["folders"] / "train")
    prepared = prepare(routes["folders"] / "train", tmp_path / "prepared")
    assert (direct.train_size, direct.validation_size, direct.holdout) == (33, 3, 0.1)
    assert np.array_equal(direct.validation.samples, prepared.validation.samples)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.integers(1, 60), min_size=1, max_size=8), st.floats(0.01, 0.99))
def test_a_holdout_is_stratified_and_disjoint(counts, share):
    counts = [10, *counts]
    labels = np.random.default_rng(0).permutation(np.repeat(np.arange(len(counts)), counts))
    train, held = hold_out(labels, share)
    assert sorted([*train, *held]) == list(range(len(labels)))
    for label, count in enumerate(counts):
        taken = (labels[held] == label).sum()
        assert abs(taken - share * count) < 1
        assert min(1, count - 1) <= taken < count
