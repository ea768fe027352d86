"""The likeliest classes of image files."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import chain, pairwise
from pathlib import Path

import torch
from torch import Tensor

from gcp_train.data.crop import validation_crop
from gcp_train.data.images import UnreadableImage, read_image
from gcp_train.inference.classifier import Classifier
from gcp_train.training.place import available_cores


@dataclass(frozen=True)
class Prediction:
    file: Path
    ranking: list[tuple[str, float]]
    """Class names with their probabilities, the likeliest first."""


def predict(
    classifier: Classifier, files: Sequence[Path], top: int
) -> Iterator[Prediction | UnreadableImage]:
    """One outcome per file. A bad file costs only its own."""

    def read(file: Path) -> Tensor | UnreadableImage:
        try:
            image = read_image(file)
        except UnreadableImage as error:
            return error
        return validation_crop(image, classifier.image_size, classifier.cropping.validation_crop)

    size = classifier.batch_size
    batches = (files[start : start + size] for start in range(0, len(files), size))
    with ThreadPoolExecutor(available_cores()) as pool:
        started = (zip(batch, pool.map(read, batch), strict=True) for batch in batches)
        # Looking one batch ahead has it decoded while this one is classified.
        for batch, _ in pairwise(chain(started, [()])):
            yield from _classified(classifier, batch, min(top, len(classifier.classes)))


def _classified(
    classifier: Classifier, batch: Iterable[tuple[Path, Tensor | UnreadableImage]], top: int
) -> Iterator[Prediction | UnreadableImage]:
    files, crops = [], []
    for file, crop in batch:
        if isinstance(crop, UnreadableImage):
            yield crop
        else:
            files.append(file)
            crops.append(crop)
    if crops:
        probabilities, indices = classifier(torch.stack(crops)).softmax(1).topk(top)
        for file, shares, row in zip(files, probabilities.tolist(), indices.tolist(), strict=True):
            names = (classifier.classes[index] for index in row)
            yield Prediction(file, list(zip(names, shares, strict=True)))
