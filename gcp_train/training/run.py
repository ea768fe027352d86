"""A run that has passed every check that can be made before it starts."""

import hashlib
import os
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from gcp_train.data.dataset import Dataset, open_dataset
from gcp_train.errors import InputError
from gcp_train.model.backbones import fetch_weights
from gcp_train.model.network import check_model
from gcp_train.model.weights import weights_file
from gcp_train.results.run_folder import RunFolder
from gcp_train.settings.experiment import differences, run_config
from gcp_train.settings.schema import Settings
from gcp_train.training import schedule


@dataclass(frozen=True)
class Weights:
    """The file that the network starts from."""

    path: Path
    sha256: str


@dataclass(frozen=True)
class Run:
    settings: Settings
    dataset: Dataset
    weights: Weights | None
    origin: str = ""  # what the weights will give the network, if that has been checked

    @property
    def folder(self) -> RunFolder:
        assert self.settings.out
        return RunFolder(self.settings.out)

    @cached_property
    def steps_per_epoch(self) -> int:
        return self.dataset.train_size // self.settings.batch_size

    @cached_property
    def steps(self) -> int:
        return self.steps_per_epoch * self.settings.epochs

    @cached_property
    def log_every(self) -> int:
        """Steps between two looks at the loss, each of which waits for the device."""
        return min(max(self.steps // 1000, 10), 200)

    def learning_rate(self, step: int) -> float:
        return schedule.learning_rate(self.settings, step, self.steps)

    def config(self) -> dict[str, Any]:
        inputs = {
            "data_name": self.dataset.name,
            "data_fingerprint": self.dataset.fingerprint,
            "train_images": self.dataset.train_size,
            "validation_images": self.dataset.validation_size,
            "classes": len(self.dataset.classes),
            "weights_sha256": self.weights and self.weights.sha256,
        }
        return run_config(self.settings, inputs)

    def model_arguments(self) -> dict[str, Any]:
        """For `create_model`."""
        return {
            **architecture(self.settings),
            "num_classes": len(self.dataset.classes),
            "classes": self.dataset.classes,
            "pretrained": False,
            "weights": self.weights and self.weights.path,
        }

    def check_folder(self) -> None:
        """Refuse a folder that cannot be written, or that holds anything but this run."""
        path = self.folder.path
        check_writable(path)
        if stored := self.folder.config():
            if changes := differences(stored, self.config()):
                raise InputError(
                    f"{path} holds another experiment: {'; '.join(changes)}. "
                    "Use the earlier settings to resume it, or choose another --out."
                )
        elif path.exists() and any(not file.name.startswith(".") for file in path.iterdir()):
            raise InputError(f"{path} is neither empty nor a run. Choose another --out.")


class Checker:
    """Makes runs from settings. What the runs of a sweep share is opened and checked once."""

    def __init__(self) -> None:
        self._datasets: dict[object, Dataset] = {}
        self._weights: dict[object, Weights] = {}
        self._origins: dict[str, str] = {}

    def check(self, settings: Settings, *, model: bool = True) -> Run:
        """`model=False` is for a caller about to build the model, which raises the same errors."""
        check_batch(settings)
        dataset = self._dataset(settings)
        dataset.check_image_size(settings.image_size)
        if dataset.train_size < settings.batch_size:
            raise InputError(
                f"{settings.data} has {dataset.train_size} training images, fewer than one batch "
                f"of {settings.batch_size}. Lower --batch-size."
            )
        run = Run(settings, dataset, self._starting_weights(settings))
        sizes = {schedule.image_size(settings, epoch) for epoch in range(settings.epochs)}
        arguments = {**run.model_arguments(), "other_sizes": sorted(sizes)}
        key = repr(arguments)
        if (model or len(sizes) > 1) and key not in self._origins:
            self._origins[key] = str(check_model(**arguments))
        return replace(run, origin=self._origins.get(key, ""))

    def _dataset(self, settings: Settings) -> Dataset:
        assert settings.data
        key = settings.data, settings.dataset.holdout
        if key not in self._datasets:
            self._datasets[key] = open_dataset(*key)
        return self._datasets[key]

    def _starting_weights(self, settings: Settings) -> Weights | None:
        if not (settings.model.weights or settings.model.pretrained):
            return None
        path = weights_file(settings.model.weights or fetch_weights(settings.backbone))
        if path not in self._weights:
            with path.open("rb") as file:
                self._weights[path] = Weights(path, hashlib.file_digest(file, "sha256").hexdigest())
        return self._weights[path]


def architecture(settings: Settings) -> dict[str, Any]:
    """The arguments of `create_model` that need neither data nor weights."""
    return {
        "backbone": settings.backbone,
        "normalizer": settings.normalizer,
        "last_stride": settings.model.last_stride,
        "channels": settings.model.channels,
        "image_size": settings.image_size,
        **settings.head_options,
    }


def check_writable(folder: Path) -> None:
    nearest = next(path for path in (folder, *folder.parents) if path.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK):
        raise InputError(f"{nearest} is not a folder that you can write to. Choose another --out.")


def check_batch(settings: Settings) -> None:
    batch, ranks, passes = settings.batch_size, settings.ranks, settings.execution.accumulate
    parts = ranks * passes
    over = f"{ranks} rank(s)" + (f" × {passes} accumulated passes" if passes > 1 else "")
    if batch % parts or batch < 2 * parts:
        raise InputError(
            f"A batch of {batch} does not divide over {over}, with at least 2 images each. "
            f"Change their number, or make --batch-size a multiple of {2 * parts}."
        )
    if (settings.augment.mixup or settings.augment.cutmix) and batch // ranks % 2:
        raise InputError(
            f"A batch of {batch} gives each of {ranks} rank(s) an odd number of images, but Mixup "
            f"and CutMix pair them. Make --batch-size a multiple of {2 * ranks}."
        )
