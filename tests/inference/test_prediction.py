import csv
import json
import shutil

import pytest
import torch
from PIL import Image
from torchvision import transforms

from gcp_train import load_model
from gcp_train.data.patches import read_photograph
from gcp_train.model.saved import save_model


def test_probabilities_are_those_of_torchvisions_preprocessing(command, finished, tmp_path):
    read_photograph("coffee").resize((288, 192)).save(tmp_path / "coffee.png")
    network = load_model(finished)
    steps = transforms.CenterCrop(168), transforms.Resize(64), transforms.ToTensor()
    prepare = transforms.Compose([*steps, transforms.Normalize(network.mean, network.std)])
    with torch.no_grad():
        wanted = network(prepare(Image.open(tmp_path / "coffee.png"))[None]).softmax(1)[0]

    said = command("predict", finished, tmp_path / "coffee.png", "--top", 99, "--format", "json")
    [prediction] = json.loads(said.out)
    found = {each["name"]: each["probability"] for each in prediction["classes"]}
    assert found == pytest.approx(
        dict(zip(network.classes, wanted.tolist(), strict=True)), abs=2e-3
    )
    assert list(found.values()) == sorted(found.values(), reverse=True)


def test_folders_are_searched_and_a_bad_file_costs_only_itself(
    command, finished, patches, tmp_path
):
    shutil.copytree(patches / "val", tmp_path / "images")
    (tmp_path / "images" / "cat" / "broken.jpg").write_text("not an image")
    (tmp_path / "images" / ".DS_Store").write_text("litter")
    said = command("predict", finished, tmp_path / "images", "--format", "csv", code=1)
    rows = list(csv.DictReader(said.out.splitlines()))
    assert (len(rows), len({row["image"] for row in rows})) == (1000, 200)
    assert "broken.jpg" in said.error


def test_names_stay_text(command, finished, patches, tmp_path):
    names = ["=1+1", "a,b", '"c"', "[red]é", "$x$", "f", "g", "h"]
    save_model(load_model(finished), tmp_path / "m.safetensors", classes=names, validation_crop=1)
    predict = "predict", tmp_path / "m.safetensors", min(patches.rglob("*.*g")), "--top", 8
    rows = csv.DictReader(command(*predict, "--format", "csv").out.splitlines())
    assert {row["class"] for row in rows} == {"'=1+1", *names[1:]}
    table = command(*predict).out
    assert all(name in table for name in names)


def test_nothing_to_classify_is_an_error(command, finished, tmp_path):
    assert "holds no images" in command("predict", finished, tmp_path, code=1).error
    assert "no file or folder" in command("predict", finished, tmp_path / "x.jpg", code=1).error
