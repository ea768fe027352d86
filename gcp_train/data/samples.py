"""Labelled images where the user keeps them, whatever their layout."""

import hashlib
import io
import os
import stat
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from gcp_train.data.images import UnreadableImage, read_image
from gcp_train.errors import InputError

# How much of a split its digest reads. Beyond either, evenly spaced files stand for the rest.
DIGEST_FILES = 10_000
DIGEST_BYTES = 128 << 20


@dataclass(frozen=True)
class ImageFiles:
    """One split: the image `root / names[i]` has the class index `labels[i]`."""

    root: Path
    names: Sequence[str]
    labels: np.ndarray
    banner: int = 0
    """Rows to cut from the bottom of each image."""
    spans: np.ndarray | None = None
    """If `root` is a tar file: each image's offset in it and its size, (n, 2)."""

    @classmethod
    def of(cls, root: Path, labelled: Iterable[tuple[str, int]], banner: int = 0) -> "ImageFiles":
        pairs = list(labelled)
        labels = np.array([label for _, label in pairs], np.int64)
        return cls(root, [name for name, _ in pairs], labels, banner)

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, part: slice) -> "ImageFiles":
        spans = None if self.spans is None else self.spans[part]
        return ImageFiles(self.root, self.names[part], self.labels[part], self.banner, spans)

    def read(self, index: int, at_least: int | None = None) -> Image.Image:
        """The upright RGB image, without its banner. See `read_image` for `at_least`."""
        path = self.root / self.names[index]
        try:
            file = path if self.spans is None else self._member(*self.spans[index])
            # A banner is measured at the original size.
            image = read_image(file, None if self.banner else at_least)
        except UnreadableImage as error:
            raise UnreadableImage(path, error.reason) from error
        if image.height <= self.banner:
            raise UnreadableImage(path, f"it is no higher than its {self.banner} px banner")
        if self.banner:
            image = image.crop((0, 0, image.width, image.height - self.banner))
        return image

    def digest(self) -> str:
        """A hash of the labels, every file's size and the content. Refuses missing files."""
        sizes = np.fromiter((_size(self.root, name) for name in self.names), np.int64)
        if not sizes.all():
            missing = [str(self.root / self.names[i]) for i in np.flatnonzero(sizes == 0).tolist()]
            raise InputError(
                f"{len(missing):,} of {len(self):,} images are missing or empty:{listed(missing)}"
                "Restore them, or leave them out with `gcp-train prepare --skip-unreadable`."
            )
        digest = hashlib.sha256(np.r_[self.banner, self.labels, sizes].astype("<i8").tobytes())
        stride = 1 + max(len(self) // DIGEST_FILES, int(sizes.sum()) // DIGEST_BYTES)
        for name in self.names[::stride]:
            digest.update((self.root / name).read_bytes())
        return digest.hexdigest()

    def _member(self, offset: int, size: int) -> io.BytesIO:
        with self.root.open("rb") as archive:
            archive.seek(offset)
            return io.BytesIO(archive.read(size))


@dataclass(frozen=True)
class Source:
    """A data set as its layout describes it."""

    name: str
    classes: list[str]
    train: ImageFiles
    validation: ImageFiles | None


def listed(lines: Sequence[str], most: int = 20) -> str:
    """An indented list to put between two sentences of a message."""
    rest = [f"and {len(lines) - most:,} more"] if len(lines) > most else []
    return "".join(f"\n  {line}" for line in [*lines[:most], *rest]) + "\n"


def _size(root: Path, name: str) -> int:
    try:
        status = os.stat(os.path.join(root, name))  # noqa: PTH116, PTH118 (Paths are slow)
    except (FileNotFoundError, NotADirectoryError):
        return 0
    return status.st_size if stat.S_ISREG(status.st_mode) else 0
