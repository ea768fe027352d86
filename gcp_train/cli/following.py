"""What `submit` prints about its runs: before, while and after they train."""

import shlex
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING

from gcp_train.cli.output import print_columns
from gcp_train.cli.status import cells, name
from gcp_train.cluster import slurm
from gcp_train.cluster.cancel import report_job
from gcp_train.cluster.status import Status, survey
from gcp_train.errors import InputError
from gcp_train.results.report import write_reports

if TYPE_CHECKING:
    from gcp_train.cluster.submission import Submission


def describe(submission: "Submission") -> None:
    runs, due = submission.runs, submission.due
    rows = [["run", "state", "epochs", "batch", "steps"]]
    for run in runs:
        numbers = (f"{n:,}" for n in (run.settings.epochs, run.settings.batch_size, run.steps))
        rows.append([name(run.folder.path, submission.out), submission.state(run), *numbers])
    print_columns(rows, right={2, 3, 4})
    print(f"\nData: {', '.join(dict.fromkeys(str(run.dataset.path) for run in runs))}")
    for weights, origin in dict.fromkeys((run.settings.model.weights, run.origin) for run in runs):
        if weights:
            print(f"From {weights}: {origin}")
    steps = sum(run.steps for run in due)
    images = sum(run.steps * run.settings.batch_size for run in due)
    print(f"Results: {submission.out}")
    print(f"{len(due)} of {len(runs)} run(s) to do: {steps:,} steps, {images:,} images.")


class Follower:
    """Prints a run's line whenever its state changes or it ends an epoch."""

    def __init__(self, submission: "Submission") -> None:
        self._submission = submission
        self._shown: dict[Path, tuple[str, int]] = {}

    def tick(self) -> bool:
        """Whether any run is still active."""
        statuses = _survey(self._submission)
        for status in statuses:
            news = status.state, status.progress["epoch"] if status.progress else 0
            if self._shown.setdefault(status.folder.path, news) != news:
                self._shown[status.folder.path] = news
                run, state, _, epoch, top1, left, note = cells(status, self._submission.out)
                figures = top1 and f"epoch {epoch}  top-1 {top1}", left and f"{left} left"
                print("  ".join(filter(None, (run, state, *figures, note))), flush=True)
        return any(status.active for status in statuses)


def wait_for_slurm(submission: "Submission") -> None:
    follower, began = Follower(submission), time.monotonic()
    while True:
        try:
            if not (follower.tick() or slurm.queue([report_job(submission.name)])):
                return
        except InputError as silence:
            print(f"{silence} Still waiting.", file=sys.stderr)
        # Ever more rarely, to spare the controller.
        time.sleep(min(1 + (time.monotonic() - began) / 60, 30))


def conclude(submission: "Submission") -> None:
    print(f"\n{write_reports(submission.out)}")
    if unfinished := [status for status in _survey(submission) if status.state != "finished"]:
        out = shlex.quote(str(submission.out))
        sys.exit(
            f"gcp-train: {len(unfinished)} run(s) did not finish. See `gcp-train status {out}`."
        )


def _survey(submission: "Submission") -> list[Status]:
    return survey([run.folder for run in submission.runs])
