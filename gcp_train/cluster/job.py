"""The functions that jobs run. They take plain text, which unpickles in any container's Python.

Each imports the trainer only once its signal handlers stand: torch takes seconds to load.
"""

import os
import random
import sys
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

import submitit

from gcp_train.cluster.shell import STAGE_TO
from gcp_train.cluster.staging import stage
from gcp_train.cluster.status import settle
from gcp_train.errors import InputError
from gcp_train.results.report import write_reports
from gcp_train.results.run_folder import RunFolder
from gcp_train.settings import documents
from gcp_train.settings.recipes import read_recipe
from gcp_train.settings.schema import Settings
from gcp_train.training.outcome import Outcome
from gcp_train.training.place import Place, available_cores
from gcp_train.training.processes import leave, train_in_processes
from gcp_train.training.signals import Signals

if TYPE_CHECKING:
    from gcp_train.training.run import Run


def train_on_slurm(folder: str, weights: str | None) -> NoReturn:
    """One rank of a SLURM job. It leaves marks for the end of the batch script."""
    with Signals() as signals:
        from gcp_train.training.rank import train_rank

        job = submitit.JobEnvironment()
        try:
            outcome = train_rank(_reopen(folder, weights), _place(job), signals)
        except InputError as refusal:
            print(f"gcp-train: {refusal}", file=sys.stderr)
            outcome = Outcome.REFUSED
        orderly = outcome in (Outcome.FINISHED, Outcome.PAUSED, Outcome.STOPPED)
        if outcome is Outcome.PAUSED:
            (job.paths.folder / f"{job.raw_job_id}.paused").touch()
        elif not orderly and outcome is not Outcome.CRASHED:
            (job.paths.folder / f"{job.raw_job_id}.hopeless").touch()
        leave(0 if orderly else outcome)


def train_locally(folder: str, weights: str | None, gpus: str, runs: int) -> None:
    """All ranks of one of `runs` at a time, on the GPUs listed, started again after a crash."""
    os.environ["CUDA_VISIBLE_DEVICES"] = gpus
    with Signals() as signals:
        run = _reopen(folder, weights)
        for _ in range(1 + run.settings.execution.retries):
            if signals.stop or train_in_processes(run, signals, runs) is not Outcome.CRASHED:
                break


def report(out: str, submission: str, folders: list[str]) -> None:
    """Runs once all the jobs of `submission` have ended, however they did."""
    for folder in folders:
        settle(RunFolder(Path(folder)), submission)
    print(write_reports(Path(out)))


def _reopen(folder: str, weights: str | None) -> "Run":
    from gcp_train.data.dataset import open_dataset
    from gcp_train.training.run import Run, Weights

    settings = documents.build(Settings, read_recipe(Path(folder, "config.yaml")))
    assert settings.data
    dataset = open_dataset(settings.data, settings.dataset.holdout)
    if STAGE_TO in os.environ and dataset.files:
        staged = stage(dataset.files, Path(os.environ[STAGE_TO]))
        dataset = open_dataset(staged, settings.dataset.holdout)
    # The copy of the weights is named after their checksum.
    return Run(settings, dataset, Weights(Path(weights), Path(weights).stem) if weights else None)


def _place(job: submitit.JobEnvironment) -> Place:
    local_ranks = job.num_tasks // job.num_nodes
    # SLURM may or may not bind a task to its cores, and may promise more than there are.
    granted = int(os.environ.get("SLURM_CPUS_PER_TASK", 1))
    cores = max(1, min(granted, available_cores(), (os.cpu_count() or 1) // local_ranks))
    # Below the ports that Linux hands out, and another after each restart in case it was taken.
    attempt = f"{job.job_id} {os.environ.get('SLURM_RESTART_COUNT')}"
    meeting = job.hostnames[0], random.Random(attempt).randrange(20_000, 32_768)
    return Place(job.global_rank, job.num_tasks, job.local_rank, local_ranks, cores, meeting)
