"""Timing that gives fair ratios on a shared machine."""

import statistics
import time
from collections.abc import Callable, Mapping
from typing import TypeVar

import torch

Name = TypeVar("Name")
Work = Callable[[], object]


def median_seconds(
    contenders: Mapping[Name, Work],
    device: torch.device,
    rounds: int = 7,
    warmups: int = 2,
) -> dict[Name, float]:
    """Each contender's median time. They take turns, so that a slow moment costs all alike."""
    times: dict[Name, list[float]] = {name: [] for name in contenders}
    for _ in range(warmups + rounds):
        for name, contender in contenders.items():
            start = time.perf_counter()
            contender()
            if device.type == "cuda":
                torch.cuda.synchronize(device)
            times[name].append(time.perf_counter() - start)
    return {name: statistics.median(seconds[warmups:]) for name, seconds in times.items()}
