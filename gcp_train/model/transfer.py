"""Fine-tuning: which layers after the backbone carry over from a file, and which start anew."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from gcp_train.errors import InputError
from gcp_train.model.weights import Stored

if TYPE_CHECKING:
    from gcp_train.model.network import Architecture, Network

_HEAD = "reduction", "pooling", "classifier"


@dataclass(frozen=True)
class Origin:
    """Where a network's parts came from. Those without weights are in neither list."""

    loaded: tuple[str, ...] = ()
    new: tuple[str, ...] = _HEAD
    reason: str = ""

    def __str__(self) -> str:
        new = f"{', '.join(self.new)}, since {self.reason}" if self.new else "nothing"
        return f"Loaded: {', '.join(self.loaded)}. New: {new}."


def check_backbone(stored: Stored, architecture: "Architecture") -> None:
    """Another tag of the same model would load too, but may normalize its input differently."""
    theirs = stored.architecture.get("backbone", architecture.backbone)
    if theirs != architecture.backbone:
        raise InputError(
            f"{stored.file} was trained with {theirs}, not {architecture.backbone}. "
            f"Set the backbone to {theirs}."
        )


def load_head(network: "Network", stored: Stored, classes: Sequence[str] | None) -> Origin:
    """Load the parts up to the first that does not fit: the rest were made for its output."""
    parts = [part for part in _HEAD if getattr(network, part).state_dict()]
    for count, part in enumerate(parts):
        if reason := _misfit(network, stored, part, classes):
            return Origin(("backbone", *parts[:count]), tuple(parts[count:]), reason)
        getattr(network, part).load_state_dict(stored.part(part))
    return Origin(("backbone", *parts), ())


def _misfit(
    network: "Network", stored: Stored, part: str, classes: Sequence[str] | None
) -> str | None:
    architecture, theirs = network.architecture, stored.part(part)
    if part != "reduction" and (normalizer := stored.architecture.get("normalizer")):
        options = stored.architecture["head_options"]
        if (normalizer, options) != (architecture.normalizer, architecture.head_options):
            return f"the file's head is {normalizer}" + "".join(
                f", {name}={value}" for name, value in options.items()
            )
    if not theirs or (part != "reduction" and not stored.architecture):
        return f"the file has no {part} of a known head"
    if part == "classifier":
        names_differ = classes and stored.classes and list(classes) != stored.classes
        if names_differ or len(theirs["weight"]) != architecture.num_classes:
            return "the classes differ"
    # Files from before torch counted batches lack that counter.
    shapes = [
        {name: tensor.shape for name, tensor in state.items() if tensor.is_floating_point()}
        for state in (theirs, getattr(network, part).state_dict())
    ]
    return None if shapes[0] == shapes[1] else f"the file's {part} has another size"
