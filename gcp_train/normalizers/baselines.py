"""The normalizers that the log approximations are compared with."""

from dataclasses import dataclass
from math import log

import numpy as np
import torch
from numpy.polynomial import Polynomial
from torch import Tensor

from gcp_train.normalizers.circuit import Circuit, Term
from gcp_train.normalizers.lyapunov import LyapunovRoot
from gcp_train.normalizers.normalizer import Normalizer
from gcp_train.normalizers.polynomial import polynomial
from gcp_train.normalizers.rational import partial_fractions
from gcp_train.normalizers.spectral import Spectral


def none() -> Normalizer:
    """The plain covariance."""
    return Normalizer(0, Circuit.of(lambda x: x), Circuit.of(lambda x: 1), power=1)


def mln(eps: float) -> Normalizer:
    """log(A + ερI), by eigendecomposition."""
    return _Ridged(eps, 0).normalizer()


def mpn(eps: float, power: float) -> Normalizer:
    """(A + ερI)^power, by eigendecomposition."""
    return _Ridged(eps, power).normalizer()


def isqrt(iterations: int) -> Normalizer:
    """The square root by Newton-Schulz: T = (3 − ZY)/2, Y ← YT, Z ← TZ, from Y = x and Z = 1.

    Y = x·Z throughout, so Z is the quotient, and either one can be had from ZY alone.
    """

    def once(zy: Term) -> Term:
        return (3 - zy) / 2

    def twice(zy: Term) -> Term:
        """The product of two steps' T. It is a quartic, and so takes just two squares."""
        square = zy * zy
        base = square - 4.5 * zy
        return (base * base + 6.75 * square - 39 * zy + 36) / 16

    def iterate(x: Term, result: Term | float) -> Term | float:
        zy = x
        for factor in [once] * (iterations % 2) + [twice] * (iterations // 2):
            t = factor(zy)
            result, zy = t * result, zy * (t * t)
        return result

    return Normalizer(
        0, Circuit.of(lambda x: iterate(x, x)), Circuit.of(lambda x: iterate(x, 1)), power=0.5
    )


def mta() -> Normalizer:
    """The square root by its Taylor polynomial of degree 10, with the Lyapunov backward pass."""
    binomials = Polynomial(np.cumprod([1] + [(1.5 - k) / k for k in range(1, 11)]))
    return LyapunovRoot(**vars(polynomial(lambda x: binomials(x - 1), 10, power=0.5)))


def mpa() -> Normalizer:
    """The square root by its [5/5] Padé approximant, with the Lyapunov backward pass."""
    angles = np.arange(1, 6) * np.pi / 11
    root = partial_fractions(1, np.cos(angles) ** 2, 2 / 11 * np.sin(angles) ** 2, power=0.5)
    return LyapunovRoot(**vars(root))


@dataclass(frozen=True)
class _Ridged:
    """(x + ε)^power, or log(x + ε) for the power 0, where rounding can take x below 0."""

    eps: float
    power: float

    def normalizer(self) -> Normalizer:
        return Normalizer(
            at_zero=self.eps**self.power if self.power else log(self.eps),
            rise=Spectral(self.rise, self.slope),
            quotient=Spectral(self.quotient, self.quotient_slope),
            power=self.power,
        )

    def rise(self, x: Tensor) -> Tensor:
        growth = torch.log1p(x.clamp_min(0) / self.eps)
        return self.eps**self.power * torch.expm1(self.power * growth) if self.power else growth

    def slope(self, x: Tensor) -> Tensor:
        return (self.power or 1) * (x.clamp_min(0) + self.eps) ** (self.power - 1)

    def quotient(self, x: Tensor) -> Tensor:
        x = x.clamp_min(1e-8 * self.eps)  # it is 0/0 at zero
        return self.rise(x) / x

    def quotient_slope(self, x: Tensor) -> Tensor:
        x = x.clamp_min(1e-8 * self.eps)
        return (self.slope(x) - self.quotient(x)) / x
