"""The published algorithms as they are written: on d×d matrices, under autograd.

They are what our heads are timed against, so they compute no product that they do not need.
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from gcp_train.normalizers.covariance import floored_trace
from gcp_train.normalizers.precision import no_autocast, working_dtype
from gcp_train.normalizers.triangle import pack


def legendre_recurrence(covariances: Tensor, degree: int = 8) -> Tensor:
    """The log by Bonnet's three-term recurrence, one product per degree."""
    identity, trace = _identity(covariances), floored_trace(covariances)
    x = 2 / trace * covariances - identity
    previous, current = identity, x
    total = (trace.log() - 1) * identity + 1.5 * x
    for k in range(2, degree + 1):
        following = torch.baddbmm(previous, x, current, beta=(1 - k) / k, alpha=(2 * k - 1) / k)
        previous, current = current, following
        total = total.add(current, alpha=(-1) ** (k + 1) * (2 * k + 1) / (k * (k + 1)))
    return total


def newton_schulz(covariances: Tensor, iterations: int = 5) -> Tensor:
    """The square root of iSQRT-COV, in 12 products for five iterations."""
    identity, trace = _identity(covariances), floored_trace(covariances)
    y = covariances / trace
    z = t = 1.5 * identity - 0.5 * y
    y = y @ t
    for iteration in range(2, iterations + 1):
        t = torch.baddbmm(identity, z, y, beta=1.5, alpha=-0.5)
        y, z = y @ t, t @ z if iteration < iterations else z
    return trace.sqrt() * y


def eigh_log(covariances: Tensor, eps: float = 1e-3) -> Tensor:
    """log(A + ερI). Its gradient is NaN or noise where eigenvalues repeat."""
    ridge = eps * floored_trace(covariances) * _identity(covariances)
    spectrum, basis = torch.linalg.eigh(covariances + ridge)
    return (basis * spectrum.log()[..., None, :]) @ basis.mT


class PlainPooling(nn.Module):
    """(B, d, H, W) → (B, d(d+1)/2), in float32, through one of the functions above."""

    def __init__(self, normalize: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self.normalize = normalize

    def forward(self, features: Tensor) -> Tensor:
        with no_autocast(features):
            x = features.flatten(2).to(working_dtype(features))
            x = (x - x.mean(-1, keepdim=True)) * x.shape[-1] ** -0.5
            return pack(self.normalize(x @ x.mT))


def _identity(like: Tensor) -> Tensor:
    return torch.eye(like.shape[-1], dtype=like.dtype, device=like.device)
