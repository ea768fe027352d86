"""Images per core: decode, random resized crop and flip, into uint8 batches, from a warm cache."""

import os
import tempfile
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import torch
from torchvision import datasets, transforms

from gcp_train.bench.images import write_sample
from gcp_train.bench.timing import median_seconds
from gcp_train.data.dataset import Dataset, open_dataset
from gcp_train.data.loading import open_loader
from gcp_train.data.prepare import prepare
from gcp_train.data.prepared import TRAIN
from gcp_train.settings.schema import AugmentSettings

BASELINE = "ImageFolder with PIL"
BATCH = 32
CPU = torch.device("cpu")

Epoch = Callable[[], Iterable[object]]


def images_per_second(data: Path | None, images: int, size: int, rounds: int) -> dict[str, float]:
    """Each loader's rate on one core, over the same `images` training images of `data`."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "images")
        count = write_sample(data, images, BATCH, folder)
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
    return {name: count / each for name, each in seconds.items()}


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
