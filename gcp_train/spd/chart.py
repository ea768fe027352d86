"""The diagonal of a Cholesky factor, which is all that the three geometries disagree on.

The chart φ(l) = (l^β − 1)/β, or log l at β = 0, makes each of them flat. φ itself rounds a tiny l
to −1/β, so the operators apply it to ratios and stay in logarithms until the end. They are then
accurate for tiny l and tiny β alike, and overflow only with their result. Outside their domain
they return NaN, where a power with a whole 1/β would return a wrong point.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from gcp_train.errors import InputError, suggestion

# β for θ = 1.
EXPONENTS = {"pcm": 1.0, "bwcm": 0.5, "lcm": 0.0}


@dataclass(frozen=True, eq=False)
class Chart:
    """The positive reals under the metric weight·l^(2β − 2). Arguments are diagonals, (..., d)."""

    beta: float
    weight: float | Tensor = 1.0

    def flatten(self, logs: Tensor) -> Tensor:
        """φ(l), from log l."""
        return torch.expm1(self.beta * logs) / self.beta if self.beta else logs

    def unflatten(self, flat: Tensor) -> Tensor:
        """log l, from φ(l)."""
        return torch.log1p(self.beta * flat) / self.beta if self.beta else flat

    def weigh(self, values: Tensor) -> Tensor:
        if isinstance(self.weight, float):
            return values * self.weight
        if len(self.weight) != values.shape[-1]:
            raise InputError(
                f"M has {len(self.weight)} entries, but the matrices have {values.shape[-1]} rows. "
                "Give one entry per row."
            )
        return values * self.weight.to(values)

    def slope(self, point: Tensor) -> Tensor:
        """φ′(l)."""
        return point.pow(self.beta - 1)

    def feature(self, point: Tensor) -> Tensor:
        """½·weight·φ(l), in which a classifier's logits are affine."""
        return self.weigh(self.flatten(point.log())) / 2

    def feature_slope(self, point: Tensor) -> Tensor:
        return self.weigh(self.slope(point)) / 2

    def exp(self, point: Tensor, vector: Tensor) -> Tensor:
        return (point.log() + self.unflatten(vector / point)).exp()

    def log(self, point: Tensor, target: Tensor) -> Tensor:
        return point * self.flatten(target.log() - point.log())

    def difference(self, first: Tensor, second: Tensor) -> Tensor:
        """±(φ(l) − φ(k))."""
        low, high = self._ordered_logs(first, second)
        return (self.beta * high).exp() * self.flatten(low - high)

    def add(self, first: Tensor, second: Tensor) -> Tensor:
        """φ⁻¹(φ(l) + φ(k))."""
        low, high = self._ordered_logs(first, second)
        return (low + self.unflatten(self.flatten(high) * (-self.beta * low).exp())).exp()

    def combine(self, weights: Tensor, points: Tensor) -> Tensor:
        """φ⁻¹(Σ ωᵢ φ(lᵢ)) over the first axis, for weights of any sign that sum to one."""
        logs = points.log()
        # Every unit of length gives the same result; one near the result gives it accurately.
        with torch.no_grad():
            shares = weights.abs() / weights.abs().sum(0)
            unit = (self.beta * logs + shares.log()).logsumexp(0) / (self.beta or 1)
            unit = unit.clamp(logs.amin(0), logs.amax(0))
        return (unit + self.unflatten((weights * self.flatten(logs - unit)).sum(0))).exp()

    def _ordered_logs(self, first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
        """The two logarithms, that of the smaller l^β first."""
        ordered = first <= second if self.beta >= 0 else first >= second
        return first.where(ordered, second).log(), second.where(ordered, first).log()


def chart(metric: str, theta: float = 0.5, M: object = None) -> Chart:
    """The chart of a Cholesky geometry. `lcm` ignores θ."""
    if metric not in EXPONENTS:
        raise InputError(f"Unknown geometry {metric!r}. {suggestion(metric, EXPONENTS)}")
    if metric != "lcm" and (theta == 0 or not math.isfinite(theta)):
        raise InputError(
            f"theta must be finite and not 0, but is {theta}. For the limit θ → 0, use the "
            "logarithmic metric: 'lcm', or 'lem' in place of 'pem'."
        )
    if metric != "bwcm" and M is not None:
        raise InputError("Only 'bwcm' has an M. Leave it out.")
    beta = 0.0 if metric == "lcm" else EXPONENTS[metric] * theta
    return Chart(beta, 0.25 / _diagonal_of(M) if metric == "bwcm" else 1.0)


def _diagonal_of(M: object) -> float | Tensor:
    entries = torch.as_tensor(1.0 if M is None else M, dtype=torch.float64, device="cpu")
    if entries.ndim == 2 and torch.equal(entries, entries.diagonal().diag()):
        entries = entries.diagonal()
    if entries.ndim > 1 or not (entries.isfinite() & (entries > 0)).all():
        raise InputError("M must be positive: give a number, a vector or a diagonal matrix.")
    return entries if entries.ndim else entries.item()
