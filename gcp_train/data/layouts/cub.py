"""CUB-200-2011 as published: all images in one tree, and lists that split them."""

from pathlib import Path

from gcp_train.data.layouts.listing import first_file, read_pairs
from gcp_train.data.layouts.published import CUB
from gcp_train.data.samples import ImageFiles, Source

_SPLIT = "train_test_split.txt"


def locate(root: Path) -> Path | None:
    split = first_file(root, *(f"{'CUB_200_2011/' * depth}{_SPLIT}" for depth in range(3)))
    return split.parent if split else None


def read(folder: Path, validation: bool) -> Source:
    classes = read_pairs(folder / "classes.txt")
    index = {number: label for label, number in enumerate(classes)}
    paths = read_pairs(folder / "images.txt")
    labels = read_pairs(folder / "image_class_labels.txt")
    in_train = read_pairs(folder / _SPLIT)

    def images(flag: str) -> ImageFiles:
        chosen = (number for number in paths | in_train if in_train[number] == flag)
        return ImageFiles.of(folder / "images", ((paths[n], index[labels[n]]) for n in chosen))

    return CUB.source(list(classes.values()), images("1"), images("0") if validation else None)
