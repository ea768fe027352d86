"""Independent definitions: scalar functions in 120 digits, applied by eigendecomposition."""

from functools import cache
from types import SimpleNamespace

import mpmath
import pytest
import torch

from gcp_train.settings.heads import HEADS, head_options

mp = mpmath.mp.clone()
mp.dps = 120
HALF = mp.mpf(1) / 2
POWERS = {"mpn": 0.5, "isqrt": 0.5, "mta": 0.5, "mpa": 0.5, "none": 1}


def series(coefficients, centre=0):
    return lambda x: mp.polyval(list(coefficients)[::-1], x - centre)


def pade(coefficients):
    order = len(coefficients) // 2
    above, below = (series(part, 1) for part in mp.pade(coefficients, order, order))
    return lambda x: above(x) / below(x)


def projection(moment, degree):
    """The least-squares fit to log under a weight with these moments, by the normal equations."""
    moments = [moment(mp.mpf(k)) for k in range(2 * degree + 1)]
    gram = mp.matrix([moments[k : k + degree + 1] for k in range(degree + 1)])
    # The derivative of ∫xˢw in s is ∫xˢ·log(x)·w.
    step = mp.mpf(10) ** -45
    with_log = [(moment(k + step) - moment(k - step)) / (2 * step) for k in range(degree + 1)]
    return series(mp.lu_solve(gram, with_log))


def newton_schulz(x, iterations):
    y, z = x, 1
    for _ in range(iterations):
        t = (3 - z * y) / 2
        y, z = y * t, t * z
    return y


@cache
def definition(name, **given):
    o = SimpleNamespace(**head_options(name, given))
    log = [0] + [mp.mpf(-1) ** (k + 1) / k for k in range(1, given.get("degree", 8) + 1)]
    root = [mp.binomial(HALF, k) for k in range(11)]
    return {
        "taylor": lambda: series(log, 1),
        "pade": lambda: pade(log),
        "legendre": lambda: projection(lambda s: 1 / (s + 1), o.degree),
        "chebyshev": lambda: projection(lambda s: mp.beta(s + HALF, HALF), o.degree),
        "laguerre": lambda: projection(lambda s: mp.gamma(s + o.alpha + 1), o.degree),
        "jacobi": lambda: projection(lambda s: mp.beta(s + o.beta + 1, o.alpha + 1), o.degree),
        "hermite": lambda: projection(lambda s: o.sigma**s * mp.gamma((s + 1) / 2), o.degree),
        "cascade": lambda: lambda x: mp.log(x + o.eps),
        "mln": lambda: lambda x: mp.log(x + o.eps),
        "mpn": lambda: lambda x: (x + o.eps) ** o.power,
        "isqrt": lambda: lambda x: newton_schulz(x, o.iterations),
        "mta": lambda: series(root, 1),
        "mpa": lambda: pade(root),
        "none": lambda: lambda x: x,
    }[name]()


def on_spectrum(function, spectrum):
    values = [float(function(mp.mpf(x))) for x in spectrum.flatten().tolist()]
    return torch.tensor(values, dtype=torch.float64).reshape(spectrum.shape)


def lyapunov_steps(b, c):
    identity = torch.eye(b.shape[-1])
    for _ in range(8):
        c = (c @ (3 * identity - b @ b) - b @ b @ c + b @ c @ b) / 2
        b = b @ (3 * identity - b @ b) / 2
    return c / 2


def expected_pooling(maps, gradient, name, **options):
    """The triangles and the gradient of the maps, in float64."""
    f, power = definition(name, **options), options.get("power", POWERS.get(name))
    maps = maps.detach().double().requires_grad_()
    a = torch.stack([x.cov(correction=0) for x in maps.flatten(2)])
    lyapunov = name in ("mta", "mpa")
    scale = (torch.linalg.matrix_norm(a) if lyapunov else a.diagonal(0, 1, 2).sum(1))[:, None, None]
    unit = a / scale
    x, basis = torch.linalg.eigh(unit.detach())
    y = on_spectrum(f, x)
    value = basis @ torch.diag_embed(y) @ basis.mT

    rows, columns = torch.triu_indices(*a.shape[1:])
    s = torch.zeros_like(value)
    s[:, rows, columns] = gradient.double()
    s = (s + s.mT) / 2

    slope = on_spectrum(lambda t: (f(t + 1e-30) - f(t)) / 1e-30, x)
    run, rise = x[:, :, None] - x[:, None], y[:, :, None] - y[:, None]
    differences = torch.where(run.abs() > 1e-10, rise / run, slope[:, None])
    pulled = basis @ (differences * (basis.mT @ s @ basis)) @ basis.mT
    inner = value.clone().requires_grad_()
    result = scale**power * inner if power else inner + scale.log() * torch.eye(a.shape[1])
    if lyapunov:
        a.backward(lyapunov_steps(value, s / scale.detach().sqrt()))
    else:
        torch.autograd.backward([result, unit], [s, pulled * scale.detach() ** (power or 0)])
    return result.detach()[:, rows, columns], maps.grad


@pytest.fixture
def errors():
    """A module's relative Frobenius errors on these maps: of its values, and of its gradient."""

    def measure(pooling, maps, name, **options):
        maps = maps.detach().requires_grad_()
        pooled = pooling(maps)
        gradient = torch.randn_like(pooled)
        found = pooled.detach(), *torch.autograd.grad(pooled, maps, gradient)
        wanted = expected_pooling(maps, gradient, name, **options)
        return [float((a - b).norm() / b.norm()) for a, b in zip(found, wanted, strict=True)]

    return measure


@pytest.fixture
def feature_maps():
    """Rectified maps whose spectrum decays like a network's: the largest share is about 0.4."""

    def make(batch, channels, side, dtype=torch.float32):
        mixing = torch.randn(batch, channels, 64) / torch.arange(1, 65)
        maps = (mixing @ torch.randn(batch, 64, side * side)).relu()
        return maps.unflatten(2, (side, side)).to(dtype)

    return make


@pytest.fixture(params=[name for name, head in HEADS.items() if head.matrix_function])
def name(request):
    return request.param


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
