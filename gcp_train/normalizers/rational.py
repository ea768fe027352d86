"""Padé approximants at 1, in partial fractions."""

import numpy as np

from gcp_train.normalizers.circuit import Circuit
from gcp_train.normalizers.normalizer import Normalizer


def partial_fractions(
    at_one: float, nodes: np.ndarray, weights: np.ndarray, power: float = 0
) -> Normalizer:
    """f(x) = at_one + Σ w(x − 1)/(1 + t(x − 1)), over nodes t in (0, 1) and weights w.

    Each denominator is well conditioned on [0, 1]. Their product, at a high degree, is not.
    """
    terms = list(zip(nodes.tolist(), weights.tolist(), strict=True))
    return Normalizer(
        at_zero=at_one - sum(w / (1 - t) for t, w in terms),
        rise=Circuit.of(lambda x: sum(w / t / (1 - t) - w / t / (1 - t + t * x) for t, w in terms)),
        quotient=Circuit.of(lambda x: sum(w / (1 - t) / (1 - t + t * x) for t, w in terms)),
        power=power,
    )
