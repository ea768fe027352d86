"""How far each normalizer is from the matrix log, on a network's covariances of real images."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gcp_train.data.dataset import Dataset
from gcp_train.data.loading import open_loader
from gcp_train.errors import InputError
from gcp_train.model.network import Network
from gcp_train.model.pooling import CovariancePooling, covariance
from gcp_train.normalizers import create_normalizer
from gcp_train.normalizers.covariance import floored_trace
from gcp_train.normalizers.triangle import unpack
from gcp_train.settings.heads import find_head
from gcp_train.settings.schema import AugmentSettings

_BATCH = 16


@dataclass(frozen=True)
class Fidelity:
    errors: dict[str, np.ndarray]  # by label: each image's relative Frobenius error
    spectra: np.ndarray  # (images, d): the eigenvalues as shares of the trace, ascending


def stands_for_log(name: str, **options: Any) -> bool:
    return find_head(name).matrix_function and create_normalizer(name, **options).power == 0


def feature_maps(
    network: Network, dataset: Dataset, images: int, device: torch.device
) -> Iterator[Tensor]:
    """The maps that enter the pooling, for validation images spread evenly over the classes."""
    dataset.check_image_size(network.image_size)
    split = dataset.validation
    by_class = split.samples[np.argsort(split.images.labels[split.samples], kind="stable")]
    chosen = by_class[np.linspace(0, len(by_class) - 1, min(images, len(by_class)), dtype=int)]
    crop = {"validation_crop": network.validation_crop} if hasattr(network, "classes") else {}
    subset = replace(dataset, validation=replace(split, samples=chosen))
    loader = open_loader(subset, AugmentSettings.model_validate(crop), device, workers=2)

    network.to(device).eval()
    mean, std = torch.tensor([network.mean, network.std], device=device)[..., None, None]
    for pixels, _ in loader.validation(image_size=network.image_size, batch_size=_BATCH):
        with torch.no_grad():
            maps = network.features((pixels / 255 - mean) / std)
        yield maps


def measure(maps: Iterable[Tensor], heads: dict[str, CovariancePooling], eps: float) -> Fidelity:
    """Each head in float32, against log(A + ερI) by a float64 eigendecomposition."""
    errors: dict[str, list[Tensor]] = {label: [] for label in heads}
    spectra = []
    for batch in maps:
        if not batch.isfinite().all():
            raise InputError("The network's features are not finite. Check its weights.")
        covariances = covariance(batch.double())
        trace = floored_trace(covariances)[:, 0]
        spectrum, basis = torch.linalg.eigh(covariances)
        spectrum = spectrum.clamp_min(0)
        exact = (basis * (spectrum + eps * trace).log()[:, None]) @ basis.mT
        spectra.append(spectrum / trace)
        for label, head in heads.items():
            difference = unpack(head(batch.float()), batch.shape[1]) - exact
            errors[label].append(difference.norm(dim=(1, 2)) / exact.norm(dim=(1, 2)))
    return Fidelity(
        {label: torch.cat(parts).cpu().numpy() for label, parts in errors.items()},
        torch.cat(spectra).cpu().numpy(),
    )
