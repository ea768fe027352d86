"""Ends a rank that hangs, and leaves its stack in its log."""

import faulthandler
import time
from typing import IO, Self

# The first step may load a large checkpoint and compile the model.
_START_SECONDS = 30 * 60


class Watchdog:
    """faulthandler's timer needs no interpreter lock, so it fires wherever the rank is stuck."""

    def __init__(self, seconds: float, log: IO[str]) -> None:
        self._seconds, self._log = seconds, log
        self._slack = seconds / 20
        self._rearm_at = 0.0

    def __enter__(self) -> Self:
        self._arm(max(self._seconds, _START_SECONDS))
        return self

    def __exit__(self, *error: object) -> None:
        faulthandler.cancel_dump_traceback_later()

    def progress(self) -> None:
        # Arming starts a thread, which is too dear for every step.
        if (now := time.monotonic()) > self._rearm_at:
            self._rearm_at = now + self._slack
            self._arm(self._seconds + self._slack)

    def _arm(self, seconds: float) -> None:
        faulthandler.dump_traceback_later(seconds, exit=True, file=self._log)
