"""What `--data` points at, opened and checked. Needs neither torch nor FFCV imported."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from gcp_train.data import prepared
from gcp_train.data.beton import Beton
from gcp_train.data.holdout import DEFAULT, hold_out
from gcp_train.data.layouts import find_source
from gcp_train.data.samples import ImageFiles
from gcp_train.errors import InputError


@dataclass(frozen=True)
class Split:
    images: ImageFiles | Beton
    samples: np.ndarray
    """The indices in `images` that belong to this split."""


@dataclass(frozen=True)
class Dataset:
    path: Path
    name: str
    classes: list[str]
    fingerprint: str
    train: Split
    validation: Split
    holdout: float | None
    """The share of the training images that validation takes, if it has none of its own."""
    manifest: prepared.Manifest | None

    @property
    def train_size(self) -> int:
        return len(self.train.samples)

    @property
    def validation_size(self) -> int:
        return len(self.validation.samples)

    @property
    def files(self) -> list[Path]:
        """Every file of a prepared folder, the manifest last. Empty for image folders."""
        names = [*self.manifest.files, prepared.MANIFEST] if self.manifest else []
        return [self.path / name for name in names]

    def check_image_size(self, size: int) -> None:
        if self.manifest and size > (self.manifest.shrunk_to or size):
            raise InputError(
                f"The images in {self.path} were shrunk to {self.manifest.shrunk_to} px, below "
                f"the image size of {size}. Lower --image-size, or prepare them again with "
                f"--max-size {size} or more."
            )

    def verify(self) -> None:
        """Compare every byte of prepared data with its checksum. Image folders have none."""
        for name, file in self.manifest.files.items() if self.manifest else ():
            file.verify(self.path / name)


def open_dataset(path: Path, holdout: float | None = None, *, whole: bool = False) -> Dataset:
    """Open a prepared folder, or images in any known layout.

    With `holdout`, or without a validation split, validation takes a part of the training images.
    With `whole` it takes all of them instead, for a model that was trained elsewhere.
    """
    splits: Sequence[ImageFiles | Beton]
    if prepared.is_prepared(path):
        manifest = prepared.Manifest.read(path)
        prepared.require_ffcv()
        name, classes = manifest.name, manifest.classes
        holdout = manifest.holdout if holdout is None else holdout
        splits = [file.open(path / name) for name, file in manifest.files.items()]
        splits = splits if holdout is None else splits[:1]
        digests = [manifest.files[beton.path.name].sha256 for beton in splits]
    else:
        manifest, source = None, find_source(path, validation=holdout is None)
        name, classes = source.name, source.classes
        splits = [source.train, source.validation] if source.validation else [source.train]
        digests = [images.digest() for images in splits]

    if len(splits) == 1 and not whole:
        holdout = DEFAULT if holdout is None else holdout
        train, validation = (Split(splits[0], part) for part in hold_out(splits[0].labels, holdout))
    else:
        train, validation = (Split(each, np.arange(len(each))) for each in (splits[0], splits[-1]))
    fingerprint = hashlib.sha256(json.dumps([classes, digests, holdout]).encode()).hexdigest()
    return Dataset(path, name, classes, fingerprint[:16], train, validation, holdout, manifest)
