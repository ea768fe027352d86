"""The pooling heads `pcm`, `bwcm` and `lcm`. With a linear layer, each is that metric's classifier.

Pooled covariances are singular, so every factorization is of A + ε·tr(A)·I. Nothing here checks
values: a NaN passes through, for the trainer to report.
"""

from torch import Tensor, nn

from gcp_train.errors import InputError
from gcp_train.normalizers.covariance import covariance, floored_trace
from gcp_train.settings.heads import parse_blocks
from gcp_train.spd import coordinates
from gcp_train.spd.forms import diagonal, with_diagonal
from gcp_train.spd.layers import GyroBlock, ResidualBlock, SPDNetBlock
from gcp_train.spd.manifold import geometry


class CholeskyHead(nn.Module):
    """Features (B, d, N) → the factor's triangle, with its diagonal in the metric's chart."""

    def __init__(
        self, metric: str, channels: int | None, eps: float, blocks: str, theta: float = 0.5
    ) -> None:
        super().__init__()
        self.geometry, self.eps = geometry(metric, theta, check=False), eps
        self.blocks = nn.ModuleList()
        dim = channels
        for name, size in parse_blocks(blocks):
            if dim is None:
                raise InputError("SPD blocks have weights for each channel. Pass channels=d.")
            if size is None:
                block = GyroBlock if name == "gyro" else ResidualBlock
                self.blocks.append(block(dim, self.geometry))
            else:
                self.blocks.append(SPDNetBlock(dim, size, eps, check=False))
                dim = size

    def forward(self, features: Tensor) -> Tensor:
        if not self.blocks:
            return coordinates.of_features(self.geometry.chart, features, self.eps)
        matrices = covariance(features)
        for block in self.blocks:
            # A ridge would lift every eigenvalue above ReEig's floor, and leave that block linear.
            matrices = block(matrices if isinstance(block, SPDNetBlock) else self._ridged(matrices))
        return coordinates.of_matrices(self.geometry.chart, self._ridged(matrices))

    def _ridged(self, matrices: Tensor) -> Tensor:
        ridge = self.eps * floored_trace(matrices)[..., 0]
        return with_diagonal(matrices, diagonal(matrices) + ridge)


def pcm(channels: int | None, theta: float, eps: float, blocks: str) -> CholeskyHead:
    return CholeskyHead("pcm", channels, eps, blocks, theta)


def bwcm(channels: int | None, theta: float, eps: float, blocks: str) -> CholeskyHead:
    return CholeskyHead("bwcm", channels, eps, blocks, theta)


def lcm(channels: int | None, eps: float, blocks: str) -> CholeskyHead:
    return CholeskyHead("lcm", channels, eps, blocks)
