"""The normalizers that the log approximations are compared with."""

from collections.abc import Callable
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
from gcp_train.normalizers.spectral import Scalar, Spectral


def none() -> Normalizer:
    """The plain covariance."""
    return Normalizer(0, Circuit.of(lambda x: x), Circuit.of(lambda x: 1), power=1)


def mln(eps: float) -> Normalizer:
    """log(A + ερI), by eigendecomposition."""
    return _exact(log(eps), lambda x: torch.log1p(x / eps), lambda x: 1 / (x + eps), eps, 0)


def mpn(eps: float, power: float) -> Normalizer:
    """(A + ερI)^power, by eigendecomposition."""
    return _exact(
        eps**power,
        lambda x: eps**power * torch.expm1(power * torch.log1p(x / eps)),
        lambda x: power * (x + eps) ** (power - 1),
        eps,
        power,
    )


def isqrt(iterations: int) -> Normalizer:
    """The square root by Newton-Schulz: T = (3 − ZY)/2, Y ← YT, Z ← TZ, from Y = x and Z = 1.

    Y = x·Z throughout, so Z is the quotient, and either one can be had from ZY alone.
    """

    def iterate(x: Term, result: Term | float) -> Term | float:
        zy = x
        for _ in range(iterations):
            t = (3 - zy) / 2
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


def _exact(at_zero: float, rise: Scalar, slope: Scalar, eps: float, power: float) -> Normalizer:
    def above(least: float, function: Scalar) -> Callable[[Tensor], Tensor]:
        return lambda x: function(x.clamp_min(least))

    # Rounding can make an eigenvalue negative, and the quotient is 0/0 at zero.
    tiny = 1e-8 * eps
    return Normalizer(
        at_zero,
        Spectral(above(0, rise), above(0, slope)),
        Spectral(
            above(tiny, lambda x: rise(x) / x), above(tiny, lambda x: (slope(x) - rise(x) / x) / x)
        ),
        power,
    )
