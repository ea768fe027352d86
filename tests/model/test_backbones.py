import argparse
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import timm
import torch
import torchvision
from safetensors.torch import save_file

from gcp_train import create_model
from gcp_train.errors import InputError
from gcp_train.model import backbones
from gcp_train.model.network import check_model
from gcp_train.model.saved import save_model

IMAGES = torch.randn(2, 3, 64, 64, generator=torch.Generator().manual_seed(0))


def from_file(file, backbone="test_resnet", make=create_model):
    return make(backbone, num_classes=5, normalizer="gap", weights=file, image_size=64)


def trained(backbone="test_resnet", **arguments):
    """timm's model with no tensor at its initial value."""
    model = timm.create_model(backbone, **arguments)
    for tensor in model.state_dict().values():
        if tensor.is_floating_point():
            tensor += 0.02 * torch.rand_like(tensor)
    return model.eval()


def assert_same_features(network, model):
    assert torch.equal(
        network.eval().backbone.forward_features(IMAGES), model.eval().forward_features(IMAGES)
    )


def test_pretrained_weights_are_timms_and_then_need_no_network(monkeypatch):
    name = "resnet18.a1_in1k"
    file = backbones.fetch_weights(name)
    theirs = timm.create_model(name, pretrained=True, pretrained_cfg_overlay={"file": str(file)})
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("used the network"))
    networks = []
    for weights in (None, file):
        torch.manual_seed(0)
        networks.append(create_model("resnet18", num_classes=5, weights=weights, image_size=64))
        assert_same_features(networks[-1], theirs)
        assert networks[-1].std == theirs.pretrained_cfg["std"]
        assert networks[-1].architecture.backbone == name
    assert torch.equal(networks[0](IMAGES), networks[1](IMAGES))


def test_a_failed_download_is_an_error(tmp_path):
    code = (
        "from gcp_train.model.backbones import *\n"
        "try: fetch_weights('resnet18')\n"
        "except InputError as error: print(error)"
    )
    environment = {**os.environ, "HF_HUB_CACHE": str(tmp_path), "HF_HUB_OFFLINE": "1"}
    done = subprocess.run(
        [sys.executable, "-c", code], env=environment, capture_output=True, text=True, check=True
    )
    assert "Could not download the weights of resnet18" in done.stdout
    assert "model.weights" in done.stdout


def test_weights_outside_the_hub_are_downloaded_once(tmp_path, monkeypatch):
    model, source = trained(), tmp_path / "published.pth"
    torch.save(model.state_dict(), source)
    config = timm.models.PretrainedCfg(url=source.as_uri())
    monkeypatch.setattr(backbones, "pretrained_config", lambda _: config)
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "cache"))
    file = backbones.fetch_weights("test_resnet")
    source.unlink()
    assert backbones.fetch_weights("test_resnet") == file
    assert_same_features(from_file(file), model)


def prefixed(state, prefix):
    return {prefix + name: tensor for name, tensor in state.items()}


WRITERS = {
    "safetensors": save_file,
    "torch": torch.save,
    "old torch": lambda state, file: torch.save(state, file, _use_new_zipfile_serialization=False),
    "checkpoint": lambda state, file: torch.save({"epoch": 3, "state_dict": state}, file),
    "ddp": lambda state, file: torch.save({"model": prefixed(state, "module.")}, file),
    "compiled": lambda state, file: torch.save(prefixed(state, "_orig_mod."), file),
}


@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.parametrize("classes", [0, 7])
def test_local_files_as_people_save_them(tmp_path, writer, classes):
    model = trained(num_classes=classes)
    WRITERS[writer](model.state_dict(), tmp_path / "weights")
    assert_same_features(from_file(str(tmp_path / "weights")), model)


def test_torchvisions_resnet_fits(tmp_path):
    theirs = torchvision.models.resnet18()
    torch.save(theirs.state_dict(), tmp_path / "resnet18.pth")
    expected = torch.nn.Sequential(*list(theirs.children())[:-2])(IMAGES)
    assert torch.equal(from_file(tmp_path / "resnet18.pth", "resnet18").features(IMAGES), expected)


def test_a_runs_model_gives_its_backbone(tmp_path):
    first = create_model("test_resnet", num_classes=2, pretrained=False, channels=4)
    save_model(first, tmp_path / "model.safetensors", classes="ab", validation_crop=1)
    assert_same_features(from_file(tmp_path / "model.safetensors"), first.backbone)


@pytest.mark.filterwarnings("ignore::UserWarning")  # from timm's interpolation
@pytest.mark.parametrize("backbone", ["deit_tiny_patch16_224", "swin_tiny_patch4_window7_224"])
def test_position_tables_follow_the_image_size(tmp_path, backbone):
    file = tmp_path / "weights.safetensors"
    save_file(trained(backbone).state_dict(), file)
    theirs = timm.create_model(
        backbone, pretrained=True, pretrained_cfg_overlay={"file": str(file)}, img_size=64
    )
    assert_same_features(from_file(file, backbone), theirs)


class Touches:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_code_in_a_file_is_not_run(tmp_path):
    torch.save({"conv1.weight": Touches(tmp_path / "touched")}, tmp_path / "weights.pt")
    with pytest.raises(InputError, match="plain tensors"):
        from_file(tmp_path / "weights.pt")
    assert not (tmp_path / "touched").exists()


def truncated(writer):
    def write(state, file):
        writer(state, file)
        file.write_bytes(file.read_bytes()[:-100])

    return write


def saving(change):
    return lambda state, file: torch.save(change(state), file)


@pytest.mark.parametrize("make", [create_model, check_model])
@pytest.mark.parametrize(
    ("write", "message"),
    [
        (saving(lambda state: {k: v for k, v in state.items() if k != "bn1.bias"}), "lacks bn1"),
        (saving(lambda state: prefixed(state, "encoder.")), "lacks .* more"),
        (saving(lambda state: {**state, "layer1.5.conv1.weight": torch.ones(1)}), "also has"),
        (saving(lambda state: {**state, "bn1.bias": torch.ones(3)}), "size mismatch for bn1"),
        (saving(lambda state: {"epoch": 1}), "holds no tensors"),
        (saving(lambda state: list(state.values())), "plain tensors"),
        (saving(lambda state: {"model": state, "args": argparse.Namespace()}), "plain tensors"),
        (truncated(save_file), "damaged"),
        (truncated(torch.save), "damaged"),
        (lambda state, file: file.touch(), "damaged"),
        (lambda state, file: file.write_text("<html>Not found</html>"), "damaged"),
        (lambda state, file: file.mkdir(), "model.safetensors does not exist"),
    ],
)
def test_a_file_that_does_not_fit_is_refused(tmp_path, make, write, message):
    write(trained().state_dict(), tmp_path / "weights.pt")
    with pytest.raises(InputError, match=message):
        from_file(tmp_path / "weights.pt", make=make)
