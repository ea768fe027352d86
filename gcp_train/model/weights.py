"""Reads a file of weights, and tells whether they covered a model."""

import json
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from safetensors.torch import load_file
from timm.models import clean_state_dict
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from gcp_train.errors import InputError
from gcp_train.model import fast_mpn_cov

# The key in a safetensors file's metadata under which `save_model` describes the network.
DESCRIPTION = "gcp_train"


@dataclass(frozen=True)
class Stored:
    """The content of a file of weights, with the tensors named as in a Network."""

    file: Path
    tensors: dict[str, Tensor]
    architecture: dict[str, Any] = field(default_factory=dict)  # as much as is known of it
    classes: list[str] | None = None

    def part(self, name: str) -> dict[str, Tensor]:
        prefix = f"{name}."
        return {k.removeprefix(prefix): v for k, v in self.tensors.items() if k.startswith(prefix)}


def weights_file(path: Path | str) -> Path:
    """The file at `path`, or the final model of the run there."""
    path = Path(path).expanduser()
    file = path / "model.safetensors" if path.is_dir() else path
    if not file.is_file():
        raise InputError(
            f"{file} does not exist. Give a file of weights, or one run that has finished: "
            "in a sweep, that is a folder named seed-N."
        )
    return file


def read_description(file: Path) -> dict[str, Any] | None:
    with safe_open(file, "pt") as opened:
        text = (opened.metadata() or {}).get(DESCRIPTION)
    return text and json.loads(text)


def read_weights(file: Path) -> Stored:
    """A safetensors or torch file. No code in it is run."""
    with file.open("rb") as opened:
        # By content, since the hub's cache links to files without an extension.
        is_safetensors = opened.read(9)[8:] == b"{"
    try:
        state = load_file(file) if is_safetensors else torch.load(file, "cpu", weights_only=True)
        if is_safetensors and (described := read_description(file)):
            return Stored(file, state, described["architecture"], described["classes"])
        for key in ("state_dict_ema", "model_ema", "state_dict", "model"):
            if isinstance(state.get(key), dict):
                state = state[key]
        state = clean_state_dict({k: v for k, v in state.items() if isinstance(v, Tensor)})
    except Exception as error:  # Unpickling arbitrary bytes can raise nearly anything.
        raise InputError(
            f"{file} is damaged, or is not a safetensors file or a torch file of plain tensors. "
            "Fetch it again, or save the model's state_dict() alone."
        ) from error
    if not state:
        raise InputError(f"{file} holds no tensors. Save the model's state_dict() to it.")
    if renamed := fast_mpn_cov.renamed(state):
        return Stored(file, renamed, fast_mpn_cov.HEAD)
    is_whole = any(name.startswith("backbone.") for name in state)
    return Stored(file, state if is_whole else {f"backbone.{k}": v for k, v in state.items()})


@dataclass
class Mismatch:
    """The names that only the model has, and those that only the file has."""

    missing: set[str] = field(default_factory=set)
    unexpected: set[str] = field(default_factory=set)

    def within(self, model: nn.Module) -> str | None:
        """The mismatch in words, if it concerns a part that `model` has kept."""
        names = set(model.state_dict())
        parts = {name.partition(".")[0] for name in names}
        if missing := self.missing & names:
            return f"it lacks {_some(missing)}."
        if extra := {n for n in self.unexpected if "." not in n or n.partition(".")[0] in parts}:
            return f"it also has {_some(extra)}."
        return None


@contextmanager
def recording_mismatch() -> Iterator[Mismatch]:
    """Record the names that do not match when a module that is made in here loads a state.

    For a model without its classifier timm only logs them, and leaves those layers as they were.
    """
    mismatch = Mismatch()
    watched: set[nn.Module] = set()

    def record(_: nn.Module, keys: Any) -> None:
        mismatch.missing.update(keys.missing_keys)
        mismatch.unexpected.update(keys.unexpected_keys)
        # Cleared, so that timm neither warns nor raises.
        keys.missing_keys.clear()
        keys.unexpected_keys.clear()

    def watch(parent: nn.Module, name: str, child: nn.Module) -> None:
        if parent not in watched:
            watched.add(parent)
            hooks.enter_context(parent.register_load_state_dict_post_hook(record))

    with ExitStack() as hooks:
        hooks.enter_context(nn.modules.module.register_module_module_registration_hook(watch))
        yield mismatch


class WithoutDraws(TorchFunctionMode):
    """Leaves new parameters at zero. Drawing them takes a third of the time to build a model."""

    _DRAWS = frozenset({"uniform_", "normal_", "kaiming_uniform_"})

    def __torch_function__(
        self, function: Callable, types: Any, args: tuple = (), kwargs: dict | None = None
    ) -> Any:
        kwargs = kwargs or {}
        target = args[0] if args else kwargs.get("tensor")
        if isinstance(target, nn.Parameter) and function.__name__ in self._DRAWS:
            target.detach().zero_()
            return target
        return function(*args, **kwargs)


def _some(names: set[str]) -> str:
    return min(names) + (f" and {len(names) - 1} more" if len(names) > 1 else "")
