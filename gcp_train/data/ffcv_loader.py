"""Carries out a plan on an FFCV file, in FFCV's threads and without the GIL."""

from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import replace
from typing import Any

import numba
import numpy as np
import torch

from gcp_train.data import ffcv_runtime
from gcp_train.data.beton import JPEG, Beton
from gcp_train.data.ffcv_runtime import AllocationQuery, Operation, ctypes_imdecode
from gcp_train.data.plan import Plan
from gcp_train.data.prepared import damaged
from gcp_train.data.resample import resized_crop

_CHUNK = 4096  # samples whose crops are drawn at once
_resized_crop = resized_crop.ctypes


class FfcvLoader:
    def __init__(self, beton: Beton, workers: int, for_gpu: bool) -> None:
        self.beton, self.for_gpu = beton, for_gpu
        self.decoder = PlannedDecoder()
        self.loader = ffcv_runtime.open_file(beton, self.decoder, workers)

    def batches(self, plan: Plan, size: int) -> Generator[torch.Tensor, None, None]:
        self.decoder.size = size
        with closing(ffcv_runtime.run(self.loader, self._table(plan), plan.batch_size)) as results:
            for pixels, failed in results:
                if failed.any():
                    raise damaged(self.beton.path, "one of its images does not decode")
                yield torch.from_numpy(pixels if self.for_gpu else pixels.copy())

    def _table(self, plan: Plan) -> np.ndarray:
        """For each sample in turn, where its image lies and what to cut from it: (n, 10)."""
        table = np.empty((len(plan), 10), np.int64)
        for start in range(0, len(plan), _CHUNK):
            part = plan[start : start + _CHUNK]
            rows, sizes = self.beton.rows[part.samples], self.beton.sizes[part.samples]
            stored = rows["mode"], rows["offset"], sizes, rows["height"], rows["width"]
            crops = part.crops(rows["height"], rows["width"])
            table[start : start + _CHUNK] = np.column_stack((*stored, crops))
        return table


class PlannedDecoder(Operation):
    """Cuts the crops that the plan names. FFCV's own decoders draw them, and ignore every seed."""

    size = 1

    def declare_state_and_memory(self, previous_state: Any) -> Any:
        shape, byte = (self.size, self.size, 3), np.dtype(np.uint8)
        state = replace(previous_state, shape=shape, dtype=byte)
        return state, (AllocationQuery(shape, byte), AllocationQuery((), byte))

    def generate_code(self) -> Callable[..., Any]:
        return _decode_batch


def _decode_batch(positions: Any, buffers: Any, table: Any, storage: Any) -> Any:
    (out, failed), file = buffers, storage[0]
    for i in numba.prange(len(positions)):
        failed[i] = _decode_one(file, table[positions[i]], out[i])
    return out, failed


@numba.njit
def _decode_one(file: np.ndarray, row: np.ndarray, out: np.ndarray) -> bool:
    """Fill `out` (S, S, 3) as a row of the table says. Returns whether the JPEG is damaged."""
    mode, offset, length, height, width, top, left, crop_height, crop_width, flip = row
    stride, image = 3 * width, file[offset:]
    if mode == JPEG:
        jpeg, image = image.ctypes.data, np.empty(height * stride, np.uint8)
        whole = height, width, 0, 0, 1, 1, False, False  # no crop, scale or flip
        if ctypes_imdecode(jpeg, length, height, width, image.ctypes.data, *whole):
            return True
    corner = image[top * stride + 3 * left :]
    _resized_crop(corner.ctypes, stride, crop_height, crop_width, flip, out.ctypes, len(out))
    return False
