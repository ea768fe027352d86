"""Matrix functions by eigendecomposition."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from gcp_train.normalizers.linalg import matmul, plus_transpose
from gcp_train.normalizers.passes import Saved, differentiable

Scalar = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class Spectral:
    """A monotonic `function` of the eigenvalues, whose derivative is `slope`."""

    function: Scalar
    slope: Scalar
    products: int = 35  # about what the decomposition and five products cost

    def value(self, matrices: Tensor) -> tuple[Tensor, list[Tensor]]:
        # eigh raises on a NaN, so that is taken out, and returns through the eigenvalues.
        # In float32 it can fail to converge on singular matrices.
        spoilt = (matrices * 0).sum((-2, -1))[:, None]
        spectrum, basis = torch.linalg.eigh(matrices.nan_to_num(0, 0, 0).double())
        spectrum, rows = spectrum + spoilt, basis.mT.to(matrices.dtype)
        scaled = self.function(spectrum).to(rows.dtype)[..., None] * rows
        return matmul(rows.mT, scaled), [spectrum, rows]

    def derivative(self, saved: Sequence[Tensor], direction: Tensor) -> Tensor:
        """Daleckii and Krein's formula, which holds on repeated eigenvalues, unlike autograd's."""
        spectrum, rows = saved
        rotated = matmul(matmul(rows, direction), rows.mT)
        rotated *= self._divided_differences(spectrum).to(rows.dtype)
        return matmul(rows.mT, matmul(rotated, rows))

    def _divided_differences(self, spectrum: Tensor) -> Tensor:
        x, y = spectrum[..., None], self.function(spectrum)[..., None]
        half_slope = self.slope(spectrum)[..., None] / 2
        rise = y - y.mT
        # Where the rise is lost to rounding, the mean of the two slopes is the more exact.
        distinct = rise.abs() > 1e-6 * y.abs()
        return torch.where(distinct, rise / (x - x.mT), half_slope + half_slope.mT)

    def forward(self, matrices: Tensor) -> tuple[Tensor, Saved]:
        return self.value(plus_transpose(matrices).mul_(0.5))

    def backward(self, saved: Saved, gradient: Tensor) -> Tensor:
        return self.derivative(saved, plus_transpose(gradient).mul_(0.5))


def matrix_function(matrices: Tensor, function: Scalar, slope: Scalar) -> Tensor:
    """A monotonic function of symmetric matrices (..., d, d), differentiable in them.

    `function` and its derivative `slope` are called on the eigenvalues, in float64.
    """
    batch = matrices.reshape(-1, *matrices.shape[-2:])
    return differentiable(Spectral(function, slope), batch).reshape(matrices.shape)
