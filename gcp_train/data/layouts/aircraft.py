"""FGVC-Aircraft as published: variants, trained on trainval and validated on test."""

from pathlib import Path

from gcp_train.data.layouts.listing import first_file, read_lines, read_pairs
from gcp_train.data.layouts.published import AIRCRAFT
from gcp_train.data.samples import ImageFiles, Source

_TRAINVAL = "images_variant_trainval.txt"


def locate(root: Path) -> Path | None:
    nested = (f"{'fgvc-aircraft-2013b/' * depth}data/{_TRAINVAL}" for depth in range(3))
    trainval = first_file(root, _TRAINVAL, *nested)
    return trainval.parent if trainval else None


def read(folder: Path, validation: bool) -> Source:
    classes = read_lines(folder / "variants.txt")
    index = {name: label for label, name in enumerate(classes)}

    def images(file: str) -> ImageFiles:
        rows = read_pairs(folder / file).items()
        pairs = ((f"{number}.jpg", index[variant]) for number, variant in rows)
        return ImageFiles.of(folder / "images", pairs, AIRCRAFT.banner)

    test = images("images_variant_test.txt") if validation else None
    return AIRCRAFT.source(classes, images(_TRAINVAL), test)
