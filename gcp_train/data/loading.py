"""Batches on the device, from either kind of data, as the epoch plan says."""

from collections.abc import Generator, Iterator
from contextlib import closing
from typing import Protocol

import torch

from gcp_train.data.beton import Beton
from gcp_train.data.dataset import Dataset
from gcp_train.data.folder_loader import FolderLoader
from gcp_train.data.plan import Plan, training_plan, validation_plan
from gcp_train.data.samples import ImageFiles
from gcp_train.settings.schema import AugmentSettings

# Images, uint8 (B, 3, S, S) in channels-last layout, and labels, int64 (B,).
Batch = tuple[torch.Tensor, torch.Tensor]


class HostLoader(Protocol):
    def batches(self, plan: Plan, size: int) -> Generator[torch.Tensor, None, None]:
        """The plan's images, uint8 (B, S, S, 3). One for a GPU lasts until the next is taken."""


class Loader:
    def __init__(
        self, dataset: Dataset, augment: AugmentSettings, device: torch.device, workers: int
    ) -> None:
        self.dataset, self.augment, self.device = dataset, augment, device
        self._hosts: dict[int, HostLoader] = {}
        for images in dataset.train.images, dataset.validation.images:
            if id(images) not in self._hosts:
                self._hosts[id(images)] = _host_loader(images, max(workers, 1), device)

    def training(
        self,
        *,
        seed: int,
        epoch: int,
        image_size: int,
        batch_size: int,
        first_step: int = 0,
        rank: int = 0,
        ranks: int = 1,
    ) -> Generator[Batch, None, None]:
        """This rank's contiguous share of each global batch of `batch_size`."""
        split = self.dataset.train
        plan = training_plan(
            split.samples,
            self.augment,
            seed=seed,
            epoch=epoch,
            batch_size=batch_size,
            first_step=first_step,
            rank=rank,
            ranks=ranks,
        )
        return self._carry_out(plan, split.images, image_size)

    def validation(
        self, *, image_size: int, batch_size: int, rank: int = 0, ranks: int = 1
    ) -> Generator[Batch, None, None]:
        """This rank's images, which may be none, in batches of up to `batch_size`."""
        split = self.dataset.validation
        plan = validation_plan(
            split.samples, self.augment, batch_size=batch_size, rank=rank, ranks=ranks
        )
        return self._carry_out(plan, split.images, image_size)

    def _carry_out(
        self, plan: Plan, images: ImageFiles | Beton, size: int
    ) -> Generator[Batch, None, None]:
        if not len(plan):
            return
        labels = torch.from_numpy(images.labels[plan.samples]).to(self.device)
        with closing(self._hosts[id(images)].batches(plan, size)) as on_host:
            pixels = _copied(on_host, self.device) if self.device.type == "cuda" else on_host
            with closing(pixels):
                for start, batch in zip(range(0, len(plan), plan.batch_size), pixels, strict=True):
                    yield batch.permute(0, 3, 1, 2), labels[start : start + len(batch)].clone()


def open_loader(
    dataset: Dataset, augment: AugmentSettings, device: torch.device, workers: int
) -> Loader:
    """A loader that decodes on `workers` threads, at least one."""
    return Loader(dataset, augment, device, workers)


def _host_loader(images: ImageFiles | Beton, workers: int, device: torch.device) -> HostLoader:
    if isinstance(images, ImageFiles):
        return FolderLoader(images, workers, for_gpu=device.type == "cuda")
    from gcp_train.data.ffcv_loader import FfcvLoader  # image folders work without FFCV

    return FfcvLoader(images, workers, for_gpu=device.type == "cuda")


def _copied(
    batches: Iterator[torch.Tensor], device: torch.device
) -> Generator[torch.Tensor, None, None]:
    """Copy each pinned batch on a stream of its own, while the GPU works on the one before."""
    stream = torch.cuda.Stream(device)
    ready = None
    try:
        for batch in batches:
            with torch.cuda.stream(stream):
                arriving = batch.to(device, non_blocking=True)
            arriving.record_stream(torch.cuda.current_stream(device))
            if ready is not None:
                yield ready
            # Waits for the copy alone, not for the step; its source is reused after this.
            stream.synchronize()
            ready = arriving
        if ready is not None:
            yield ready
    finally:
        stream.synchronize()
