"""Where each run stands, from its folder and the queue."""

import re
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from gcp_train.cluster import slurm
from gcp_train.errors import InputError
from gcp_train.files import is_locked
from gcp_train.results.rank_logs import diagnose, tail
from gcp_train.results.run_folder import Record, RunFolder

# Held, in its own folder, by a `submit` that works through runs on its own machine.
ALIVE = ".alive"

_CANCELLED = re.compile(r"\*\*\* JOB \d+ ON \S+ CANCELLED AT \S+( DUE TO [A-Z ]+)? \*\*\*")
# In order of how much they explain.
_COMPLAINTS = r"^gcp-train: (.+)", r"^(\S+(?:Error|Exception): .+)", r"^(.*error.*)", r"(.+)\s*\Z"


@dataclass(frozen=True)
class Status:
    """`state` is queued, running, finished, diverged, failed, stopped or unreadable."""

    folder: RunFolder
    state: str
    note: str = ""
    job_id: str | None = None  # of its SLURM job, while that lasts
    progress: Record | None = None

    @property
    def active(self) -> bool:
        return self.state in ("queued", "running")

    @property
    def seconds_left(self) -> float | None:
        if self.state != "running" or not self.progress or self.progress["seconds_left"] is None:
            return None
        return max(0, self.progress["seconds_left"] - (time.time() - self.progress["time"]))


def survey(folders: Sequence[RunFolder]) -> list[Status]:
    """One call to SLURM serves all the runs."""
    jobs: dict[RunFolder, Record | None] = {}
    statuses: dict[RunFolder, Status] = {}
    for folder in folders:
        with _noting_damage(folder, statuses):
            jobs[folder] = folder.read("job")
    names = {job["submission"] for job in jobs.values() if job and job["cluster"] == "slurm"}
    # Before the results are read, so that a job which ends in between is not taken for dead.
    queue = slurm.queue(names) if names and slurm.is_present() else {}
    for folder, job in jobs.items():
        with _noting_damage(folder, statuses):
            statuses[folder] = replace(
                _status(folder, job, queue), progress=folder.read("progress")
            )
    return [statuses[folder] for folder in folders]


def settle(folder: RunFolder, submission: str) -> None:
    """Record why a run failed, once its job has ended: a killed rank cannot."""
    job = folder.read("job")
    if job and job["submission"] == submission:
        job["ended"] = True
        status = _status(folder, job, {})
        if status.state == "failed":
            folder.write("result", {"status": "failed", "cause": status.note})
        folder.write("job", job)


@contextmanager
def _noting_damage(folder: RunFolder, statuses: dict[RunFolder, Status]) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        statuses[folder] = Status(folder, "unreadable", str(error))


def _status(
    folder: RunFolder, job: Record | None, queue: Mapping[tuple[str, int], slurm.Queued]
) -> Status:
    running = is_locked(folder.lock)
    result = folder.read("result") or {}
    if result.get("status") in ("finished", "diverged"):
        return Status(folder, result["status"], result.get("cause", ""))
    if job and (queued := queue.get((job["submission"], job["index"]))):
        waits = queued.state != "RUNNING" and not running
        note = queued.reason if waits and queued.reason != "None" else ""
        return Status(folder, "queued" if waits else "running", note, queued.id)
    if running:
        return Status(folder, "running")
    if job and _waits_here(folder, job):
        return Status(folder, "queued")
    cause = _cause(folder, job, result)
    return Status(folder, "failed", cause) if cause else Status(folder, "stopped")


def _waits_here(folder: RunFolder, job: Record) -> bool:
    over = job.get("ended") or job.get("cancelled")
    return not over and is_locked(folder.path / job["folder"] / ALIVE)


def _cause(folder: RunFolder, job: Record | None, result: Record) -> str | None:
    """Why a run that is no longer active failed, or None if it was stopped."""
    attempt = folder.read("environment")
    if job and attempt and attempt["started"] > job["submitted"] and not attempt["job_id"]:
        job = None  # `train` has taken the run up since
    if job:
        logs = sorted((folder.path / job["folder"]).glob(f"{job.get('id')}_*_log.out"))
        ending = _CANCELLED.findall("".join(map(tail, logs[:1])))
        if job.get("cancelled") or ending[-1:] == [""]:
            return None
        if ending[-1:] == [" DUE TO TIME LIMIT"]:
            return "The job reached its time limit before it could requeue. Submit it again."
        if not attempt or attempt["started"] < job["submitted"]:
            return result.get("cause") or _complaint(logs)
    return (diagnose(folder, attempt["ranks"]) if attempt else None) or result.get("cause")


def _complaint(logs: Sequence[Path]) -> str | None:
    """For a job that ended before it trained: the most telling line of its own logs."""
    for pattern in _COMPLAINTS:
        for log in logs:
            if found := re.findall(pattern, tail(log), re.MULTILINE):
                return f"{found[-1]} (from {log.resolve()})"
    return None
