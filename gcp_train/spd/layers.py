"""Layers from SPD matrices (..., d, d) to SPD matrices.

Their weights are unconstrained, so any optimizer trains them. They compute in their input's dtype.
"""

import torch
from torch import Tensor, nn

from gcp_train.errors import InputError
from gcp_train.normalizers.linalg import trace
from gcp_train.normalizers.precision import in_full_precision
from gcp_train.normalizers.spectral import matrix_function
from gcp_train.spd.forms import Matrices, diagonal, require_square, with_diagonal
from gcp_train.spd.manifold import Geometry


class _Block(nn.Module):
    """Checks the input's shape, and keeps `transform` outside autocast."""

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.dim = dim

    def forward(self, matrices: Tensor) -> Tensor:
        require_square(matrices, self.dim)
        return in_full_precision(self.transform, matrices)

    def transform(self, matrices: Tensor) -> Tensor:
        raise NotImplementedError


class SPDNetBlock(_Block):
    """BiMap, WᵀXW with orthonormal W, then ReEig, which lifts eigenvalues to `eps` of the trace.

    Without `check` it takes singular matrices too, and lets a NaN through.
    """

    def __init__(self, dim: int, out_dim: int, eps: float = 1e-4, check: bool = True) -> None:
        super().__init__(dim)
        if not 1 <= out_dim <= dim:
            raise InputError(
                f"An SPDNet block cannot map {dim}×{dim} matrices to {out_dim}×{out_dim}. "
                f"Choose a size from 1 to {dim}."
            )
        if not 0 < eps <= 1:
            raise InputError(f"eps is a share of the trace: choose one in (0, 1], not {eps}.")
        self.eps, self.check = eps, check
        self.weight = nn.Parameter(nn.init.orthogonal_(torch.empty(dim, out_dim)))

    def transform(self, matrices: Tensor) -> Tensor:
        if self.check:
            Matrices().read(matrices.detach())
        basis = _orthonormal(self.weight.to(matrices.dtype))
        mapped = basis.mT @ matrices @ basis
        scale = trace(mapped).clamp_min(torch.finfo(mapped.dtype).tiny ** 0.5)
        return scale * matrix_function(
            mapped / scale, lambda x: x.clamp_min(self.eps), lambda x: (x > self.eps).to(x.dtype)
        )


class GyroBlock(_Block):
    """The gyro translation W ⊕ X, with W learned."""

    def __init__(self, dim: int, geometry: Geometry) -> None:
        super().__init__(dim)
        self.geometry = _on_matrices(geometry)
        # W's factor, with the log of its diagonal. At exactly zero, |·| would pass no gradient.
        self.weight = nn.Parameter(torch.diag(torch.full((dim,), 1e-2)))

    def factor(self) -> Tensor:
        """W's Cholesky factor. Its diagonal keeps w^β ≥ 1, so W ⊕ X exists for every X."""
        logs, beta = diagonal(self.weight), self.geometry.chart.beta
        if beta:
            logs = logs.abs() if beta > 0 else -logs.abs()
        return with_diagonal(self.weight.tril(), logs.exp())

    def transform(self, matrices: Tensor) -> Tensor:
        form = self.geometry.form
        return form.write(self.geometry.on_factors().add(self.factor(), form.read(matrices)))


class ResidualBlock(_Block):
    """Exp_X(Q·diag(f(spec X))·Qᵀ), with Q orthogonal and f a network of one hidden layer.

    f is bounded by a multiple of X's least eigenvalue, which keeps the step inside the domain.
    """

    def __init__(self, dim: int, geometry: Geometry, hidden: int = 32) -> None:
        super().__init__(dim)
        self.geometry = _on_matrices(geometry)
        self.weight = nn.Parameter(nn.init.orthogonal_(torch.empty(dim, dim)))
        self.network = nn.Sequential(
            nn.Linear(dim, hidden), nn.Tanh(), nn.Linear(hidden, dim), nn.Tanh()
        )

    def vector_field(self, matrices: Tensor) -> Tensor:
        # eigvalsh raises on a NaN. Taken out here, it still reaches the result through expmap.
        spectrum = torch.linalg.eigvalsh(matrices.nan_to_num(0, 0, 0).double()).clamp_min(0)
        shape = (spectrum / spectrum.mean(-1, keepdim=True).clamp_min(1e-300) + 1e-8).log()
        steps = self.network(shape.to(self.weight.dtype))
        # ‖V‖ ≤ c·λ_min gives |x/l| ≤ c/2 on the factor's diagonal, and the domain is βx/l > −1.
        bound = spectrum[..., :1] / max(abs(self.geometry.chart.beta), 0.5)
        basis = _orthonormal(self.weight.to(matrices.dtype))
        return basis * (bound * steps).to(basis.dtype)[..., None, :] @ basis.mT

    def transform(self, matrices: Tensor) -> Tensor:
        return self.geometry.expmap(matrices, self.vector_field(matrices))


def _orthonormal(weight: Tensor) -> Tensor:
    """Gram-Schmidt on the columns. QR's own signs would jump as the weights move."""
    basis, triangle = torch.linalg.qr(weight)
    return torch.where(diagonal(triangle) < 0, -basis, basis)


def _on_matrices(geometry: Geometry) -> Geometry:
    if not (isinstance(geometry, Geometry) and isinstance(geometry.form, Matrices)):
        raise InputError("A block takes a geometry on SPD matrices, such as spd.geometry('pcm').")
    return geometry
