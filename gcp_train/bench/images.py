"""The image files that benchmarks read: a sample of the user's, or else JPEGs made here."""

from pathlib import Path

import numpy as np
from PIL import Image

from gcp_train.data.layouts import find_source
from gcp_train.data.patches import PHOTOGRAPHS, read_photograph
from gcp_train.data.prepared import is_prepared, require_ffcv
from gcp_train.errors import InputError


def write_sample(data: Path | None, count: int, batch_size: int, folder: Path) -> int:
    """Fill `folder` with up to `count` images in two classes. Returns those in whole batches.

    Without `data`, they are JPEGs of ImageNet's typical 500×375 pixels.
    """
    require_ffcv()
    if data and is_prepared(data):
        raise InputError(f"{data} is prepared, but the baseline reads files. Give the images.")
    for label in "01":
        (folder / "train" / label).mkdir(parents=True)
    (folder / "val").symlink_to("train")
    count = _link(data, count, folder) if data else _write_mosaics(count, folder)
    if count < batch_size:
        raise InputError(f"{data} has fewer than {batch_size} training images. Give a larger set.")
    return count // batch_size * batch_size


def _link(data: Path, count: int, folder: Path) -> int:
    train = find_source(data, validation=False).train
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
