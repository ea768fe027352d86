"""Multinomial logistic regression on SPD matrices, in seven geometries.

Class c is a hyperplane through a prototype P_c with a direction A_c. The weights that hold them
are unconstrained, so any optimizer trains them.
"""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from gcp_train.errors import InputError, suggestion
from gcp_train.normalizers.precision import in_full_precision, no_autocast
from gcp_train.normalizers.spectral import matrix_function
from gcp_train.normalizers.triangle import pack
from gcp_train.spd import coordinates
from gcp_train.spd.chart import EXPONENTS, Chart, chart
from gcp_train.spd.forms import (
    Matrices,
    diagonal,
    require_definite,
    require_square,
    require_symmetric,
    with_diagonal,
)

# The spectral metrics apply a Cholesky metric's chart to the eigenvalues.
SPECTRAL = {"lem": "lcm", "pem": "pcm"}
CURVED = ("aim", "bwm")
METRICS = (*EXPONENTS, *SPECTRAL, *CURVED)

# The curved metrics make a matrix for each sample and class; this many entries are held at once.
_ENTRIES = 1 << 23


class Classifier(nn.Module):
    """SPD matrices (..., d, d) → logits (..., num_classes), in their dtype under any autocast.

    metric: `pcm`, `bwcm`, `lcm`, `lem` or `pem`, which factorize each sample once; or `aim` or
        `bwm`, which decompose a matrix for each sample and class.
    theta: the exponent of `pcm`, `bwcm` and `pem`.
    M: `bwcm`'s positive diagonal matrix, or its entries.
    """

    def __init__(
        self, dim: int, num_classes: int, metric: str = "pcm", theta: float = 0.5, M: object = None
    ) -> None:
        super().__init__()
        if metric not in METRICS:
            raise InputError(f"Unknown metric {metric!r}. {suggestion(metric, METRICS)}")
        if min(dim, num_classes) < 1:
            raise InputError(f"dim and num_classes must be positive, not {dim} and {num_classes}.")
        self.dim, self.num_classes, self.metric = dim, num_classes, metric
        own = chart("lcm" if metric in CURVED else SPECTRAL.get(metric, metric), theta, M)
        self.planes: _Flat | _Curved
        if metric in CURVED:
            self.planes = (_AffineInvariant if metric == "aim" else _Bures)(dim, num_classes)
        else:
            self.planes = (_Spectral if metric in SPECTRAL else _Cholesky)(dim, num_classes, own)

    def forward(self, matrices: Tensor) -> Tensor:
        require_square(matrices, self.dim)
        return in_full_precision(self.planes, matrices)

    @torch.no_grad()
    def set_hyperplanes(self, prototypes: Tensor, directions: Tensor) -> None:
        """Set each class's P_c and A_c, both (num_classes, d, d).

        A_c is lower triangular for the Cholesky metrics, and symmetric for the others.
        """
        shape = (self.num_classes, self.dim, self.dim)
        if not prototypes.shape == directions.shape == shape:
            raise InputError(f"The prototypes and the directions must both be {shape}.")
        with no_autocast(prototypes):
            self.planes.assign(prototypes, directions.to(prototypes))

    def extra_repr(self) -> str:
        return f"{self.dim}, {self.num_classes}, metric={self.metric!r}"


def group_size(matrices: Tensor) -> int:
    """How many classes a curved metric takes at once for this batch."""
    return max(1, _ENTRIES // max(1, matrices.numel()))


def _spectral(chart: Chart, matrices: Tensor) -> Tensor:
    """(S^β − I)/β, or log S at β = 0."""
    result = matrix_function(
        matrices, lambda x: chart.flatten(x.where(x > 0, torch.nan).log()), chart.slope
    )
    require_definite(diagonal(result).isfinite().all(-1))
    return result


class _Flat(nn.Linear):
    """⟨F(S) − F(P_c), A_c⟩ for a feature map F. A prototype matters only through the bias."""

    features: Callable[[Tensor], Tensor]
    coefficients: Callable[[Tensor], Tensor]

    def __init__(self, dim: int, num_classes: int, chart: Chart) -> None:
        super().__init__(dim * (dim + 1) // 2, num_classes)
        self.chart = chart

    def forward(self, matrices: Tensor) -> Tensor:
        features = self.features(matrices)
        return nn.functional.linear(features, self.weight.to(features), self.bias.to(features))

    def assign(self, prototypes: Tensor, directions: Tensor) -> None:
        weight = self.coefficients(directions)
        self.bias.copy_(-torch.linalg.vecdot(self.features(prototypes), weight))
        self.weight.copy_(weight)


class _Cholesky(_Flat):
    def features(self, matrices: Tensor) -> Tensor:
        require_symmetric(matrices)
        result = coordinates.of_matrices(self.chart, matrices)
        require_definite(result.detach().sum(-1).isfinite())
        return result

    def coefficients(self, directions: Tensor) -> Tensor:
        return pack(directions.mT)


class _Spectral(_Flat):
    def features(self, matrices: Tensor) -> Tensor:
        require_symmetric(matrices)
        return pack(_spectral(self.chart, matrices))

    def coefficients(self, directions: Tensor) -> Tensor:
        return pack(with_diagonal(directions + directions.mT, diagonal(directions)))


class _Curved(nn.Module):
    """Logits that need a matrix function for each sample and class. Prototypes start at I."""

    scores: Callable[[Tensor, Tensor, Tensor], Tensor]
    encode: Callable[[Tensor], Tensor]

    def __init__(self, dim: int, num_classes: int) -> None:
        super().__init__()
        self.prototypes = nn.Parameter(torch.zeros(num_classes, dim, dim))
        self.directions = nn.Parameter(torch.empty(num_classes, dim, dim).uniform_(-1, 1) / dim)

    def forward(self, matrices: Tensor) -> Tensor:
        Matrices().read(matrices.detach())
        size = group_size(matrices)
        weights = (self.prototypes, self.directions)
        groups = list(zip(*(each.to(matrices.dtype).split(size) for each in weights), strict=True))
        # Recomputing each group in the backward pass keeps memory from growing with the classes.
        scores = partial(checkpoint, self.scores, use_reentrant=False)
        run = scores if len(groups) > 1 else self.scores
        return torch.cat([run(matrices.unsqueeze(-3), *group) for group in groups], -1)

    def assign(self, prototypes: Tensor, directions: Tensor) -> None:
        self.prototypes.copy_(self.encode(prototypes))
        self.directions.copy_(directions)


class _AffineInvariant(_Curved):
    """⟨log(P^(−½) S P^(−½)), A⟩. The weights hold log P."""

    def encode(self, prototypes: Tensor) -> Tensor:
        require_symmetric(prototypes)
        return _spectral(Chart(0.0), prototypes)

    def scores(self, matrices: Tensor, prototypes: Tensor, directions: Tensor) -> Tensor:
        root = matrix_function(-prototypes / 2, torch.exp, torch.exp)
        return (_spectral(Chart(0.0), root @ matrices @ root) * directions).sum((-2, -1))


class _Bures(_Curved):
    """½⟨(PS)^½ + (SP)^½ − 2P, Y⟩, where PY + YP = LALᵀ. The weights hold L, with a log diagonal.

    As (PS)^½ = L(LᵀSL)^½L⁻¹, this is ½⟨(LᵀSL)^½ − LᵀL, A⟩, and Y is never needed.
    """

    def encode(self, prototypes: Tensor) -> Tensor:
        factor = Matrices().read(prototypes)
        return with_diagonal(factor, diagonal(factor).log())

    def scores(self, matrices: Tensor, prototypes: Tensor, directions: Tensor) -> Tensor:
        factor = with_diagonal(prototypes.tril(), diagonal(prototypes).exp())
        root = matrix_function(factor.mT @ matrices @ factor, torch.sqrt, lambda x: x.rsqrt() / 2)
        require_definite(diagonal(root).isfinite().all(-1))
        return ((root - factor.mT @ factor) * directions).sum((-2, -1)) / 2
