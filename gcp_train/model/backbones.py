"""timm's models by name, and their pretrained weights."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import timm
import torch
from huggingface_hub import hf_hub_download, try_to_load_from_cache
from huggingface_hub.errors import EntryNotFoundError
from safetensors.torch import load_file
from timm.models import PretrainedCfg, clean_state_dict
from torch import Tensor, nn

from gcp_train.errors import InputError, suggestion

_OTHER_SOURCES = "give a local file as model.weights, or set model.pretrained to false"


def pretrained_config(backbone: str) -> PretrainedCfg:
    """timm's record for NAME or NAME.WEIGHT_TAG: input size, mean, deviation and source."""
    architecture, _, tag = backbone.partition(".")
    if not timm.is_model(architecture):
        close = get_close_matches(architecture.lower(), timm.list_models(), n=1)
        hint = f"Did you mean {close[0]!r}?" if close else "timm.list_models() lists the names."
        raise InputError(f"Unknown backbone {backbone!r}. {hint}")
    try:
        config = timm.models.get_pretrained_cfg(backbone)
    except RuntimeError:
        tagged = timm.list_pretrained(f"{architecture}.*")
        hint = suggestion(backbone, tagged) if tagged else f"Use {architecture!r} alone."
        raise InputError(f"{architecture} has no weights tagged {tag!r}. {hint}") from None
    return config or PretrainedCfg(architecture=architecture)


def fetch_weights(backbone: str) -> Path:
    """The file with a backbone's pretrained weights. Only a cache miss touches the network."""
    config = pretrained_config(backbone)
    if not config.has_weights:
        known = timm.list_models(pretrained=True)
        close = get_close_matches(backbone, {name.partition(".")[0] for name in known}, n=1)
        choose = f"Choose one that has, such as {close[0]!r}" if close else "Choose one that has"
        raise InputError(f"{backbone} has no pretrained weights. {choose}, {_OTHER_SOURCES}.")
    try:
        return _from_hub(config) if config.hf_hub_id else _from_url(config)
    except Exception as error:  # The hub's client raises its HTTP library's errors as they are.
        raise InputError(
            f"Could not download the weights of {backbone}: {_first_line(error)} "
            f"Run this once on a machine with network access, {_OTHER_SOURCES}."
        ) from error


def _from_hub(config: PretrainedCfg) -> Path:
    repository, _, revision = str(config.hf_hub_id).partition("@")
    named = config.hf_hub_filename or "pytorch_model.bin"
    safe = str(Path(named.replace("pytorch_model", "model")).with_suffix(".safetensors"))
    for name in (safe, named):
        cached = try_to_load_from_cache(repository, name, revision=revision or None)
        if isinstance(cached, str):
            return Path(cached)
    try:
        return Path(hf_hub_download(repository, safe, revision=revision or None))
    except EntryNotFoundError:
        return Path(hf_hub_download(repository, named, revision=revision or None))


def _from_url(config: PretrainedCfg) -> Path:
    return Path(timm.models._hub.download_cached_file(config.url))


def read_weights(file: Path) -> dict[str, Tensor]:
    """The tensors in a safetensors or torch file. No code in the file is run."""
    if not file.is_file():
        raise InputError(f"The weights {file} are not a file. Check model.weights.")
    try:
        with file.open("rb") as opened:
            # By content: a name may be wrong, and the hub's cache links to files without one.
            is_safetensors = opened.read(9)[8:] == b"{"
        state = load_file(file) if is_safetensors else torch.load(file, "cpu", weights_only=True)
        for key in ("state_dict_ema", "model_ema", "state_dict", "model"):
            if isinstance(state.get(key), dict):
                state = state[key]
        state = {key: value for key, value in state.items() if isinstance(value, Tensor)}
    except Exception as error:  # Unpickling arbitrary bytes can raise nearly anything.
        raise InputError(
            f"{file} is damaged, or is not a safetensors file or a torch file of plain tensors. "
            "Fetch it again, or save the model's state_dict() alone."
        ) from error
    if not state:
        raise InputError(f"{file} holds no tensors. Save the model's state_dict() to it.")
    return clean_state_dict(state)


@dataclass
class Mismatch:
    """The names that only the model has, and those that only the file has."""

    missing: set[str] = field(default_factory=set)
    unexpected: set[str] = field(default_factory=set)

    def refuse(self, kept: nn.Module, backbone: str, file: Path) -> None:
        """Raise if it concerns the layers in `kept`. A classifier in the file may be any."""
        names = set(kept.state_dict())
        parts = {name.partition(".")[0] for name in names}
        missing = sorted(self.missing & names)
        extra = sorted(n for n in self.unexpected if "." not in n or n.partition(".")[0] in parts)
        if missing or extra:
            cause = f"lacks {_some(missing)}" if missing else f"also has {_some(extra)}"
            raise InputError(_misfit(file, backbone, f"it {cause}."))


def build(backbone: str, image_size: int, weights: Path | None) -> tuple[nn.Module, Mismatch]:
    """timm's model without a classifier, and how far `weights` were from covering it.

    The weights go through timm's own loader, which renames other libraries' keys and resamples
    position embeddings for the image size.
    """
    overlay: dict[str, Any] = {"input_size": (3, image_size, image_size), "custom_load": False}
    if weights:
        overlay["state_dict"] = read_weights(weights)
    with _recording_loads() as mismatch:
        try:
            model = timm.create_model(
                backbone, pretrained=bool(weights), pretrained_cfg_overlay=overlay, num_classes=0
            )
        except Exception as error:  # Models and their key converters assert, index and raise.
            if weights:
                build(backbone, image_size, None)
                raise InputError(_misfit(weights, backbone, _cause(error))) from error
            raise size_error(backbone, image_size, error) from error
    model.pretrained_cfg.pop("state_dict", None)
    return model, mismatch


@contextmanager
def _recording_loads() -> Iterator[Mismatch]:
    """Record the keys that do not match when a module made in here loads a state.

    timm only logs them when it drops the classifier, which would leave layers random.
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


def size_error(backbone: str, image_size: int, error: Exception) -> InputError:
    native = pretrained_config(backbone).input_size[-1]
    return InputError(
        f"{backbone} does not run on images of {image_size} px: {_first_line(error)} "
        f"Try an image size of {native}, which it was made for."
    )


def _misfit(file: Path, backbone: str, cause: str) -> str:
    return f"{file} does not fit {backbone}: {cause} Name the backbone that it was saved from."


def _cause(error: Exception) -> str:
    """torch puts a heading above its list of wrong shapes."""
    lines = [line.strip() for line in str(error).splitlines() if "size mismatch" in line]
    return lines[0] if lines else _first_line(error)


def _first_line(error: Exception) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[0].rstrip(".") + "."


def _some(names: list[str]) -> str:
    return names[0] if len(names) == 1 else f"{names[0]} and {len(names) - 1} more"
