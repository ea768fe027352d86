"""Rank 0 tells the terminal, the log, TensorBoard and the run folder how training goes."""

import logging
import time
from datetime import timedelta
from typing import Self

import torch
from rich.progress import MofNCompleteColumn, Progress
from torch import Tensor

from gcp_train.model.pooling import covariance
from gcp_train.training.dashboard import Dashboard
from gcp_train.training.run import Run
from gcp_train.training.tally import Stretch, Tally

log = logging.getLogger(__name__)

SPECTRUM_IMAGES = 8
_SECONDS_BETWEEN_LINES = 30


class Monitor:
    def __init__(self, run: Run, tally: Tally) -> None:
        self._run, self._tally = run, tally
        self._dashboard = Dashboard(run, tally.step)
        self._bar = Progress(*Progress.get_default_columns(), MofNCompleteColumn(), transient=True)
        self._bar.disable = not self._bar.console.is_terminal
        self._task = self._bar.add_task("starting", total=run.steps, completed=tally.step)
        self._began = time.monotonic(), tally.step
        self._next_line = 0.0

    def __enter__(self) -> Self:
        # Epochs that were recorded after the checkpoint are about to be recorded again.
        self._run.folder.write_metrics(self._tally.history)
        self._write_progress()
        self._bar.start()
        return self

    def __exit__(self, *error: object) -> None:
        if not self._bar.disable:
            self._bar.stop()
        self._dashboard.close()

    def step(self, recent: Stretch | None, rate: float) -> None:
        """`recent` covers the steps since it was last given."""
        step, settings = self._tally.step, self._run.settings
        self._bar.update(self._task, completed=step)
        if recent is None:
            return
        loss = recent.loss / recent.steps
        speed = recent.steps * settings.batch_size / recent.seconds
        self._dashboard.training(
            step - 1,
            loss=loss,
            lr=rate,
            images_per_second=speed,
            data_wait_seconds_per_step=recent.data_wait_seconds / recent.steps,
        )
        epoch = len(self._tally.history) + 1
        line = f"epoch {epoch}/{settings.epochs}  loss {loss:.3f}  {speed:,.0f} images/s"
        self._bar.update(self._task, description=line)
        if time.monotonic() > self._next_line:
            self._next_line = time.monotonic() + _SECONDS_BETWEEN_LINES
            left = timedelta(seconds=round(self._write_progress() or 0))
            if self._bar.disable:
                log.info("%s  step %d/%d  %s left", line, step, self._run.steps, left)

    def epoch(self, features: Tensor) -> None:
        """After a validation. `features` are what the head pools, for a few images."""
        record = self._tally.history[-1]
        pools_covariances = self._run.settings.normalizer != "gap"
        self._dashboard.validation(record, _spectrum(features) if pools_covariances else None)
        self._run.folder.write_metrics(self._tally.history)
        self._write_progress()
        log.info(
            "epoch {epoch}/{epochs}  loss {loss:.3f}  top-1 {top1:.2f}%  top-5 {top5:.2f}%  "
            "{images_per_second:,.0f} images/s".format(**record, epochs=self._run.settings.epochs)
        )

    def flush(self) -> None:
        self._dashboard.flush()

    def _write_progress(self) -> float | None:
        """For `status`. Returns the seconds left, at this attempt's pace."""
        step, history = self._tally.step, self._tally.history
        since, first = self._began
        pace = (time.monotonic() - since) / (step - first) if step > first else None
        left = pace and pace * (self._run.steps - step)
        progress = {
            "epoch": len(history),
            "epochs": self._run.settings.epochs,
            "step": step,
            "top1": history[-1]["top1"] if history else None,
            "seconds_left": left,
            "time": time.time(),
        }
        self._run.folder.write("progress", progress)
        return left


def _spectrum(features: Tensor) -> Tensor:
    """The eigenvalues of each covariance, as shares of its trace."""
    eigenvalues = torch.linalg.eigvalsh(covariance(features).cpu().double().nan_to_num())
    return eigenvalues / eigenvalues.sum(-1, keepdim=True).clamp(min=1e-30)
