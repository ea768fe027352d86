"""A saved model's accuracy on labelled data, overall and class by class."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import closing, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from gcp_train.data.dataset import Dataset, open_dataset
from gcp_train.data.loading import open_loader
from gcp_train.data.samples import listed
from gcp_train.errors import InputError
from gcp_train.inference.classifier import Classifier
from gcp_train.results.run_folder import RunFolder
from gcp_train.training.evaluation import Scores, evaluate
from gcp_train.training.group import Group
from gcp_train.training.place import available_cores


@dataclass(frozen=True)
class ClassScore:
    name: str
    images: int
    top1: float
    most_often_taken_for: str | None


@dataclass(frozen=True)
class Evaluation:
    """`labels` and `predictions` are indices in `classes`, the model's, for each image."""

    scores: Scores
    classes: list[str]
    labels: np.ndarray
    predictions: np.ndarray

    def by_class(self) -> list[ClassScore]:
        """For the classes that have images."""
        answers: dict[int, Counter[str]] = defaultdict(Counter)
        for label, prediction in zip(self.labels.tolist(), self.predictions.tolist(), strict=True):
            answers[label][self.classes[prediction]] += 1
        scores = []
        for label, counts in sorted(answers.items()):
            name, images = self.classes[label], counts.total()
            top1 = 100 * counts.pop(name, 0) / images
            rival = counts.most_common(1)[0][0] if counts else None
            scores.append(ClassScore(name, images, top1, rival))
        return scores


def open_for_scoring(run: Path, data: Path | None) -> Dataset:
    """The run's own data is split as it was. Other data without a validation split counts whole."""
    folder = RunFolder(run if run.is_dir() else run.parent)
    config = folder.config() if run in (folder.path, folder.model) else None
    if config:
        path = data or Path(config["data"])
        # Other data need not be fit for the run's holdout.
        with suppress(InputError) if data else nullcontext():
            as_trained = open_dataset(path, config["dataset"]["holdout"])
            if as_trained.fingerprint == config["inputs"]["data_fingerprint"]:
                return as_trained
    if not data:
        cause = f"{path} has changed since the run" if config else f"{run} names no data"
        raise InputError(f"{cause}. Give --data, with the images to score it on.")
    return open_dataset(data, whole=True)


def score(classifier: Classifier, dataset: Dataset, advance: Callable[[int], None]) -> Evaluation:
    """Score on the validation images. `advance` hears of each batch's size."""
    device, size = classifier.device, classifier.image_size
    dataset.check_image_size(size)
    as_models = torch.tensor(_match(dataset, classifier.classes), device=device)
    labels, predictions = [], []

    def relabelled(batch: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
        labels.append(as_models[batch[1]])
        return batch[0], labels[-1]

    def classify(images: Tensor) -> Tensor:
        logits = classifier(images)
        predictions.append(logits.argmax(1))
        advance(len(images))
        return logits

    workers = available_cores() if device.type == "cuda" else available_cores() // 4
    loader = open_loader(dataset, classifier.cropping, device, workers)
    with closing(loader.validation(image_size=size, batch_size=classifier.batch_size)) as batches:
        scores = evaluate(classify, map(relabelled, batches), Group(0, 1, device))
    on_host = (torch.cat(parts).cpu().numpy() for parts in (labels, predictions))
    return Evaluation(scores, classifier.classes, *on_host)


def _match(dataset: Dataset, known: list[str]) -> list[int]:
    """The model's index for each of the data's classes, or -1 for one without images."""
    # macOS spells an accent in a folder's name in two characters.
    indices = {unicodedata.normalize("NFC", name): index for index, name in enumerate(known)}
    matched = [indices.get(unicodedata.normalize("NFC", name), -1) for name in dataset.classes]
    split = dataset.validation
    present = np.unique(split.images.labels[split.samples]).tolist()
    if unknown := [dataset.classes[label] for label in present if matched[label] < 0]:
        raise InputError(
            f"The model does not know {len(unknown)} class(es) of {dataset.path}:{listed(unknown)}"
            f"Leave them out, or name them as the model does, such as {known[0]!r}."
        )
    return matched
