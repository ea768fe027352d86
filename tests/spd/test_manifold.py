"""One contract for every geometry, on SPD matrices and on Cholesky factors."""

import math
from dataclasses import dataclass

import geoopt
import mpmath
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.testing import assert_close

from gcp_train import spd
from gcp_train.errors import InputError


@dataclass
class Case:
    metric: str
    theta: float
    factors: bool
    dim: int = 3
    seed: int = 0

    def __post_init__(self):
        self.generator = torch.Generator().manual_seed(self.seed)
        self.M = 0.5 + self.uniform(self.dim) if self.metric == "bwcm" else None
        self.g = spd.geometry(self.metric, self.theta, self.M, factors=self.factors)
        self.beta = {"lcm": 0, "pcm": self.theta, "bwcm": self.theta / 2}[self.metric]
        self.identity = torch.eye(self.dim, dtype=torch.float64)

    def uniform(self, *shape):
        return torch.rand(shape, dtype=torch.float64, generator=self.generator)

    def point(self, *batch, spread=1.0):
        """log l lies within ±spread: a small spread keeps gyro operations inside their domain."""
        raw = 2 * self.uniform(*batch, self.dim, self.dim) - 1
        factor = raw.tril(-1) / 2 + (spread * raw).exp() * self.identity
        return factor if self.factors else factor @ factor.mT

    def vector(self, *batch):
        raw = self.uniform(*batch, self.dim, self.dim) - 0.5
        return raw.tril() if self.factors else raw + raw.mT

    def factor(self, point):
        return point if self.factors else torch.linalg.cholesky(point)


METRICS = ["lcm", "pcm", "bwcm"]
cases = st.builds(
    Case,
    metric=st.sampled_from(METRICS),
    theta=st.floats(0.01, 1.5) | st.floats(-1.5, -0.01),
    factors=st.booleans(),
    dim=st.integers(1, 5),
    seed=st.integers(0, 2**31),
)
each_geometry = pytest.mark.parametrize(
    "case", [Case(m, 0.5, f) for m in METRICS for f in (False, True)], ids=repr
)


def holds_everywhere(test):
    return settings(derandomize=True, deadline=None, max_examples=60, database=None)(
        given(cases)(test)
    )


@holds_everywhere
def test_exp_and_log_invert_each_other(case):
    g, x, y = case.g, case.point(2), case.point(2)
    assert_close(g.expmap(x, g.logmap(x, y)), y)
    u = case.vector(2)
    u = 0.03 * u / g.norm(x, u, keepdim=True)
    assert_close(g.logmap(x, g.expmap(x, u)), u)


@holds_everywhere
def test_transport_keeps_inner_products_and_carries_a_geodesics_velocity(case):
    g, x, y, u, v = case.g, case.point(2), case.point(2), case.vector(2), case.vector(2)
    assert_close(g.inner(y, g.transp(x, y, u), g.transp(x, y, v)), g.inner(x, u, v))
    assert_close(g.transp(x, y, g.logmap(x, y)), -g.logmap(y, x))


@holds_everywhere
def test_geodesics_have_constant_speed(case):
    g, x, y, t = case.g, case.point(2), case.point(2), case.uniform(2)
    between = g.geodesic(t, x, y)
    assert_close(g.dist(x, between), t * g.dist(x, y))
    assert_close(g.dist(between, y), (1 - t) * g.dist(x, y))
    assert_close(between, g.expmap(x, t[:, None, None] * g.logmap(x, y)))
    assert_close(g.dist2(x, y), g.inner(x, g.logmap(x, y)))


@holds_everywhere
def test_distance_equals_its_definition(case):
    x, y = case.point(), case.point()
    L, K = case.factor(x), case.factor(y)
    if case.beta:
        gaps = (K.diag() ** case.beta - L.diag() ** case.beta) / case.beta
    else:
        gaps = (K.diag() / L.diag()).log()
    weight = 1 if case.M is None else 1 / (4 * case.M)
    expected = (K - L).tril(-1).square().sum() + (weight * gaps**2).sum()
    assert_close(case.g.dist(x, y), expected.sqrt())


@holds_everywhere
def test_the_mean_minimises_squared_distance(case):
    g, points, weights = case.g, case.point(4), case.uniform(4)
    mean = g.mean(points, weights).requires_grad_()
    least = weights @ g.dist2(mean, points)
    assert_close(g.proju(mean, *torch.autograd.grad(least, mean)), torch.zeros_like(mean))
    rivals = g.geodesic(0.01, mean, case.point(8, 1))
    assert (g.dist2(rivals, points) @ weights > least).all()


@holds_everywhere
def test_gyro_laws_hold_inside_their_domain(case):
    g, (x, y, z), (s, t) = case.g, case.point(3, spread=0.15), 2 * case.uniform(2) - 1
    assert_close(g.add(case.identity, x), x)
    assert_close(g.add(g.scale(-1, x), x), case.identity)
    assert_close(g.add(x, y), g.add(y, x))
    assert_close(g.add(x, g.add(y, z)), g.add(g.add(x, y), z))
    assert_close(g.scale(1, x), x)
    assert_close(g.scale(s + t, x), g.add(g.scale(s, x), g.scale(t, x)))
    assert_close(g.scale(s * t, x), g.scale(s, g.scale(t, x)))
    assert_close(g.scale(t, g.add(x, y)), g.add(g.scale(t, x), g.scale(t, y)))
    assert_close(g.dist(g.add(z, x), g.add(z, y)), g.dist(x, y))
    moved = g.transp(case.identity, x, g.logmap(case.identity, y))
    assert_close(g.add(x, y), g.expmap(x, moved))


@holds_everywhere
def test_the_riemannian_gradient_represents_the_differential(case):
    g, x, v, gradient = case.g, case.point(), case.vector(), case.uniform(case.dim, case.dim)
    assert_close(g.inner(x, g.egrad2rgrad(x, gradient), v), (gradient * v).sum())


OPERATORS = {
    "inner": lambda g, x, y, u: g.inner(x, u, u.square()),
    "dist": lambda g, x, y, u: g.dist(x, y),
    "expmap": lambda g, x, y, u: g.expmap(x, u / 20),
    "logmap": lambda g, x, y, u: g.logmap(x, y),
    "transp": lambda g, x, y, u: g.transp(x, y, u),
    "geodesic": lambda g, x, y, u: g.geodesic(u.flatten()[0], x, y),
    "mean": lambda g, x, y, u: g.mean(torch.broadcast_tensors(x, y), u.flatten()[:2].exp()),
    "add": lambda g, x, y, u: g.add(x, y),
    "scale": lambda g, x, y, u: g.scale(u.flatten()[0], x),
}


@holds_everywhere
def test_pcm_tends_to_lcm(case):
    x, y, u = case.point(spread=0.15), case.point(spread=0.15), case.vector(2)
    limit = spd.geometry("lcm", factors=case.factors)
    for theta in (1e-3, 1e-6, -1e-12):
        g, tolerance = spd.geometry("pcm", theta, factors=case.factors), 20 * abs(theta)
        for operator in OPERATORS.values():
            expected = operator(limit, x, y, u)
            assert_close(operator(g, x, y, u), expected, rtol=tolerance, atol=tolerance)


@each_geometry
@pytest.mark.parametrize("name", OPERATORS)
def test_gradients(case, name):
    def operator(*inputs):
        return OPERATORS[name](case.g, *(m.tril() if case.factors else m for m in inputs))

    inputs = case.point(spread=0.3), case.point(spread=0.3), case.vector()
    assert torch.autograd.gradcheck(operator, [m.requires_grad_() for m in inputs], fast_mode=True)


@each_geometry
def test_the_distance_from_a_point_to_itself_has_a_finite_gradient(case):
    x = case.point().requires_grad_()
    assert torch.autograd.grad(case.g.dist(x, x.detach()), x)[0].eq(0).all()


@each_geometry
@pytest.mark.parametrize("name", ["inner", "dist", "expmap", "logmap", "transp", "add"])
def test_leading_axes_broadcast(case, name):
    x, y, u = case.point(2, 1, spread=0.3), case.point(4, spread=0.3), case.vector()
    result = OPERATORS[name](case.g, x, y, u)
    assert_close(result[1, -1], OPERATORS[name](case.g, x[1, 0], y[-1], u))


@each_geometry
def test_riemannian_adam_learns_the_mean(case):
    points = case.point(6)
    learned = geoopt.ManifoldParameter(case.identity.clone(), manifold=case.g)
    optimizer = geoopt.optim.RiemannianAdam([learned], lr=0.05, stabilize=10)
    for _ in range(150):
        optimizer.zero_grad()
        case.g.dist2(learned, points).mean().backward()
        optimizer.step()
    assert case.g.dist(learned, case.g.mean(points)) < 1e-2


@pytest.mark.parametrize("theta", [1.5, 0.5, 1e-6, -0.5])
@pytest.mark.parametrize("t", [0, 1e-6, 0.5, 1])
def test_float32_stays_accurate_on_tiny_diagonals(theta, t):
    g, ends = spd.geometry("pcm", theta, factors=True), (1e-12, 1e-3)
    x, y = (torch.tensor([[end]]) for end in ends)
    with mpmath.workdps(60):
        start, end = (mpmath.mpf(end) ** theta for end in ends)
        between = float(((1 - t) * start + t * end) ** (1 / mpmath.mpf(theta)))
        distance = float(abs((end - start) / theta))
    assert g.geodesic(t, x, y).item() == pytest.approx(between, rel=1e-4, abs=0)
    assert g.dist(x, y).item() == pytest.approx(distance, rel=1e-4, abs=0)
    assert g.add(x, torch.eye(1)).item() == pytest.approx(ends[0], rel=1e-4, abs=0)


EYE = torch.eye(2)
PCM = spd.geometry("pcm")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: spd.geometry("pcm", theta=0), "not 0"),
        (lambda: spd.geometry("bwcm", theta=math.nan), "finite"),
        (lambda: spd.geometry("pmc"), "Did you mean 'pcm'"),
        (lambda: spd.geometry("pcm", M=2), "Only 'bwcm'"),
        (lambda: spd.geometry("bwcm", M=[1, -1]), "must be positive"),
        (lambda: spd.geometry("bwcm", M=torch.ones(2, 2)), "diagonal matrix"),
        (lambda: spd.geometry("bwcm", M=[1, 2, 3]).dist(EYE, EYE), "M has 3 entries"),
        (lambda: PCM.dist(EYE, torch.stack([EYE, -EYE])), "index 1 is not positive definite"),
        (lambda: PCM.dist(EYE, torch.ones(2, 2)), "not positive definite"),
        (lambda: PCM.dist(EYE, torch.ones(2, 2).tril()), "not symmetric"),
        (lambda: PCM.dist(EYE, EYE * math.nan), "NaN"),
        (lambda: PCM.expmap(EYE, EYE * math.nan), "NaN"),
        (lambda: PCM.dist(EYE, torch.eye(3)), r"\(\.\.\., 2, 2\)"),
        (lambda: PCM.dist(EYE, EYE.long()), "float32 or float64"),
        (lambda: spd.geometry("pcm", factors=True).dist(EYE, EYE + 0.1), "not a Cholesky factor"),
        # With 1/β = 2, the literal power would square the negative base and return a point.
        (lambda: PCM.expmap(EYE, -10 * EYE), "outside the geometry's domain"),
        (lambda: PCM.expmap(EYE, -4 * EYE), "edge of the domain"),
        (lambda: PCM.geodesic(3, EYE, EYE / 100), "outside the geometry's domain"),
        (lambda: PCM.add(EYE / 100, EYE / 100), "outside the geometry's domain"),
        (lambda: PCM.scale(-1, 100 * EYE), "outside the geometry's domain"),
        (lambda: spd.geometry("lcm").expmap(EYE, 1000 * EYE), "overflows"),
        (lambda: PCM.mean([]), "at least one point"),
        (lambda: PCM.mean([EYE, EYE], [1, -1]), "negative"),
        (lambda: PCM.mean([EYE, EYE], [1]), "for 2 points"),
    ],
)
def test_bad_input_gets_a_clear_error(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_without_checks_a_bad_point_gives_nan_and_spares_its_neighbours():
    distances = spd.geometry("pcm", check=False).dist(EYE, torch.stack([EYE, EYE.flip(0)]))
    assert distances.isnan().tolist() == [False, True]
