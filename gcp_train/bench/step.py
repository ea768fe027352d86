"""Times the trainer's own step: beside average pooling, part by part, and beside a plain script."""

import itertools
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import torch
import torch.distributed as dist
from torch import Tensor

from gcp_train.bench.images import write_sample
from gcp_train.bench.plain_script import train_epoch
from gcp_train.bench.timing import Work, median_seconds
from gcp_train.data.dataset import Dataset, open_dataset
from gcp_train.data.loading import open_loader
from gcp_train.data.prepare import prepare
from gcp_train.errors import InputError
from gcp_train.model.feature_maps import feature_map
from gcp_train.model.network import create_model
from gcp_train.settings.schema import Settings
from gcp_train.training import hardware
from gcp_train.training.group import join
from gcp_train.training.learner import Learner
from gcp_train.training.place import Place
from gcp_train.training.run import architecture, check_batch

BASELINE = "plain script"


class StepBench:
    """The weights are random, which takes as long as any others."""

    def __init__(self, settings: Settings, classes: int, place: Place, rounds: int) -> None:
        check_batch(settings)
        self._settings, self._classes, self._place, self._rounds = settings, classes, place, rounds
        self.device = hardware.set_up(settings, place)
        self.group = join(place, self.device)
        self.learner = self._learner(settings)
        count, size = settings.batch_size // place.ranks, settings.image_size
        pixels = torch.randint(256, (count, size, size, 3), dtype=torch.uint8)
        self._images = pixels.permute(0, 3, 1, 2).to(self.device)
        self._labels = torch.randint(classes, (count,), device=self.device)

    @property
    def gradient_bytes(self) -> int:
        """What the ranks reduce in each step."""
        return sum(parameter.nbytes for parameter in self.learner.network.parameters())

    def steps(self) -> dict[str, float]:
        """Seconds from a batch on the device to updated weights, with `gap` and with the head."""
        learners = {
            "gap": self._learner(self._settings.model_copy(update={"normalizer": "gap"})),
            self._settings.normalizer: self.learner,
        }
        batch = self._images, self._labels, 0, self._settings.lr
        return self._time({name: partial(each.step, *batch) for name, each in learners.items()})

    def parts(self) -> dict[str, float]:
        """Seconds for each part of the step on its own. Layers go forward and backward."""
        learner, network = self.learner, self.learner.network
        learner.step(self._images, self._labels, 0, 0)  # sets up the loss scale, if there is one
        works: dict[str, Work] = {}
        if self.device.type == "cuda":
            pinned = self._images.cpu().pin_memory()
            works["copy to the GPU"] = partial(pinned.to, self.device, non_blocking=True)
        draws = itertools.count()
        place = {"seed": 0, "first": 0, "batch_size": len(self._images)}
        works["augmentation"] = lambda: learner.augment(
            self._images, self._labels, step=next(draws), **place
        )
        layers: dict[str, Callable[[Tensor], Tensor]] = {
            "backbone": partial(feature_map, network.backbone),
            "reduction": network.reduction,
            "pooling": network.pooling,
            "classifier": network.classify,
        }
        inputs = learner.augment.normalize(self._images)
        for name, layer in layers.items():
            works[name] = partial(self._pass, layer, inputs)
            inputs = self._pass(layer, inputs).detach().requires_grad_()
        parameters = list(network.parameters())
        gradients = [torch.randn_like(parameter) for parameter in parameters]

        def update() -> None:
            for parameter, gradient in zip(parameters, gradients, strict=True):
                parameter.grad = gradient
            learner.optimizer.step(0)

        works["optimizer"] = update
        if self.group.ranks > 1:
            flat = torch.zeros(self.gradient_bytes // 4, device=self.device)
            works["all-reduce"] = partial(dist.all_reduce, flat)
        return self._time(works)

    def training(self, data: Path | None, steps: int) -> dict[str, float]:
        """Images per second from files to updated weights, over epochs of `steps` batches."""
        settings = self._settings
        # In a process of its own, which has none of our settings for torch and the allocator.
        process = ProcessPoolExecutor(1, get_context("spawn"))
        with tempfile.TemporaryDirectory() as scratch, process:
            folder = Path(scratch, "images")
            count = write_sample(data, steps * settings.batch_size, settings.batch_size, folder)
            script = folder / "train", settings, self._classes, self.device, self.learner.dtype

            def baseline() -> None:
                if error := process.submit(train_epoch, *script).exception():
                    raise InputError(
                        f"The plain script cannot train {settings.backbone}: {error}. Choose a "
                        "convolutional backbone, or --only step."
                    )

            epochs = {
                BASELINE: baseline,
                "gcp-train, image folders": self._epoch(open_dataset(folder)),
                "gcp-train, prepared": self._epoch(prepare(folder, Path(scratch, "prepared"))),
            }
            seconds = median_seconds(epochs, self.device, self._rounds, warmups=1)
        return {name: count / each for name, each in seconds.items()}

    def _epoch(self, dataset: Dataset) -> Work:
        settings = self._settings
        workers = hardware.loader_workers(settings, self._place, self.device)
        loader = open_loader(dataset, settings.augment, self.device, workers)
        sizes = {"image_size": settings.image_size, "batch_size": settings.batch_size}

        def epoch() -> None:
            for step, (images, labels) in enumerate(loader.training(seed=0, epoch=0, **sizes)):
                self.learner.step(images, labels, step, settings.lr)

        return epoch

    def _learner(self, settings: Settings) -> Learner:
        network = create_model(
            **architecture(settings), num_classes=self._classes, pretrained=False
        )
        learner = Learner(network, settings, self.group)
        learner.begin_epoch(0)
        return learner

    def _pass(self, layer: Callable[[Tensor], Tensor], inputs: Tensor) -> Tensor:
        with self.learner.autocast():
            outputs = layer(inputs)
        leaves = [t for t in (inputs, *self.learner.network.parameters()) if t.requires_grad]
        torch.autograd.grad(outputs, leaves, outputs.detach(), allow_unused=True)
        return outputs

    def _time(self, works: dict[str, Work]) -> dict[str, float]:
        # A CUDA graph is recorded on the third call.
        warmups = 3 if self.device.type == "cuda" else 1
        return median_seconds(works, self.device, self._rounds, warmups)
