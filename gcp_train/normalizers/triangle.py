"""Symmetric matrices as their upper triangles, row by row."""

from functools import lru_cache

import torch
from torch import Tensor


def pack(matrices: Tensor) -> Tensor:
    """(..., d, d) → (..., d(d+1)/2)."""
    upper, _ = _indices(matrices.shape[-1], matrices.device)
    return _select(matrices.flatten(-2), upper)


def unpack(triangles: Tensor, dim: int) -> Tensor:
    """(..., d(d+1)/2) → the symmetric (..., d, d)."""
    _, mirrored = _indices(dim, triangles.device)
    return _select(triangles, mirrored).unflatten(-1, (dim, dim))


def _select(rows: Tensor, index: Tensor) -> Tensor:
    return rows.gather(-1, index.expand(*rows.shape[:-1], -1))


def _indices(dim: int, device: torch.device) -> tuple[Tensor, Tensor]:
    return (_build if torch.compiler.is_compiling() else _cached)(dim, device)


def _build(dim: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """Where each packed value lies in the flat matrix, and each entry in the packed triangle."""
    rows, columns = torch.triu_indices(dim, dim, device=device)
    steps = torch.arange(dim, device=device)
    row, column = torch.minimum(steps[:, None], steps), torch.maximum(steps[:, None], steps)
    return rows * dim + columns, (row * (2 * dim - row - 1) // 2 + column).flatten()


# Unbounded, since a captured CUDA graph keeps reading these. Made outside inference mode, so that
# training can use what validation has cached.
_cached = lru_cache(maxsize=None)(torch.inference_mode(False)(_build))
