import json
import os
import socket
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from timm.layers import convert_sync_batchnorm

from gcp_train import create_model, load_model
from gcp_train.errors import InputError
from gcp_train.model.saved import save_model

CLASSES = ["Äpfel", 'a "quoted", name', "猫"]
IMAGES = torch.randn(4, 3, 64, 64, generator=torch.Generator().manual_seed(0))


def trained(backbone="test_resnet", **arguments):
    network = create_model(
        backbone, num_classes=np.int64(3), pretrained=False, channels=8, image_size=64, **arguments
    )
    network(IMAGES).square().mean().backward()
    torch.optim.Adam(network.parameters()).step()
    return network.eval()


@pytest.fixture
def file(tmp_path):
    save_model(trained(), tmp_path / "model.safetensors", classes=CLASSES, validation_crop=0.9)
    return tmp_path / "model.safetensors"


def description(file):
    with safe_open(file, "pt") as opened:
        return json.loads(opened.metadata()["gcp_train"])


@pytest.mark.parametrize(
    "arguments",
    [
        {"normalizer": "chebyshev", "degree": 5, "interval": (0.01, 1), "last_stride": 1},
        {"normalizer": "dropcov"},
        {"normalizer": "pcm", "blocks": "spdnet:4"},
        {"normalizer": "gap", "backbone": "test_vit"},
        {"normalizer": "gap", "backbone": "levit_128s"},  # caches its biases in evaluation mode
    ],
)
def test_a_loaded_model_gives_the_same_logits(tmp_path, monkeypatch, arguments):
    network = trained(**arguments)
    save_model(network, tmp_path / "model.safetensors", classes=CLASSES, validation_crop=0.9)
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("used the network"))
    state = torch.get_rng_state()
    loaded = load_model(str(tmp_path))
    assert torch.equal(torch.get_rng_state(), state)
    assert torch.equal(loaded(IMAGES), network(IMAGES))
    assert (loaded.classes, loaded.validation_crop, loaded.image_size) == (CLASSES, 0.9, 64)
    assert (loaded.mean, loaded.std) == (network.mean, network.std)


@pytest.mark.parametrize("backbone", ["test_resnet", "test_efficientnet"])
def test_channels_last_and_synchronized_batch_norm(tmp_path, backbone):
    network = trained(backbone)
    expected = network(IMAGES)
    network = convert_sync_batchnorm(network).to(memory_format=torch.channels_last)
    save_model(network, tmp_path / "exported", classes=CLASSES, validation_crop=1)
    assert torch.equal(load_model(tmp_path / "exported")(IMAGES), expected)


def test_the_metadata_is_as_documented(file):
    assert description(file) == {
        "format": 1,
        "architecture": {
            "backbone": "test_resnet.r160_in1k",
            "num_classes": 3,
            "normalizer": "legendre",
            "head_options": {"degree": 8},
            "last_stride": 2,
            "channels": 8,
            "image_size": 64,
        },
        "classes": CLASSES,
        "preprocessing": {
            "image_size": 64,
            "validation_crop": 0.9,
            "mean": [0.5, 0.5, 0.5],
            "std": [0.5, 0.5, 0.5],
        },
    }


def test_a_failed_save_leaves_the_old_file(file, monkeypatch):
    def fill_the_disk(path, content):
        path.write_text("half")
        raise OSError("No space left on device")

    before = file.read_bytes()
    monkeypatch.setattr(Path, "write_bytes", fill_the_disk)
    with pytest.raises(OSError):
        save_model(trained(), file, classes=CLASSES, validation_crop=1)
    assert file.read_bytes() == before
    assert list(file.parent.iterdir()) == [file]


def test_colleagues_can_read_the_file_if_the_umask_allows(tmp_path):
    previous = os.umask(0o022)
    try:
        save_model(trained(), tmp_path / "model", classes=CLASSES, validation_crop=1)
    finally:
        os.umask(previous)
    assert (tmp_path / "model").stat().st_mode & 0o777 == 0o644


def test_class_names_must_match_the_outputs(tmp_path):
    with pytest.raises(InputError, match="2 class names"):
        save_model(trained(), tmp_path / "model", classes=CLASSES[:2], validation_crop=1)


def rewrite(file, without=None, **changes):
    tensors = {name: tensor.clone() for name, tensor in load_file(file).items() if name != without}
    save_file(tensors, file, {"gcp_train": json.dumps({**description(file), **changes})})


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (Path.unlink, "does not exist"),
        (lambda file: file.write_bytes(file.read_bytes()[:-1]), "damaged"),
        (lambda file: file.write_bytes(b""), "damaged"),
        (lambda file: save_file({"weight": torch.ones(1)}, file), "did not write it"),
        (lambda file: rewrite(file, architecture={}), "damaged"),
        (lambda file: rewrite(file, format=2), "Upgrade"),
        (lambda file: rewrite(file, without="classifier.bias"), "do not fit"),
    ],
)
def test_clear_errors(file, damage, message):
    damage(file)
    with pytest.raises(InputError, match=message):
        load_model(file.parent)
