import os
import shutil
import signal
import subprocess
import sys
import time
from multiprocessing import active_children
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from gcp_train.cli.main import main
from gcp_train.data import ffcv_runtime
from gcp_train.data.beton import Beton
from gcp_train.data.dataset import open_dataset
from gcp_train.data.prepare import prepare
from gcp_train.errors import InputError

FILES = [f"{split}/{name}/{n}.png" for split in ("train", "val") for name in "ab" for n in range(3)]


@pytest.fixture
def dest(tmp_path):
    return tmp_path / "prepared"


@pytest.mark.parametrize("os_cache", [True, False])
def test_ffcvs_own_loader_reads_the_files(tree, dest, os_cache, monkeypatch):
    # Enough bytes for a second page.
    source = tree(*(f"train/{name}/{n}.png" for name in "ab" for n in range(6)), size=(500, 500))
    prepare(source, dest, storage="raw")
    monkeypatch.setattr("ffcv.pipeline.compiler.Compiler.is_enabled", False)
    loader = ffcv_runtime.ffcv.Loader(str(dest / "train.beton"), 1, 1, os_cache=os_cache)
    for (image, label), file in zip(loader, sorted(source.glob("train/*/*")), strict=True):
        assert np.array_equal(image[0], Image.open(file))
        assert label.item() == "ab".index(file.parent.name)


def test_the_index_is_that_of_ffcvs_own_writer(routes, tmp_path):
    from ffcv.fields import IntField, RGBImageField

    files = sorted(routes["folders"].glob("train/*/*"))
    samples = [(np.asarray(Image.open(file)), n // 12) for n, file in enumerate(files)]
    fields = {"image": RGBImageField("raw"), "label": IntField()}
    path = tmp_path / "theirs.beton"
    ffcv_runtime.ffcv.DatasetWriter(str(path), fields, num_workers=1).from_indexed_dataset(samples)
    theirs, ours = Beton.open(path), Beton.open(routes["raw"] / "train.beton")
    for column in "mode", "width", "height", "label":
        assert np.array_equal(theirs.rows[column], ours.rows[column])
    assert np.array_equal(theirs.sizes, ours.sizes)


def test_the_result_does_not_depend_on_the_workers(routes, dest):
    again = prepare(routes["folders"], dest, workers=1)
    assert again.fingerprint == open_dataset(routes["jpeg"]).fingerprint
    assert again.fingerprint != open_dataset(routes["raw"]).fingerprint


def test_only_large_images_shrink_and_keep_their_shape(tree, dest):
    source = tree(*FILES)
    for name, size in {"x.jpg": (256, 128), "y.png": (90, 360), "z.png": (1200, 2)}.items():
        Image.new("RGB", size).save(source / "val/b" / name)
    rows = prepare(source, dest, max_size=32).validation.images.rows
    assert rows[["width", "height"]][-4:].tolist() == [(32, 24), (64, 32), (32, 128), (1200, 2)]


def test_unreadable_images_are_listed_together_or_skipped(tree, dest):
    source = tree(*FILES)
    (source / "train/a/1.png").write_text("no image")
    (source / "train/b/gone.jpg").symlink_to("nowhere")
    os.truncate(source / "val/b/0.png", 100)
    with pytest.raises(InputError, match=r"(?s)3 of 13 .*a/1\.png.*gone\.jpg.*b/0\.png.*--skip"):
        prepare(source, dest)
    assert not dest.exists()

    dataset = prepare(source, dest, skip_unreadable=True)
    assert dataset.train.images.labels.tolist() == [0, 0, 1, 1, 1]
    assert dataset.validation.images.labels.tolist() == [0, 0, 0, 1, 1]
    assert len(dataset.manifest.skipped) == 3
    dataset.verify()


def test_skipping_may_not_empty_a_class(tree, dest):
    source = tree(*FILES)
    for file in source.glob("train/b/*"):
        file.write_text("no image")
    with pytest.raises(InputError, match="no readable training image:\n  b"):
        prepare(source, dest, skip_unreadable=True)
    assert not dest.exists()


def test_free_space_is_checked_first(tree, dest, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=1000))
    with pytest.raises(InputError, match=r"needs about .* has 1\.0 kB free"):
        prepare(tree(*FILES), dest, progress=lambda *_: pytest.fail("began to write"))


@pytest.mark.parametrize("name", ["notes.txt", "train.beton", "dataset.json"])
def test_nothing_is_overwritten(tree, dest, name):
    dest.mkdir()
    (dest / name).write_text("mine")
    with pytest.raises(InputError, match=r"not an empty folder|prepared data already"):
        prepare(tree(*FILES), dest)
    assert [(file.name, file.read_text()) for file in dest.iterdir()] == [(name, "mine")]


def test_a_killed_worker_is_an_error_and_no_hang(tree, dest):
    source = tree(*(f"train/{n % 2}/{n}.png" for n in range(300)))
    others = set(active_children())

    def kill(done, total):
        if done == 1:
            [worker] = set(active_children()) - others
            worker.kill()

    with pytest.raises(InputError, match="worker was killed"):
        prepare(source, dest, workers=1, progress=kill)
    assert not dest.exists()


STALLING = """
import multiprocessing, sys, time
from pathlib import Path
from gcp_train.data.prepare import prepare

def stall(done, total):
    if done == total - 1:
        print(*(worker.pid for worker in multiprocessing.active_children()), flush=True)
        time.sleep(100)

prepare(Path(sys.argv[1]), Path(sys.argv[2]), workers=2, progress=stall)
"""


def running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().split()[2] != "Z"
    except OSError:
        return False


def test_a_killed_prepare_leaves_no_worker_and_nothing_that_looks_finished(tree, dest):
    source = tree(*FILES, *(f"val/a/{n}.jpg" for n in range(70)))
    command = [sys.executable, "-c", STALLING, source, dest]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            workers = process.stdout.readline().split()
            with pytest.raises(InputError, match="Another `prepare`"):
                prepare(source, dest)
        finally:
            process.send_signal(signal.SIGKILL)
    deadline = time.monotonic() + 20
    while any(map(running, workers)) and time.monotonic() < deadline:
        time.sleep(0.02)
    assert len(workers) == 2 and not any(map(running, workers))
    with pytest.raises(InputError, match="has not finished"):
        open_dataset(dest)

    assert prepare(source, dest).validation_size == 76
    assert sorted(os.listdir(dest)) == ["dataset.json", "train.beton", "val.beton"]  # noqa: PTH208


def test_the_command_prints_classes_counts_and_size(routes, dest, capsys):
    main(["prepare", str(routes["folders"]), str(dest), "--holdout", "0.25", "--storage", "RAW"])
    words = " ".join(capsys.readouterr().out.split())
    assert "classes 3 (astronaut, cat, coffee) training 27 images validation 9 images (25%" in words
    assert f"kB fingerprint {open_dataset(routes['raw'], holdout=0.25).fingerprint}" in words


@pytest.mark.parametrize("flag", ["--max-size", "--quality", "--workers", "--holdout"])
def test_the_command_refuses_a_senseless_value(routes, dest, flag):
    with pytest.raises(SystemExit, match=flag.lstrip("-")):
        main(["prepare", str(routes["folders"]), str(dest), flag, "0"])
    assert not dest.exists()
