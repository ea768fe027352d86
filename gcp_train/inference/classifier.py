"""A saved model at work on a device."""

from pathlib import Path

import torch
from torch import Tensor

from gcp_train.data.augment import Augmenter
from gcp_train.model.saved import load_model
from gcp_train.settings.schema import AugmentSettings
from gcp_train.training import hardware


class Classifier:
    """Maps uint8 crops (B, 3, S, S) to logits in float32, as a run's last validation did."""

    def __init__(self, run: Path, device: torch.device) -> None:
        if device.type == "cpu":
            hardware.keep_freed_memory()
        network = load_model(run)
        self.network = network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.classes, self.image_size, self.device = network.classes, network.image_size, device
        self.cropping = AugmentSettings(validation_crop=network.validation_crop)
        pixels = 1 << 23 if device.type == "cuda" else 1 << 21
        self.batch_size = max(1, pixels // self.image_size**2)
        self._normalize = Augmenter(
            self.cropping,
            num_classes=len(self.classes),
            mean=network.mean,
            std=network.std,
            device=device,
        ).normalize

    @torch.inference_mode()
    def __call__(self, images: Tensor) -> Tensor:
        with hardware.true_float32():
            return self.network(self._normalize(images))
