"""Hand-written forward and backward passes, joined to autograd."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from gcp_train.normalizers.linalg import eager_cpu
from gcp_train.normalizers.precision import no_autocast

Saved = Sequence[Tensor]

# A CPU takes the batch in chunks of about this many values per thread, which stay in its cache.
_CHUNK = 400_000


class Passes(Protocol):
    """A function of a batch of matrices that treats each one separately."""

    def forward(self, inputs: Tensor, /) -> tuple[Tensor, Saved]: ...

    def backward(self, saved: Saved, gradient: Tensor, /) -> Tensor: ...


def differentiable(passes: Passes, inputs: Tensor) -> Tensor:
    """Run `passes` on (B, m, n), outside autocast in both directions."""
    if torch.is_grad_enabled() and inputs.requires_grad:
        return _Function.apply(inputs, passes)
    return _by_chunks(lambda _, chunk: passes.forward(chunk)[0], inputs, _chunk_count(inputs))


class _Function(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, passes: Passes) -> Tensor:
        ctx.passes, ctx.chunks = passes, _chunk_count(inputs)
        saved: list[Tensor] = []

        def forward_chunk(_: int, chunk: Tensor) -> Tensor:
            outputs, needed = passes.forward(chunk)
            saved.extend(needed)
            return outputs

        outputs = _by_chunks(forward_chunk, inputs, ctx.chunks)
        ctx.save_for_backward(*saved)
        return outputs

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        saved = ctx.saved_tensors
        each = len(saved) // ctx.chunks

        def backward_chunk(index: int, chunk: Tensor) -> Tensor:
            return ctx.passes.backward(saved[index * each : (index + 1) * each], chunk)

        return _by_chunks(backward_chunk, gradient, ctx.chunks), None


def _chunk_count(inputs: Tensor) -> int:
    if not eager_cpu(inputs):
        return 1
    _, rows, columns = inputs.shape
    size = max(1, _CHUNK * torch.get_num_threads() // (columns * (rows + columns)))
    return max(1, -(-len(inputs) // size))


def _by_chunks(work: Callable[[int, Tensor], Tensor], batch: Tensor, count: int) -> Tensor:
    with no_autocast(batch):
        if count == 1:
            return work(0, batch)
        for index, chunk in enumerate(batch.tensor_split(count)):
            part = work(index, chunk)
            if index == 0:
                whole = part.new_empty(len(batch), *part.shape[1:])
                places = whole.tensor_split(count)
            # Copied at once, so that the next chunk can have this memory while it is in the cache.
            places[index].copy_(part)
        return whole
