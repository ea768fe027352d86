"""The resized crop of `crop.py` as a numba kernel, since FFCV's threads cannot call torch.

FFCV's own resize is another filter, area interpolation, and several times slower at shrinking.
An image here is a flat array of RGB bytes whose rows lie `stride` apart.
"""

from collections.abc import Callable
from ctypes import c_void_p
from functools import partial
from hashlib import sha256
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numba
import numpy as np
from numba.core.registry import cpu_target
from numba.extending import register_jitable
from numpy.lib.stride_tricks import as_strided

# Weights are in 256ths, so that a weighted sum of bytes fits 16 bits. A half rounds it.
_HALF = 128
_HALVES = np.uint64(_HALF * 0x0001_0001_0001_0001)


@register_jitable(error_model="numpy")
def _filter(length: int, size: int, flip: int) -> np.ndarray:
    """Antialiased bilinear weights, (1 + taps, size): each output's first input, then weights."""
    scale = length / size
    radius = max(scale, 1.0)
    taps = min(int(np.ceil(2 * radius)), length)
    table = np.empty((1 + taps, size), np.uint64)
    for i in range(size):
        centre = (size - i - 0.5 if flip else i + 0.5) * scale - 0.5
        first = min(max(int(np.floor(centre - radius)) + 1, 0), length - taps)
        total = 0.0
        for k in range(taps):
            total += max(radius - abs(first + k - centre), 0.0)
        # Rounding the running sum keeps the total at exactly 256.
        running, given = 0.0, 0
        for k in range(taps):
            running += max(radius - abs(first + k - centre), 0.0)
            weight = int(256 * running / total + 0.5) - given
            table[1 + k, i] = weight
            given += weight
        table[0, i] = first
    return table


@register_jitable(error_model="numpy")
def _down(image: np.ndarray, stride: int, width: int, table: np.ndarray, out: np.ndarray) -> None:
    sums = np.empty(3 * width, np.uint16)
    for y in range(table.shape[1]):
        for j in range(3 * width):
            sums[j] = _HALF
        for k in range(len(table) - 1):
            row, weight = image[(np.int64(table[0, y]) + k) * stride :], np.uint16(table[1 + k, y])
            for j in range(3 * width):
                sums[j] += weight * row[j]
        row = out[y * 3 * width :]
        for j in range(3 * width):
            row[j] = sums[j] >> 8


@register_jitable(error_model="numpy")
def _across(
    image: np.ndarray, stride: int, height: int, width: int, table: np.ndarray, out: np.ndarray
) -> None:
    taps, size = len(table) - 1, table.shape[1]
    line, sums = np.empty(4 * width + 4, np.uint16), np.empty(4 * size + 4, np.uint16)
    # A pixel read as one 64-bit word: one product then weighs its three channels.
    pixels = as_strided(line.view(np.uint64), (width,), (6,))
    totals = as_strided(sums.view(np.uint64), (size,), (6,))
    for y in range(height):
        row = image[y * stride :]
        for j in range(3 * width):
            line[j] = row[j]
        # With the number of taps a constant, LLVM unrolls the loop: over twice as fast.
        if taps == 2:
            _weigh(pixels, table, 2, totals)
        elif taps == 3:
            _weigh(pixels, table, 3, totals)
        elif taps == 4:
            _weigh(pixels, table, 4, totals)
        else:
            _weigh(pixels, table, taps, totals)
        row = out[y * 3 * size :]
        for j in range(3 * size):
            row[j] = sums[j] >> 8


@numba.njit(inline="always")
def _weigh(pixels: np.ndarray, table: np.ndarray, taps: int, totals: np.ndarray) -> None:
    for x in range(len(totals)):
        total = _HALVES
        for k in range(taps):
            total += table[1 + k, x] * pixels[table[0, x] + np.uint64(k)]
        totals[x] = total


def _c_function(function: Callable[..., None]) -> Any:
    """numba would optimize an ordinary function again inside each caller."""
    build = partial(numba.cfunc, "void(voidptr, i8, i8, i8, i8, voidptr, i8)", error_model="numpy")
    # A cache for each kind of CPU: nodes that write to one at once can get each other's code.
    processor = sha256(repr(cpu_target.target_context.codegen().magic_tuple()).encode())
    cache = Path(__file__).with_name("__pycache__") / processor.hexdigest()[:16]
    try:
        cache.mkdir(parents=True, exist_ok=True)
        with patch.object(numba.config, "CACHE_DIR", str(cache)):
            return build(cache=True)(function)
    except (OSError, RuntimeError):  # a read-only or full disk costs only the three seconds saved
        return build()(function)


@_c_function
def resized_crop(
    source: c_void_p, stride: int, height: int, width: int, flip: int, target: c_void_p, size: int
) -> None:
    """Resize the `height` × `width` pixels at `source` to `size` × `size` at `target`."""
    image = numba.carray(source, (height - 1) * stride + 3 * width, np.uint8)
    out = numba.carray(target, size * size * 3, np.uint8)
    rows, columns = _filter(height, size, 0), _filter(width, size, flip)
    # Resizing across is the dearer pass, so it takes its turn when there are fewer rows.
    if height < size:
        between = np.empty(height * 3 * size, np.uint8)
        _across(image, stride, height, width, columns, between)
        _down(between, 3 * size, size, rows, out)
    else:
        between = np.empty(size * 3 * width, np.uint8)
        _down(image, stride, width, rows, between)
        _across(between, 3 * width, size, width, columns, out)
