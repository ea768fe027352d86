"""Counts steps, losses and seconds, and notices divergence."""

import math
import time
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from typing import Any, TypeVar

import torch

from gcp_train.training.evaluation import Scores
from gcp_train.training.group import Group
from gcp_train.training.outcome import DivergenceError

T = TypeVar("T")

# fp16 may skip 16 updates in a row while it lowers its loss scale from 65,536.
_MOST_SKIPPED = 50


@dataclass
class Stretch:
    """Sums over some steps. Losses and waits are means over the ranks, so any number can resume."""

    steps: int = 0
    loss: float = 0.0
    skipped: int = 0
    seconds: float = 0.0
    data_wait_seconds: float = 0.0

    def add(self, other: "Stretch") -> None:
        for name, value in asdict(other).items():
            setattr(self, name, getattr(self, name) + value)


class Tally:
    """Losses gather on the device. Only `settle` waits for it."""

    def __init__(self, group: Group, batch_size: int) -> None:
        self.step = 0
        self.history: list[dict[str, Any]] = []
        self._group, self._batch_size = group, batch_size
        self._epoch, self._open = Stretch(), Stretch()
        self._on_device = torch.zeros(2, dtype=torch.float64, device=group.device)
        self._skipped_in_a_row = 0
        self._since = time.perf_counter()

    def timed(self, batches: Iterable[T]) -> Iterator[T]:
        """The batches of an epoch, with the clock running and the waits for them counted."""
        self._since = asked = time.perf_counter()
        for batch in batches:
            self._open.data_wait_seconds += time.perf_counter() - asked
            yield batch
            asked = time.perf_counter()

    def count(self, loss_and_skipped: torch.Tensor) -> None:
        self._on_device += loss_and_skipped
        self._open.steps += 1
        self.step += 1

    def settle(self) -> Stretch:
        """The steps since the last call, agreed between the ranks."""
        sums = self._group.sum([*self._on_device.tolist(), self._open.data_wait_seconds])
        loss, skipped, waited = (value / self._group.ranks for value in sums)
        now = time.perf_counter()
        stretch = Stretch(self._open.steps, loss, round(skipped), now - self._since, waited)
        self._open, self._since = Stretch(), now
        self._on_device.zero_()
        self._epoch.add(stretch)

        if not math.isfinite(loss):
            raise DivergenceError(f"The loss is not finite by step {self.step}.")
        stuck = stretch.skipped == stretch.steps
        self._skipped_in_a_row = self._skipped_in_a_row + stretch.steps if stuck else 0
        if self._skipped_in_a_row > _MOST_SKIPPED:
            raise DivergenceError(f"The gradients are no longer finite at step {self.step}.")
        return stretch

    def close_epoch(self, scores: Scores, rate: float) -> None:
        if not math.isfinite(scores.validation_loss):
            raise DivergenceError(f"The validation loss is not finite at step {self.step}.")
        epoch, self._epoch = self._epoch, Stretch()
        self.history.append(
            {
                "epoch": len(self.history) + 1,
                "step": self.step,
                "loss": epoch.loss / epoch.steps,
                **asdict(scores),
                "lr": rate,
                "skipped_steps": epoch.skipped,
                "images_per_second": epoch.steps * self._batch_size / epoch.seconds,
                "data_wait_seconds": epoch.data_wait_seconds,
                "seconds": epoch.seconds,
            }
        )

    def state_dict(self) -> dict[str, Any]:
        return {"step": self.step, "history": list(self.history), "epoch": asdict(self._epoch)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.step, self.history = state["step"], state["history"]
        self._epoch = Stretch(**state["epoch"])
