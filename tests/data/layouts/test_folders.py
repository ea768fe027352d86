import unicodedata

import pytest

from gcp_train.data.layouts import find_source
from gcp_train.errors import InputError


def labelled(images):
    return dict(zip(images.names, images.labels.tolist(), strict=True))


def two_classes(*splits):
    return [f"{split}/{name}/1.png" for split in splits for name in "ab"]


@pytest.mark.parametrize("name", ["val", "Valid", "VALIDATION", "test", "Testing"])
def test_each_name_of_the_validation_split(tree, name):
    source = find_source(tree(*two_classes("Train", name)))
    assert labelled(source.validation) == {f"{name}/a/1.png": 0, f"{name}/b/1.png": 1}


def test_validation_goes_before_test(tree):
    source = find_source(tree(*two_classes("train", "test", "val"), "test/unlabelled.png"))
    assert source.validation.names == two_classes("val")


def test_a_class_missing_from_validation_shifts_no_label(tree):
    source = find_source(tree(*two_classes("train"), "train/c/1.png", "val/c/1.png"))
    assert labelled(source.validation) == {"val/c/1.png": 2}


def test_wrapping_folders_are_looked_through(tree):
    source = find_source(tree(*two_classes("pets/pets/train", "pets/pets/val"), "__MACOSX/a/1.png"))
    assert (source.name, source.classes) == ("pets", ["a", "b"])


@pytest.mark.parametrize("classes", [["bus", "car", "train"], ["invalid", "valid"]])
def test_a_class_may_have_a_splits_name(tree, classes):
    source = find_source(tree(*(f"{name}/1.png" for name in classes)))
    assert (source.classes, source.validation) == (classes, None)


def test_litter_is_skipped_and_no_image_is(tree):
    images = ["a/1.JPEG", "a/2.dat", "a/no extension", "a/trip/3.png", "b/1.jpg"]
    root = tree(*images, ".ipynb_checkpoints/1.png", "a/.ipynb_checkpoints/1.png", "b/@eaDir/1.jpg")
    for name in ".DS_Store", "README", "a/Thumbs.db", "a/._1.jpg", "a/1.xml", "b/desktop.ini":
        (root / name).write_bytes(b"\0litter")
    (root / "empty").mkdir()
    source = find_source(root)
    assert (source.classes, source.train.names) == (["a", "b"], images)


def test_links_are_followed_but_not_in_circles(tree):
    elsewhere, root = tree("b/1.png", "2.png", root="elsewhere"), tree("train/a/1.png")
    (root / "train/b").symlink_to(elsewhere / "b")
    (root / "train/a/2.png").symlink_to(elsewhere / "2.png")
    for name, target in {"self": ".", "up": "..", "top": "../.."}.items():
        (root / "train/a" / name).symlink_to(target)
    assert find_source(root).train.names == ["train/a/1.png", "train/a/2.png", "train/b/1.png"]


@pytest.mark.parametrize("name", ["val", "train/c"])
def test_a_link_to_an_unmounted_split_or_class_is_refused(tree, name):
    root = tree(*two_classes("train"))
    (root / name).symlink_to("unmounted")
    with pytest.raises(InputError, match=f"{name} leads nowhere"):
        find_source(root)


def test_names_outside_ascii(tree):
    from_macos = unicodedata.normalize("NFD", "crème")
    root = tree(
        "train/crème/é.png", "train/猫/1.png", "train/\udce9/1.png", f"val/{from_macos}/1.png"
    )
    source = find_source(root)
    assert source.classes == ["\\xe9", "crème", "猫"]
    assert source.validation.labels.tolist() == [1]
    assert source.train.read(0).size == (32, 24)


@pytest.mark.parametrize(
    ("paths", "cause"),
    [
        (two_classes("train", "val", "valid"), "name one split"),
        (two_classes("train", "trainval", "test"), "may overlap"),
        (two_classes("train", "dev"), "dev holds images, but its name is not a split's"),
        (two_classes("fit", "val"), "no training folder"),
        (two_classes("seg_train", "seg_test"), "may be a class, a split or a data set"),
        (two_classes("one/train", "two/train"), "may be a class, a split or a data set"),
        ([*two_classes("train"), "test/1.png"], "test has 1 images outside any class folder"),
        ([*two_classes("train", "val"), "train/1.png"], "outside any class folder"),
        (["images/1.png", "images/2.png"], "outside any class folder"),
        (["train/1.png", "val/1.png"], "outside any class folder"),
        (["train/cats/1.png", "train/dogs/1.png", "val/cat/1.png"], "Did you mean 'cats'"),
        (["train/a/1.png", "val/a/1.png"], "fewer than two classes"),
        ([".hidden/1.png"], "no class folders"),
    ],
)
def test_an_ambiguous_layout_is_refused_with_its_cause(tree, paths, cause):
    with pytest.raises(InputError, match=cause):
        find_source(tree(*paths))


def test_a_holdout_needs_no_usable_validation_split(tree):
    root = tree(*two_classes("train"), "test/1.png")
    assert find_source(root, validation=False).validation is None
