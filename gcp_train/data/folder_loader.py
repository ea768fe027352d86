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

AHEAD = 3  # batches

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
                if len(pending) > AHEAD:
                    yield _finished(pending.popleft())
            while pending:
                yield _finished(pending.popleft())
        finally:
            pool.shutdown(cancel_futures=True)

    def _start(self, pool: ThreadPoolExecutor, plan: Plan, size: int) -> _Started:
        batch = torch.empty(len(plan), size, size, 3, dtype=torch.uint8, pin_memory=self.for_gpu)
        shares = (slice(first, None, self.workers) for first in range(min(self.workers, len(plan))))
        return batch, [pool.submit(self._fill, plan[part], batch.numpy()[part]) for part in shares]

    def _fill(self, plan: Plan, out: np.ndarray) -> None:
        for i, sample in enumerate(plan.samples):
            image = self.images.read(sample)
            [crop] = plan[i : i + 1].crops(np.array([image.height]), np.array([image.width]))
            out[i] = resized_crop(image, crop, out.shape[1]).numpy().transpose(1, 2, 0)


def _finished(started: _Started) -> torch.Tensor:
    batch, shares = started
    for share in shares:
        share.result()
    return batch
