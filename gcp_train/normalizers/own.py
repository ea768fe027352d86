"""Users' normalizers, from a scalar function or from coefficients."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from numpy.polynomial import Chebyshev, Polynomial

from gcp_train.errors import InputError
from gcp_train.normalizers.normalizer import Normalizer
from gcp_train.normalizers.polynomial import UNIT, polynomial

# A least-squares fit at Chebyshev's nodes is the Chebyshev series. They avoid 0, where log fails.
_NODES = (1 + np.cos((np.arange(1024) + 0.5) * np.pi / 1024)) / 2


def from_coefficients(coefficients: Sequence[float], power: float | None) -> Normalizer:
    f = Polynomial(coefficients)
    return polynomial(f, f.degree(), _own_power(f(_NODES)) if power is None else power)


def from_function(function: Callable[[Any], Any], degree: int, power: float | None) -> Normalizer:
    try:
        # One-element tensors suit functions written with torch, NumPy or math alike.
        values = np.array([float(function(x)) for x in torch.from_numpy(_NODES.copy())])
    except Exception as error:
        raise InputError(
            f"Your normalizer failed: {error!r}. It must map one number in (0, 1) to one number."
        ) from error
    if not np.isfinite(values).all():
        where = _NODES[~np.isfinite(values)][0]
        raise InputError(f"Your normalizer is not finite at {where:g}. Define it on all of (0, 1).")
    series = Chebyshev.fit(_NODES, values, degree, domain=UNIT)
    return polynomial(series, degree, _own_power(values) if power is None else power)


def _own_power(values: np.ndarray) -> float:
    """p if the function is c·x^p, for then ρ^p·f(A/ρ) is f(A) itself. Otherwise 0, for the log."""
    if not (values * values[0] > 0).all():
        return 0
    exponents = np.log(values[1:] / values[0]) / np.log(_NODES[1:] / _NODES[0])
    return round(float(exponents[-1]), 9) if np.ptp(exponents) < 1e-6 else 0
