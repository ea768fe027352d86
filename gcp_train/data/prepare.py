"""From images in any known layout to a prepared folder."""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from rich.filesize import decimal

from gcp_train.data import prepared
from gcp_train.data.beton import BYTES_PER_SAMPLE, PAGE, Beton, BetonWriter
from gcp_train.data.dataset import Dataset, open_dataset
from gcp_train.data.encoding import Encoder
from gcp_train.data.holdout import DEFAULT, hold_out
from gcp_train.data.images import UnreadableImage
from gcp_train.data.layouts import find_source
from gcp_train.data.samples import ImageFiles, listed
from gcp_train.errors import InputError
from gcp_train.files import locked, replacing

# Validation at 448 px crops 87.5% of 512.
MAX_SIZE = 512
QUALITY = 90
_SAMPLED = 64  # images per split, to estimate its size

# Called with the number of images done, and their total.
Progress = Callable[[int, int], None]


def prepare(
    source: Path,
    dest: Path,
    *,
    max_size: int = MAX_SIZE,
    storage: prepared.Storage = "jpeg",
    quality: int = QUALITY,
    holdout: float | None = None,
    skip_unreadable: bool = False,
    workers: int | None = None,
    progress: Progress = lambda done, total: None,
) -> Dataset:
    """Write `source` to the new or empty folder `dest`, and open that.

    Images whose shorter side is above `max_size` are shrunk to it. A failure leaves nothing.
    """
    if max_size < 16 or not 1 <= quality <= 100 or (workers is not None and workers < 1):
        raise InputError("Give a --max-size from 16, a --quality of 1 to 100 and --workers from 1.")
    prepared.require_ffcv()
    if prepared.is_prepared(source):
        raise InputError(f"{source} is prepared already. Give it to `train` as --data.")
    _check_unused(dest)
    found = find_source(source, validation=holdout is None, archives=True)
    splits = {prepared.TRAIN: found.train}
    if found.validation:
        splits[prepared.VALIDATION] = found.validation
    else:
        hold_out(found.train.labels, DEFAULT if holdout is None else holdout)  # to fail early

    job = _Job(
        Encoder(max_size, storage, quality),
        workers or len(os.sched_getaffinity(0)),
        skip_unreadable,
        progress,
        total=sum(map(len, splits.values())),
    )
    with _claimed(dest):
        _check_space(dest, sum(job.estimate(images) for images in splits.values()))
        for name, images in splits.items():
            job.write(images, dest / name)
        if job.unreadable and not skip_unreadable:
            raise InputError(
                f"{len(job.unreadable):,} of {job.total:,} images cannot be read:"
                f"{listed(job.unreadable, most=200)}"
                "Replace or remove them, or leave them out with --skip-unreadable."
            )
        _check_survivors([Beton.open(dest / name) for name in splits], found.classes)
        prepared.Manifest(
            name=found.name,
            storage=storage,
            quality=quality if storage == "jpeg" else None,
            shrunk_to=max_size if job.shrunk else None,
            holdout=holdout,
            files={name: prepared.StoredFile.describing(dest / name) for name in splits},
            classes=found.classes,
            skipped=job.unreadable,
        ).write(dest)
        return open_dataset(dest)


@dataclass
class _Job:
    encoder: Encoder
    workers: int
    skip_unreadable: bool
    progress: Progress
    total: int
    done: int = 0
    shrunk: bool = False
    unreadable: list[str] = field(default_factory=list)

    def estimate(self, images: ImageFiles) -> int:
        """The bytes that `write` will need, from evenly spaced images and with a tenth to spare."""
        outcomes = self.encoder.encode_all(images[:: 1 + len(images) // _SAMPLED], self.workers)
        sizes = [len(each[0].data) for each in outcomes if not isinstance(each, UnreadableImage)]
        return int(1.1 * len(images) * (np.mean(sizes or [0]) + BYTES_PER_SAMPLE)) + PAGE

    def write(self, images: ImageFiles, path: Path) -> None:
        outcomes = self.encoder.encode_all(images, self.workers)
        with replacing(path) as scratch, scratch.open("wb") as file, closing(outcomes):
            writer = BetonWriter(file, len(images))
            for label, outcome in zip(images.labels, outcomes, strict=True):
                if isinstance(outcome, UnreadableImage):
                    self.unreadable.append(f"{outcome.file}: {outcome.reason}")
                elif self.skip_unreadable or not self.unreadable:  # else only the list goes on
                    writer.add(outcome[0], label)
                    self.shrunk |= outcome[1]
                self.done += 1
                self.progress(self.done, self.total)
            writer.finish()


@contextmanager
def _claimed(dest: Path) -> Iterator[None]:
    """Be the only writer in `dest`, and remove what was written if anything fails."""
    created = not dest.exists()
    dest.mkdir(parents=True, exist_ok=True)
    with locked(dest / prepared.LOCK, f"Another `prepare` is writing to {dest}. Wait for it.", 0):
        _check_unused(dest)
        try:
            _clear(dest)
            yield
        except BaseException:
            _clear(dest)
            raise
        finally:
            (dest / prepared.LOCK).unlink(missing_ok=True)
            if created:
                with suppress(OSError):
                    dest.rmdir()  # only if it is empty


def _clear(dest: Path) -> None:
    for name in prepared.MANIFEST, prepared.TRAIN, prepared.VALIDATION:
        for path in dest / name, *dest.glob(f".{name}.*"):
            path.unlink(missing_ok=True)


def _check_unused(dest: Path) -> None:
    if not dest.exists():
        return
    if (dest / prepared.MANIFEST).exists() and prepared.is_prepared(dest):
        raise InputError(f"{dest} holds prepared data already. Use it, or remove it first.")
    # Only a killed `prepare` leaves the lock, so only then are FFCV files there ours to replace.
    ours = {prepared.TRAIN, prepared.VALIDATION} if (dest / prepared.LOCK).exists() else set()
    if not dest.is_dir() or any(p.name[0] != "." and p.name not in ours for p in dest.iterdir()):
        raise InputError(f"{dest} is not an empty folder. Give a new one.")


def _check_space(dest: Path, needed: int) -> None:
    if needed > (free := shutil.disk_usage(dest).free):
        raise InputError(
            f"The prepared data needs about {decimal(needed)}, but {dest} has {decimal(free)} "
            "free. Choose another disk, or lower --max-size."
        )


def _check_survivors(splits: list[Beton], classes: list[str]) -> None:
    counts = np.bincount(splits[0].labels, minlength=len(classes))
    if lost := [classes[index] for index in np.flatnonzero(counts == 0)]:
        raise InputError(f"These classes have no readable training image:{listed(lost)}Add some.")
    if not len(splits[-1]):
        raise InputError("No validation image is readable. Replace them, or give --holdout.")
