"""Makes a timm model give one feature map, by watching it run on a blank image."""

import math
from contextlib import ExitStack
from typing import Any

import torch
from timm.layers import BlurPool2d
from timm.models.pit import PoolingVisionTransformer
from torch import Tensor, nn


def feature_map(backbone: Any, images: Tensor) -> Tensor:
    """The backbone's last features as (B, C, H, W), whatever its own layout."""
    if isinstance(backbone, PoolingVisionTransformer):  # Its features are the class token alone.
        return backbone.forward_intermediates(images, indices=1, intermediates_only=True)[0]
    features = backbone.forward_features(images)
    if isinstance(features, list | tuple):  # One per scale, the coarsest last.
        features = features[-1]
    if features.ndim == 3:
        if features.shape[1] == backbone.num_features != features.shape[2]:
            features = features.mT
        return _grid(features, images, getattr(backbone, "num_prefix_tokens", None))
    if getattr(backbone, "output_fmt", None) == "NHWC":
        return features.permute(0, 3, 1, 2)
    return features


def _grid(tokens: Tensor, images: Tensor, prefix: int | None) -> Tensor:
    """Tokens (B, prefix + N, C) as a map of the image's proportions, without the prefix."""
    height, width = images.shape[2:]
    if prefix is None:  # Undeclared: a class token shows as one more than a square.
        rest = tokens.shape[1] - 1
        prefix = int(height == width and rest > 0 and math.sqrt(rest) % 1 == 0)
    tokens = tokens[:, prefix:]
    count = tokens.shape[1]
    rows = math.gcd(count, round(math.sqrt(count * height / width)))
    return tokens.unflatten(1, (rows, -1)).permute(0, 3, 1, 2)


def drop_unused(backbone: nn.Module, features: Tensor) -> None:
    """Leave only the parameters that `features` depend on. DDP waits for every gradient."""
    used = _leaves(features)
    for name, child in backbone.named_children():
        parameters = list(child.parameters())
        if parameters and all(p.requires_grad and p not in used for p in parameters):
            setattr(backbone, name, nn.Identity())
    for module in backbone.modules():
        for name, parameter in list(module.named_parameters(recurse=False)):
            # These may still be read: constants, or inputs to a result that is thrown away.
            if parameter not in used:
                delattr(module, name)
                module.register_buffer(name, parameter.detach())


def _leaves(output: Tensor) -> set[Tensor]:
    seen, waiting = set(), [output.grad_fn]
    while waiting:
        node = waiting.pop()
        if node is not None and node not in seen:
            seen.add(node)
            waiting += [source for source, _ in node.next_functions]
    return {node.variable for node in seen if hasattr(node, "variable")}


@torch.no_grad()
def remove_last_stride(backbone: nn.Module, image: Tensor) -> torch.Size | None:
    """Give stride 1 to the layers that halve the map for the last time.

    Returns the map's new shape (C, H, W), or None if the backbone does not allow it.
    """
    inputs: dict[Any, int] = {}

    def record(layer: nn.Module, arguments: tuple[Tensor, ...]) -> None:
        inputs[layer] = arguments[0].shape[-1]

    with ExitStack() as hooks:
        for layer in filter(_halves, backbone.modules()):
            hooks.enter_context(layer.register_forward_pre_hook(record))
        before = feature_map(backbone, image).shape[-1]
    size = min(inputs.values(), default=0)
    if before != math.ceil(size / 2):
        return None
    for layer in (layer for layer in inputs if inputs[layer] == size):
        layer.stride = (1, 1)
        if not _is_centred(layer):  # The 2×2 average on the shortcut of ResNet-D and its kin.
            layer.kernel_size = (1, 1)
    try:
        shape = feature_map(backbone, image).shape[1:]
    except (RuntimeError, AssertionError, IndexError):  # Later layers count on the smaller map.
        return None
    return shape if shape[-1] == size else None


def _halves(layer: nn.Module) -> bool:
    if getattr(layer, "stride", None) not in (2, (2, 2)):
        return False
    is_pooling = isinstance(layer, nn.AvgPool2d | nn.MaxPool2d | BlurPool2d)
    # A convolution with an even kernel merges patches; at stride 1 it would shift the map.
    return is_pooling or (isinstance(layer, nn.Conv2d) and _is_centred(layer))


def _is_centred(layer: nn.Module) -> bool:
    return getattr(layer, "kernel_size", None) not in (2, (2, 2), 4, (4, 4))
