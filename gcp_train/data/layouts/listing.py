"""Listing folders and label files, without the litter that systems and tools leave."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from gcp_train.data.images import is_image
from gcp_train.errors import InputError

# A file with one of these names is meant as an image, so it is an error if it cannot be read.
_IMAGES = frozenset(
    "jpg jpeg jpe jfif png bmp gif ppm pgm pbm pnm tif tiff webp avif heic heif jxl jp2".split()  # noqa: SIM905
)
# These lie beside images by the thousand. Any other file is an image if its bytes say so.
_SIDECARS = frozenset({"txt", "json", "xml", "xmp"})
_LITTER = frozenset({"__macosx", "__pycache__", "@eadir", "$recycle.bin", "lost+found"})


def is_litter(name: str) -> bool:
    return name.startswith(".") or name.lower() in _LITTER


def subfolders(folder: Path) -> list[Path]:
    with os.scandir(folder) as entries:
        names = [entry.name for entry in entries if _is_folder(entry)]
    return [folder / name for name in sorted(names)]


def first_folder(root: Path, *candidates: str) -> Path | None:
    return next((root / name for name in candidates if (root / name).is_dir()), None)


def first_file(root: Path, *candidates: str) -> Path | None:
    return next((root / name for name in candidates if (root / name).is_file()), None)


def images_in(folder: Path) -> list[str]:
    """The names of the images directly in `folder`, sorted."""
    with os.scandir(folder) as entries:
        return sorted(entry.name for entry in entries if _is_image(entry))


def images_below(folder: Path, above: frozenset[Path] = frozenset()) -> Iterator[str]:
    """Every image at any depth, relative to `folder`. Follows links, but not in circles."""
    if (real := folder.resolve()) in above:
        return
    yield from images_in(folder)
    for inner in subfolders(folder):
        yield from (f"{inner.name}/{name}" for name in images_below(inner, above | {real}))


def read_lines(path: Path) -> list[str]:
    lines = path.read_text(encoding="utf-8-sig").splitlines()
    return [line.strip() for line in lines if line.strip()]


def read_pairs(path: Path) -> dict[str, str]:
    """Lines of `ID VALUE`. A value may hold spaces, and an id keeps its leading zeros."""
    return dict(line.split(maxsplit=1) for line in read_lines(path))


def read_matlab(file: Path | IO[bytes]) -> dict[str, Any]:
    from scipy.io import loadmat, matlab  # slow to import, and few layouts need it

    try:
        return loadmat(file, squeeze_me=True)
    except (OSError, matlab.MatReadError) as error:
        raise ValueError(f"{file}: {error}") from error


def _is_folder(entry: os.DirEntry[str]) -> bool:
    if entry.is_file() or is_litter(entry.name):
        return False
    if entry.is_symlink() and not entry.is_dir() and _extension(entry) not in _IMAGES:
        # It may have been a class or a whole split, on a disk that is not mounted here.
        raise InputError(f"The link {entry.path} leads nowhere. Restore its target, or remove it.")
    return entry.is_dir()


def _is_image(entry: os.DirEntry[str]) -> bool:
    if is_litter(entry.name) or entry.is_dir():
        return False
    if (extension := _extension(entry)) in _IMAGES:
        return True
    return extension not in _SIDECARS and entry.is_file() and is_image(Path(entry.path))


def _extension(entry: os.DirEntry[str]) -> str:
    return entry.name.rpartition(".")[2].lower()
