"""timm's models by name, and their pretrained weights."""

from contextlib import nullcontext
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import timm
import torch
from huggingface_hub import hf_hub_download, try_to_load_from_cache
from huggingface_hub.errors import EntryNotFoundError, LocalEntryNotFoundError
from timm.models import PretrainedCfg
from torch import Tensor, nn

from gcp_train.errors import InputError, suggestion
from gcp_train.model.feature_maps import drop_unused, feature_map, remove_last_stride
from gcp_train.model.weights import Mismatch, Stored, WithoutDraws, recording_mismatch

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
    except LocalEntryNotFoundError:  # No connection: another name would only wait again.
        raise
    except EntryNotFoundError:
        return Path(hf_hub_download(repository, named, revision=revision or None))


def _from_url(config: PretrainedCfg) -> Path:
    url = str(config.url)
    file = Path(torch.hub.get_dir(), "checkpoints", url.rpartition("/")[2])
    if not file.exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        torch.hub.download_url_to_file(url, str(file), progress=False)
    return file


@torch.inference_mode(False)
@torch.enable_grad()
def create_backbone(
    name: str, image_size: int, last_stride: int, weights: Stored | None, *, blank: bool = False
) -> tuple[nn.Module, torch.Size]:
    """The part of timm's model that `feature_map` needs, and the shape (C, H, W) of that map.

    Without `weights` it is random, or `blank` for a caller that will overwrite or discard it.
    """
    with WithoutDraws() if weights or blank else nullcontext():
        backbone, mismatch = _timm_model(name, image_size, weights)
    # In evaluation mode, a probe neither moves batch-norm statistics nor draws for dropout.
    features = probe(backbone.eval(), name, image_size)
    drop_unused(backbone, features)
    if weights and (cause := mismatch.within(backbone)):
        raise _misfit(weights, name, cause)
    if last_stride == 2:
        return backbone, features.shape[1:]
    if shape := remove_last_stride(backbone, torch.zeros(1, 3, image_size, image_size)):
        return backbone, shape
    raise InputError(
        f"{name} has no last stage that can run at stride 1. Leave last_stride at 2, or choose a "
        "backbone that halves its map with strided convolutions, as ResNets and EfficientNets do."
    )


def probe(backbone: nn.Module, name: str, image_size: int) -> Tensor:
    """The feature map of a blank image, with its graph but not the memory for a backward pass."""
    try:
        with torch.autograd.graph.saved_tensors_hooks(lambda _: None, lambda _: torch.empty(0)):
            return feature_map(backbone, torch.zeros(1, 3, image_size, image_size))
    except (RuntimeError, AssertionError, IndexError, ValueError) as error:
        raise _wrong_size(name, image_size, error) from error


def _timm_model(name: str, image_size: int, weights: Stored | None) -> tuple[nn.Module, Mismatch]:
    """timm loads the weights: it renames other libraries' keys and resamples position tables."""
    overlay: dict[str, Any] = {
        "custom_load": False,
        "state_dict": weights and weights.part("backbone"),
    }
    is_fixed = pretrained_config(name).fixed_input_size
    try:
        with recording_mismatch() as mismatch:
            model: Any = timm.create_model(
                name,
                pretrained=bool(weights),
                pretrained_cfg_overlay=overlay,
                num_classes=0,
                img_size=(image_size, image_size) if is_fixed else None,
            )
    except Exception as error:  # Models and their key converters assert, index and raise.
        if not weights:
            raise _wrong_size(name, image_size, error) from error
        _timm_model(name, image_size, None)  # Raises if the size is to blame.
        shapes = [line.strip() for line in str(error).splitlines() if "size mismatch" in line]
        raise _misfit(weights, name, shapes[0] if shapes else _first_line(error)) from error
    model.pretrained_cfg.pop("state_dict", None)
    return model, mismatch


def _wrong_size(name: str, image_size: int, error: Exception) -> InputError:
    return InputError(
        f"{name} does not run on images of {image_size} px: {_first_line(error)} "
        f"It was made for {pretrained_config(name).input_size[-1]} px."
    )


def _misfit(weights: Stored, name: str, cause: str) -> InputError:
    return InputError(
        f"{weights.file} does not fit {name}: {cause} Name the backbone it was saved from."
    )


def _first_line(error: Exception) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[0].rstrip(".") + "."
