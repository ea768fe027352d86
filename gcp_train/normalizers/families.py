"""Approximations of the log on [0, 1]. A family decides nothing but the coefficients."""

from collections.abc import Sequence
from math import gamma, log, sqrt

import numpy as np
import torch
from numpy.polynomial import Chebyshev, Legendre, Polynomial
from numpy.polynomial.legendre import leggauss

from gcp_train.normalizers.normalizer import Normalizer
from gcp_train.normalizers.polynomial import UNIT, polynomial
from gcp_train.normalizers.rational import partial_fractions


def taylor(degree: int) -> Normalizer:
    series = Polynomial([0] + [(-1) ** (k + 1) / k for k in range(1, degree + 1)])
    return polynomial(lambda x: series(x - 1), degree)


def pade(degree: int) -> Normalizer:
    """The [K/2, K/2] approximant at 1 is the Gauss quadrature of ∫₀¹ (x − 1)/(1 + t(x − 1)) dt."""
    nodes, weights = leggauss(degree // 2)
    return partial_fractions(0, (nodes + 1) / 2, weights / 2)


def legendre(degree: int) -> Normalizer:
    terms = [(-1) ** (k + 1) * (2 * k + 1) / (k * (k + 1)) for k in range(1, degree + 1)]
    return polynomial(Legendre([-1, *terms], domain=UNIT), degree)


def chebyshev(degree: int, interval: Sequence[float]) -> Normalizer:
    low, high = map(sqrt, interval)
    ratio = (high - low) / (high + low)
    terms = [-2 * (-ratio) ** k / k for k in range(1, degree + 1)]
    return polynomial(Chebyshev([2 * log((low + high) / 2), *terms], domain=interval), degree)


def laguerre(degree: int, alpha: float) -> Normalizer:
    """The projection under the weight x^α·exp(−x) on [0, ∞)."""

    def f(x: np.ndarray) -> np.ndarray:
        total = np.full_like(x, _digamma(alpha + 1))
        previous, current = np.ones_like(x), 1 + alpha - x
        for k in range(1, degree + 1):
            total -= gamma(k) * gamma(alpha + 1) / gamma(k + alpha + 1) * current
            following = ((2 * k + 1 + alpha - x) * current - (k + alpha) * previous) / (k + 1)
            previous, current = current, following
        return total

    return polynomial(f, degree)


def jacobi(degree: int, alpha: float, beta: float) -> Normalizer:
    """The projection under the weight (1 − x)^α·x^β on [0, 1], by Rodrigues' formula."""
    both = alpha + beta

    def f(x: np.ndarray) -> np.ndarray:
        total = np.full_like(x, _digamma(beta + 1) - _digamma(both + 2))
        previous, current = np.ones_like(x), (both + 2) * x - beta - 1
        for k in range(1, degree + 1):
            n = 2 * k + both
            size = gamma(k) * gamma(beta + 1) / gamma(k + beta + 1) * (n + 1) / (k + both + 1)
            total -= (-1) ** k * size * current
            following = (n + 1) * (n * (n + 2) * (2 * x - 1) + alpha**2 - beta**2) * current
            following -= 2 * (k + alpha) * (k + beta) * (n + 2) * previous
            previous, current = current, following / (2 * (k + 1) * (k + both + 1) * n)
        return total

    return polynomial(f, degree)


def hermite(degree: int, sigma: float) -> Normalizer:
    """The projection under exp(−(x/σ)²) on [0, ∞): the half of Hermite's weight where log exists.

    These orthogonal polynomials have no closed form, so Stieltjes' procedure builds them.
    """
    # The trapezoid rule in log x converges geometrically, despite the singularity at 0.
    nodes = sigma * np.exp(np.arange(-40, 3, 1 / 64))
    weights = nodes * np.exp(-((nodes / sigma) ** 2))
    weights /= weights.sum()

    def f(x: np.ndarray) -> np.ndarray:
        points = np.concatenate([nodes, x])
        measure, logs = np.pad(weights, (0, len(x))), np.pad(np.log(nodes), (0, len(x)))
        total, previous, current = 0 * points, 0 * points, np.ones_like(points)
        for _ in range(degree + 1):
            total += measure @ (logs * current) * current
            following = points * current
            following -= sum(measure @ (following * p) * p for p in (previous, current))
            previous, current = current, following / np.sqrt(measure @ following**2)
        return total[len(nodes) :]

    return polynomial(f, degree)


def _digamma(x: float) -> float:
    return torch.tensor(x, dtype=torch.float64, device="cpu").digamma().item()
