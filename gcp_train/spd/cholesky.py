"""Cholesky factors and their gradients, a block of rows at a time.

Batched triangular solves are much slower than matrix products. By blocks, nearly all the work is
products, and little of it is spent on the empty triangle. Factors are upper ones here, U = Lᵀ, and
hold NaN where the factorization fails. The lower part of their gradient has no effect.
"""

import torch
from torch import Tensor

from gcp_train.normalizers.linalg import inner, matmul, trace
from gcp_train.normalizers.passes import Saved
from gcp_train.spd.forms import diagonal

BLOCK = 32


def of_matrices(matrices: Tensor) -> Tensor:
    """The factors of SPD matrices (B, d, d)."""
    lower, failure = torch.linalg.cholesky_ex(matrices)
    diagonal(lower).masked_fill_(failure[:, None] != 0, torch.nan)
    return lower.mT


def matrix_gradient(upper: Tensor, gradient: Tensor) -> Tensor:
    """Ā = ½·L⁻ᵀSL⁻¹."""
    inverses = [_inverse(upper[:, block, block]) for block in _blocks(upper)]
    half = _solve(upper, inverses, _middle(upper, gradient))
    return _solve(upper, inverses, half.mT.contiguous()).mul_(0.5)


def of_features(z: Tensor, ridge: Tensor) -> tuple[Tensor, Saved]:
    """The factor of ZZᵀ + rI, from Z (B, d, N) and r (B, 1, 1), and what its gradient needs.

    With the whitened features Y = L⁻¹Z, L = ZYᵀ + rL⁻ᵀ. The last term is upper triangular, so
    below its diagonal L is just ZYᵀ, and ZZᵀ is never formed.
    """
    batch, dim, _ = z.shape
    upper, whitened = z.new_zeros(batch, dim, dim), z.new_empty(z.shape)
    inverses = []
    for block in _blocks(upper):
        rows, done = z[:, block], whitened[:, : block.start]
        overlap = torch.bmm(done, rows.mT)
        residual = torch.baddbmm(rows, overlap.mT, done, alpha=-1)
        schur = torch.bmm(residual, rows.mT)
        diagonal(schur).add_(ridge[:, 0])
        corner = of_matrices(schur)
        inverses.append(_inverse(corner))
        upper[:, : block.start, block] = overlap
        upper[:, block, block] = corner
        whitened[:, block] = torch.bmm(inverses[-1].mT, residual)
    return upper, [whitened, *inverses]


def feature_gradients(upper: Tensor, saved: Saved, gradient: Tensor) -> tuple[Tensor, Tensor]:
    """The gradients of Z, which is L⁻ᵀSY, and of log √r.

    Scaling Z and √r alike scales L, so the second is ⟨L̄, L⟩ − ⟨Z̄, Z⟩ and needs no inverse of L.
    """
    whitened, *inverses = saved
    middle = _middle(upper, gradient)
    product = matmul(middle, whitened)
    ridge_gradient = trace(middle) - inner(product, whitened)
    return _solve(upper, inverses, product), ridge_gradient


def _middle(upper: Tensor, gradient: Tensor) -> Tensor:
    """S, the symmetric matrix with the lower triangle of LᵀL̄."""
    middle = upper.new_empty(upper.shape)
    for block in _blocks(upper):
        start, stop = block.start, block.stop
        panel = torch.bmm(upper[:, block, start:], gradient[:, :stop, start:].mT)
        side, corner = panel[..., :start], panel[..., start:]
        middle[:, block, :start] = side
        middle[:, :start, block] = side.mT
        middle[:, block, block] = corner.tril() + corner.tril(-1).mT
    return middle


def _solve(upper: Tensor, inverses: Saved, right: Tensor) -> Tensor:
    """U⁻¹·right in place, given the inverses of U's diagonal blocks."""
    for block, inverse in zip(reversed(_blocks(upper)), reversed(inverses), strict=True):
        later = slice(block.stop, None)
        rest = torch.baddbmm(right[:, block], upper[:, block, later], right[:, later], alpha=-1)
        right[:, block] = torch.bmm(inverse, rest)
    return right


def _inverse(corner: Tensor) -> Tensor:
    identity = torch.eye(corner.shape[-1], dtype=corner.dtype, device=corner.device)
    return torch.linalg.solve_triangular(corner.mT, identity, upper=False).mT


def _blocks(upper: Tensor) -> list[slice]:
    dim = upper.shape[-1]
    return [slice(start, min(start + BLOCK, dim)) for start in range(0, dim, BLOCK)]
