"""Hand-written forward and backward passes, joined to autograd."""

from collections.abc import Sequence
from typing import Any, Protocol

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from gcp_train.normalizers.linalg import eager_cpu
from gcp_train.normalizers.precision import no_autocast

Saved = Sequence[Tensor]

# A CPU takes the batch in chunks of about this many values per thread, which stay in its cache.
_CHUNK = 1 << 18


class Passes(Protocol):
    """A function of a batch of matrices that treats each one separately."""

    def forward(self, inputs: Tensor, /) -> tuple[Tensor, Saved]: ...

    def backward(self, saved: Saved, gradient: Tensor, /) -> Tensor: ...


def differentiable(passes: Passes, inputs: Tensor) -> Tensor:
    """Run `passes` on (B, m, n), outside autocast in both directions."""
    if torch.is_grad_enabled() and inputs.requires_grad:
        return _Function.apply(inputs, passes)
    with no_autocast(inputs):
        return _join([passes.forward(chunk)[0] for chunk in _split(inputs, _chunks(inputs))])


class _Function(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, passes: Passes) -> Tensor:
        ctx.passes, ctx.chunks = passes, _chunks(inputs)
        with no_autocast(inputs):
            results = [passes.forward(chunk) for chunk in _split(inputs, ctx.chunks)]
        ctx.save_for_backward(*[tensor for _, saved in results for tensor in saved])
        return _join([output for output, _ in results])

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        saved = ctx.saved_tensors
        each = len(saved) // ctx.chunks
        with no_autocast(gradient):
            parts = [
                ctx.passes.backward(saved[index * each : (index + 1) * each], chunk)
                for index, chunk in enumerate(_split(gradient, ctx.chunks))
            ]
        return _join(parts), None


def _chunks(inputs: Tensor) -> int:
    if not eager_cpu(inputs):
        return 1
    size = max(1, _CHUNK * torch.get_num_threads() // inputs.shape[1:].numel())
    return max(1, -(-len(inputs) // size))


def _split(batch: Tensor, chunks: int) -> Sequence[Tensor]:
    return batch.tensor_split(chunks) if chunks > 1 else [batch]


def _join(chunks: list[Tensor]) -> Tensor:
    return torch.cat(chunks) if len(chunks) > 1 else chunks[0]
