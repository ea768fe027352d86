"""ImageNet-1k's official tar files, read in place."""

import tarfile
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np

from gcp_train.data.layouts import imagenet
from gcp_train.data.layouts.listing import first_folder, is_litter
from gcp_train.data.layouts.published import IMAGENET
from gcp_train.data.samples import ImageFiles, Source

_TRAIN, _VALIDATION = "ILSVRC2012_img_train.tar", "ILSVRC2012_img_val.tar"


def locate(root: Path) -> Path | None:
    """Only while they are needed: torchvision keeps them beside what it has unpacked."""
    unpacked = first_folder(root, *imagenet.TRAIN) and first_folder(root, *imagenet.VALIDATION)
    return root if (root / _TRAIN).is_file() and not unpacked else None


def read(folder: Path, validation: bool) -> Source:
    with (folder / _TRAIN).open("rb") as file:
        inner = sorted(_members(file, 0))
        classes = [Path(name).stem for name, _, _ in inner]
        # First what is quick, so that a missing file does not wait for the long index.
        validating = _validation(folder, classes) if validation else None
        names, spans = [], []
        for archive, offset, _ in inner:
            members = sorted(_members(file, offset))
            names += [f"{archive}/{name}" for name, _, _ in members]
            spans.append(np.array([span for _, *span in members], np.int64).reshape(-1, 2))
    labels = np.repeat(np.arange(len(classes)), [len(each) for each in spans])
    train = ImageFiles(folder / _TRAIN, names, labels, spans=np.concatenate(spans))
    return IMAGENET.source(classes, train, validating)


def _validation(folder: Path, classes: list[str]) -> ImageFiles:
    labels = imagenet.validation_labels(folder, classes)
    with (folder / _VALIDATION).open("rb") as file:
        by_stem = {Path(member[0]).stem: member for member in _members(file, 0)}
    members = [by_stem[stem] for stem in labels]
    spans = np.array([span for _, *span in members], np.int64)
    names = [name for name, _, _ in members]
    return ImageFiles(folder / _VALIDATION, names, np.array(list(labels.values())), spans=spans)


def _members(file: BinaryIO, start: int) -> Iterator[tuple[str, int, int]]:
    """The name, offset in `file` and size of each file in the archive that begins at `start`."""
    file.seek(start)
    with tarfile.open(fileobj=file, mode="r:") as archive:
        for member in archive:
            name = member.name.rpartition("/")[2]
            if member.isfile() and not is_litter(name):
                yield name, member.offset_data, member.size
