"""Runs the ranks of one run as processes on this machine. As a program, it is one such rank."""

import os
import pickle
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, NoReturn

from gcp_train.errors import InputError
from gcp_train.training.outcome import Outcome
from gcp_train.training.place import LOOPBACK, Place, available_cores
from gcp_train.training.signals import HANDLED, Signals

if TYPE_CHECKING:
    from gcp_train.training.run import Run

# After one rank has failed, the others get this long to notice and to say so.
_GRACE_SECONDS = 5


def train_in_processes(run: "Run", signals: Signals, runs: int = 1) -> Outcome:
    """Start the ranks, pass signals on to them, and end them all if one fails.

    The machine's cores are shared by that many `runs`.
    """
    count = run.settings.ranks
    with socket.create_server((LOOPBACK, 0)) as probe:
        meeting = probe.getsockname()
    cores = max(1, available_cores() // (count * runs))
    ranks = _start(count, {"OMP_NUM_THREADS": str(cores)})
    try:
        for rank, process in enumerate(ranks):
            assert process.stdin
            with suppress(BrokenPipeError):
                pickle.dump((run, Place(rank, count, rank, count, cores, meeting)), process.stdin)
                process.stdin.flush()
        return _supervise(ranks, signals)
    finally:
        for process in ranks:
            process.kill()
            with suppress(BrokenPipeError):
                process.communicate()


def _start(count: int, variables: Mapping[str, str]) -> list[subprocess.Popen[bytes]]:
    # The ranks inherit the block, and lift it once their handlers stand.
    signal.pthread_sigmask(signal.SIG_BLOCK, HANDLED)
    try:
        command, environment = [sys.executable, "-m", __name__], {**os.environ, **variables}
        return [
            subprocess.Popen(command, stdin=subprocess.PIPE, env=environment) for _ in range(count)
        ]
    finally:
        signal.pthread_sigmask(signal.SIG_UNBLOCK, HANDLED)


def _supervise(ranks: list[subprocess.Popen[bytes]], signals: Signals) -> Outcome:
    orderly = {None, Outcome.FINISHED, Outcome.PAUSED, Outcome.STOPPED}
    deadline, told = float("inf"), False
    while None in (codes := [process.poll() for process in ranks]) and time.monotonic() < deadline:
        if not orderly.issuperset(codes):
            deadline = min(deadline, time.monotonic() + _GRACE_SECONDS)
        if (signals.stop or signals.requeue) and not told:
            ranks[0].terminate()  # one is enough: the ranks agree among themselves
            told = True
        time.sleep(0.05)
    for verdict in Outcome.REFUSED, Outcome.DIVERGED, Outcome.FAILED:
        if verdict in codes:
            return verdict
    return Outcome(codes[0] or 0) if orderly.issuperset(codes) else Outcome.CRASHED


def leave(outcome: int) -> NoReturn:
    """Exit at once: after a fault, torch's teardown can wait for ranks that are gone."""
    with suppress(OSError):
        sys.stdout.flush()
        sys.stderr.flush()
    os._exit(outcome)


def _be_a_rank() -> NoReturn:
    with Signals() as signals:
        run, place = pickle.load(sys.stdin.buffer)
        threading.Thread(target=_die_with_parent, daemon=True).start()
        from gcp_train.training.rank import train_rank

        try:
            leave(train_rank(run, place, signals))
        except InputError as refusal:
            if place.rank == 0:
                print(f"gcp-train: {refusal}", file=sys.stderr)
            leave(Outcome.REFUSED)


def _die_with_parent() -> None:
    os.read(0, 1)  # returns when the pipe closes, however the parent ended
    os._exit(Outcome.CRASHED)


if __name__ == "__main__":
    _be_a_rank()
