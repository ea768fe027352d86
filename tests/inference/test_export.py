import json
import subprocess
import sys

import onnxruntime
import pytest
import torch
from torch.testing import assert_close

from gcp_train import create_model, load_model
from gcp_train.model.saved import save_model

WITHOUT_THIS_PACKAGE = """
import sys, torch
sys.modules["gcp_train"] = sys.modules["timm"] = None
program = torch.export.load("model.pt2").module()
torch.save([program(images) for images in torch.load("images.pt")], "logits.pt")
"""


def saved(folder, normalizer, channels=12):
    torch.manual_seed(0)
    shape = {"num_classes": 3, "image_size": 96, "channels": channels}
    network = create_model("test_resnet", normalizer=normalizer, pretrained=False, **shape)
    with torch.no_grad():
        network(torch.randn(4, 3, 96, 96))  # moves the batch statistics
    save_model(network, folder / "model.safetensors", classes="abc", validation_crop=0.9)
    return network.eval().requires_grad_(False)


@pytest.mark.parametrize(
    ("normalizer", "channels"),
    [("legendre", 32), ("isqrt", 4)],
)
def test_onnx_runtime_gives_the_same_logits(command, tmp_path, normalizer, channels):
    network = saved(tmp_path, normalizer, channels)
    assert not command("export", tmp_path, tmp_path / "model.onnx").error
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    for images in (torch.randn(count, 3, 96, 96) for count in (1, 2, 7)):
        [logits] = session.run(["logits"], {"images": images.numpy()})
        assert_close(torch.from_numpy(logits), network(images), atol=1e-4, rtol=1e-4)
    described = json.loads(session.get_modelmeta().custom_metadata_map["gcp_train"])
    assert described["classes"] == ["a", "b", "c"]


@pytest.mark.parametrize("normalizer", ["mln"])
def test_a_program_runs_with_torch_alone(command, tmp_path, normalizer):
    network = saved(tmp_path, normalizer)
    command("export", tmp_path, tmp_path / "model.pt2")
    batches = [torch.randn(count, 3, 96, 96) for count in (1, 5)]
    torch.save(batches, tmp_path / "images.pt")
    subprocess.run([sys.executable, "-c", WITHOUT_THIS_PACKAGE], cwd=tmp_path, check=True)
    assert_close(
        torch.load(tmp_path / "logits.pt"), list(map(network, batches)), atol=1e-4, rtol=1e-4
    )


def test_safetensors_loads_like_the_run(command, finished, tmp_path):
    command("export", finished, tmp_path / "new" / "birds.safetensors")
    copy, original = load_model(tmp_path / "new" / "birds.safetensors"), load_model(finished)
    assert_close(copy.state_dict(), original.state_dict())
    assert copy.classes == original.classes


def test_what_cannot_be_written_is_refused(command, tmp_path):
    saved(tmp_path, "pade")
    assert "Export to .pt2" in command("export", tmp_path, tmp_path / "m.onnx", code=1).error
    assert "ends in none of" in command("export", tmp_path, tmp_path / "m.pth", code=1).error
    assert [file.name for file in tmp_path.iterdir()] == ["model.safetensors"]
