"""The Cholesky product geometries (Chen, Song, Wu and Sebe, ICLR 2026).

Each operator is Euclidean on the strictly lower part of a Cholesky factor and follows the chart
on its diagonal. The methods carry geoopt's names, so that its optimizers accept a `Geometry`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from gcp_train.errors import InputError
from gcp_train.spd.chart import Chart, chart
from gcp_train.spd.forms import Factors, Matrices, diagonal, require, require_square, with_diagonal


@dataclass(frozen=True)
class Geometry:
    """Points and tangent vectors are (..., d, d), and their leading axes broadcast."""

    chart: Chart
    form: Matrices | Factors

    def on_factors(self) -> "Geometry":
        """The same geometry, with Cholesky factors as its points."""
        return replace(self, form=Factors(self.form.check))

    def inner(self, x: Tensor, u: Tensor, v: Tensor | None = None, keepdim: bool = False) -> Tensor:
        """⟨u, v⟩ at x, or ⟨u, u⟩ without v: (...)."""
        factor, *vectors = self._read(x, vectors=(u,) if v is None else (u, v))
        flat = [self._orthonormal(factor, vector) for vector in vectors]
        return (flat[0] * flat[-1]).sum((-2, -1), keepdim=keepdim)

    def norm(self, x: Tensor, u: Tensor, keepdim: bool = False) -> Tensor:
        factor, u = self._read(x, vectors=(u,))
        return torch.linalg.matrix_norm(self._orthonormal(factor, u), keepdim=keepdim)

    def dist(self, x: Tensor, y: Tensor, keepdim: bool = False) -> Tensor:
        """The geodesic distance: (...). Its gradient at x = y is zero."""
        return torch.linalg.matrix_norm(self._displacement(x, y), keepdim=keepdim)

    def dist2(self, x: Tensor, y: Tensor, keepdim: bool = False) -> Tensor:
        return self._displacement(x, y).square().sum((-2, -1), keepdim=keepdim)

    def expmap(self, x: Tensor, u: Tensor) -> Tensor:
        """The point that the geodesic from x with velocity u reaches at time 1."""
        factor, u = self._read(x, vectors=(u,))
        step = self.form.read_vector(factor, u)
        return self._point(factor + step, self.chart.exp(diagonal(factor), diagonal(step)))

    def logmap(self, x: Tensor, y: Tensor) -> Tensor:
        """The velocity at x of the geodesic that reaches y at time 1."""
        start, end = self._read(x, y)
        return self._vector(start, end - start, self.chart.log(diagonal(start), diagonal(end)))

    def transp(self, x: Tensor, y: Tensor, v: Tensor) -> Tensor:
        """The parallel transport of v from x to y."""
        start, end, v = self._read(x, y, vectors=(v,))
        vector, stretch = self.form.read_vector(start, v), diagonal(start) / diagonal(end)
        return self._vector(end, vector, diagonal(vector) * self.chart.slope(stretch))

    def geodesic(self, t: float | Tensor, x: Tensor, y: Tensor) -> Tensor:
        """The point at time t, from x at 0 to y at 1. t broadcasts with the leading axes."""
        return self._between(t, *self._read(x, y))

    def mean(
        self, points: Tensor | Sequence[Tensor], weights: Tensor | Sequence[float] | None = None
    ) -> Tensor:
        """The weighted Fréchet mean over the first axis: (n, ..., d, d) → (..., d, d).

        The weights are (n,) or (n, ...), and are scaled to sum to one.
        """
        if not len(points) or (isinstance(points, Tensor) and points.ndim < 3):
            raise InputError("The mean needs at least one point, in a stack (n, ..., d, d).")
        (factors,) = self._read(points if isinstance(points, Tensor) else torch.stack([*points]))
        shares = _like(factors, [1] * len(factors) if weights is None else weights)
        if shares.shape not in (factors.shape[:1], factors.shape[:-2]):
            raise InputError(f"Got weights {tuple(shares.shape)} for {len(factors)} points.")
        if self.form.check and not ((shares >= 0).all() and (shares.sum(0) > 0).all()):
            raise InputError("The weights of a mean must not be negative, nor all zero.")
        shares = shares.reshape(*shares.shape, *[1] * (factors.ndim - 2 - shares.ndim))
        return self._combine(shares / shares.sum(0), factors)

    def add(self, x: Tensor, y: Tensor) -> Tensor:
        """The gyro sum x ⊕ y, whose neutral element is the identity."""
        first, second = self._read(x, y)
        return self._point(first + second, self.chart.add(diagonal(first), diagonal(second)))

    def scale(self, t: float | Tensor, x: Tensor) -> Tensor:
        """The gyro scaling t ⊙ x: the geodesic from the identity to x, at time t."""
        (factor,) = self._read(x)
        return self._between(t, torch.diag_embed(factor.new_ones(factor.shape[-1])), factor)

    def egrad2rgrad(self, x: Tensor, u: Tensor) -> Tensor:
        """The Riemannian gradient at x, from the Euclidean one."""
        factor, u = self._read(x, vectors=(u,))
        gradient = self.form.read_gradient(factor, u)
        metric = self.chart.weigh(self.chart.slope(diagonal(factor)).square())
        return self._vector(factor, gradient, diagonal(gradient) / metric)

    def retr(self, x: Tensor, u: Tensor) -> Tensor:
        """An optimizer's step: `lcm`'s expmap, the same to first order but defined for every u."""
        return replace(self, chart=Chart(0.0)).expmap(x, u)

    def retr_transp(self, x: Tensor, u: Tensor, v: Tensor) -> tuple[Tensor, Tensor]:
        y = self.retr(x, u)
        return y, self.transp(x, y, v)

    def component_inner(self, x: Tensor, u: Tensor, v: Tensor | None = None) -> Tensor:
        return self.inner(x, u, v, keepdim=True)

    def proju(self, x: Tensor, u: Tensor) -> Tensor:
        return self.form.project(u)

    def projx(self, x: Tensor) -> Tensor:
        """x without the asymmetry of rounding. A matrix that is no point is refused."""
        point = self.form.project(x)
        self.assert_check_point(point)
        return point

    def assert_check_point(self, x: Tensor) -> None:
        self.form.read(x)

    def _read(self, *points: Tensor, vectors: tuple[Tensor, ...] = ()) -> list[Tensor]:
        """The points' factors and then the vectors, in the widest dtype among them."""
        given = (*points, *vectors)
        require_square(given[0])
        for matrices in given[1:]:
            require_square(matrices, given[0].shape[-1])
        if self.form.check:
            for vector in vectors:
                require(vector.isfinite().all((-2, -1)), "The vector{} holds NaN or infinity.")
        dtype = max((matrices.dtype for matrices in given), key=lambda dtype: dtype.itemsize)
        return [self.form.read(x.to(dtype)) for x in points] + [u.to(dtype) for u in vectors]

    def _orthonormal(self, factor: Tensor, u: Tensor) -> Tensor:
        """u in coordinates in which the metric is the Frobenius one."""
        vector = self.form.read_vector(factor, u)
        return self._weighted(vector, diagonal(vector) * self.chart.slope(diagonal(factor)))

    def _displacement(self, x: Tensor, y: Tensor) -> Tensor:
        start, end = self._read(x, y)
        return self._weighted(end - start, self.chart.difference(diagonal(start), diagonal(end)))

    def _weighted(self, lower: Tensor, entries: Tensor) -> Tensor:
        root = self.chart.weigh(entries.new_ones(entries.shape[-1])).sqrt()
        return with_diagonal(lower, entries * root)

    def _between(self, t: float | Tensor, start: Tensor, end: Tensor) -> Tensor:
        times, start, end = torch.broadcast_tensors(_like(start, t)[..., None, None], start, end)
        times = times[..., 0, 0]
        return self._combine(torch.stack([1 - times, times]), torch.stack([start, end]))

    def _combine(self, weights: Tensor, factors: Tensor) -> Tensor:
        lower = (weights[..., None, None] * factors).sum(0)
        return self._point(lower, self.chart.combine(weights[..., None], diagonal(factors)))

    def _point(self, lower: Tensor, entries: Tensor) -> Tensor:
        point = self.form.write(with_diagonal(lower, entries))
        if self.form.check:
            require(~entries.isnan().any(-1), _OUT_OF_DOMAIN)
            require((entries > 0).all(-1) & point.isfinite().all((-2, -1)), _OUT_OF_RANGE)
        return point

    def _vector(self, factor: Tensor, lower: Tensor, entries: Tensor) -> Tensor:
        vector = self.form.write_vector(factor, with_diagonal(lower, entries))
        if self.form.check:
            require(vector.isfinite().all((-2, -1)), _OUT_OF_RANGE)
        return vector


_OUT_OF_DOMAIN = (
    "The result{} is outside the geometry's domain: a diagonal entry l of its Cholesky factor "
    "would need l^β ≤ 0. Take a shorter step, a smaller theta, or 'lcm', which has no boundary."
)
_OUT_OF_RANGE = (
    "The result{} overflows, or underflows to the edge of the domain. Take a shorter step, or "
    "use float64."
)


def _like(reference: Tensor, values: object) -> Tensor:
    return torch.as_tensor(values, dtype=reference.dtype, device=reference.device)


def geometry(
    metric: str, theta: float = 0.5, M: object = None, *, factors: bool = False, check: bool = True
) -> Geometry:
    """The geometry `pcm`, `bwcm` or `lcm`.

    theta: the exponent, which `lcm` ignores.
    M: `bwcm`'s positive diagonal matrix, or its entries; the identity by default.
    factors: points are Cholesky factors, and not SPD matrices.
    check: refuse bad points and steps. Without it they give NaN, and nothing waits for the GPU.
    """
    return Geometry(chart(metric, theta, M), Factors(check) if factors else Matrices(check))
