"""Runs, gathered into groups that differ only in seed."""

import json
import math
import statistics
from collections import defaultdict
from dataclasses import dataclass, field, replace
from pathlib import Path

from gcp_train.errors import InputError
from gcp_train.results.run_folder import Record, RunFolder, find_runs
from gcp_train.settings.experiment import experiment

MEASURES = ("top1", "top5", "images", "training_seconds")
# Of several folders with one experiment and seed, the first by this order counts.
STATUSES = ("finished", "diverged", "failed", "missing", "unreadable", "duplicate")
# What reading a damaged or hand-edited file can raise.
UNREADABLE = (OSError, ValueError, KeyError, TypeError, AttributeError)


@dataclass(frozen=True)
class Run:
    folder: RunFolder
    name: str
    seed: int | None
    status: str
    cause: str = ""
    measures: Record = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Group:
    settings: Record
    """The experiment by dotted name, without the seed."""
    data_name: str
    runs: list[Run]

    @property
    def finished(self) -> list[Run]:
        return [run for run in self.runs if run.status == "finished"]

    def values(self, measure: str) -> list[float]:
        return [run.measures[measure] for run in self.finished]

    def mean(self, measure: str) -> float | None:
        values = self.values(measure)
        return statistics.fmean(values) if values else None

    def std(self, measure: str) -> float | None:
        """The sample deviation, which one seed does not have."""
        values = self.values(measure)
        return statistics.stdev(values) if len(values) > 1 else None


def read_groups(root: Path) -> tuple[list[Group], list[Run]]:
    """The groups below `root`, and the runs that belong to none, their config being unreadable."""
    runs: dict[str, list[Run]] = defaultdict(list)
    descriptions: dict[str, tuple[Record, str]] = {}
    strays = []
    for folder in find_runs(root):
        path = root if folder.path == root else folder.path.relative_to(root)
        name = _printable(path)
        try:
            config = folder.config() or {}
            settings = experiment(config)
            seed = int(settings.pop("seed"))
            for text in (settings["normalizer"], settings["backbone"], settings["data"]):
                if not isinstance(text, str):
                    raise TypeError(f"{text!r} is not a name")
            key = json.dumps(settings, sort_keys=True)
            descriptions.setdefault(key, (settings, str(config["inputs"]["data_name"])))
        except UNREADABLE as error:
            strays.append(Run(folder, name, None, "unreadable", _cause(error, "config.yaml")))
        else:
            runs[key].append(_read_run(folder, name, seed))
    return [Group(*descriptions[key], _one_per_seed(runs[key])) for key in runs], strays


def _read_run(folder: RunFolder, name: str, seed: int) -> Run:
    try:
        result = folder.read("result")
        if result is None:
            return Run(folder, name, seed, "missing")
        if result["status"] in ("diverged", "failed"):
            return Run(folder, name, seed, result["status"], _printable(result.get("cause") or ""))
        measures = {measure: result[measure] for measure in MEASURES}
        if result["status"] != "finished" or not all(map(math.isfinite, measures.values())):
            raise ValueError("not a finished run's result")
        return Run(folder, name, seed, "finished", measures=measures)
    except UNREADABLE as error:
        return Run(folder, name, seed, "unreadable", _cause(error, "result.json"))


def _one_per_seed(runs: list[Run]) -> list[Run]:
    """In order of seed, with all but one run of each seed marked as duplicates."""
    counted: dict[int | None, Run] = {}
    marked = []
    for run in sorted(runs, key=lambda run: (run.seed, STATUSES.index(run.status))):
        first = counted.setdefault(run.seed, run)
        if run is not first:
            cause = f"{run.status}, but {first.name} has the same settings and seed, and counts."
            run = replace(run, status="duplicate", cause=cause)
        marked.append(run)
    return marked


def _cause(error: Exception, file: str) -> str:
    if isinstance(error, InputError | OSError):
        return _printable(error)
    return f"{file} has a missing or invalid entry ({error}). Restore or remove it."


def _printable(text: object) -> str:
    """Paths need not be UTF-8, and causes quote them."""
    return str(text).encode(errors="replace").decode()
