"""RandAugment on a batch, with each image its own operations."""

from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from gcp_train.data import operations

WARPS = ("shear_x", "shear_y", "translate_x", "translate_y", "rotate")
BLENDS = ("brightness", "color", "contrast", "sharpness")
NAMES = (*WARPS, *BLENDS, "posterize", "solarize", "autocontrast", "equalize", "identity")

# A choice is 2·(place in NAMES) + (1 for a negative magnitude).
CHOICES = 2 * len(NAMES)

# Where each group of choices begins. All the warps are one group, since one gather does them.
_GROUPS = [0, *range(2 * len(WARPS), CHOICES, 2)]


class RandAugment:
    """torchvision's 14 operations at a `magnitude` out of 30.

    Each round sorts the batch by choice, so that every operation runs once, on a slice. The host
    knows the choices, so it never has to ask the device for the size of a slice.
    """

    def __init__(self, magnitude: int, device: torch.device) -> None:
        self.level = magnitude / 30
        self.bits = round(8 - 4 * self.level)
        self.threshold = int((255 * torch.linspace(1, 0, 31)[magnitude]).ceil())
        factors = [1 + 0.9 * self.level, 1 - 0.9 * self.level] * len(NAMES)
        self.factors = torch.tensor(factors, device=device).view(-1, 1, 1, 1)
        self.sources = torch.empty(0, 0)
        self.device = device

    def __call__(self, images: Tensor, choices: np.ndarray) -> Tensor:
        """A copy of uint8 `images` (B, S, S, 3) after their `choices` (B, rounds), in order."""
        size = images.shape[1]
        if self.sources.shape[1] != size * size:
            self.sources = operations.warp_sources(size, self.level).to(self.device)

        # Row r of `moves` takes the batch from the order of round r − 1 to that of round r.
        orders = np.argsort(choices.T, axis=1, kind="stable")
        chosen = np.take_along_axis(choices.T, orders, axis=1)
        places = np.argsort(orders, axis=1)
        moves = [orders[0], *np.take_along_axis(places[:-1], orders[1:], axis=1), places[-1]]
        sent = self._send(np.stack([*moves, *chosen]))

        for on_host, move, on_device in zip(chosen, sent, sent[len(moves) :], strict=False):
            images = images.index_select(0, move)
            self._apply(images, on_device, np.searchsorted(on_host, _GROUPS).tolist())
        return images.index_select(0, sent[len(moves) - 1])

    def _apply(self, images: Tensor, chosen: Tensor, starts: list[int]) -> None:
        """One round, in place, on images that are sorted by choice."""
        factors = self.factors.index_select(0, chosen)
        for group, (start, stop) in zip(_GROUPS, pairwise(starts), strict=False):
            if start == stop:
                continue
            name, part = NAMES[group // 2], images[start:stop]
            if name in WARPS:
                operations.warp(part, self.sources.index_select(0, chosen[start:stop]))
            elif name in BLENDS:
                getattr(operations, name)(part, factors[start:stop])
            elif name == "posterize":
                operations.posterize(part, self.bits)
            elif name == "solarize":
                operations.solarize(part, self.threshold)
            else:
                getattr(operations, name)(part)

    def _send(self, indices: np.ndarray) -> Tensor:
        on_host = torch.from_numpy(indices)
        # A copy from pageable memory may wait for the GPU's queue to drain.
        if self.device.type == "cuda":
            on_host = on_host.pin_memory()
        return on_host.to(self.device, non_blocking=True)
