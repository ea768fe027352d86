"""Works out which runs of a sweep still need a job, and readies their folders."""

import hashlib
import json
import os
import re
import secrets
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from gcp_train.cluster import shell, snapshot
from gcp_train.cluster.status import Status, survey
from gcp_train.errors import InputError
from gcp_train.files import locked
from gcp_train.results.run_folder import RunFolder, runs_below
from gcp_train.settings.experiment import experiment
from gcp_train.settings.schema import Settings
from gcp_train.training.run import Checker, Run, check_writable

JOBS = ".jobs"


@dataclass(frozen=True)
class Submission:
    """`runs` are the whole sweep. `due` are those that are neither over nor in hand."""

    out: Path
    runs: list[Run]
    states: dict[RunFolder, Status]
    # Names the jobs too, so that they are told from all others even after SLURM reuses an id.
    name: str = field(default_factory=lambda: f"gcp-{secrets.token_hex(4)}")

    @property
    def due(self) -> list[Run]:
        return [run for run in self.runs if self.state(run) in ("new", "stopped", "failed")]

    def state(self, run: Run) -> str:
        return self.states[run.folder].state if run.folder in self.states else "new"

    @property
    def folder(self) -> Path:
        """Holds the batch script and the jobs' own logs."""
        return self.out / JOBS / self.name

    @property
    def code(self) -> Path:
        return self.folder / "code"

    def freeze(self) -> list[tuple[str, str | None]]:
        """Copy the code and the weights. Returns the arguments of each due run's job."""
        due = self.due
        snapshot.copy_code(self.code, {run.settings.normalizer for run in due})
        copies: dict[object, str] = {
            weights: str(snapshot.copy_weights(weights.path, weights.sha256, self.out / JOBS))
            for weights in {run.weights for run in due}
            if weights
        }
        return [(str(run.folder.path), copies.get(run.weights)) for run in due]

    def enrol(self, cluster: str) -> None:
        """Mark the due runs as ours before queueing, so that no crash leaves a job unknown."""
        for index, run in enumerate(self.due):
            run.folder.path.mkdir(parents=True, exist_ok=True)
            run.folder.write_config(run.config())
            run.folder.remove("result")
            job = {
                "cluster": cluster,
                "submission": self.name,
                "index": index,
                "folder": os.path.relpath(self.folder, run.folder.path),
                "submitted": time.time(),
            }
            run.folder.write("job", job)


def note_job_id(run: Run, job_id: str) -> None:
    run.folder.write("job", {**(run.folder.read("job") or {}), "id": job_id})


def check(sweep: Sequence[Settings]) -> Submission:
    """Make every check that needs no cluster. Nothing is written."""
    out = sweep[0].out
    assert out
    shell.check_folder(out)
    check_writable(out)
    if RunFolder(out).config():
        raise InputError(f"{out} is a single run. Give the folder of a whole sweep as --out.")
    shapes = {(s.gpus, s.processes, s.device, s.execution.retries) for s in sweep}
    if len(shapes) > 1:
        raise InputError("The runs differ in hardware or retries. Give one --gpus or --processes.")
    checker = Checker()
    return _locate(out, [checker.check(settings) for settings in sweep])


@contextmanager
def claim(submission: Submission) -> Iterator[Submission]:
    """The submission as things stand, with no other `submit` at work on its folder meanwhile."""
    jobs = submission.out / JOBS
    jobs.mkdir(parents=True, exist_ok=True)
    with locked(jobs / ".lock", f"Another submit is at work on {submission.out}. Try again.", 120):
        yield replace(_locate(submission.out, submission.runs), name=submission.name)


def _locate(out: Path, runs: Sequence[Run]) -> Submission:
    """Each experiment once, in the folder that holds it already or else in a new one."""
    stored = runs_below(out) if out.exists() else ()
    known = {_identity(folder.config() or {}): folder for folder in stored}
    located, existing = {}, []
    for run in runs:
        config = run.config()
        if (identity := _identity(config)) in located:
            continue
        folder = known.get(identity) or RunFolder(out / _name(config))
        run = replace(run, settings=run.settings.model_copy(update={"out": folder.path}))
        if identity in known:
            existing.append(folder)
        else:
            run.check_folder()
        located[identity] = run
    return Submission(out, list(located.values()), {s.folder: s for s in survey(existing)})


def _identity(config: Mapping[str, Any]) -> str:
    return json.dumps(experiment(config), sort_keys=True)


def _name(config: Mapping[str, Any]) -> Path:
    """Readable parts, and a digest that tells apart experiments which differ in something else."""
    digest = hashlib.sha256(_identity({**config, "seed": None}).encode()).hexdigest()[:6]
    head = f"{config['normalizer']}{config['degree'] or ''}"
    parts = config["inputs"]["data_name"], config["backbone"], head, digest
    name = "-".join(re.sub(r"[^\w.-]+", "_", part)[:48] for part in parts).lstrip(".")
    return Path(name, f"seed-{config['seed']}")
