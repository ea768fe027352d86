"""An accurate ridge log from products alone.

One polynomial of modest degree cannot follow the log over three decades. The logistic step
z ← g·z − (g²/4)·z² maps [0, 1] into itself and magnifies small values g times, so each further
step resolves a smaller scale of the spectrum, for one more product. A weighted sum of the steps
fits log(1 + x/ε) to within 4e-3.
"""

from math import log
from typing import Any

import numpy as np

from gcp_train.normalizers.circuit import Circuit, Term
from gcp_train.normalizers.normalizer import Normalizer

GAIN = 2.5  # at 3, the steps no longer settle on a fixed point


def cascade(eps: float) -> Normalizer:
    steps = round(log(1 / eps, GAIN)) + 1

    def scales(x: Any) -> list[Any]:
        z = [x]
        for _ in range(steps):
            z.append(-(GAIN**2) / 4 * (z[-1] * z[-1]) + GAIN * z[-1])
        return z

    def scales_over_x(x: Term) -> list[Any]:
        w: list[Any] = [1.0]
        for z in scales(x)[:-1]:
            w.append((-(GAIN**2) / 4 * (w[-1] * z) + GAIN * w[-1]).whole())
        return w

    grid = np.geomspace(eps / 100, 1, 2000)
    weights = np.linalg.lstsq(np.stack(scales(grid), axis=1), np.log1p(grid / eps))[0]

    def fitted(terms: list[Any]) -> Term | float:
        return sum(weight * term for weight, term in zip(weights, terms, strict=True))

    return Normalizer(
        at_zero=log(eps),
        rise=Circuit.of(lambda x: fitted(scales(x))),
        quotient=Circuit.of(lambda x: fitted(scales_over_x(x))),
    )
