import csv
import json
import shutil

import pytest
from PIL import Image

from gcp_train.results.run_folder import RunFolder


@pytest.fixture
def evaluate(command):
    return lambda *words: json.loads(command("evaluate", *words, "--format", "json").out)


@pytest.mark.parametrize(
    "flags", ["--numerics.precision bf16 --optimizer.ema 0.9", "--dataset.holdout 0.3"]
)
def test_a_runs_own_data_gives_its_result(command, evaluate, tiny, prepared, tmp_path, flags):
    command(
        "train", "--recipe", tiny, "--out", tmp_path / "run", "--data", prepared, *flags.split()
    )
    result = RunFolder(tmp_path / "run").read("result")
    moved = shutil.copytree(prepared, tmp_path / "moved")
    model = tmp_path / "run" / "model.safetensors"
    for scores in evaluate(tmp_path / "run"), evaluate(model, "--data", moved):
        assert all(scores[key] == result[key] for key in ("top1", "top5", "images"))


def test_classes_match_by_name_and_agree_with_predict(
    command, evaluate, finished, patches, tmp_path
):
    for name in "coffee", "rocket":
        shutil.copytree(patches / "val" / name, tmp_path / name)
    scores = evaluate(finished, "--data", tmp_path)
    assert scores["images"] == 50  # all of them, since none was trained on
    for each in scores["classes"]:
        said = command("predict", finished, tmp_path / each["name"], "--top", 1, "--format", "csv")
        answers = [row["class"] for row in csv.DictReader(said.out.splitlines())]
        assert each["top1"] == 100 * answers.count(each["name"]) / 25
    assert scores["top1"] == pytest.approx(scores["mean_class_top1"])
    assert scores["top1"] > 25


def test_an_unknown_class_is_named(command, finished, patches, tmp_path):
    shutil.copytree(patches / "val" / "cat", tmp_path / "cat")
    shutil.copytree(patches / "val" / "grass", tmp_path / "lawn")
    assert "\n  lawn\n" in command("evaluate", finished, "--data", tmp_path, code=1).error


def test_the_table_the_csv_and_the_plot(command, finished, tmp_path):
    said = command("evaluate", finished, "--plot", tmp_path / "confusion.png").out
    assert f"top-1 {RunFolder(finished).read('result')['top1']:.2f}%" in said
    assert Image.open(tmp_path / "confusion.png").width > 500
    rows = list(csv.DictReader(command("evaluate", finished, "--format", "csv").out.splitlines()))
    assert [row["images"] for row in rows] == ["25"] * 8


def test_a_bare_model_needs_data_and_a_sweep_is_no_run(command, finished, tmp_path):
    exported = shutil.copy(finished / "model.safetensors", tmp_path)
    assert "Give --data" in command("evaluate", exported, code=1).error
    assert "seed-N" in command("evaluate", finished.parent, code=1).error
