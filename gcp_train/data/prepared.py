"""The prepared folder: one FFCV file per split, and a manifest that is written last."""

import hashlib
import json
from importlib.util import find_spec
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from gcp_train.data.beton import Beton
from gcp_train.errors import InputError
from gcp_train.files import write_text

FORMAT = 1
MANIFEST = "dataset.json"
TRAIN, VALIDATION = "train.beton", "val.beton"
LOCK = ".prepare.lock"

Storage = Literal["jpeg", "raw"]

_REDO = "Copy it again, or remove its folder and repeat `gcp-train prepare`."


class StoredFile(BaseModel):
    images: int
    bytes: int
    sha256: str
    index_sha256: str

    @classmethod
    def describing(cls, path: Path) -> "StoredFile":
        beton = Beton.open(path)
        return cls(
            images=len(beton),
            bytes=path.stat().st_size,
            sha256=_sha256(path),
            index_sha256=beton.index_sha256,
        )

    def open(self, path: Path) -> Beton:
        """The file's index, after the checks that need not read the images."""
        if not path.is_file():
            raise InputError(f"{path} is missing. {_REDO}")
        if (size := path.stat().st_size) != self.bytes:
            raise InputError(
                f"{path} is truncated or was replaced: "
                f"it has {size:,} bytes instead of {self.bytes:,}. {_REDO}"
            )
        try:
            beton = Beton.open(path)
        except ValueError as error:
            raise damaged(path, str(error)) from error
        if beton.index_sha256 != self.index_sha256:
            raise damaged(path, "its index has changed")
        return beton

    def verify(self, path: Path) -> None:
        if _sha256(path) != self.sha256:
            raise damaged(path, "its checksum has changed")


class Manifest(BaseModel):
    format: int = FORMAT
    name: str
    storage: Storage
    quality: int | None
    shrunk_to: int | None
    """The shorter side that larger images were reduced to, if there were any."""
    holdout: float | None
    files: dict[str, StoredFile]
    classes: list[str]
    skipped: list[str]

    @classmethod
    def read(cls, folder: Path) -> "Manifest":
        path = folder / MANIFEST
        if not path.is_file():
            raise InputError(
                f"{folder} has no {MANIFEST}: `gcp-train prepare` has not finished there, or did "
                "not write these files. Wait for it, or run it again."
            )
        try:
            content = json.loads(path.read_bytes())
            if content["format"] <= FORMAT:
                return cls(**content)
        except (ValueError, KeyError, TypeError) as error:
            raise damaged(path, "it is not a whole manifest") from error
        raise InputError(f"{path} has format {content['format']}. Upgrade gcp-train to read it.")

    def write(self, folder: Path) -> None:
        write_text(folder / MANIFEST, json.dumps(self.model_dump(), indent=2) + "\n")


def is_prepared(folder: Path) -> bool:
    """Whether `prepare` has written to `folder`, even if it never finished."""
    if any((folder / name).exists() for name in (TRAIN, VALIDATION, LOCK)):
        return True
    # Other tools use the manifest's name too.
    return (folder / MANIFEST).is_file() and not any(p.is_dir() for p in folder.iterdir())


def require_ffcv() -> None:
    if find_spec("ffcv") is None:
        raise InputError(
            "Prepared data is read by FFCV, which is not installed. Install it as the README "
            "says, or give the images themselves to --data: they are read without it."
        )


def damaged(path: Path, reason: str) -> InputError:
    return InputError(f"{path} is damaged: {reason}. {_REDO}")


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
