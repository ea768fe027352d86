"""Works through a submission here: one run at a time on CPUs, as many as fit on the GPUs."""

import os
import signal
import time
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import submitit
import torch

from gcp_train.cluster import job, shell
from gcp_train.cluster.status import ALIVE, settle
from gcp_train.cluster.submission import Submission, note_job_id
from gcp_train.files import locked
from gcp_train.settings.profile import Profile
from gcp_train.settings.schema import Settings
from gcp_train.training import hardware
from gcp_train.training.run import Run
from gcp_train.training.signals import Signals

_NO_LIMIT_MINUTES = 10**7


def slots(settings: Settings, max_concurrent: int | None) -> list[str]:
    """The value of CUDA_VISIBLE_DEVICES for each run that may go on at once."""
    if not hardware.uses_gpus(settings):
        return [""]
    hardware.require_gpus(count := settings.ranks)
    present = torch.cuda.device_count()
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    gpus = visible.split(",") if visible else list(map(str, range(present)))
    starts = range(0, present - count + 1, count)
    return [",".join(gpus[start : start + count]) for start in starts][:max_concurrent]


class LocalQueue:
    """Making one enrols the runs. They count as queued until `held` is released."""

    def __init__(self, submission: Submission, free: list[str], held: ExitStack) -> None:
        self._name, self._free = submission.name, free
        self._at_once = min(len(free), len(submission.due))
        self._waiting = list(zip(submission.due, submission.freeze(), strict=True))
        self._running: list[tuple[Run, str, submitit.Job[Any]]] = []
        held.enter_context(locked(submission.folder / ALIVE, ""))
        submission.enrol("local")
        python = shell.python(submission.code, Profile(), (), gpus=False)
        self._executor = submitit.LocalExecutor(submission.folder, python=python)
        self._executor.update_parameters(timeout_min=_NO_LIMIT_MINUTES, stderr_to_stdout=True)

    def work(self, tick: Callable[[], object]) -> None:
        """Returns when all runs have ended, or have saved after TERM or Ctrl-C."""
        with Signals() as signals:
            while self._running or (self._waiting and not signals.stop):
                while self._free and self._waiting and not signals.stop:
                    self._start(*self._waiting.pop(0))
                time.sleep(0.5)
                for entry in list(self._running):
                    run, gpus, local_job = entry
                    if local_job.done():
                        settle(run.folder, self._name)
                        self._running.remove(entry)
                        self._free.append(gpus)
                    elif signals.stop or not self._is_wanted(run):
                        # Its id is the pid of its controller, which passes TERM on.
                        os.kill(int(local_job.job_id), signal.SIGTERM)
                tick()

    def _start(self, run: Run, arguments: tuple[str, str | None]) -> None:
        if not self._is_wanted(run):
            return
        gpus = self._free.pop(0)
        # The controller inherits this. On Ctrl-C it would kill the run before it has saved.
        handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
        try:
            local_job = self._executor.submit(job.train_locally, *arguments, gpus, self._at_once)
        finally:
            signal.signal(signal.SIGINT, handler)
        note_job_id(run, local_job.job_id)
        self._running.append((run, gpus, local_job))

    def _is_wanted(self, run: Run) -> bool:
        record = run.folder.read("job") or {}
        return record.get("submission") == self._name and not record.get("cancelled")
