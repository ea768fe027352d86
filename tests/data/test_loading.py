import os
import shutil
import subprocess
import sys
import threading
from contextlib import closing

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision.transforms import functional

from gcp_train.data.crop import validation_crop
from gcp_train.data.dataset import open_dataset
from gcp_train.data.images import read_image
from gcp_train.data.loading import open_loader
from gcp_train.data.plan import training_plan
from gcp_train.data.prepare import prepare
from gcp_train.errors import InputError
from gcp_train.settings.schema import AugmentSettings

AUGMENT = AugmentSettings()
EPOCH = {"seed": 5, "epoch": 1, "image_size": 48, "batch_size": 8}
# Mean difference from Pillow's crop of the original file, in levels of 255.
TOLERANCE = {"folders": 0.5, "raw": 0.5, "jpeg": 5}

every_route = pytest.mark.parametrize("route", TOLERANCE)
both_loaders = pytest.mark.parametrize("route", ["folders", "jpeg"])


def loader(path, workers=1, device="cpu", holdout=None):
    return open_loader(open_dataset(path, holdout), AUGMENT, torch.device(device), workers)


def joined(batches):
    return [torch.cat(parts) for parts in zip(*list(batches), strict=True)]


def python(script, *arguments, **environment):
    command = [sys.executable, "-c", script, *map(str, arguments)]
    done = subprocess.run(
        command, capture_output=True, text=True, timeout=120, env=os.environ | environment
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


@every_route
def test_training_carries_out_the_plan(routes, route):
    files = sorted(routes["folders"].glob("train/*/*"))
    plan = training_plan(np.arange(36), AUGMENT, seed=5, epoch=1, batch_size=8)
    batches = list(loader(routes[route], workers=2).training(**EPOCH))
    assert len(batches) == 4
    for images, labels in batches:
        assert (images.shape, images.dtype) == ((8, 3, 48, 48), torch.uint8)
        assert images.is_contiguous(memory_format=torch.channels_last)
        assert (labels.shape, labels.dtype) == ((8,), torch.int64)

    images, labels = joined(batches)
    originals = [Image.open(files[sample]) for sample in plan.samples]
    widths, heights = np.array([original.size for original in originals]).T
    for image, original, crop in zip(images, originals, plan.crops(heights, widths), strict=True):
        expected = functional.resized_crop(original, *crop[:4].tolist(), [48, 48])
        expected = functional.pil_to_tensor(functional.hflip(expected) if crop[4] else expected)
        assert (image.float() - expected).abs().mean() < TOLERANCE[route]
    assert labels.tolist() == (plan.samples // 12).tolist()


@both_loaders
def test_ranks_workers_and_resumes_change_no_pixel(routes, route):
    whole = list(loader(routes[route], workers=0).training(**EPOCH))
    many = loader(routes[route], workers=64)
    list(many.training(**EPOCH | {"epoch": 0, "image_size": 32}))
    shares = [many.training(**EPOCH, first_step=1, rank=rank, ranks=4) for rank in range(4)]
    for (images, labels), *parts in zip(whole[1:], *shares, strict=True):
        assert all(map(torch.equal, joined(parts), (images, labels)))
    assert not list(many.training(**EPOCH, first_step=4))


@every_route
@pytest.mark.parametrize("ranks", [1, 3, 16])
def test_validation_sees_each_image_once(routes, route, ranks):
    shared = loader(routes[route])
    images, labels = joined(
        batch
        for rank in range(ranks)
        for batch in shared.validation(image_size=32, batch_size=3, rank=rank, ranks=ranks)
    )
    files = sorted(routes["folders"].glob("val/*/*"))
    expected = torch.stack([validation_crop(read_image(file), 32, 0.875) for file in files])
    assert (images.float() - expected).abs().mean((1, 2, 3)).max() < TOLERANCE[route]
    assert labels.tolist() == [0] * 5 + [2] * 6


def test_a_holdout_feeds_the_same_images_by_either_route(routes):
    direct, prepared = (loader(routes[route], holdout=0.25) for route in ("folders", "raw"))
    for batches in (
        lambda each: each.training(**EPOCH),
        lambda each: each.validation(image_size=32, batch_size=4),
    ):
        (images, labels), (others, other_labels) = map(joined, map(batches, (direct, prepared)))
        assert (images.int() - others).abs().max() <= 3
        assert torch.equal(labels, other_labels)


@pytest.mark.parametrize("storage", [None, "jpeg", "raw"])
def test_extreme_shapes_keep_their_colour(tmp_path, storage):
    path = tmp_path / "shapes"
    for number, size in enumerate([(1, 1), (1200, 2), (2, 1200), (65_500, 1), (700, 600)]):
        for split in "train", "val":
            (path / split / str(number)).mkdir(parents=True)
            Image.new("RGB", size, (50 * number, 90, 9)).save(path / split / str(number) / "a.png")
    if storage:
        path = prepare(path, tmp_path / "prepared", storage=storage).path
    shapes = loader(path)
    for images, labels in (
        joined(shapes.training(**EPOCH | {"batch_size": 5})),
        joined(shapes.validation(image_size=48, batch_size=5)),
    ):
        colours = torch.tensor([[50 * label, 90, 9] for label in labels])
        assert (images - colours[:, :, None, None]).abs().max() <= 3


@both_loaders
@pytest.mark.parametrize("taken", [1, 14, 18])
def test_closing_early_leaves_no_thread(routes, route, taken):
    before = set(threading.enumerate())
    with closing(loader(routes[route], 2).training(**EPOCH | {"batch_size": 2})) as batches:
        for _ in range(taken):
            next(batches)
    assert set(threading.enumerate()) <= before


def test_a_corrupt_image_is_named(routes, tmp_path):
    path = shutil.copytree(routes["folders"], tmp_path / "copy")
    file = path / "val/coffee/03.png"
    file.write_bytes(file.read_bytes()[:200])
    with pytest.raises(InputError, match=r"val/coffee/03\.png"):
        list(loader(path, workers=2).validation(image_size=32, batch_size=4))


@pytest.mark.parametrize("workers", [1, 2])
def test_a_zeroed_jpeg_is_an_error_and_not_a_black_image(routes, tmp_path, workers):
    path = shutil.copytree(routes["jpeg"], tmp_path / "copy")
    with (path / "val.beton").open("r+b") as file:
        file.seek(6000)
        file.write(bytes(5000))
    with pytest.raises(InputError, match=r"val\.beton is damaged"):
        list(loader(path, workers).validation(image_size=32, batch_size=4))


def test_an_error_in_ffcvs_thread_reaches_the_caller(routes, monkeypatch):
    shared = loader(routes["jpeg"])
    monkeypatch.setattr("ffcv.loader.epoch_iterator.select_buffer", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        list(shared.training(**EPOCH))


@both_loaders
def test_memory_does_not_grow_over_100_epochs(routes, route):
    def resident():
        with open("/proc/self/statm") as statm:  # noqa: PTH123
            return int(statm.read().split()[1]) * os.sysconf("SC_PAGESIZE")

    shared, sizes = loader(routes[route], workers=2), []
    for epoch in range(100):
        list(shared.training(**EPOCH | {"epoch": epoch, "image_size": 64, "batch_size": 16}))
        sizes.append(resident())
    # Each epoch's buffers, were they kept, would add at least 30 MB.
    assert max(sizes[-20:]) - max(sizes[:20]) < 8 << 20


TRAINER = """
import os, pickle, random, signal, sys
from pathlib import Path
import numpy as np, torch
from gcp_train.data.dataset import open_dataset
from gcp_train.data.loading import open_loader
from gcp_train.settings.schema import AugmentSettings

def state():
    generators = random.getstate(), np.random.get_state(), torch.get_rng_state().tolist()
    return torch.get_num_threads(), pickle.dumps(generators)

os.setpgrp()
SIGNALS = signal.SIGTERM, signal.SIGUSR2, signal.SIGINT
for number in SIGNALS:
    signal.signal(number, lambda *_: None)
torch.set_num_threads(3)
before = state()
for path in sys.argv[1:]:
    loader = open_loader(open_dataset(Path(path)), AugmentSettings(), torch.device("cpu"), 2)
    steps = 0
    for _ in loader.training(seed=0, epoch=0, image_size=32, batch_size=2):
        os.killpg(0, SIGNALS[steps % 3])
        list(loader.validation(image_size=32, batch_size=2))
        steps += 1
    print(steps, state() == before)
unfinished = loader.training(seed=0, epoch=0, image_size=32, batch_size=2)
next(unfinished)
"""


@pytest.mark.parametrize("layer", ["omp", "workqueue"])
def test_a_trainer_keeps_its_threads_generators_and_signals(routes, layer):
    output = python(TRAINER, routes["folders"], routes["jpeg"], NUMBA_THREADING_LAYER=layer)
    assert output == "18 True\n" * 2


WITHOUT_FFCV = """
import sys
sys.modules["ffcv"] = sys.modules["numba"] = sys.modules["cv2"] = None
from pathlib import Path
from gcp_train.data.dataset import open_dataset
from gcp_train.errors import InputError

dataset = open_dataset(Path(sys.argv[1]))
print("torch" in sys.modules)
try:
    open_dataset(Path(sys.argv[2]))
except InputError as error:
    print(error)

import torch
from gcp_train.data.loading import open_loader
from gcp_train.settings.schema import AugmentSettings
loader = open_loader(dataset, AugmentSettings(), torch.device("cpu"), 1)
print(len(list(loader.validation(image_size=32, batch_size=1))))
"""


def test_image_folders_need_no_ffcv_and_opening_needs_no_torch(routes):
    imported, error, images = python(WITHOUT_FFCV, routes["folders"], routes["jpeg"]).splitlines()
    assert (imported, images) == ("False", "11")
    assert "FFCV, which is not installed" in error


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@both_loaders
def test_a_gpu_gets_the_same_batches(routes, route):
    epoch = EPOCH | {"batch_size": 2}
    on_gpu = joined(loader(routes[route], 2, "cuda").training(**epoch))
    on_cpu = joined(loader(routes[route], 2).training(**epoch))
    assert all(a.is_cuda and torch.equal(a.cpu(), b) for a, b in zip(on_gpu, on_cpu, strict=True))
