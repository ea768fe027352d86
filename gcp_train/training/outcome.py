"""The ways in which a rank's work can end."""

from enum import IntEnum


class Outcome(IntEnum):
    """Doubles as the exit status of the rank's process."""

    FINISHED = 0
    CRASHED = 1  # another attempt may well succeed
    FAILED = 2  # it would fail again
    DIVERGED = 3
    REFUSED = 4  # before it wrote anything to the run folder
    PAUSED = 75  # saved before a time limit or preemption, to be requeued
    STOPPED = 130  # saved on TERM or Ctrl-C


class DivergenceError(ArithmeticError):
    """The loss, the gradients or the weights are no longer finite."""
