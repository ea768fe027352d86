"""The distance from the ridge log."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from scipy.linalg import logm

from gcp_train import CovariancePooling, create_model, normalize
from gcp_train.bench.fidelity import measure
from gcp_train.cli.main import main
from gcp_train.model.saved import save_model

GROCERY = Path(__file__).parents[3] / "shared/data/grocery81"


def test_errors_agree_with_scipy():
    torch.manual_seed(0)
    maps = torch.randn(3, 10, 2, 3)
    found = measure(maps.split(2), {"taylor": CovariancePooling("taylor")}, eps=1e-2)
    for error, spectrum, x in zip(found.errors["taylor"], found.spectra, maps, strict=True):
        a = np.cov(x.flatten(1).numpy(), bias=True)
        exact = logm(a + 1e-2 * np.trace(a) * np.eye(10))
        distance = np.linalg.norm(normalize(torch.from_numpy(a), "taylor").numpy() - exact)
        assert error == pytest.approx(distance / np.linalg.norm(exact), rel=1e-5)
        assert spectrum == pytest.approx(np.linalg.eigvalsh(a) / np.trace(a), abs=1e-9)


@pytest.mark.skipif(not GROCERY.is_dir(), reason="needs the grocery photographs")
def test_cascade_is_accurate_on_photographs_and_the_families_are_not(capsys):
    flags = "--backbone resnet18.a1_in1k --images 16 --format json"
    main(["fidelity", "--data", str(GROCERY), *flags.split()])
    rows = {row["normalizer"]: row for row in json.loads(capsys.readouterr().out)["errors"]}
    assert rows["cascade"]["max_percent"] < 0.03
    assert rows["chebyshev 8"]["mean_percent"] > 1


def test_a_run_on_image_folders(tmp_path, capsys):
    pixels = np.random.default_rng(0).integers(0, 256, (8, 64, 64, 3), dtype=np.uint8)
    for index, image in enumerate(pixels):
        folder = tmp_path / "data" / ("train", "val")[index // 4] / "ab"[index % 2]
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(folder / f"{index}.png")
    network = create_model("test_resnet", num_classes=2, pretrained=False, channels=8, degree=4)
    save_model(network, tmp_path / "model.safetensors", classes=["a", "b"], validation_crop=1.0)
    paths = {"--data": tmp_path / "data", "--run": tmp_path, "--plot": tmp_path / "f.svg"}
    main(["fidelity", *(str(word) for pair in paths.items() for word in pair)])
    output = capsys.readouterr().out
    assert "over 4 images" in output and "legendre, as trained" in output
    assert "<svg" in (tmp_path / "f.svg").read_text()


def test_refuses_a_square_root():
    with pytest.raises(SystemExit, match="does not approximate the log"):
        main(["fidelity", "--data", ".", "--normalizer", "isqrt"])
