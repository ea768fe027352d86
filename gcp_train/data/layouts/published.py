"""The four published data sets, and how a copy sorted into class folders is recognised."""

import hashlib
import re
from collections.abc import Iterable
from dataclasses import dataclass

from gcp_train.data.samples import ImageFiles, Source


@dataclass(frozen=True)
class Published:
    name: str
    train_size: int
    validation_size: int
    signature: str
    """A hash of the class names, by which a sorted copy is known."""
    banner: int = 0

    def source(
        self, classes: list[str], train: ImageFiles, validation: ImageFiles | None
    ) -> Source:
        """Only the official counts earn the official name, so a table cannot claim it wrongly."""
        official = len(train) == self.train_size and (
            validation is None or len(validation) == self.validation_size
        )
        name = self.name if official else f"{self.name} (unofficial split)"
        return Source(name, classes, train, validation)


IMAGENET = Published("ImageNet-1k", 1_281_167, 50_000, "791ce0333040dd24")
CUB = Published("CUB-200-2011", 5_994, 5_794, "e3abc5b11b97a403")
AIRCRAFT = Published("FGVC-Aircraft", 6_667, 3_333, "4203cd15fddd3e56", banner=20)
CARS = Published("Stanford Cars", 8_144, 8_041, "ead8ade917173e66")

# A folder's name cannot hold a slash: it was replaced, or it began a subfolder.
_SLASHED = {
    "F-16A/B": ("f16ab", "f16a"),
    "F/A-18": ("fa18", "f"),
    "Ram C/V Cargo Van Minivan 2012": ("ramcvcargovanminivan2012", "ramc"),
}
_RESTORED = {key: name for name, keys in _SLASHED.items() for key in keys}

# Where each class of Stanford Cars, in the official order, stands when sorted by `_letters`.
# fmt: off
_CARS_ORDER = (
    6, 1, 2, 3, 4, 0, 5, 7, 8, 9, 10, 15, 13, 23, 14, 24, 11, 12, 21, 20, 18, 19, 17, 16, 22, 36,
    31, 32, 33, 34, 35, 41, 42, 37, 38, 39, 40, 43, 29, 25, 30, 28, 27, 26, 44, 45, 48, 47, 49, 46,
    50, 52, 51, 68, 56, 58, 57, 74, 54, 61, 62, 72, 71, 59, 53, 55, 63, 73, 70, 66, 60, 65, 64, 67,
    69, 76, 79, 80, 75, 77, 78, 81, 83, 82, 84, 94, 95, 96, 92, 89, 88, 93, 85, 91, 90, 86, 87, 97,
    102, 103, 101, 100, 98, 99, 104, 110, 115, 113, 107, 105, 116, 114, 109, 108, 112, 106, 111,
    121, 120, 122, 118, 119, 117, 128, 127, 126, 125, 123, 124, 138, 134, 137, 139, 135, 131, 129,
    133, 136, 132, 130, 140, 141, 142, 143, 147, 148, 146, 145, 144, 152, 149, 151, 150, 154, 153,
    155, 165, 156, 157, 158, 159, 160, 163, 161, 162, 164, 166, 169, 170, 168, 167, 171, 172, 173,
    175, 174, 176, 177, 179, 180, 181, 182, 183, 184, 185, 189, 187, 188, 186, 192, 191, 190, 194,
    193, 195, 178,
)
# fmt: on


def recognise(folders: Iterable[str]) -> tuple[Published | None, dict[str, str]]:
    """The data set with these class folders, if any, and each folder's class, in class order."""
    names = {folder: _RESTORED.get(_letters(folder), folder) for folder in sorted(folders)}
    order = sorted(names, key=lambda folder: _letters(names[folder]))
    text = " ".join(_letters(names[folder]) for folder in order)
    signature = hashlib.sha256(text.encode()).hexdigest()[:16]
    known = {each.signature: each for each in (IMAGENET, CUB, AIRCRAFT, CARS)}.get(signature)
    if known is None:
        return None, {folder: folder for folder in names}
    if known is CARS:
        order = [order[place] for place in _CARS_ORDER]
    if known is AIRCRAFT:
        order.sort(key=lambda folder: names[folder].replace("_", " "))
    return known, {folder: names[folder] for folder in order}


def _letters(name: str) -> str:
    return re.sub("[^a-z0-9]", "", name.lower())
