"""The epoch plan: which samples a rank sees, in what order, and each one's crop and flip."""

from dataclasses import dataclass, replace

import numpy as np

from gcp_train.data.draws import child, uniform
from gcp_train.errors import InputError
from gcp_train.settings.schema import AugmentSettings

# As in torchvision's RandomResizedCrop.
ASPECT = 4 / 3
ATTEMPTS = 10


@dataclass(frozen=True)
class Plan:
    """One rank's pass over a split, in batches of `batch_size`."""

    samples: np.ndarray
    keys: np.ndarray | None
    """The seed of each sample's crop and flip, or None for centre crops."""
    batch_size: int
    augment: AugmentSettings

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, part: slice) -> "Plan":
        keys = None if self.keys is None else self.keys[part]
        return replace(self, samples=self.samples[part], keys=keys)

    def crops(self, heights: np.ndarray, widths: np.ndarray) -> np.ndarray:
        """Each sample's (top, left, height, width, flip), given the size of its image: (n, 5)."""
        if self.keys is None:
            return centre_crops(heights, widths, self.augment.validation_crop)
        return _random_crops(heights, widths, self.keys, self.augment)


def training_plan(
    samples: np.ndarray,
    augment: AugmentSettings,
    *,
    seed: int,
    epoch: int,
    batch_size: int,
    first_step: int = 0,
    rank: int = 0,
    ranks: int = 1,
) -> Plan:
    """The rank's share of each global batch of `batch_size`, from `first_step` on."""
    if batch_size % ranks:
        raise InputError(f"A batch of {batch_size} does not split evenly over {ranks} ranks.")
    # Sorting by the keys shuffles, and leaves the draws made from each key independent.
    keys = child(child(child(0, seed), epoch), np.arange(len(samples)))
    steps, share = len(samples) // batch_size, batch_size // ranks
    order = np.argsort(keys)[: steps * batch_size].reshape(steps, ranks, share)
    mine = order[first_step:, rank].ravel()
    return Plan(samples[mine], keys[mine], share, augment)


def validation_plan(
    samples: np.ndarray, augment: AugmentSettings, *, batch_size: int, rank: int = 0, ranks: int = 1
) -> Plan:
    """Each sample goes to exactly one rank: none is repeated to make the shares equal."""
    return Plan(np.array_split(samples, ranks)[rank], None, batch_size, augment)


def centre_crops(heights: np.ndarray, widths: np.ndarray, share: float) -> np.ndarray:
    """The central squares with `share` of the shorter side, as in `Plan.crops`."""
    sides = np.maximum(np.rint(share * np.minimum(heights, widths)), 1)
    crops = (heights - sides) // 2, (widths - sides) // 2, sides, sides, 0 * sides
    return np.stack(crops, axis=1).astype(np.int32)


def _random_crops(
    heights: np.ndarray, widths: np.ndarray, keys: np.ndarray, augment: AugmentSettings
) -> np.ndarray:
    draws = uniform(keys, 3 + 2 * ATTEMPTS)
    (down, across, coin), (size, shape) = draws[:3], draws[3:].reshape(2, ATTEMPTS, -1)
    area = (augment.crop_area + size * (1 - augment.crop_area)) * heights * widths
    aspect = ASPECT ** (2 * shape - 1)
    h, w = np.rint(np.sqrt(area / aspect)), np.rint(np.sqrt(area * aspect))
    fits = (h >= 1) & (h <= heights) & (w >= 1) & (w <= widths)
    # The first attempt that fits; failing that, the largest central crop of a permitted aspect.
    first = fits.argmax(axis=0), np.arange(len(keys))
    found = fits[first]
    h = np.where(found, h[first], np.minimum(heights, np.rint(widths * ASPECT)))
    w = np.where(found, w[first], np.minimum(widths, np.rint(heights * ASPECT)))
    top = np.where(found, down * (heights - h + 1), (heights - h) / 2)
    left = np.where(found, across * (widths - w + 1), (widths - w) / 2)
    return np.stack((top, left, h, w, (coin < 0.5) & augment.flip), axis=1).astype(np.int32)
