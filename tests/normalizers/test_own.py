"""A user's own normalizer."""

import math
import subprocess
import sys

import numpy as np
import pytest
import torch

from gcp_train import CovariancePooling, normalize, register_normalizer
from gcp_train.errors import InputError
from gcp_train.settings import heads


@pytest.fixture(autouse=True)
def empty_registry(monkeypatch):
    monkeypatch.setattr(heads, "_OWN", {})


@pytest.fixture
def matrix():
    return torch.randn(6, 200, dtype=torch.float64).mul(3).cov()


@pytest.mark.filterwarnings("ignore:__array_wrap__")
@pytest.mark.parametrize("sqrt", [math.sqrt, np.sqrt, torch.sqrt, lambda x: x**0.5])
def test_a_power_gives_that_power_of_the_matrix(sqrt, matrix):
    register_normalizer("root", sqrt, degree=32)
    root = normalize(matrix, "root")
    assert (root @ root - matrix).norm() < 5e-3 * matrix.norm()


def test_any_other_function_stands_for_the_log(matrix):
    register_normalizer("my_log", math.log)
    torch.testing.assert_close(
        normalize(matrix, "my_log"), normalize(matrix, "chebyshev"), atol=0.02, rtol=0
    )


@pytest.mark.parametrize("container", [list, np.array, torch.tensor])
def test_coefficients(container, matrix):
    register_normalizer("cubic", container([1.0, -2, 0, 0.5]), power=1)
    unit = matrix / matrix.trace()
    wanted = matrix.trace() * (torch.eye(6) - 2 * unit + 0.5 * unit @ unit @ unit)
    torch.testing.assert_close(normalize(matrix, "cubic"), wanted)


def test_registering_again_replaces(matrix):
    for factor in (1, 2):
        register_normalizer("scaled", [0, factor])
        torch.testing.assert_close(normalize(matrix, "scaled"), factor * matrix)


@pytest.mark.parametrize("side", [2, 5])
def test_gradients(side):
    register_normalizer("soft", torch.tanh, power=0.5)
    maps = torch.randn(2, 12, side, side, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(CovariancePooling("soft", degree=5), maps, fast_mode=True)


@pytest.mark.parametrize(
    ("name", "definition", "message"),
    [
        ("Legendre", math.log, "not built in"),
        ("mine", "log", "must be a function"),
        ("mine", [1.0] * 34, "2 to 33"),
        ("mine", [0, math.nan], "finite coefficients"),
        ("mine", lambda x: (x - 0.5).log(), "not finite at"),
        ("mine", lambda x, y: x, "one number"),
    ],
)
def test_bad_definitions(name, definition, message):
    with pytest.raises(InputError, match=message):
        register_normalizer(name, definition)
        CovariancePooling(name)


def test_a_saved_model_finds_it_from_another_process(tmp_path):
    (tmp_path / "my_heads.py").write_text(
        "import gcp_train\ngcp_train.register_normalizer('Soft', lambda x: x / (x + 0.1), degree=5)"
    )
    save = """
import pathlib, torch, gcp_train, my_heads
from gcp_train.model.saved import save_model
network = gcp_train.create_model(
    "test_resnet", normalizer="soft", num_classes=2, channels=8, pretrained=False
).eval()
save_model(network, pathlib.Path("model.safetensors"), classes=["a", "b"], validation_crop=1.0)
images = torch.randn(1, 3, 64, 64)
torch.save((images, network(images).detach()), "expected.pt")
"""
    load = """
import torch, gcp_train
network = gcp_train.load_model("model.safetensors")
images, logits = torch.load("expected.pt")
assert (network.pooling.name, network.pooling.options["degree"]) == ("my_heads:Soft", 5)
torch.testing.assert_close(network(images), logits)
"""
    subprocess.run([sys.executable, "-c", save], cwd=tmp_path, check=True)
    # With -P, as for an installed command, Python itself does not search the current directory.
    subprocess.run([sys.executable, "-P", "-c", load], cwd=tmp_path, check=True)
