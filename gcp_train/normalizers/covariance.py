"""Covariances of features, and the floor under their trace."""

from torch import Tensor

from gcp_train.normalizers.linalg import trace
from gcp_train.normalizers.precision import working_dtype

# The same in every dtype: a floor near the smallest float would give infinite gradients.
TRACE_FLOOR = 1e-6


def centred(features: Tensor) -> Tensor:
    """Features (..., d, N) → Z of the same shape and at least float32, with covariance ZZᵀ."""
    # Subtracting one position first widens the dtype in the same pass, and makes a constant
    # channel exactly zero, which subtracting its rounded mean would not.
    shifted = features - features[..., :1].to(working_dtype(features))
    return shifted.sub_(shifted.mean(-1, keepdim=True)).mul_(features.shape[-1] ** -0.5)


def covariance(features: Tensor) -> Tensor:
    """(..., d, N) → (..., d, d), dividing by N."""
    z = centred(features)
    return z @ z.mT


def floored_trace(matrices: Tensor) -> Tensor:
    """ρ = max(tr A, 1e-6), as (..., 1, 1)."""
    return trace(matrices).clamp_min(TRACE_FLOOR)
