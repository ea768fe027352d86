"""The vectors in which a Cholesky metric's logits are affine.

Each is the upper triangle of Lᵀ, row by row, with the diagonal in the metric's chart. A matrix
that is not positive definite gives NaN.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from gcp_train.normalizers.covariance import TRACE_FLOOR, centred
from gcp_train.normalizers.linalg import inner
from gcp_train.normalizers.passes import Saved, differentiable
from gcp_train.normalizers.triangle import pack, unpack
from gcp_train.spd import cholesky
from gcp_train.spd.chart import Chart
from gcp_train.spd.forms import diagonal, symmetric, with_diagonal


def of_matrices(chart: Chart, matrices: Tensor) -> Tensor:
    """SPD matrices (..., d, d) → (..., d(d+1)/2)."""
    result = differentiable(_FromMatrices(chart), matrices.reshape(-1, *matrices.shape[-2:]))
    return result.reshape(*matrices.shape[:-2], result.shape[-1])


def of_features(chart: Chart, features: Tensor, eps: float) -> Tensor:
    """Features (B, d, N) with covariance A → those of A + ε·tr(A)·I, (B, d(d+1)/2)."""
    return differentiable(_FromFeatures(chart, eps), features)


@dataclass(frozen=True)
class _FromMatrices:
    chart: Chart

    def forward(self, matrices: Tensor) -> tuple[Tensor, Saved]:
        upper = cholesky.of_matrices(symmetric(matrices))
        return _packed(self.chart, upper), [upper]

    def backward(self, saved: Saved, gradient: Tensor) -> Tensor:
        (upper,) = saved
        return cholesky.matrix_gradient(upper, _factor_gradient(self.chart, upper, gradient))


@dataclass(frozen=True)
class _FromFeatures:
    chart: Chart
    eps: float

    def forward(self, features: Tensor) -> tuple[Tensor, Saved]:
        z = centred(features)
        trace = inner(z, z)
        upper, saved = cholesky.of_features(z, self.eps * trace.clamp_min(TRACE_FLOOR))
        return _packed(self.chart, upper), [z, trace, upper, *saved]

    def backward(self, saved: Saved, gradient: Tensor) -> Tensor:
        z, trace, upper, *rest = saved
        gradient = _factor_gradient(self.chart, upper, gradient)
        result, ridge_gradient = cholesky.feature_gradients(upper, rest, gradient)
        result.addcmul_(z, torch.where(trace > TRACE_FLOOR, ridge_gradient / trace, 0))
        # Like Z, this sums to zero over the positions, so the centring leaves it as it is.
        return result.mul_(z.shape[2] ** -0.5)


def _packed(chart: Chart, upper: Tensor) -> Tensor:
    return pack(with_diagonal(upper, chart.feature(diagonal(upper))))


def _factor_gradient(chart: Chart, upper: Tensor, gradient: Tensor) -> Tensor:
    result = unpack(gradient, upper.shape[-1])
    diagonal(result).mul_(chart.feature_slope(diagonal(upper)))
    return result
