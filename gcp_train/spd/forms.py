"""The two forms of a point, SPD matrix and Cholesky factor, and the checks on each.

A form reads points and tangent vectors as triangular matrices, and writes them back. The checks
wait for the device; without them a bad point comes out as NaN.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from gcp_train.errors import InputError

# As a share of the largest diagonal entry: above the rounding of any way to compute a covariance.
ASYMMETRY = 1e-2


def diagonal(matrices: Tensor) -> Tensor:
    return matrices.diagonal(dim1=-2, dim2=-1)


def with_diagonal(matrices: Tensor, entries: Tensor) -> Tensor:
    result = matrices.expand(*entries.shape, -1).clone()
    diagonal(result).copy_(entries)
    return result


def symmetric(matrices: Tensor) -> Tensor:
    return (matrices + matrices.mT) / 2


def require(holds: Tensor, problem: str) -> None:
    """Refuse unless `holds`, one truth value per matrix, is true throughout."""
    if not holds.all():
        index = ", ".join(map(str, (~holds).nonzero()[0].tolist()))
        raise InputError(problem.format(f" at index {index}" if index else ""))


def require_square(matrices: Tensor, dim: int | None = None) -> None:
    shape = tuple(matrices.shape)
    if len(shape) < 2 or shape[-1] != shape[-2] or not shape[-1] or dim not in (None, shape[-1]):
        raise InputError(f"Expected matrices (..., {dim or 'd'}, {dim or 'd'}), but got {shape}.")
    if matrices.dtype not in (torch.float32, torch.float64):
        raise InputError(f"Expected float32 or float64, but got {matrices.dtype}. Call .float().")


@torch.no_grad()
def require_symmetric(matrices: Tensor) -> None:
    # A − Aᵀ is antisymmetric, so its largest entry is also its largest in magnitude.
    asymmetry = (matrices - matrices.mT).amax((-2, -1))
    require(asymmetry.isfinite(), "The matrix{} holds NaN or infinity.")
    require(
        asymmetry <= ASYMMETRY * diagonal(matrices).abs().amax(-1),
        "The matrix{} is not symmetric. If it is a Cholesky factor L, pass L @ L.mT.",
    )


def require_definite(definite: Tensor) -> None:
    require(
        definite,
        "The matrix{} is not positive definite. If it is a singular or ill-conditioned "
        "covariance, add a ridge such as 1e-3·trace·I, or use float64.",
    )


@dataclass(frozen=True)
class Factors:
    """Points are lower triangular with a positive diagonal; tangent vectors, lower triangular."""

    check: bool = True

    def read(self, point: Tensor) -> Tensor:
        require_square(point)
        if self.check:
            require(
                (point.isfinite() & (point.triu(1) == 0)).all((-2, -1))
                & (diagonal(point) > 0).all(-1),
                "The matrix{} is not a Cholesky factor. Pass a finite lower triangular matrix "
                "with a positive diagonal.",
            )
        return point

    def write(self, factor: Tensor) -> Tensor:
        return factor

    def project(self, vector: Tensor) -> Tensor:
        return vector.tril()

    def read_vector(self, factor: Tensor, vector: Tensor) -> Tensor:
        return vector.tril()

    def write_vector(self, factor: Tensor, vector: Tensor) -> Tensor:
        return vector

    def read_gradient(self, factor: Tensor, gradient: Tensor) -> Tensor:
        return gradient.tril()


@dataclass(frozen=True)
class Matrices:
    """Points are SPD matrices P = LLᵀ; tangent vectors, symmetric matrices V = XLᵀ + LXᵀ."""

    check: bool = True

    def read(self, point: Tensor) -> Tensor:
        require_square(point)
        factor, failure = torch.linalg.cholesky_ex(symmetric(point))
        if not self.check:
            return factor + torch.where(failure == 0, 0, torch.nan)[..., None, None]
        require_symmetric(point)
        require_definite(failure == 0)
        return factor

    def write(self, factor: Tensor) -> Tensor:
        return symmetric(factor @ factor.mT)

    def project(self, vector: Tensor) -> Tensor:
        return symmetric(vector)

    def read_vector(self, factor: Tensor, vector: Tensor) -> Tensor:
        """X = L·Φ(L⁻¹VL⁻ᵀ), where Φ keeps the strictly lower part and half the diagonal."""
        half = torch.linalg.solve_triangular(factor, symmetric(vector), upper=False)
        whitened = torch.linalg.solve_triangular(factor, half.mT, upper=False)
        return factor @ with_diagonal(whitened.tril(), diagonal(whitened) / 2)

    def write_vector(self, factor: Tensor, vector: Tensor) -> Tensor:
        return 2 * symmetric(vector @ factor.mT)

    def read_gradient(self, factor: Tensor, gradient: Tensor) -> Tensor:
        return (2 * symmetric(gradient) @ factor).tril()
