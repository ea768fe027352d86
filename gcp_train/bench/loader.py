"""Images per core: decode, random resized crop and flip, into uint8 batches, from a warm cache."""

import os
import tempfile
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torchvision import datasets, transforms

from gcp_train.bench.timing import median_seconds
from gcp_train.data.dataset import Dataset, open_dataset
from gcp_train.data.layouts import find_source
from gcp_train.data.loading import open_loader
from gcp_train.data.patches import PHOTOGRAPHS, read_photograph
from gcp_train.data.prepare import prepare
from gcp_train.data.prepared import TRAIN, is_prepared, require_ffcv
from gcp_train.errors import InputError
from gcp_train.settings.schema import AugmentSettings

BASELINE = "ImageFolder with PIL"
BATCH = 32
CPU = torch.device("cpu")

Epoch = Callable[[], Iterable[object]]


def images_per_second(data: Path | None, images: int, size: int, rounds: int) -> dict[str, float]:
    """Each loader's rate on one core, over the same `images` training images of `data`.

    Without `data`, the images are JPEGs of ImageNet's typical 500×375 pixels.
    """
    require_ffcv()
    if data and is_prepared(data):
        raise InputError(f"{data} is prepared, but the baseline reads files. Give the images.")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "images")
        for label in "01":
            (folder / "train" / label).mkdir(parents=True)
        (folder / "val").symlink_to("train")
        count = _link(data, images, folder) if data else _write_mosaics(images, folder)
        jpeg = prepare(folder, Path(scratch, "jpeg"))
        raw = prepare(folder, Path(scratch, "raw"), storage="raw")
        epochs = {
            BASELINE: _image_folder(folder / "train", size),
            "gcp-train, image folders": _ours(open_dataset(folder), size),
            "gcp-train, prepared JPEG": _ours(jpeg, size),
            "gcp-train, prepared raw": _ours(raw, size),
            "FFCV's own decoder, JPEG": _stock_ffcv(jpeg, size),
            "FFCV's own decoder, raw": _stock_ffcv(raw, size),
        }
        with _one_core():
            contenders = {name: partial(_exhaust, epoch) for name, epoch in epochs.items()}
            seconds = median_seconds(contenders, CPU, rounds, warmups=1)
    return {name: count // BATCH * BATCH / each for name, each in seconds.items()}


def _ours(dataset: Dataset, size: int) -> Epoch:
    loader = open_loader(dataset, AugmentSettings(), CPU, workers=1)
    return partial(loader.training, seed=0, epoch=0, image_size=size, batch_size=BATCH)


def _image_folder(folder: Path, size: int) -> Epoch:
    crop, flip = transforms.RandomResizedCrop(size), transforms.RandomHorizontalFlip()
    transform = transforms.Compose([crop, flip, transforms.PILToTensor()])
    images = datasets.ImageFolder(folder, transform)
    return torch.utils.data.DataLoader(images, BATCH, shuffle=True, drop_last=True).__iter__


def _stock_ffcv(dataset: Dataset, size: int) -> Epoch:
    from ffcv.fields.decoders import RandomResizedCropRGBImageDecoder
    from ffcv.loader import Loader, OrderOption
    from ffcv.transforms import ToTensor

    # Without a flip, which favours it a little.
    image = [RandomResizedCropRGBImageDecoder((size, size)), ToTensor()]
    path, order = str(dataset.path / TRAIN), OrderOption.RANDOM
    return Loader(path, BATCH, num_workers=1, order=order, pipelines={"image": image}).__iter__


def _exhaust(epoch: Epoch) -> None:
    deque(epoch(), maxlen=0)


@contextmanager
def _one_core() -> Iterator[None]:
    """The threads that the loaders start inherit this, so that none gains by overlapping."""
    cores, threads = os.sched_getaffinity(0), torch.get_num_threads()
    os.sched_setaffinity(0, {max(cores)})
    torch.set_num_threads(1)
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)
        torch.set_num_threads(threads)


def _link(data: Path, count: int, folder: Path) -> int:
    train = find_source(data, validation=False).train
    if len(train) < BATCH:
        raise InputError(f"{data} has fewer than {BATCH} training images. Give a larger set.")
    chosen = np.linspace(0, len(train) - 1, min(count, len(train)), dtype=int)
    for number, index in enumerate(chosen):
        _place(folder, number).symlink_to((train.root / train.names[index]).absolute())
    return len(chosen)


def _write_mosaics(count: int, folder: Path) -> int:
    """Four pieces of real photographs each, at their own resolution."""
    photographs = [read_photograph(name) for name in PHOTOGRAPHS]
    generator = np.random.default_rng(0)
    for number in range(count):
        mosaic = Image.new("RGB", (500, 375))
        for corner in (0, 0), (250, 0), (0, 188), (250, 188):
            photograph = photographs[generator.integers(len(photographs))]
            left, top = generator.integers(np.subtract(photograph.size, (250, 188))).tolist()
            mosaic.paste(photograph.crop((left, top, left + 250, top + 188)), corner)
        mosaic.save(_place(folder, number), quality=90)
    return count


def _place(folder: Path, number: int) -> Path:
    return folder / "train" / str(number % 2) / f"{number}.jpg"
