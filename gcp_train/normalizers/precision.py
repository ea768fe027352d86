"""The float32 island: code that keeps its precision under any autocast."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

import torch
from torch import Tensor


def working_dtype(tensor: Tensor) -> torch.dtype:
    return torch.float64 if tensor.dtype == torch.float64 else torch.float32


def no_autocast(tensor: Tensor) -> AbstractContextManager:
    return nullcontext() if tensor.is_meta else torch.autocast(tensor.device.type, enabled=False)


def in_full_precision(function: Callable[[Tensor], Tensor], inputs: Tensor) -> Tensor:
    """Call `function` outside autocast, and keep autograd's pass through it outside as well."""
    inputs = inputs.to(working_dtype(inputs))
    with no_autocast(inputs):
        outputs = function(inputs)
    if not (torch.compiler.is_compiling() or inputs.is_meta):
        _shield_backward(outputs, inputs)
    return outputs


def _shield_backward(outputs: Tensor, inputs: Tensor) -> None:
    # Autograd gives every node the autocast state in which backward() was called, and restores
    # that state after the node. So each node of the island has to switch it off for itself.
    device = inputs.device.type
    seen, waiting = {None, inputs.grad_fn}, [outputs.grad_fn]
    while waiting:
        node = waiting.pop()
        if node is not None and node not in seen and node.next_functions:
            seen.add(node)
            node.register_prehook(lambda _: torch.set_autocast_enabled(device, False))
            waiting += [earlier for earlier, _ in node.next_functions]
