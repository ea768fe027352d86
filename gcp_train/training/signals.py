"""A signal only raises a flag. The loop reads it between steps, where it is safe to save."""

import signal
from types import FrameType
from typing import Self

HANDLED = signal.SIGTERM, signal.SIGINT, signal.SIGUSR2


class Signals:
    """Within the context, TERM and Ctrl-C ask to `stop`. USR2, SLURM's warning, to `requeue`."""

    stop = False
    requeue = False

    def __enter__(self) -> Self:
        self._before = {number: signal.signal(number, self._note) for number in HANDLED}
        # A launcher may have blocked them, so that none is lost while Python starts.
        signal.pthread_sigmask(signal.SIG_UNBLOCK, HANDLED)
        return self

    def __exit__(self, *error: object) -> None:
        for number, handler in self._before.items():
            signal.signal(number, handler)

    def _note(self, number: int, frame: FrameType | None) -> None:
        if number == signal.SIGUSR2:
            self.requeue = True
        else:
            self.stop = True
        if number == signal.SIGINT:
            signal.signal(number, signal.SIG_DFL)  # a second Ctrl-C does not wait for the save
