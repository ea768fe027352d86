"""Copies prepared data to a node's own disk, once for all the ranks and jobs there."""

import hashlib
import math
import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from gcp_train.errors import InputError
from gcp_train.files import locked, replacing


def stage(files: Sequence[Path], disk: Path) -> Path:
    """The folder on `disk` that holds a copy of `files`."""
    sources = [(str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in files]
    key = hashlib.sha256(repr((os.getuid(), sources)).encode()).hexdigest()[:16]
    folder = disk / f"gcp-train-{key}"
    try:
        # Private, since the disk is shared and data sets have licences.
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with locked(folder / ".lock", "", patience=math.inf):
            for file in files:
                if not (folder / file.name).exists():
                    with replacing(folder / file.name) as scratch:
                        shutil.copyfile(file, scratch)
    except OSError as error:
        raise InputError(
            f"Could not stage the data to {disk}: {error.strerror}. "
            "Change or remove stage_to in your cluster profile."
        ) from error
    return folder
