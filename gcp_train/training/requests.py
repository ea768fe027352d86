"""Turns what any one rank has noticed into a decision that all take at the same step."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from gcp_train.training.group import Group
from gcp_train.training.outcome import Outcome
from gcp_train.training.signals import Signals


@dataclass(frozen=True)
class Request:
    save: bool = False
    end: Outcome | None = None


class Requests:
    def __init__(self, group: Group, signals: Signals, save_seconds: float) -> None:
        self._group, self._signals, self._save_seconds = group, signals, save_seconds
        self._saved_at = time.monotonic()
        self._votes: Callable[[], list[float]] = lambda: [0, 0, 0]

    @property
    def signalled(self) -> bool:
        """Whether this rank knows of a reason to end. The others may not yet."""
        return self._signals.stop or self._signals.requeue

    def poll(self) -> Request:
        """The vote of the previous step. It travelled during this one, so no rank waits."""
        stop, requeue, due = self._votes()
        if due:
            self._saved_at = time.monotonic()
        overdue = self._group.leads and time.monotonic() - self._saved_at > self._save_seconds
        self._votes = self._group.start_sum([self._signals.stop, self._signals.requeue, overdue])
        end = _ending(stop, requeue)
        return Request(save=bool(due or end), end=end)

    def ending(self) -> Outcome | None:
        """Ask all ranks now whether to end, and how."""
        return _ending(*self._group.sum([self._signals.stop, self._signals.requeue]))


def _ending(stop: float, requeue: float) -> Outcome | None:
    # TERM wins: SLURM requeues a preempted job itself, and a cancelled one must stay so.
    return Outcome.STOPPED if stop else Outcome.PAUSED if requeue else None
