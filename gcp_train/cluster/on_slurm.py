"""Queues a submission as one job array, and a report job behind it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import submitit
from submitit.core.utils import FailedJobError
from submitit.slurm.slurm import _make_sbatch_string

from gcp_train.cluster import job, resources, shell, slurm
from gcp_train.cluster.cancel import report_job
from gcp_train.cluster.submission import Submission, note_job_id
from gcp_train.errors import InputError
from gcp_train.settings.profile import Profile
from gcp_train.settings.schema import Settings


def with_hardware(settings: Settings) -> Settings:
    """Settle `auto` now: a login node's own GPUs, or lack of them, say nothing of the job's."""
    if settings.gpus or settings.processes:
        return settings
    return settings.model_copy(update={"processes" if settings.device == "cpu" else "gpus": 1})


class JobArray:
    def __init__(
        self,
        submission: Submission,
        profile: Profile,
        nodes: list[slurm.Nodes],
        max_concurrent: int | None,
    ) -> None:
        self._submission, self._profile = submission, profile
        settings = submission.runs[0].settings
        folders = [submission.out, *(run.dataset.path for run in submission.runs)]
        self._python = shell.python(submission.code, profile, folders, bool(settings.gpus))
        asked = resources.for_training(settings, profile, nodes)
        self.parameters: dict[str, Any] = {
            **asked,
            "job_name": submission.name,
            "array_parallelism": max_concurrent or len(submission.runs),
            "additional_parameters": {"requeue": True},
            "setup": shell.setup(profile),
            # srun does not inherit the CPU count, and would let a job outlive a dead rank.
            "srun_args": ["--kill-on-bad-exit=1", f"--cpus-per-task={asked['cpus_per_task']}"],
            "teardown": shell.teardown(submission.folder, settings.execution.retries),
        }
        self._report_profile = profile.model_copy(update={"stage_to": None})
        self._report_parameters = {
            **resources.for_report(profile, asked["time"]),
            "job_name": report_job(submission.name),
            "setup": shell.setup(self._report_profile),
        }

    def script(self) -> str:
        return self._script(self.parameters, len(self._submission.due))

    def check(self) -> None:
        """Have SLURM judge both jobs without queueing them."""
        with _as_if_outside_any_job(self._profile):
            for script in self.script(), self._script(self._report_parameters, 1):
                slurm.call("sbatch", "--test-only", script=script)

    def submit(self) -> tuple[str, str]:
        """Returns the ids of the array and of the report job."""
        submission, due = self._submission, self._submission.due
        arguments = submission.freeze()
        submission.enrol("slurm")
        with _as_if_outside_any_job(self._profile):
            executor = self._executor(self._python, self.parameters)
            jobs = executor.map_array(job.train_on_slurm, *zip(*arguments, strict=True))
            for run, queued in zip(due, jobs, strict=True):
                note_job_id(run, queued.job_id)
            array = jobs[0].job_id.partition("_")[0]

            python = shell.python(submission.code, self._report_profile, [submission.out], False)
            after = {**self._report_parameters, "dependency": f"afterany:{array}"}
            folders = [folder for folder, _ in arguments]
            report = self._executor(python, after).submit(
                job.report, str(submission.out), submission.name, folders
            )
        return array, report.job_id

    def _executor(self, python: str, parameters: dict[str, Any]) -> submitit.SlurmExecutor:
        executor = submitit.SlurmExecutor(self._submission.folder, python=python)
        executor.update_parameters(**parameters)
        return executor

    def _script(self, parameters: dict[str, Any], jobs: int) -> str:
        """What the executor will write. It has no public way to show that without submitting."""
        folder = self._submission.folder
        command = f"{self._python} -u -m submitit.core._submit {shell.quote(str(folder))}"
        return _make_sbatch_string(
            command, folder, map_count=jobs if jobs > 1 else None, **parameters
        )


@contextmanager
def _as_if_outside_any_job(profile: Profile) -> Iterator[None]:
    """sbatch ranks its variables above the script, so they would change the job's shape."""
    unset = [name for name in ("account", "qos") if not getattr(profile, name)]
    wanted = (
        "SLURM_CONF",
        *(f"SBATCH_{name.upper()}" for name in (*unset, "reservation", "wckey")),
    )
    kept = {name: value for name, value in os.environ.items() if name.startswith(wanted)}
    with submitit.helpers.clean_env():
        os.environ.update(kept)
        try:
            yield
        except FailedJobError as error:
            reason = " ".join(str(error).split())
            raise InputError(f"SLURM refused a job: {reason}. Submit again to finish.") from None
