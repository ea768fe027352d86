"""The heads that are no matrix function. Each maps features (B, d, N) to (B, features)."""

from math import log2

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gcp_train.normalizers import create_normalizer, pool
from gcp_train.normalizers.covariance import centred


class AveragePooling(nn.Module):
    def __init__(self, channels: int | None = None) -> None:
        super().__init__()

    def forward(self, features: Tensor) -> Tensor:
        return features.mean(-1)


class DropCov(nn.Module):
    """The plain covariance of channels that are reweighted and, in training, dropped at random."""

    def __init__(self, channels: int | None = None) -> None:
        super().__init__()
        self.attention = nn.Conv1d(1, 1, kernel_size=3, padding=1, bias=False)
        self.plain = create_normalizer("none")

    def forward(self, features: Tensor) -> Tensor:
        kernel = self.attention.weight.to(features.dtype)
        weights = F.conv1d(features.mean(-1)[:, None], kernel, padding=1)[:, 0].softmax(-1)
        gains = 1 + weights
        if self.training:
            keep = self._keep_probability(features, weights)
            # As in dropout, the survivors are scaled so that each channel keeps its expectation.
            gains = gains * (torch.rand_like(gains) < keep) / keep.clamp_min(1e-6)
        return pool(features * gains[..., None], self.plain)

    @staticmethod
    @torch.no_grad()
    def _keep_probability(features: Tensor, weights: Tensor) -> Tensor:
        z, gains = centred(features), 1 + weights
        row_sums = gains * (gains[:, None] @ z @ z.mT)[:, 0]  # of the reweighted covariance
        agreement = F.cosine_similarity(weights, row_sums).mean()
        return (10 / log2(max(features.shape[1], 2)) * agreement).clamp(0, 1)
