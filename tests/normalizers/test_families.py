"""The scalar functions, and the accuracy of every degree in float32."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.polynomial import Chebyshev

from gcp_train import CovariancePooling, normalize
from gcp_train.normalizers.polynomial import UNIT, circuit

FAMILIES = ["taylor", "pade", "legendre", "chebyshev", "laguerre", "jacobi", "hermite"]


def scalar(points, name, **options):
    """f(x), from matrices diag(x, 1 − x) of trace one."""
    x = torch.tensor(points, dtype=torch.float64)
    return normalize(torch.diag_embed(torch.stack([x, 1 - x], 1)), name, **options)[:, 0, 0].numpy()


@pytest.mark.parametrize(
    ("family", "values"),
    {
        "taylor": [-2.7179, -2.7099, -2.6392, -2.0408, -0.6928, 0],
        "pade": [-4.1667, -4.1272, -3.8099, -2.2870, -0.6931, 0],
        "legendre": [-5.5468, -5.4676, -4.8198, -2.1893, -0.7199, -0.1111],
        "chebyshev": [-6.8220, -6.6797, -5.5405, -2.0070, -0.8030, -0.1172],
        "laguerre": [-3.2951, -3.2871, -3.2158, -2.5620, -0.6989, 0.1739],
    }.items(),
)
def test_documented_values(family, values):
    assert scalar([0, 1e-3, 1e-2, 0.1, 0.5, 1], family) == pytest.approx(values, abs=6e-5)


def test_documented_newton_schulz_values():
    assert scalar([1e-3, 1e-2, 0.1], "isqrt") == pytest.approx(
        [0.00748, 0.06587, 0.31542], abs=6e-6
    )


@pytest.mark.parametrize("side", [8, 17], ids=["N<d", "N>d"])
@pytest.mark.parametrize("degree", [8, 10, 32])
@pytest.mark.parametrize("family", FAMILIES)
def test_float32_accuracy_at_full_size(family, degree, side, feature_maps, errors):
    pooling = CovariancePooling(family, degree=degree)
    found = errors(pooling, feature_maps(1, 256, side), family, degree=degree)
    assert max(found) < (1e-5 if degree <= 10 else 1e-4)


@pytest.mark.parametrize("degree", range(1, 32))
def test_every_degree(degree, feature_maps, errors):
    for family in ["legendre"] if degree % 2 else ["legendre", "pade"]:
        for side in (4, 6):
            pooling = CovariancePooling(family, degree=degree)
            found = errors(pooling, feature_maps(1, 32, side), family, degree=degree)
            assert max(found) < (1e-5 if degree <= 10 else 1e-4)


@pytest.mark.parametrize(
    ("family", "options"),
    [
        ("laguerre", {"alpha": -0.5}),
        ("jacobi", {"alpha": 2.0, "beta": 0.25}),
        ("hermite", {"sigma": 0.5}),
        ("mln", {"eps": 1e-5}),
        ("mpn", {"power": -0.25, "eps": 1e-3}),
        ("isqrt", {"iterations": 1}),
        ("isqrt", {"iterations": 10}),
    ],
)
@pytest.mark.parametrize("side", [2, 5])
def test_options(family, options, side, feature_maps, errors):
    maps = feature_maps(2, 12, side, torch.float64)
    assert max(errors(CovariancePooling(family, **options), maps, family, **options)) < 1e-6


def test_chebyshev_on_an_interval():
    x = np.linspace(0, 1, 11)
    expansion = Chebyshev.interpolate(np.log, 300, domain=(0.05, 2)).truncate(9)
    assert scalar(x, "chebyshev", interval=(0.05, 2)) == pytest.approx(expansion(x), abs=1e-9)


@pytest.mark.parametrize("eps", [0.1, 1e-2, 1e-3, 1e-4, 1e-5, 1e-6])
def test_cascade_follows_the_ridge_log(eps):
    x = np.concatenate([[0], np.geomspace(1e-9, 1, 500), np.linspace(0, 1, 500)])
    assert scalar(x, "cascade", eps=eps) == pytest.approx(np.log(x + eps), abs=4e-3)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.integers(0, 32) | st.just(8), st.floats(0.05, 1.5), st.integers(0, 1000))
def test_any_polynomial_is_stable_in_float32(degree, decay, seed):
    coefficients = np.random.default_rng(seed).normal(size=degree + 1) * decay ** np.arange(
        degree + 1
    )
    series, x = Chebyshev(coefficients, domain=UNIT), torch.linspace(0, 1, 65)
    found, _ = circuit(series).value(x[:, None, None])
    bound = 2e-5 * np.abs(coefficients).sum()
    assert found.flatten().numpy() == pytest.approx(series(x.double().numpy()), abs=bound)
