"""Global covariance pooling, as a module for any network."""

from typing import Any

from torch import Tensor, nn

from gcp_train.errors import InputError
from gcp_train.normalizers import covariance as moments
from gcp_train.normalizers import create_normalizer, pool
from gcp_train.normalizers.precision import in_full_precision
from gcp_train.settings.heads import find_head, head_name, strict_head_options


class CovariancePooling(nn.Module):
    """Maps (..., d, H, W) or tokens (B, N, d) to the normalized covariance's upper triangle.

    The result is (..., d(d+1)/2), or (..., d) for `gap`. It is computed in float32 under any
    autocast, forward and backward; float64 stays float64. Heads with weights for each channel need
    `channels`; the others only check it.
    """

    def __init__(
        self, normalizer: str = "legendre", *, channels: int | None = None, **options: Any
    ) -> None:
        super().__init__()
        self.name, self.channels = head_name(normalizer), channels
        self.options = strict_head_options(normalizer, options)
        head = find_head(normalizer)
        if head.matrix_function:
            self.normalizer, self.head = create_normalizer(normalizer, **self.options), None
        else:
            self.head = head.factory()(channels=channels, **self.options)

    def forward(self, features: Tensor) -> Tensor:
        flat = _by_channel(features)
        if self.channels not in (None, flat.shape[1]):
            raise InputError(
                f"Expected {self.channels} channels, as (B, d, H, W) or tokens (B, N, d), "
                f"not {tuple(features.shape)}."
            )
        pooled = (
            pool(flat, self.normalizer) if self.head is None else in_full_precision(self.head, flat)
        )
        return pooled.unflatten(0, features.shape[:-3]) if features.ndim > 4 else pooled

    def extra_repr(self) -> str:
        return ", ".join([repr(self.name), *(f"{k}={v!r}" for k, v in self.options.items())])


def covariance(features: Tensor) -> Tensor:
    """(B, d, H, W) or tokens (B, N, d) → the covariances (B, d, d), in float32 or float64."""
    return in_full_precision(moments.covariance, _by_channel(features))


def _by_channel(features: Tensor) -> Tensor:
    """A (B, d, N) view, in whatever order the features lie in memory."""
    if features.ndim < 3 or 0 in features.shape[1:] or not features.is_floating_point():
        raise InputError(
            "Expected floating-point features (B, d, H, W) or tokens (B, N, d), "
            f"not {tuple(features.shape)} of {features.dtype}."
        )
    return features.mT if features.ndim == 3 else features.flatten(-2).flatten(0, -3)
