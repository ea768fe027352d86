"""What changes over a run, as pure functions of the step or the epoch: nothing to save."""

import math

from gcp_train.settings.schema import Settings


def learning_rate(settings: Settings, step: int, steps: int) -> float:
    """The backbone's rate for update `step` of `steps`: a linear rise, then half a cosine."""
    warmup = int(settings.schedule.warmup * steps)
    if step < warmup:
        return settings.lr * (step + 1) / warmup
    return settings.lr * (1 + math.cos(math.pi * (step - warmup) / (steps - warmup))) / 2


def image_size(settings: Settings, epoch: int) -> int:
    """The training size. It grows by 32 px at a time, and is full for the last quarter."""
    start, full = settings.schedule.start_size, settings.image_size
    growing = settings.epochs * 3 // 4
    if start is None or epoch >= growing:
        return full
    return start + (full - start) * epoch // growing // 32 * 32
