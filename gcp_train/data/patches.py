"""A small data set that needs no download: patches of the photographs in scikit-image."""

from importlib.resources import files
from pathlib import Path

import numpy as np
from PIL import Image

from gcp_train.data.images import read_image

# Each is CC0 or in the public domain; docs/data.md credits them.
PHOTOGRAPHS = {
    "astronaut": "astronaut.png",
    "brick": "brick.png",
    "cat": "chelsea.png",
    "coffee": "coffee.png",
    "galaxies": "hubble_deep_field.jpg",
    "grass": "grass.png",
    "gravel": "gravel.png",
    "rocket": "rocket.jpg",
}
SIDE = 64
PATCHES = {"train": 64, "val": 25}
# Each photograph is cut into five upright bands, and a band belongs to one split.
BANDS = {"train": (0, 2, 4), "val": (1, 3)}


def read_photograph(name: str) -> Image.Image:
    with files("skimage").joinpath("data", PHOTOGRAPHS[name]).open("rb") as stream:
        return read_image(stream)


def write_patches(dest: Path) -> None:
    """Write `dest/{train,val}/CLASS/TOP-LEFT.png`. A patch's class is its photograph."""
    generator = np.random.default_rng(0)
    for name in PHOTOGRAPHS:
        photograph = read_photograph(name)
        band = photograph.width // 5
        for split, count in PATCHES.items():
            folder = dest / split / name
            folder.mkdir(parents=True, exist_ok=True)
            tops = generator.choice(photograph.height - SIDE + 1, count, replace=False)
            lefts = np.resize(BANDS[split], count) * band
            lefts += generator.integers(band - SIDE + 1, size=count)
            for top, left in zip(tops.tolist(), lefts.tolist(), strict=True):
                patch = photograph.crop((left, top, left + SIDE, top + SIDE))
                patch.save(folder / f"{top:03}-{left:03}.png", compress_level=1)
