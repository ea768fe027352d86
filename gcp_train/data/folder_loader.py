"""Carries out a plan on image files.

Pillow and torch release the GIL while they decode and resize, so threads serve. Unlike worker
processes, they neither die of a signal meant for the trainer nor outlive it.
"""

from collections import deque
from collections.abc import Generator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import torch

from gcp_train.data.crop import resized_crop
from gcp_train.data.plan import Plan
from gcp_train.data.samples import ImageFiles

_AHEAD = 3  # batches
_GROUP = 4  # images that a thread holds decoded, to draw their crops in one call

_Started = tuple[torch.Tensor, list[Future[None]]]


@dataclass(frozen=True)
class FolderLoader:
    images: ImageFiles
    workers: int
    for_gpu: bool

    def batches(self, plan: Plan, size: int) -> Generator[torch.Tensor, None, None]:
        pool = ThreadPoolExecutor(self.workers, "loader")
        pending: deque[_Started] = deque()
        try:
            for start in range(0, len(plan), plan.batch_size):
                pending.append(self._start(pool, plan[start : start + plan.batch_size], size))
                if len(pending) > _AHEAD:
                    yield _finished(pending.popleft())
            while pending:
                yield _finished(pending.popleft())
        finally:
            pool.shutdown(cancel_futures=True)

    def _start(self, pool: ThreadPoolExecutor, plan: Plan, size: int) -> _Started:
        batch = torch.empty(len(plan), size, size, 3, dtype=torch.uint8, pin_memory=self.for_gpu)
        step, out = min(_GROUP, -(-len(plan) // self.workers)), batch.numpy()
        parts = (slice(first, first + step) for first in range(0, len(plan), step))
        return batch, [pool.submit(self._fill, plan[part], out[part]) for part in parts]

    def _fill(self, plan: Plan, out: np.ndarray) -> None:
        images = [self.images.read(sample) for sample in plan.samples.tolist()]
        widths, heights = np.array([image.size for image in images]).T
        for image, crop, place in zip(images, plan.crops(heights, widths), out, strict=True):
            place[:] = resized_crop(image, crop, len(place))


def _finished(started: _Started) -> torch.Tensor:
    batch, parts = started
    for part in parts:
        part.result()
    return batch
