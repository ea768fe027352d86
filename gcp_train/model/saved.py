"""`model.safetensors`: a trained network, with all that it takes to use it."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save

from gcp_train.errors import InputError
from gcp_train.files import replacing
from gcp_train.model.network import Architecture, Network
from gcp_train.model.weights import DESCRIPTION, read_description, weights_file

FORMAT = 1


def describe(network: Network, classes: Sequence[str], validation_crop: float) -> dict[str, str]:
    """The metadata of every saved form. `classes` names the network's outputs, in order."""
    if len(classes) != network.architecture.num_classes:
        outputs = network.architecture.num_classes
        raise InputError(f"Got {len(classes)} class names for a network with {outputs} outputs.")
    description = {
        "format": FORMAT,
        "architecture": asdict(network.architecture),
        "classes": list(classes),
        "preprocessing": {
            "image_size": network.image_size,
            "validation_crop": validation_crop,
            "mean": network.mean,
            "std": network.std,
        },
    }
    return {DESCRIPTION: json.dumps(description)}


def save_model(
    network: Network, path: Path | str, *, classes: Sequence[str], validation_crop: float
) -> None:
    """Write the network atomically."""
    metadata = describe(network, classes, validation_crop)
    # Copies, because safetensors refuses channels-last and shared tensors.
    tensors = {
        name: tensor.to("cpu", memory_format=torch.contiguous_format, copy=True)
        for name, tensor in network.state_dict().items()
    }
    # Not save_file, whose file ignores the umask and whose errors are not OSErrors.
    with replacing(Path(path)) as scratch:
        scratch.write_bytes(save(tensors, metadata))


def load_model(path: Path | str) -> Network:
    """The network in a run folder or a file, on the CPU and in evaluation mode."""
    file = weights_file(path)
    try:
        description = read_description(file) or {}
        if description["format"] > FORMAT:
            raise InputError(
                f"{file} has format {description['format']}. Upgrade gcp-train to read it."
            )
        architecture = Architecture(**description["architecture"])
        classes, preprocessing = description["classes"], description["preprocessing"]
        mean, std, crop = (preprocessing[key] for key in ("mean", "std", "validation_crop"))
    except (SafetensorError, json.JSONDecodeError, KeyError, TypeError) as error:
        raise InputError(
            f"{file} is damaged, or gcp-train did not write it. Give a run's model.safetensors."
        ) from error

    with torch.random.fork_rng(devices=[]):
        network = Network(architecture, blank=True)
    try:
        network.load_state_dict(load_file(file))
    except RuntimeError as error:
        raise InputError(
            f"The tensors in {file} do not fit {architecture.backbone} as this version of timm "
            "builds it. Install the version in the run's environment.json."
        ) from error
    network.mean, network.std = tuple(mean), tuple(std)
    network.classes, network.validation_crop = classes, crop
    return network.eval()
