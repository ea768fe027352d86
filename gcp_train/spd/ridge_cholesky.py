"""The Cholesky factor of ZZᵀ + rI and its gradient, computed without forming the matrix.

Let L be the factor and Y = L⁻¹Z the whitened features. Then L = ZYᵀ + rL⁻ᵀ, and the last term is
upper triangular, so below its diagonal L is just ZYᵀ. Taken a block of rows at a time, nearly all
the work is matrix products, and none of it is spent above the diagonal.
"""

import torch
from torch import Tensor

from gcp_train.normalizers.linalg import inner, matmul, trace
from gcp_train.normalizers.passes import Saved
from gcp_train.spd.forms import diagonal

BLOCK = 32


def factorize(z: Tensor, ridge: Tensor) -> tuple[Tensor, Saved]:
    """Z (B, d, N) and r (B, 1, 1) → Lᵀ (B, d, d), with NaN where it fails, and what to save."""
    batch, dim, _ = z.shape
    upper, whitened = z.new_zeros(batch, dim, dim), z.new_empty(z.shape)
    inverses = []
    for block in _blocks(dim):
        rows, done = z[:, block], whitened[:, : block.start]
        overlap = torch.bmm(done, rows.mT)
        residual = torch.baddbmm(rows, overlap.mT, done, alpha=-1)
        identity = torch.eye(rows.shape[1], dtype=z.dtype, device=z.device)
        corner, failure = torch.linalg.cholesky_ex(
            torch.baddbmm(ridge * identity, residual, rows.mT)
        )
        diagonal(corner).masked_fill_(failure[:, None] != 0, torch.nan)
        inverses.append(torch.linalg.solve_triangular(corner, identity, upper=False))
        upper[:, : block.start, block] = overlap
        upper[:, block, block] = corner.mT
        whitened[:, block] = torch.bmm(inverses[-1], residual)
    return upper, [whitened, *inverses]


def gradients(upper: Tensor, saved: Saved, gradient: Tensor) -> tuple[Tensor, Tensor]:
    """The gradients of Z and of log √r, from that of Lᵀ, whose lower part has no effect.

    Z̄ = L⁻ᵀSY, where the symmetric S has the lower triangle of LᵀL̄. Scaling Z and √r alike scales
    L, so the second gradient is ⟨L̄, L⟩ − ⟨Z̄, Z⟩, which needs no inverse of L.
    """
    whitened, *inverses = saved
    blocks = _blocks(upper.shape[-1])
    middle = torch.empty_like(upper)
    for block in blocks:
        start, stop = block.start, block.stop
        panel = torch.bmm(upper[:, block, start:], gradient[:, :stop, start:].mT)
        side, corner = panel[..., :start], panel[..., start:]
        middle[:, block, :start] = side
        middle[:, :start, block] = side.mT
        middle[:, block, block] = corner.tril() + corner.tril(-1).mT
    result = matmul(middle, whitened)
    ridge_gradient = trace(middle) - inner(result, whitened)
    for block, inverse in zip(reversed(blocks), reversed(inverses), strict=True):
        later = slice(block.stop, None)
        rest = torch.baddbmm(result[:, block], upper[:, block, later], result[:, later], alpha=-1)
        result[:, block] = torch.bmm(inverse.mT, rest)
    return result, ridge_gradient


def _blocks(dim: int) -> list[slice]:
    return [slice(start, min(start + BLOCK, dim)) for start in range(0, dim, BLOCK)]
