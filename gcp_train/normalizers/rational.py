"""Padé approximants at 1, in partial fractions."""

import numpy as np

from gcp_train.normalizers.circuit import Circuit, Term
from gcp_train.normalizers.normalizer import Normalizer


def partial_fractions(
    at_one: float, nodes: np.ndarray, weights: np.ndarray, power: float = 0
) -> Normalizer:
    """f(x) = at_one + Σ w(x − 1)/(1 + t(x − 1)), over nodes t in (0, 1) and weights w.

    The product of all denominators is ill conditioned on [0, 1] at a high degree. That of one from
    each end is not, so such a pair shares an inverse.
    """
    terms = sorted(zip(nodes.tolist(), (weights / (1 - nodes)).tolist(), strict=True))
    half = len(terms) // 2

    def quotient_times(x: Term, factor: Term | float) -> Term | float:
        total: Term | float = 0
        for (s, a), (t, b) in zip(terms[:half], terms[::-1], strict=False):
            p, q = 1 - s + s * x, 1 - t + t * x
            total += factor * (a * q + b * p) * (1 / (p * q))
        if len(terms) % 2:
            t, a = terms[half]
            total += factor * (a / (1 - t + t * x))
        return total

    return Normalizer(
        at_zero=at_one - sum(a for _, a in terms),
        rise=Circuit.of(lambda x: quotient_times(x, x)),
        quotient=Circuit.of(lambda x: quotient_times(x, 1)),
        power=power,
    )
