"""From a loader's uint8 batch to the model's inputs and targets, on the device."""

import math
import zlib
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from gcp_train.data.randaugment import CHOICES, RandAugment
from gcp_train.settings.schema import AugmentSettings


class Augmenter:
    """RandAugment, then Mixup or CutMix, label smoothing and normalization.

    Every draw depends only on the seed, the step and the sample's place in the global batch, so a
    batch gives the same bits however it is split over ranks. Nothing waits for the device.
    """

    def __init__(
        self,
        settings: AugmentSettings,
        *,
        num_classes: int,
        mean: Sequence[float],
        std: Sequence[float],
        device: torch.device | str,
    ) -> None:
        self.settings = settings
        self.num_classes = num_classes
        self.device = torch.device(device)
        self.randaugment = RandAugment(settings.magnitude, self.device)
        alphas = {_mixup: settings.mixup, _cutmix: settings.cutmix}
        self.mixers = [(mix, alpha) for mix, alpha in alphas.items() if alpha > 0]
        self.mean_and_std = 255 * torch.tensor([mean, std], device=self.device)

    def __call__(
        self, images: Tensor, labels: Tensor, *, seed: int, step: int, first: int, batch_size: int
    ) -> tuple[Tensor, Tensor]:
        """Inputs (B, 3, S, S) and class probabilities (B, num_classes), both float32.

        The uint8 `images` (B, 3, S, S) are samples `first` to `first + B` of a global batch of
        `batch_size`. Mixing pairs the samples 2i and 2i + 1, so it needs an even `first` and B.
        """
        if self.mixers and (first % 2 or len(images) % 2):
            raise ValueError(f"Mixing needs whole pairs, not {len(images)} samples from {first}.")
        pixels = self._pixels(images)
        if rounds := self.settings.operations:
            choices = _generator("randaugment", seed, step).integers(
                CHOICES, size=(batch_size, rounds)
            )
            pixels = self.randaugment(pixels, choices[first : first + len(images)])
        values, targets = pixels.float(), self._targets(labels)
        if self.mixers:
            generator = _generator("mix", seed, step)
            mix, alpha = self.mixers[generator.integers(len(self.mixers))]
            share = mix(values.unflatten(0, (-1, 2)), generator.beta(alpha, alpha), generator)
            pairs = targets.unflatten(0, (-1, 2))
            targets = pairs.flip(1).mul_(share).add_(pairs.mul_(1 - share)).flatten(0, 1)
        return self._normalize(values), targets

    def normalize(self, images: Tensor) -> Tensor:
        """Float32 inputs for uint8 `images` (B, 3, H, W), with no augmentation."""
        return self._normalize(self._pixels(images).float())

    def _pixels(self, images: Tensor) -> Tensor:
        if images.dtype != torch.uint8:
            raise TypeError(f"Expected uint8 images, not {images.dtype}.")
        return images.to(self.device, non_blocking=True).permute(0, 2, 3, 1).contiguous()

    def _normalize(self, values: Tensor) -> Tensor:
        # Repeated along a row, because broadcasting over three channels does not vectorize.
        mean, std = self.mean_and_std[:, None].repeat(1, values.shape[2], 1)
        return values.sub_(mean).div_(std).permute(0, 3, 1, 2)

    def _targets(self, labels: Tensor) -> Tensor:
        smoothing = self.settings.label_smoothing
        rest = smoothing / self.num_classes
        targets = torch.full((len(labels), self.num_classes), rest, device=self.device)
        labels = labels.to(self.device, torch.int64, non_blocking=True)
        return targets.scatter_(1, labels[:, None], 1 - smoothing + rest)


def _generator(purpose: str, seed: int, step: int) -> np.random.Generator:
    """A stream of its own for each purpose, so that turning one off leaves the others alone."""
    return np.random.default_rng([zlib.crc32(purpose.encode()), seed, step])


def _mixup(pairs: Tensor, share: float, _: np.random.Generator) -> float:
    """Blend `share` of each image into its partner, in place; return the share that was used."""
    # With 16 bits of share and 8 of pixel, float32 is exact, however a kernel rounds.
    share = round(share * 2**16) / 2**16
    left, right = pairs.unbind(1)
    difference = right - left
    left.add_(difference, alpha=share)
    right.sub_(difference, alpha=share)
    return share


def _cutmix(pairs: Tensor, share: float, generator: np.random.Generator) -> float:
    """Swap a box of area `share` between partners, in place; return the share inside the image."""
    height, width = pairs.shape[2:4]
    box = pairs[:, :, _span(height, share, generator), _span(width, share, generator)]
    box.copy_(box.flip(1))
    return box.shape[2] * box.shape[3] / (height * width)


def _span(size: int, share: float, generator: np.random.Generator) -> slice:
    centre, half = int(generator.integers(size)), int(size * math.sqrt(share) / 2)
    return slice(max(centre - half, 0), centre + half)
