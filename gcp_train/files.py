"""Files that stay whole through a crash, a full disk or a second writer."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from gcp_train.errors import InputError


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path, which takes the place of `path` once it is whole on disk.

    The scratch name is fixed, so that what a killed writer leaves is overwritten by the next.
    One writer at a time, therefore.
    """
    scratch = path.with_name(f".{path.name}.partial")
    try:
        yield scratch
        with scratch.open("rb") as written:
            os.fsync(written.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


@contextmanager
def locked(path: Path, refusal: str, patience: float = 3) -> Iterator[None]:
    """Hold the lock at `path`, or refuse after `patience` seconds. It dies with its process."""
    deadline = time.monotonic() + patience
    with path.open("a") as file:
        while not _try_lock(file.fileno(), fcntl.LOCK_EX):
            if time.monotonic() > deadline:
                raise InputError(refusal)
            time.sleep(0.05)
        try:
            yield
        finally:
            # Closing is not enough while a forked loader worker shares the descriptor.
            fcntl.flock(file, fcntl.LOCK_UN)


def is_locked(path: Path) -> bool:
    if not path.exists():
        return False
    with path.open() as file:
        return not _try_lock(file.fileno(), fcntl.LOCK_SH)


def _try_lock(descriptor: int, mode: int) -> bool:
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
