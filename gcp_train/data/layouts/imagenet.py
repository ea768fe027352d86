"""ImageNet-1k unpacked from the official archives or from Kaggle, where validation is flat."""

import csv
import io
import tarfile
from collections.abc import Mapping
from pathlib import Path

from gcp_train.data.layouts.folders import class_images, labelled
from gcp_train.data.layouts.listing import (
    first_file,
    first_folder,
    images_below,
    images_in,
    read_lines,
    read_matlab,
)
from gcp_train.data.layouts.published import IMAGENET
from gcp_train.data.samples import ImageFiles, Source, listed
from gcp_train.errors import InputError

TRAIN = ("train", "ILSVRC2012_img_train")
VALIDATION = ("val", "ILSVRC2012_img_val")
DEVKIT = "ILSVRC2012_devkit_t12"
_TRUTH = "ILSVRC2012_validation_ground_truth.txt"
_SOLUTION = "LOC_val_solution.csv"


def locate(root: Path) -> Path | None:
    """Sorted copies with the usual folder names are left to the class folders' reader."""
    folder = first_folder(root, "ILSVRC/Data/CLS-LOC", "Data/CLS-LOC", "CLS-LOC") or root
    train, validation = first_folder(folder, *TRAIN), first_folder(folder, *VALIDATION)
    if not train or not validation:
        return None
    usual = (folder, train.name, validation.name) == (root, TRAIN[0], VALIDATION[0])
    return None if usual and not any(validation.glob("ILSVRC2012_val_*")) else folder


def read(folder: Path, validation: bool) -> Source:
    train, held = (first_folder(folder, *names) or folder for names in (TRAIN, VALIDATION))
    for packed in train.glob("n*.tar"):
        if not packed.with_suffix("").is_dir():
            raise InputError(
                f"{packed} is still packed. Unpack each class into its own folder, or give "
                "`prepare` the folder with ILSVRC2012_img_train.tar."
            )
    images = class_images(folder, train)
    classes = sorted(images)
    validating = None
    if validation and images_in(held):
        # By file name, which also covers a sort into class folders that stopped half way.
        labels = validation_labels(folder, classes)
        paths = {Path(path).stem: path for path in images_below(held)}
        pairs = ((paths.get(stem, f"{stem}.JPEG"), label) for stem, label in labels.items())
        validating = ImageFiles.of(held, pairs)
    elif validation:
        validating = labelled(folder, class_images(folder, held), classes)
    return IMAGENET.source(classes, labelled(folder, images, classes), validating)


def validation_labels(folder: Path, classes: list[str]) -> dict[str, int]:
    """The class index of each validation image, by its name without the extension."""
    wnids, index = _validation_wnids(folder), {wnid: label for label, wnid in enumerate(classes)}
    if missing := sorted(set(wnids.values()) - index.keys()):
        raise InputError(
            f"In {folder}, these classes have no training images:{listed(missing)}"
            "The download or its unpacking stopped early: repeat it."
        )
    return {stem: index[wnids[stem]] for stem in sorted(wnids)}


def _validation_wnids(folder: Path) -> Mapping[str, str]:
    # Kaggle's labels lie beside ILSVRC, three folders up.
    for place in folder, *(folder.absolute().parents[2:3] if folder.name == "CLS-LOC" else ()):
        if (place / _SOLUTION).is_file():
            rows = csv.DictReader(read_lines(place / _SOLUTION), restval="")
            return {row["ImageId"]: row["PredictionString"].split()[0] for row in rows}
        if truth := first_file(place, f"{DEVKIT}/data/{_TRUTH}", f"data/{_TRUTH}", _TRUTH):
            return _from_devkit(truth.with_name("meta.mat").read_bytes(), truth.read_bytes())
        if archive := first_file(place, f"{DEVKIT}.tar.gz", f"{DEVKIT}.tar"):
            with tarfile.open(archive) as devkit:
                streams = {Path(m.name).name: devkit.extractfile(m) for m in devkit if m.isfile()}
                content = {name: stream.read() for name, stream in streams.items() if stream}
            return _from_devkit(content["meta.mat"], content[_TRUTH])
    raise InputError(
        f"ImageNet's validation images have no labels in {folder}. Put {DEVKIT}.tar.gz or "
        f"Kaggle's {_SOLUTION} there."
    )


def _from_devkit(meta: bytes, truth: bytes) -> dict[str, str]:
    """The devkit numbers the classes in an order of its own, so only its wnids are of use."""
    synsets = read_matlab(io.BytesIO(meta))["synsets"]
    wnids = {int(synset["ILSVRC2012_ID"]): synset["WNID"] for synset in synsets}
    numbers = enumerate(truth.split(), start=1)
    return {f"ILSVRC2012_val_{image:08}": wnids[int(number)] for image, number in numbers}
