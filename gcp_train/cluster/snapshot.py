"""Freezes what queued jobs need, so that they run the code and weights of their submission."""

import json
import shutil
import sys
from collections.abc import Iterable
from pathlib import Path

from gcp_train.files import replacing
from gcp_train.version import PACKAGE, STAMP, code_version

_LITTER = shutil.ignore_patterns("__pycache__", ".*")


def copy_code(destination: Path, normalizers: Iterable[str]) -> None:
    """This package, and the module or package behind each of the user's own normalizers."""
    shutil.copytree(PACKAGE, destination / PACKAGE.name, ignore=_LITTER)
    (destination / PACKAGE.name / STAMP).write_text(json.dumps(code_version()))
    own = {name.partition(":")[0].partition(".")[0] for name in normalizers if ":" in name}
    for module in (sys.modules[name] for name in own - {PACKAGE.name}):
        root = Path(next(iter(getattr(module, "__path__", [module.__file__]))))
        # Sources only: a user's package may lie among their data and results.
        for file in root.rglob("*.py") if root.is_dir() else [root]:
            if not any(part.startswith(".") for part in file.relative_to(root).parts):
                copy = destination / file.relative_to(root.parent)
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(file, copy)


def copy_weights(source: Path, sha256: str, folder: Path) -> Path:
    """A copy that compute nodes can read offline, shared by all submissions to one folder."""
    copy = folder / f"{sha256}{source.suffix}"
    if not copy.exists():
        with replacing(copy) as scratch:
            shutil.copyfile(source, scratch)
    return copy
