"""Normalizers at work: on features, in Gram or dense form, and on ready matrices."""

import json
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor

from gcp_train.errors import InputError
from gcp_train.normalizers.covariance import centred
from gcp_train.normalizers.linalg import diagonal, matmul, plus_transpose, shifted, trace
from gcp_train.normalizers.normalizer import Normalizer
from gcp_train.normalizers.passes import Saved, differentiable
from gcp_train.normalizers.precision import working_dtype
from gcp_train.normalizers.triangle import pack, unpack
from gcp_train.settings.heads import Head, find_head, strict_head_options


def create_normalizer(name: str, **options: Any) -> Normalizer:
    head = find_head(name)
    if not head.matrix_function:
        raise InputError(f"{name} is no matrix function. Use it through CovariancePooling.")
    return _built(head, json.dumps(strict_head_options(name, options)))


@lru_cache(maxsize=256)
def _built(head: Head, options: str) -> Normalizer:
    return head.factory()(**json.loads(options))


def normalize(matrices: Tensor, name: str = "legendre", **options: Any) -> Tensor:
    """Apply a normalizer to positive semi-definite matrices (..., d, d), in float32 or float64."""
    if matrices.ndim < 2 or not matrices.shape[-1] == matrices.shape[-2] > 0:
        raise InputError(f"Expected square matrices (..., d, d), not {tuple(matrices.shape)}.")
    batch = matrices.reshape(-1, *matrices.shape[-2:]).to(working_dtype(matrices))
    # The compiler must not trace the NumPy that finds the coefficients.
    create = create_normalizer
    if torch.compiler.is_compiling():
        create = torch.compiler.disable(create)
    form = MatrixForm(create(name, **options))
    return differentiable(form, batch).reshape(matrices.shape)


def pool(features: Tensor, normalizer: Normalizer) -> Tensor:
    """Features (B, d, N) → the upper triangles of their normalized covariances, (B, d(d+1)/2)."""
    _, d, n = features.shape
    # The multiplications in which the forms differ, with one product for the elementwise work.
    gram = (normalizer.products(gram=True) + 1) * n**3 + 5 * d * n**2
    dense = (normalizer.products(gram=False) + 1) * d**3
    form = GramForm(normalizer) if gram < dense else DenseForm(normalizer)
    # The forms take positions as rows, which is how channels-last maps and tokens lie in memory.
    return differentiable(form, features.mT)


@dataclass(frozen=True)
class GramForm:
    """Evaluates the quotient on the N×N Gram matrix. Here `z` is Zᵀ, (B, N, d)."""

    normalizer: Normalizer

    def forward(self, rows: Tensor) -> tuple[Tensor, Saved]:
        z = centred(rows.mT).mT
        core, offset, saved = self.normalizer.value(matmul(z, z.mT), gram=True)
        return pack(shifted(matmul(matmul(z.mT, core), z), offset)), [z, *saved]

    def backward(self, saved: Saved, gradient: Tensor) -> Tensor:
        z, *rest = saved
        s = _doubled_gradient(gradient, z.shape[2])
        zs = matmul(z, s)
        p, r = self.normalizer.gram_gradient(rest, matmul(zs, z.mT), trace(s))
        return _uncentred(matmul(p, zs).add_(matmul(r.mT, z)))


@dataclass(frozen=True)
class DenseForm:
    """Evaluates the function on the d×d covariance. Here `z` is Zᵀ, (B, N, d)."""

    normalizer: Normalizer

    def forward(self, rows: Tensor) -> tuple[Tensor, Saved]:
        z = centred(rows.mT).mT
        core, offset, saved = self.normalizer.value(matmul(z.mT, z), gram=False)
        # z is large here, and quick to make again from the rows, which the network keeps anyway.
        return pack(shifted(core.clone(), offset)), [rows, *saved]

    def backward(self, saved: Saved, gradient: Tensor) -> Tensor:
        rows, *rest = saved
        z = centred(rows.mT).mT
        s = _doubled_gradient(gradient, z.shape[2])
        return _uncentred(matmul(z, self.normalizer.dense_gradient(rest, s)))


@dataclass(frozen=True)
class MatrixForm:
    """Evaluates the function on the symmetric part of ready matrices."""

    normalizer: Normalizer

    def forward(self, matrices: Tensor) -> tuple[Tensor, Saved]:
        core, offset, saved = self.normalizer.value(plus_transpose(matrices).mul_(0.5), gram=False)
        return shifted(core.clone(), offset), saved

    def backward(self, saved: Saved, gradient: Tensor) -> Tensor:
        return self.normalizer.dense_gradient(saved, plus_transpose(gradient).mul_(0.5))


def _doubled_gradient(gradient: Tensor, dim: int) -> Tensor:
    """2S, for the symmetric gradient S of the matrix whose triangle has this gradient."""
    doubled = unpack(gradient, dim)
    diagonal(doubled).mul_(2)
    return doubled


def _uncentred(gradient: Tensor) -> Tensor:
    """The features' gradient from Z's. That sums to zero over the positions already, as Z does."""
    return gradient.mul_(gradient.shape[1] ** -0.5)
