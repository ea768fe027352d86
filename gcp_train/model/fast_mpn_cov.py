"""The tensor names in fast-MPN-COV's ResNets: its released models, and what its trainer saves."""

import re

from torch import Tensor

# Its released models and its trainer both take five Newton-Schulz steps.
HEAD = {"normalizer": "isqrt", "head_options": {"iterations": 5}}

# The trainer numbers the layers of one Sequential.
_LAYERS = {
    "backbone.conv1": ["conv1", "features.0"],
    "backbone.bn1": ["bn1", "features.1"],
    **{f"backbone.layer{n}": [f"layer{n}", f"features.{n + 3}"] for n in range(1, 5)},
    "reduction.convolution": ["layer_reduce", "features.8", "representation.conv_dr_block.0"],
    "reduction.norm": ["layer_reduce_bn", "features.9", "representation.conv_dr_block.1"],
    "classifier": ["fc", "classifier"],
}
_OURS = {theirs: ours for ours, names in _LAYERS.items() for theirs in names}
_LAYER = re.compile(rf"({'|'.join(map(re.escape, _OURS))})(\..+)")


def renamed(state: dict[str, Tensor]) -> dict[str, Tensor] | None:
    """The tensors under a Network's names, or None if `state` has another layout."""
    # DataParallel wraps the features alone.
    matches = [_LAYER.fullmatch(name.replace("features.module.", "features.")) for name in state]
    names = [_OURS[match[1]] + match[2] for match in matches if match]
    is_theirs = {"reduction.convolution.weight", "backbone.layer4.0.conv1.weight"} <= set(names)
    return dict(zip(names, state.values(), strict=True)) if is_theirs and all(matches) else None
