"""Users' normalizers, from a scalar function or from coefficients."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from numpy.polynomial import Chebyshev, Polynomial

from gcp_train.errors import InputError
from gcp_train.normalizers.normalizer import Normalizer
from gcp_train.normalizers.polynomial import UNIT, polynomial

_NODES = 1024


def from_coefficients(coefficients: Sequence[float], power: float) -> Normalizer:
    return polynomial(Polynomial(coefficients), len(coefficients) - 1, power)


def from_function(function: Callable[[Any], Any], degree: int, power: float) -> Normalizer:
    """The Chebyshev series of `function`, cut off at `degree`. It is never called at 0 or 1."""
    nodes = (1 + np.cos((np.arange(_NODES) + 0.5) * np.pi / _NODES)) / 2
    try:
        # One-element tensors suit functions written with torch, NumPy or math alike.
        values = np.array([float(function(x)) for x in torch.from_numpy(nodes)])
    except Exception as error:
        raise InputError(
            f"Your normalizer failed: {error!r}. It must map one number in (0, 1) to one number."
        ) from error
    if not np.isfinite(values).all():
        where = nodes[~np.isfinite(values)][0]
        raise InputError(f"Your normalizer is not finite at {where:g}. Define it on all of (0, 1).")
    return polynomial(Chebyshev.fit(nodes, values, degree, domain=UNIT), degree, power)
