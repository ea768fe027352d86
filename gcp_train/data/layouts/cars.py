"""Stanford Cars as published: merged in `car_ims`, or split into `cars_train` and `cars_test`."""

from pathlib import Path

from gcp_train.data.layouts.listing import first_file, first_folder, read_matlab
from gcp_train.data.layouts.published import CARS
from gcp_train.data.samples import ImageFiles, Source
from gcp_train.errors import InputError

_DEVKITS = (".", "devkit", "car_devkit/devkit", "car_devkit")


def locate(root: Path) -> Path | None:
    images = first_folder(
        root, "car_ims", "cars_train", "stanford_cars/car_ims", "stanford_cars/cars_train"
    )
    return images.parent if images else None


def read(folder: Path, validation: bool) -> Source:
    merged = (folder / "car_ims").is_dir()
    if merged and ((folder / "cars_annos.mat").is_file() or not (folder / "cars_train").is_dir()):
        return _read_merged(folder, validation)
    classes = list(read_matlab(_devkit_file(folder, "cars_meta.mat"))["class_names"])

    def images(split: str, labels: str) -> ImageFiles:
        records = read_matlab(_devkit_file(folder, labels))["annotations"]
        pairs = ((record["fname"], int(record["class"]) - 1) for record in records)
        return ImageFiles.of(_undoubled(folder / split), pairs)

    train = images("cars_train", "cars_train_annos.mat")
    test = images("cars_test", "cars_test_annos_withlabels.mat") if validation else None
    return CARS.source(classes, train, test)


def _read_merged(folder: Path, validation: bool) -> Source:
    content = read_matlab(_devkit_file(folder, "cars_annos.mat"))

    def images(test: bool) -> ImageFiles:
        records = (record for record in content["annotations"] if record["test"] == test)
        pairs = ((Path(r["relative_im_path"]).name, int(r["class"]) - 1) for r in records)
        return ImageFiles.of(_undoubled(folder / "car_ims"), pairs)

    test = images(test=True) if validation else None
    return CARS.source(list(content["class_names"]), images(test=False), test)


def _undoubled(folder: Path) -> Path:
    return first_folder(folder, folder.name) or folder


def _devkit_file(folder: Path, name: str) -> Path:
    if file := first_file(folder, *(f"{devkit}/{name}" for devkit in _DEVKITS)):
        return file
    reason = ""
    if (folder / "cars_annos.mat").is_file():
        reason = " cars_annos.mat numbers the images differently, and labels only car_ims."
    elif "test" in name:
        reason = " The devkit's cars_test_annos.mat has no labels."
    raise InputError(f"{folder} holds Stanford Cars without {name}.{reason} Put {name} there.")
