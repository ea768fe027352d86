"""FFCV's file format, with the fields `image` (RGBImageField) and `label` (IntField).

FFCV's own writer hangs when a worker fails and orders the file by chance, and importing its
reader takes torch, so the few tables of the format are laid out here. The tests hold them to
FFCV's.
"""

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

VERSION = 2
PAGE = 8 << 20
JPEG, RAW = 0, 1

_HEADER = np.dtype(
    [("version", "<u2"), ("fields", "<u2"), ("page", "<u4"), ("samples", "<u8"), ("table", "<u8")]
)
_FIELDS = np.array(
    [(2, b"image", b""), (1, b"label", b"")],
    [("type", "u1"), ("name", "S16"), ("arguments", "S1024")],
)
# FFCV aligns the row, but not the image's part of it.
_ROW = np.dtype(
    {
        "names": ["mode", "width", "height", "offset", "label"],
        "formats": ["u1", "<u2", "<u2", "<u8", "<i8"],
        "offsets": [0, 1, 3, 5, 16],
    }
)
_ALLOCATION = np.dtype([("sample", "<u8"), ("offset", "<u8"), ("bytes", "<u8")])
_ROWS_START = _HEADER.itemsize + _FIELDS.nbytes
BYTES_PER_SAMPLE = _ROW.itemsize + _ALLOCATION.itemsize


class Encoded(NamedTuple):
    mode: int
    width: int
    height: int
    data: bytes


class BetonWriter:
    """Appends up to `capacity` samples to an empty file."""

    def __init__(self, file: BinaryIO, capacity: int) -> None:
        self.file = file
        self.count = 0
        self.rows = np.zeros(capacity, _ROW)
        self.allocations = np.zeros(capacity, _ALLOCATION)
        self.end = file.seek(_ROWS_START + self.rows.nbytes)

    def add(self, image: Encoded, label: int) -> None:
        # FFCV's process cache reads page by page, so a sample stays within one if it can.
        if len(image.data) > (room := -self.end % PAGE) and len(image.data) <= PAGE:
            self.end = self.file.seek(self.end + room)
        self.rows[self.count] = image.mode, image.width, image.height, self.end, label
        self.allocations[self.count] = self.count, self.end, len(image.data)
        self.end += self.file.write(image.data)
        self.count += 1

    def finish(self) -> None:
        self.file.write(self.allocations[: self.count].tobytes())
        self.file.seek(0)
        header = np.array((VERSION, len(_FIELDS), PAGE, self.count, self.end), _HEADER)
        self.file.write(header.tobytes() + _FIELDS.tobytes())
        self.file.write(self.rows[: self.count].view(np.uint8).data)


@dataclass(frozen=True)
class Beton:
    """A file's index: where each image lies, its size in pixels and bytes, and its label."""

    path: Path
    rows: np.ndarray
    sizes: np.ndarray
    index_sha256: str

    @classmethod
    def open(cls, path: Path) -> "Beton":
        """Raises ValueError if the tables do not lie where the header says."""
        with path.open("rb") as file:
            start = file.read(_ROWS_START)
            [header] = np.frombuffer(start, _HEADER, count=1)
            count, table = int(header["samples"]), int(header["table"])
            if table + count * _ALLOCATION.itemsize != os.fstat(file.fileno()).st_size:
                raise ValueError("the file does not end where its index does")
            rows = file.read(count * _ROW.itemsize)
            file.seek(table)
            allocations = file.read()
        digest = hashlib.sha256(start + rows + allocations).hexdigest()
        sizes = np.frombuffer(allocations, _ALLOCATION)["bytes"].copy()
        return cls(path, np.frombuffer(rows, _ROW), sizes, digest)

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def labels(self) -> np.ndarray:
        return self.rows["label"]
