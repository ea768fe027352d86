"""What a normalizer is: a function f on [0, 1], and a rule that puts the trace back.

With ρ = max(tr A, 1e-6), it maps a covariance A to

    log(ρ)·I + f(A/ρ)    if it stands for the log, or
    ρ^power·f(A/ρ)       if it stands for a power.

For A = ZZᵀ, f(A) = f(0)·I + Z·q(ZᵀZ)·Zᵀ exactly, with the quotient q(x) = (f(x) − f(0))/x.
The Gram matrix ZᵀZ is often far smaller than A, so each normalizer brings its q along.
"""

from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

from gcp_train.normalizers.covariance import TRACE_FLOOR, floored_trace
from gcp_train.normalizers.linalg import inner, shifted, trace
from gcp_train.normalizers.passes import Saved


class MatrixFunction(Protocol):
    """A scalar function, applied to a batch of symmetric matrices."""

    @property
    def products(self) -> int:
        """The cost of a value and a derivative, in matrix products."""

    def value(self, matrices: Tensor) -> tuple[Tensor, list[Tensor]]:
        """New matrices, and what `derivative` needs."""

    def derivative(self, saved: Saved, direction: Tensor) -> Tensor:
        """In a symmetric direction. It is self-adjoint, so this is the backward pass too."""


@dataclass(frozen=True)
class Normalizer:
    at_zero: float  # f(0)
    rise: MatrixFunction  # f(x) − f(0)
    quotient: MatrixFunction  # (f(x) − f(0))/x
    power: float = 0  # 0 stands for the log

    def function(self, gram: bool) -> MatrixFunction:
        return self.quotient if gram else self.rise

    def products(self, gram: bool) -> int:
        return self.function(gram).products

    def value(self, moments: Tensor, gram: bool) -> tuple[Tensor, Tensor, Saved]:
        """From A, (M, c) such that the result is M + c·I. From ZᵀZ, such that it is ZMZᵀ + c·I."""
        scale = self.scale(moments)
        unit = moments / scale
        core, saved = self.function(gram).value(unit)
        if gram or self.power:
            core *= scale ** (self.power - int(gram))
            saved = [core, *saved]
        offset = self.at_zero * scale**self.power if self.power else self.at_zero + scale.log()
        return core, offset, [scale, unit, *saved]

    def scale(self, moments: Tensor) -> Tensor:
        return floored_trace(moments)

    def dense_gradient(self, saved: Saved, gradient: Tensor) -> Tensor:
        """The gradient of A, from the symmetric gradient S of the result."""
        return self._moments_gradient(saved, gradient, trace(gradient), gram=False)

    def gram_gradient(
        self, saved: Saved, gradient: Tensor, offset_gradient: Tensor
    ) -> tuple[Tensor, Tensor]:
        """From ZᵀSZ and tr S, (P, R) such that the gradient of Z is 2(SZP + ZR)."""
        return saved[2], self._moments_gradient(saved, gradient, offset_gradient, gram=True)

    def _moments_gradient(
        self, saved: Saved, gradient: Tensor, offset_gradient: Tensor, gram: bool
    ) -> Tensor:
        """Through M = ρ^exponent·function(moments/ρ) and through c."""
        scale, unit, *rest = saved
        function, exponent = self.function(gram), self.power - int(gram)
        # ρ times the gradient of ρ, which reaches the result by way of c, the factor and the unit.
        pull = offset_gradient
        if self.power:
            pull = pull * self.power * self.at_zero * scale**self.power
        if gram or self.power:
            pull = pull + exponent * inner(gradient, rest.pop(0))
        result = function.derivative(rest, gradient).mul_(scale ** (exponent - 1))
        scale_gradient = pull / scale - inner(result, unit)
        return shifted(result, torch.where(scale > TRACE_FLOOR, scale_gradient, 0))
