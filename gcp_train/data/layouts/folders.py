"""One folder per class, with or without folders for the splits above them."""

import unicodedata
from collections.abc import Iterable, Mapping
from pathlib import Path

from gcp_train.data.layouts.listing import images_below, images_in, subfolders
from gcp_train.data.layouts.published import IMAGENET, recognise
from gcp_train.data.samples import ImageFiles, Source, listed
from gcp_train.errors import InputError, suggestion

SPLITS = {
    "train": ("train", "training"),
    "trainval": ("trainval",),
    "validation": ("val", "valid", "validation"),
    "test": ("test", "testing"),
}

# For each class, the paths of its images.
Classes = dict[str, list[str]]


def split_of(name: str) -> str | None:
    return next((split for split, names in SPLITS.items() if name.lower() in names), None)


def class_name(text: str) -> str:
    """One spelling for a name, since macOS and Linux compose accented letters differently."""
    text = text.encode(errors="surrogateescape").decode(errors="backslashreplace")
    return unicodedata.normalize("NFC", text)


def read(root: Path, validation: bool) -> Source:
    if not (splits := _split_folders(root)):
        return _read_unsplit(root)
    train = class_images(root, splits.get("train") or splits["trainval"])
    known, classes = recognise(train)
    held = splits.get("validation") or splits.get("test")
    if known and known is not IMAGENET and "test" in splits:
        # Published results train on all but the test split, from which some copies carve a third.
        held = splits["test"]
        for split in sorted(splits.keys() - {"train", "test"}):
            _add_new(train, class_images(root, splits[split]))
    elif "trainval" in splits:
        raise InputError(
            f"{splits['trainval']} may overlap the other splits. Keep one training folder, "
            "named train, and one validation folder with other images."
        )
    if validation and not held:
        _refuse_unknown_splits(root)

    banner = known.banner if known else 0
    training, validating = labelled(root, train, classes, banner), None
    if validation and held:
        validating = labelled(root, class_images(root, held), classes, banner)
    if known:
        return known.source(list(classes.values()), training, validating)
    return Source(_name(root), list(classes), training, validating)


def class_images(root: Path, folder: Path) -> Classes:
    """The images in each class folder of `folder`, relative to `root`. Skips empty folders."""
    if loose := images_in(folder):
        tables = sorted(root.glob("*.[cC][sS][vV]"))
        raise InputError(
            f"{folder} has {len(loose):,} images outside any class folder, such as {loose[0]}. "
            + (
                f"If {tables[0]} labels them, give that file instead."
                if tables
                else "Sort them into one folder per class, or give a CSV file of paths and labels."
            )
        )
    classes: Classes = {}
    for inner in subfolders(folder):
        prefix = inner.relative_to(root).as_posix()
        above = frozenset({root.resolve(), folder.resolve()})
        if names := [f"{prefix}/{name}" for name in images_below(inner, above)]:
            classes.setdefault(class_name(inner.name), []).extend(names)
    if not classes:
        raise InputError(f"{folder} holds no class folders with images. Check the path.")
    return classes


def labelled(root: Path, images: Classes, classes: Iterable[str], banner: int = 0) -> ImageFiles:
    """Labels go by name, so that a class missing from a split shifts no other."""
    index = {name: label for label, name in enumerate(classes)}
    check_trained(root, images, index)
    pairs = ((path, index[name]) for name in index for path in images.get(name, ()))
    return ImageFiles.of(root, pairs, banner)


def check_trained(source: Path, validated: Iterable[str], trained: Mapping[str, int]) -> None:
    if unknown := sorted(set(validated) - trained.keys()):
        hint = suggestion(unknown[0], trained)
        raise InputError(
            f"In {source}, these classes have no training images:{listed(unknown)}"
            + (hint if hint.endswith("?") else "Add some, or remove them from validation.")
        )


def _split_folders(root: Path) -> dict[str, Path]:
    """The folder of each split, or nothing if the folders in `root` are classes."""
    splits: dict[str, Path] = {}
    for folder in subfolders(root):
        if (split := split_of(folder.name)) and splits.setdefault(split, folder) != folder:
            raise InputError(f"Both {splits[split]} and {folder} name one split. Keep one.")
    # Beside bus and car, train is a class; so is valid beside invalid.
    if len(splits) == 1 < len(subfolders(root)) and not subfolders(*splits.values()):
        return {}
    if splits and not splits.keys() & {"train", "trainval"}:
        raise InputError(
            f"{next(iter(splits.values()))} has no training folder beside it. Name that one train."
        )
    return splits


def _read_unsplit(root: Path) -> Source:
    if len(inside := subfolders(root)) == 1:
        class_images(root, inside[0])  # a lone folder of images: say that they lack classes
    images = class_images(root, root)
    known, classes = recognise(images)
    if known and known is not IMAGENET and sum(map(len, images.values())) > known.train_size:
        raise InputError(
            f"{root} mixes the training and test images of {known.name}. Give the folder that "
            "holds its label files, or train and test folders."
        )
    if known:
        train = labelled(root, images, classes, known.banner)
        return known.source(list(classes.values()), train, None)
    for paths in images.values():
        if all(path.count("/") > 1 for path in paths):
            raise InputError(
                f"{root / paths[0].partition('/')[0]} holds only folders, so it may be a class, a "
                "split or a data set. Give the folder that holds the class folders, or move them "
                "into one named train."
            )
    return Source(_name(root), list(classes), labelled(root, images, classes), None)


def _refuse_unknown_splits(root: Path) -> None:
    for folder in subfolders(root):
        if not split_of(folder.name) and any(images_below(folder)):
            raise InputError(
                f"{folder} holds images, but its name is not a split's. If it is for validation, "
                "name it val; if not, move it away or ask for a holdout."
            )


def _add_new(train: Classes, more: Classes) -> None:
    for name, paths in more.items():
        present = {Path(path).name for path in train.setdefault(name, [])}
        train[name] += [path for path in paths if Path(path).name not in present]


def _name(root: Path) -> str:
    return class_name(root.resolve().name)
