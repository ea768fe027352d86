"""Every published layout, rebuilt from the real label files with empty stand-in images."""

import csv
import os
import shutil
import tarfile
from functools import cache
from pathlib import Path

import pytest
from scipy.io import loadmat

from gcp_train.data.layouts import find_source
from gcp_train.errors import InputError

LABELS = Path(__file__).parents[4] / "shared/data/annotations"
pytestmark = pytest.mark.skipif(not LABELS.is_dir(), reason="needs the data sets' label files")


def lines(name):
    return (LABELS / name).read_text().splitlines()


def pairs(name):
    return dict(line.split(" ", 1) for line in lines(name))


def copy(folder, *names):
    folder.mkdir(parents=True, exist_ok=True)
    for name in names:
        shutil.copy(LABELS / name, folder)


def stand_ins(root, paths):
    paths = [f"{root}/{path}" for path in paths]
    for folder in {path.rpartition("/")[0] for path in paths}:
        Path(folder).mkdir(parents=True, exist_ok=True)
    Path(paths[0]).touch()
    for path in paths[1:]:
        os.link(paths[0], path)


def label_of(images, ending):
    [index] = [i for i, name in enumerate(images.names) if name.endswith(ending)]
    assert images.spans is not None or (images.root / images.names[index]).is_file()
    return images.labels[index]


def summary(source):
    return source.name, len(source.classes), len(source.train), len(source.validation)


def cub_official(root):
    copy(root / "CUB_200_2011", *(file.relative_to(LABELS) for file in LABELS.glob("cub200/*")))
    stand_ins(root / "CUB_200_2011/images", pairs("cub200/images.txt").values())
    (root / "segmentations").mkdir()


def cub_sorted(root):
    split, images = pairs("cub200/train_test_split.txt"), pairs("cub200/images.txt")
    stand_ins(root, (f"{'train' if split[n] == '1' else 'test'}/{images[n]}" for n in images))


@pytest.mark.parametrize("build", [cub_official, cub_sorted])
def test_cub(tmp_path, build):
    build(tmp_path)
    source = find_source(tmp_path)
    assert summary(source) == ("CUB-200-2011", 200, 5994, 5794)
    assert source.classes == list(pairs("cub200/classes.txt").values())
    assert label_of(source.validation, "Black_Footed_Albatross_0046_18.jpg") == 0
    assert label_of(source.train, "Black_Footed_Albatross_0009_34.jpg") == 0
    assert label_of(source.validation, "Common_Yellowthroat_0055_190967.jpg") == 199


def test_cubs_mixed_images_are_never_one_training_set(tmp_path):
    cub_official(tmp_path)
    with pytest.raises(InputError, match="mixes the training and test images of CUB"):
        find_source(tmp_path / "CUB_200_2011/images")


def variants(split):
    return pairs(f"aircraft/images_variant_{split}.txt")


def aircraft_official(folder):
    def build(root):
        copy(root / folder, *(file.relative_to(LABELS) for file in LABELS.glob("aircraft/*")))
        numbers = variants("trainval") | variants("test")
        stand_ins(root / folder / "images", (f"{number}.jpg" for number in numbers))
        (root / "train.csv").touch()

    return build


def aircraft_sorted(slash, **splits):
    return lambda root: stand_ins(
        root,
        (
            f"{folder}/{variant.replace('/', slash)}/{number}.jpg"
            for folder, split in splits.items()
            for number, variant in variants(split).items()
        ),
    )


@pytest.mark.parametrize(
    "build",
    [
        aircraft_official("fgvc-aircraft-2013b/data"),
        aircraft_official("fgvc-aircraft-2013b/fgvc-aircraft-2013b/data"),
        aircraft_sorted("-", train="trainval", test="test"),
        aircraft_sorted("/", train="trainval", val="val", test="test"),
        aircraft_sorted("_", train="train", val="val", test="test"),
    ],
    ids=["official", "kaggle", "sorted", "sorted and nested", "sorted in three"],
)
def test_aircraft(tmp_path, build):
    build(tmp_path)
    source = find_source(tmp_path)
    assert summary(source) == ("FGVC-Aircraft", 100, 6667, 3333)
    assert source.classes == lines("aircraft/variants.txt")
    assert source.classes[72:74] == ["F-16A/B", "F/A-18"]
    assert label_of(source.train, "1025794.jpg") == 0
    assert label_of(source.train, "0735402.jpg") == 72
    assert label_of(source.validation, "0810303.jpg") == 99
    assert source.train.banner == source.validation.banner == 20


@cache
def cars(name, key="annotations"):
    return loadmat(LABELS / f"cars/cars_{name}.mat", squeeze_me=True)[key]


CAR_SPLITS = {"train": "train_annos", "test": "test_annos_withlabels"}


def cars_split(top, devkit, doubled):
    def build(root):
        kit = ("meta", "train_annos", "test_annos")
        copy(root / top / devkit, *(f"cars/cars_{name}.mat" for name in kit))
        copy(root / top, "cars/cars_test_annos_withlabels.mat", "cars/cars_annos.mat")
        for split, labels in CAR_SPLITS.items():
            stand_ins(root / top / (f"cars_{split}/" * (1 + doubled)), cars(labels)["fname"])

    return build


def cars_sorted(root):
    names = [name.replace("/", "-") for name in cars("meta", "class_names")]
    for split, labels in CAR_SPLITS.items():
        paths = (f"{names[car['class'] - 1]}/{car['fname']}" for car in cars(labels))
        stand_ins(root / "car_data/car_data" / split, paths)


@pytest.mark.parametrize(
    "build",
    [
        cars_split(".", "devkit", doubled=False),
        cars_split("stanford_cars", "devkit", doubled=False),
        cars_split(".", "car_devkit/devkit", doubled=True),
        cars_sorted,
    ],
    ids=["official", "torchvision", "kaggle", "sorted"],
)
def test_cars(tmp_path, build):
    build(tmp_path)
    source = find_source(tmp_path)
    assert summary(source) == ("Stanford Cars", 196, 8144, 8041)
    assert source.classes == list(cars("meta", "class_names"))
    assert label_of(source.train, "00001.jpg") == source.classes.index("Audi TTS Coupe 2012") == 13
    assert source.classes[label_of(source.validation, "00001.jpg")] == "Suzuki Aerio Sedan 2007"


def test_cars_merged(tmp_path):
    copy(tmp_path, "cars/cars_annos.mat")
    stand_ins(tmp_path, cars("annos")["relative_im_path"])
    source = find_source(tmp_path)
    assert summary(source) == ("Stanford Cars", 196, 8144, 8041)
    assert source.classes[label_of(source.train, "000001.jpg")] == "AM General Hummer SUV 2000"
    assert label_of(source.train, "001080.jpg") == 13


@cache
def wnids():
    rows = csv.DictReader(lines("imagenet/LOC_val_solution.csv"))
    return {f"{row['ImageId']}.JPEG": row["PredictionString"][:9] for row in rows}


@pytest.fixture(scope="module")
def pieces(tmp_path_factory):
    """ImageNet's folders, with all of validation and one training image per class."""
    root = tmp_path_factory.mktemp("imagenet")
    stand_ins(root / "train", (f"{wnid}/{wnid}_1.JPEG" for wnid in set(wnids().values())))
    stand_ins(root / "flat", wnids())
    stand_ins(root / "sorted", (f"{wnid}/{name}" for name, wnid in wnids().items()))
    truth = "imagenet/ILSVRC2012_validation_ground_truth.txt"
    copy(root / "devkit/data", "imagenet/meta.mat", truth)
    with tarfile.open(root / "devkit.tar.gz", "w:gz", compresslevel=1) as archive:
        archive.add(root / "devkit", "ILSVRC2012_devkit_t12")
    copy(root, "imagenet/LOC_val_solution.csv")
    return root


KAGGLE = {
    "ILSVRC/Data/CLS-LOC/train": "train",
    "ILSVRC/Data/CLS-LOC/val": "flat",
    "LOC_val_solution.csv": "LOC_val_solution.csv",
}
OFFICIAL = {"ILSVRC2012_img_train": "train", "ILSVRC2012_img_val": "flat"}


@pytest.mark.parametrize(
    ("links", "given"),
    [
        (OFFICIAL | {"ILSVRC2012_devkit_t12": "devkit"}, "."),
        ({"train": "train", "val": "flat", "ILSVRC2012_devkit_t12.tar.gz": "devkit.tar.gz"}, "."),
        ({"train": "train", "val": "sorted", "ILSVRC2012_img_train.tar": "devkit.tar.gz"}, "."),
        ({"train": "train", "val": "sorted"}, "."),
        (KAGGLE, "."),
        (KAGGLE, "ILSVRC/Data/CLS-LOC"),
    ],
    ids=["official", "packed devkit", "torchvision", "sorted", "kaggle", "inside kaggle"],
)
def test_imagenet(tmp_path, pieces, links, given):
    for name, piece in links.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).symlink_to(pieces / piece)
    source = find_source(tmp_path / given)
    assert summary(source) == ("ImageNet-1k (unofficial split)", 1000, 1000, 50_000)
    assert source.classes == list(pairs("imagenet/LOC_synset_mapping.txt"))
    assert label_of(source.validation, "ILSVRC2012_val_00000001.JPEG") == 65
    assert label_of(source.validation, "ILSVRC2012_val_00050000.JPEG") == 355
    assert label_of(source.train, "n02119789_1.JPEG") == 278
    assert label_of(source.train, "n01440764_1.JPEG") == 0
    found = zip(source.validation.names, source.validation.labels, strict=True)
    assert {name.rpartition("/")[2]: source.classes[label] for name, label in found} == wnids()
