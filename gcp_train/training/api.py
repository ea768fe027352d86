"""Training from Python, as in a notebook."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from gcp_train.errors import InputError
from gcp_train.results.run_folder import RunFolder
from gcp_train.settings.documents import dotted
from gcp_train.settings.profile import read_profile
from gcp_train.settings.recipes import resolve
from gcp_train.settings.schema import Settings
from gcp_train.training.local import train_here
from gcp_train.training.outcome import Outcome


@dataclass(frozen=True)
class Result:
    """`status` is finished, with accuracies in percent, or else diverged, with a `cause`."""

    status: str
    folder: Path
    history: list[dict[str, Any]] = field(repr=False)
    top1: float | None = None
    top5: float | None = None
    images: int | None = None
    cause: str | None = None


def train(settings: Settings) -> Result:
    """Train or resume one run on this machine, as `gcp-train train` does.

    Bad settings raise a ValueError, and a run that fails a RuntimeError. An interrupt saves the run
    before it is raised.
    """
    settings = resolve({}, dict(dotted(settings.model_dump())), read_profile().data_root)
    outcome, result = train_here(settings)
    if outcome in (Outcome.STOPPED, Outcome.PAUSED):
        raise KeyboardInterrupt("The run is saved. The same call resumes it.")
    if outcome is Outcome.REFUSED:
        raise InputError("The ranks refused the run, for the reason printed above.")
    assert settings.out
    folder = RunFolder(settings.out)
    if outcome not in (Outcome.FINISHED, Outcome.DIVERGED):
        raise RuntimeError(f"The run failed. {result['cause'] if result else folder.log(0)}")
    record = folder.read("result") or {}
    figures = {name: record.get(name) for name in ("top1", "top5", "images", "cause")}
    return Result(record["status"], folder.path, folder.metrics(), **figures)
