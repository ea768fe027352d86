"""The resized crop of `crop.py` as a numba kernel, since FFCV's threads cannot call torch.

FFCV's own resize is another filter (area interpolation), and several times slower.
"""

import numba
import numpy as np
from numpy.lib.stride_tricks import as_strided

# Weights are in 256ths, so that a weighted sum of bytes fits 16 bits.
_HALVES = np.uint64(0x0080_0080_0080_0080)


@numba.njit(error_model="numpy")
def _filter(length: int, size: int) -> np.ndarray:
    """Antialiased bilinear weights, (size, 1 + taps): a row is its first pixel, then weights."""
    scale = length / size
    radius = max(scale, 1.0)
    taps = min(int(np.ceil(2 * radius)), length)
    table = np.empty((size, 1 + taps), np.uint64)
    for i in range(size):
        centre = (i + 0.5) * scale - 0.5
        first = min(max(int(np.floor(centre - radius)) + 1, 0), length - taps)
        total = 0.0
        for k in range(taps):
            total += max(radius - abs(first + k - centre), 0.0)
        # Rounding the running sum keeps the total at exactly 256.
        running, given = 0.0, 0
        for k in range(taps):
            running += max(radius - abs(first + k - centre), 0.0)
            table[i, 1 + k] = int(256 * running / total + 0.5) - given
            given += int(table[i, 1 + k])
        table[i, 0] = first
    return table


@numba.njit(error_model="numpy", nogil=True)
def resized_crop(
    pixels: np.ndarray, stride: int, height: int, width: int, flip: bool, out: np.ndarray
) -> None:
    """Fill `out` (S, S, 3) from `height` rows of `width` RGB pixels, `stride` bytes apart."""
    size, out = len(out), out.reshape(len(out), -1)
    rows, columns = _filter(height, size), _filter(width, size)
    line, narrow = np.empty(4 * width + 4, np.uint16), np.empty(4 * size + 4, np.uint16)
    # A pixel read as one 64-bit word: one product then weighs its three channels.
    words = as_strided(line.view(np.uint64), (width,), (6,))
    sums = as_strided(narrow.view(np.uint64), (size,), (6,))
    for y in range(size):
        for j in range(3 * width):
            line[j] = 128
        for k in range(rows.shape[1] - 1):
            source, weight = pixels[(int(rows[y, 0]) + k) * stride :], np.uint16(rows[y, 1 + k])
            for j in range(3 * width):
                line[j] += weight * source[j]
        for j in range(3 * width):
            line[j] >>= 8
        for x in range(size):
            column = columns[np.uint64(size - 1 - x if flip else x)]
            total = _HALVES
            for k in range(len(column) - 1):
                total += column[k + 1] * words[column[0] + np.uint64(k)]
            sums[x] = total
        for j in range(3 * size):
            out[y, j] = narrow[j] >> 8
