"""How often a geodesic from a nearly singular Cholesky factor fails: Table 5 of Chen et al.

The factor's entries are uniform on (0, 1), but for one diagonal entry, which is ε times that. The
tangent's entries are |N(0, 1)|, t = ½, and a result that holds NaN or infinity in float64 is a
failure. The strictly lower part, L + tX, cannot fail, so only the diagonal is drawn.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from gcp_train import spd

DIMS = (3, 256)
EPSILONS = tuple(10.0**-power for power in (1, 2, 3, 4, 5, 10, 15, 20, 21, 22, 23, 24, 25, 30))
THETAS = (1.5, 0.5, 0.15)
GEOMETRIES = (("lcm", 0.0), *((metric, theta) for theta in THETAS for metric in ("pcm", "bwcm")))
TIME = 0.5

# In percent, one for each ε. The paper's other columns are all zero.
_PUBLISHED = {
    (3, "lcm", 0.0): (0.62, 5.70, 51.32, 94.34, 99.39, *[100] * 9),
    (256, "lcm", 0.0): (14.29, 18.48, 58.35, 95.02, 99.47, *[100] * 9),
    (3, "bwcm", 0.15): (*[0] * 7, 0.002, 0.03, 0.25, 2.26, 22.98, 86.34, 100),
    (256, "bwcm", 0.15): (*[0] * 7, 0.02, 0.01, 0.23, 2.42, 23.13, 86.58, 100),
}


class Rates(NamedTuple):
    """Failures in percent."""

    published: float
    literal: float
    ours: float


def failure_rates(dim: int, epsilon: float, samples: int) -> dict[tuple[str, float], Rates]:
    """The rates of each metric and θ, all on the same draws."""
    generator = torch.Generator().manual_seed(0)
    point = 1 - torch.rand(samples, dim, dtype=torch.float64, generator=generator)
    point[:, 0] *= epsilon
    vector = torch.randn(samples, dim, dtype=torch.float64, generator=generator).abs()
    rates = {}
    for metric, theta in GEOMETRIES:
        # The geometry is a product, so each diagonal entry is a 1×1 factor of its own.
        geometry = spd.geometry(metric, theta, factors=True, check=False)
        ours = geometry.expmap(point[..., None, None], TIME * vector[..., None, None])
        published = _PUBLISHED.get((dim, metric, theta), [0] * len(EPSILONS))
        rates[metric, theta] = Rates(
            published[EPSILONS.index(epsilon)],
            _percent_failed(literal_geodesic(metric, theta, point, vector)),
            _percent_failed(ours),
        )
    return rates


def literal_geodesic(metric: str, theta: float, point: Tensor, vector: Tensor) -> Tensor:
    """The diagonal of the geodesic, evaluated as the paper writes it."""
    if metric == "lcm":
        return point * torch.exp(TIME * vector / point)
    beta = theta if metric == "pcm" else theta / 2
    return point * (1 + TIME * beta * vector / point) ** (1 / beta)


def _percent_failed(results: Tensor) -> float:
    return 100 * (~results.flatten(1).isfinite().all(1)).double().mean().item()
