"""Writes a saved model in forms that run without this package."""

import logging
import warnings
from collections.abc import Callable
from pathlib import Path

import torch

from gcp_train.errors import InputError
from gcp_train.files import replacing
from gcp_train.model.network import Network
from gcp_train.model.saved import describe, load_model, save_model

# Protocol buffers end at 2 GiB, the graph included.
_MOST_ONNX_BYTES = 2_000_000_000
# These factorize a matrix, for which ONNX has no operator.
_FACTORIZING = {"pade", "mpa", "mln", "mpn", "pcm", "bwcm", "lcm"}


def export(run: Path, file: Path) -> None:
    """The suffix of `file` decides the form. Each takes normalized images, in any number."""
    if (write := _WRITERS.get(file.suffix.lower())) is None:
        raise InputError(f"{file} ends in none of {', '.join(_WRITERS)}. Choose one of them.")
    network = load_model(run).requires_grad_(False)
    file.parent.mkdir(parents=True, exist_ok=True)
    write(network, file)


def _write_safetensors(network: Network, file: Path) -> None:
    save_model(network, file, classes=network.classes, validation_crop=network.validation_crop)


def _write_program(network: Network, file: Path) -> None:
    program = _traced(network)
    program.example_inputs = None
    with replacing(file) as scratch, scratch.open("wb") as opened:
        torch.export.save(program, opened, extra_files=_metadata(network))


def _write_onnx(network: Network, file: Path) -> None:
    import onnx

    if (name := network.architecture.normalizer) in _FACTORIZING:
        raise InputError(f"ONNX cannot hold {name}, which factorizes matrices. Export to .pt2.")
    if sum(tensor.nbytes for tensor in network.state_dict().values()) > _MOST_ONNX_BYTES:
        raise InputError("The model is above 2 GB, the limit of an ONNX file. Export to .pt2.")
    # The exporter talks of its own insides, none of which a user can change.
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            _traced(network),
            input_names=["images"],
            output_names=["logits"],
            dynamic_shapes=[{0: "batch"}],
            verbose=False,
        )
    assert program
    model = program.model_proto
    for node in model.graph.node:
        del node.metadata_props[:]  # stack traces, with the paths of this machine
    onnx.helper.set_model_props(model, _metadata(network))
    with replacing(file) as scratch:
        scratch.write_bytes(model.SerializeToString())


def _traced(network: Network) -> torch.export.ExportedProgram:
    # Two images, since a batch of one would be taken for a constant.
    images = torch.zeros(2, 3, network.image_size, network.image_size)
    return torch.export.export(network, (images,), dynamic_shapes=[{0: torch.export.Dim.DYNAMIC}])


def _metadata(network: Network) -> dict[str, str]:
    return describe(network, network.classes, network.validation_crop)


_WRITERS: dict[str, Callable[[Network, Path], None]] = {
    ".safetensors": _write_safetensors,
    ".pt2": _write_program,
    ".onnx": _write_onnx,
}
