"""Any polynomial on [0, 1] as a circuit of few products that is stable in float32."""

from collections.abc import Callable
from functools import cache, partial

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial
from numpy.polynomial.chebyshev import chebdiv

from gcp_train.normalizers.circuit import Circuit, Term
from gcp_train.normalizers.normalizer import Normalizer

UNIT = (0, 1)


def polynomial(f: Callable[[np.ndarray], np.ndarray], degree: int, power: float = 0) -> Normalizer:
    """The normalizer of the polynomial that `f` evaluates, in whatever basis."""
    series = Chebyshev.interpolate(f, degree, domain=UNIT)
    at_zero = float(series(0))
    rise = series - at_zero
    return Normalizer(at_zero, circuit(rise), circuit(rise // Chebyshev.identity(UNIT)), power)


def circuit(series: Chebyshev) -> Circuit:
    """The cheapest of the schemes that suit this polynomial."""
    # Terms at the rounding level of float64 are noise from the change of basis.
    series = series.trim(1e-15 * np.abs(series.coef).max())
    blocks = range(1, series.degree() + 2)
    schemes = [partial(_paterson_stockmeyer, series.coef, block) for block in blocks]
    if series.degree() == 8 and (scheme := _three_products(series)):
        return Circuit.of(scheme)
    return min(map(Circuit.of, schemes), key=lambda found: (found.products, len(found.steps)))


def _paterson_stockmeyer(coefficients: np.ndarray, block: int, x: Term) -> Term | float:
    """Divide by T_block, T_2·block, T_4·block, ... until sums of T_0 ... T_block are left.

    In the Chebyshev basis every intermediate value stays about as small as the polynomial.
    """

    @cache
    def chebyshev(k: int) -> Term:
        if k == 1:
            return 2 * x - 1
        return 2 * (chebyshev(k // 2) * chebyshev(k - k // 2)) - (chebyshev(1) if k % 2 else 1)

    def evaluate(c: np.ndarray) -> Term | float:
        degree = len(c) - 1
        if degree <= block:
            return sum((c[k] * chebyshev(k) for k in range(1, degree + 1)), float(c[0]))
        split = block
        while 2 * split < degree:
            split *= 2
        quotient, remainder = chebdiv(c, Chebyshev.basis(split).coef)
        return chebyshev(split) * evaluate(quotient) + evaluate(remainder)

    return evaluate(coefficients)


def _three_products(series: Chebyshev) -> Callable[[Term], Term] | None:
    """Degree 8 in three products, two of them squares, if that is well conditioned.

    In t = 2x − 1 the polynomial is c·(r + u)(r − u) + s, for a quartic r and quadratics u and s,
    and r is a square plus a quadratic. This is a form of Sastre's scheme.
    """
    p = Chebyshev(series.coef).convert(kind=Polynomial)
    c, t = p.coef[8], Polynomial.identity()
    root = t**4
    for k in (3, 2, 1, 0):  # the square root of p/c, as far as its top five terms decide it
        root += _coefficient(p / c - root**2, 4 + k) / 2 * t**k
    cubic = _coefficient(p / c - root**2, 3)

    # The leading coefficient of u is free. Take the one that leaves the least to cancel.
    def factors(lead: float) -> tuple[Polynomial, Polynomial]:
        r = root + lead**2 / 2
        u = lead * t**2 + (lead**2 * root.coef[3] - cubic) / (2 * lead) * t
        return r + u, r - u

    grid = np.linspace(-1, 1, 33)

    def size(pair: tuple[Polynomial, Polynomial]) -> float:
        return abs(c) * np.abs(pair[0](grid)).max() * np.abs(pair[1](grid)).max()

    left, right = min(map(factors, np.geomspace(1e-2, 1e2, 9)), key=size)
    if size((left, right)) > 8 * np.abs(p(grid)).max():
        return None
    a = root.coef[3] / 2
    square, rest = (t**2 + a * t) ** 2, p - c * left * right

    def scheme(x: Term) -> Term:
        t1 = 2 * x - 1
        t2 = t1 * t1
        base = t2 + a * t1
        t4 = base * base

        def quadratic(q: Polynomial) -> Term:
            return _coefficient(q, 2) * t2 + _coefficient(q, 1) * t1 + _coefficient(q, 0)

        product = (t4 + quadratic(left - square)) * (t4 + quadratic(right - square))
        return c * product + quadratic(rest)

    return scheme


def _coefficient(p: Polynomial, k: int) -> float:
    return float(p.coef[k]) if k < len(p.coef) else 0.0
