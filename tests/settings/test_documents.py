"""Recipes and profiles as people type and save them."""

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from gcp_train import Settings, from_recipe
from gcp_train.errors import InputError
from gcp_train.settings import documents
from gcp_train.settings.profile import minutes, read_profile

CLEAN = "normalizer: legendre\nlr: 0.0001\nimage_size: 128\nmodel:\n  pretrained: false\n"


@pytest.fixture
def file(tmp_path):
    def write(content):
        path = tmp_path / "settings.yaml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return str(path)

    return write


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace("0.0001", "1e-4"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("legendre", "Legendre").replace("false", "No"),
        CLEAN.replace("image_size", "Image-Size").replace("128", '"128"'),
        CLEAN.replace("model:\n  ", "model."),
        f"---\n{CLEAN}augment:\n  # flip: false\n",
    ],
)
def test_spellings_agree(file, content):
    wanted = Settings(normalizer="legendre", lr=1e-4, image_size=128, model={"pretrained": False})
    assert from_recipe(file(content)) == wanted


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("epoch: 3", "'epoch'.*Did you mean 'epochs'"),
        ("weight_decay: 0", "Did you mean 'optimizer.weight_decay'"),
        ("lr: 1\nepochs: 2\nlr: 2", "lr is set twice.*line 3"),
        ("model: {channels: 8}\nmodel.channels: 9", "model.channels is set twice"),
        ("model:\n\tchannels: 8", "line 2"),
        ("epochs: 2.5", "epochs cannot be '2.5'"),
        ("lr: nan", "lr cannot be"),
        ("lr:", "lr cannot be empty"),
        ("", "holds no settings"),
        ("- lr", "name: value"),
        ("normalizer: pade\ndegree: 7", "must be even"),
        (b"\xff\x00\xfe", "Correct"),
        ("#" * (2 << 20), "over 1 MiB"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_mistakes_are_named(file, content, message):
    with pytest.raises(InputError, match=message):
        from_recipe(file(content))


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.text(st.characters(exclude_categories=["Cs", "Cc"]), min_size=1))
def test_a_path_stays_text(tmp_path_factory, name):
    recipe = tmp_path_factory.getbasetemp() / "path.yaml"
    recipe.write_text(yaml.safe_dump({"data": f"/${{x}}{name}"}, allow_unicode=True), "utf-8")
    assert documents.read(recipe) == {"data": f"/${{x}}{name}"}


@pytest.mark.parametrize("recipe", sorted((documents.SHIPPED / "recipes").iterdir()), ids=str)
def test_shipped_recipes_load_and_the_papers_keep_its_settings(recipe):
    chosen = from_recipe(recipe.stem)
    assert chosen != Settings()
    if recipe.stem.startswith("paper-"):
        assert (chosen.image_size, chosen.epochs, chosen.batch_size) == (256, 100, 32)
        assert chosen.lr == chosen.optimizer.weight_decay == 1e-4
        assert (chosen.optimizer.name, chosen.optimizer.head_lr_factor) == ("adamw", 1)
        assert "." in chosen.backbone


def test_the_users_profile_takes_the_place_of_the_shipped_one(tmp_path, monkeypatch):
    assert read_profile().partition is None
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    (tmp_path / "gcp-train" / "clusters").mkdir(parents=True)
    text = (
        "partition: gpu\naccount: 0123\ntime: 12:00:00\nsetup: |\n  module load a\n  export B=1\n"
    )
    (tmp_path / "gcp-train" / "clusters" / "default.yaml").write_text(text)
    profile = read_profile()
    assert (profile.partition, profile.account, profile.time) == ("gpu", "0123", 720)
    assert profile.setup == ("module load a", "export B=1")


def test_times_are_read_as_sbatch_does():
    times = {"90": 90, "1:30:00": 90, "0:00:01": 1, "2-0": 2880, "1-2:03": 1563, "1-00:00:30": 1441}
    assert {text: minutes(text) for text in times} == times
    with pytest.raises(ValueError, match="minutes and seconds"):
        minutes("12:00")
