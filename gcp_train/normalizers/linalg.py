"""The operations on batches of matrices that everything else is made of."""

import torch
from torch import Tensor

# Multiplications per product and thread from which oneDNN repays being called matrix by matrix.
_LARGE_PRODUCT = 1 << 21
_HAS_ONEDNN = torch.backends.mkldnn.is_available()


def matmul(left: Tensor, right: Tensor) -> Tensor:
    """(B, m, k) @ (B, k, n), outside autograd.

    On a CPU, large float32 products go to oneDNN, which uses the widest vector instructions of
    any make of processor. `bmm` goes to MKL, which does so only on Intel's.
    """
    if (
        _HAS_ONEDNN
        and eager_cpu(left)
        and left.dtype == torch.float32
        and left.shape[1:].numel() * right.shape[2] >= _LARGE_PRODUCT * torch.get_num_threads()
        and len(left)
    ):
        linear = torch.ops.mkldnn._linear_pointwise.default
        pairs = zip(left.unbind(), right.mT.unbind(), strict=True)
        products = [linear(rows, columns, None, "none", [], "") for rows, columns in pairs]
        return torch.stack(products) if len(products) > 1 else products[0][None]
    return torch.bmm(left, right)


def eager_cpu(tensor: Tensor) -> bool:
    """Whether work on `tensor` runs on a CPU just as it is written, with no compiler to plan it."""
    return not torch.compiler.is_compiling() and tensor.is_cpu


def plus_transpose(matrices: Tensor) -> Tensor:
    return matrices + matrices.mT


def inverse(matrices: Tensor) -> Tensor:
    """The inverses of positive definite matrices. A NaN spoils its own and raises nothing."""
    factor = torch.linalg.cholesky_ex(matrices).L
    if eager_cpu(matrices):
        return torch.cholesky_inverse(factor).mT
    # cholesky_inverse checks for errors, which makes the host wait for a GPU.
    identity = torch.eye(factor.shape[-1], dtype=factor.dtype, device=factor.device)
    inverse_factor = torch.linalg.solve_triangular(factor, identity, upper=False)
    return inverse_factor.mT @ inverse_factor


def diagonal(matrices: Tensor) -> Tensor:
    """(..., n, n) → a (..., n, 1) view, which takes one number per matrix as (..., 1, 1)."""
    return matrices.diagonal(dim1=-2, dim2=-1).unsqueeze(-1)


def shifted(matrices: Tensor, amount: Tensor | float) -> Tensor:
    """The matrices plus a multiple of I, which may overwrite them."""
    if torch.compiler.is_compiling():
        # A compiler fuses this sum, and ONNX's exporter cannot follow a write through a view.
        identity = torch.eye(matrices.shape[-1], dtype=matrices.dtype, device=matrices.device)
        return matrices + amount * identity
    diagonal(matrices).add_(amount)
    return matrices


def trace(matrices: Tensor) -> Tensor:
    """(..., n, n) → (..., 1, 1)."""
    return diagonal(matrices).sum(-2, keepdim=True)


def inner(first: Tensor, second: Tensor) -> Tensor:
    """The Frobenius inner product, (..., n, n) → (..., 1, 1)."""
    return (first * second).sum((-2, -1), keepdim=True)
