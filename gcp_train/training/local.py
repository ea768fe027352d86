"""Trains a run on this machine: in this process, in several, or as one rank under torchrun."""

import time
from contextlib import suppress

from gcp_train.errors import InputError
from gcp_train.files import is_locked
from gcp_train.results.rank_logs import diagnose
from gcp_train.results.run_folder import Record
from gcp_train.settings.schema import Settings
from gcp_train.training import hardware
from gcp_train.training.outcome import Outcome
from gcp_train.training.place import Place
from gcp_train.training.processes import train_in_processes
from gcp_train.training.rank import train_rank
from gcp_train.training.run import Checker, Run
from gcp_train.training.signals import Signals


def train_here(settings: Settings) -> tuple[Outcome, Record | None]:
    """The outcome, and the run's result if it has one that this process should tell."""
    if place := Place.from_torchrun():
        settings = fit_to_torchrun(settings, place)
    elif settings.ranks == 1:
        place = Place()
    elif hardware.uses_gpus(settings):
        hardware.require_gpus(settings.ranks)
    run = Checker().check(settings, model=place is None)
    run.check_folder()
    began = time.time()
    with Signals() as signals:
        outcome = train_rank(run, place, signals) if place else train_in_processes(run, signals)
    if outcome is Outcome.REFUSED or (place and place.rank > 0):
        return outcome, None
    if outcome in (Outcome.CRASHED, Outcome.FAILED):
        return outcome, _record_cause(run, began)
    return outcome, run.folder.read("result")


def fit_to_torchrun(settings: Settings, place: Place) -> Settings:
    if (settings.gpus or settings.processes or place.ranks) != place.ranks:
        raise InputError(
            f"torchrun started {place.ranks} ranks, but the settings ask for {settings.ranks}. "
            "Leave out --gpus and --processes."
        )
    kind = "gpus" if settings.gpus or hardware.uses_gpus(settings) else "processes"
    return settings.model_copy(update={kind: place.ranks})


def _record_cause(run: Run, began: float) -> Record:
    """Rank 0 may not know why the run failed, or may be the one that died."""
    folder = run.folder
    # Otherwise the logs, and any result, are an earlier attempt's.
    claimed = (folder.read("environment") or {}).get("started", 0) > began
    cause = diagnose(folder, run.settings.ranks) if claimed else None
    result = {"status": "failed", "cause": cause or "A rank ended before training began."}
    if cause and not is_locked(folder.lock) and run.settings.ranks > 1:
        with suppress(OSError):  # the disk may be what failed
            folder.write("result", result)
    return result
