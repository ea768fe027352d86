"""Stops the jobs of some runs, and no others."""

import os
import signal
import socket
from collections.abc import Sequence
from contextlib import suppress

from gcp_train.cluster import slurm
from gcp_train.cluster.status import Status, survey
from gcp_train.errors import InputError
from gcp_train.files import is_locked
from gcp_train.results.run_folder import RunFolder


def report_job(submission: str) -> str:
    return f"{submission}-report"


def cancel(folders: Sequence[RunFolder]) -> list[Status]:
    """Returns the runs that were active. Those that train will save first."""
    active = [status for status in survey(folders) if status.active]
    submissions = set()
    for status in active:
        if job := status.folder.read("job"):
            # A `submit` that works through runs on its own machine watches for this.
            status.folder.write("job", {**job, "cancelled": True})
            if status.job_id:
                submissions.add(job["submission"])
    if submissions:
        _cancel_on_slurm({status.job_id for status in active if status.job_id}, submissions)
    for status in active:
        if not status.job_id and is_locked(status.folder.lock):
            _signal_leader(status.folder)
    return active


def _cancel_on_slurm(ids: set[str], submissions: set[str]) -> None:
    queue = slurm.queue([*submissions, *map(report_job, submissions)])
    # A report stays queued as long as any run that it waits for does.
    going_on = {name for (name, _), job in queue.items() if job.id not in ids}
    reports = [queue.get((report_job(name), 0)) for name in submissions - going_on]
    slurm.call("scancel", *(job.id for job in reports if job), *ids)


def _signal_leader(folder: RunFolder) -> None:
    # The lock is held, and its holder replaces this record as soon as it has it.
    leader = folder.read("environment")
    if not leader:
        raise InputError(f"{folder.path} is just starting. Cancel it again in a moment.")
    if leader["host"] != socket.gethostname():
        raise InputError(f"{folder.path} trains on {leader['host']}. Cancel it from there.")
    with suppress(ProcessLookupError):
        os.kill(leader["pid"], signal.SIGTERM)
