"""The baseline for whole training: the script that a careful user would write.

ImageFolder with PIL's RandAugment in worker processes, a timm backbone in bf16 and channels-last,
a plain Newton-Schulz head in float32, and AdamW as it comes. It does the work of our defaults.
"""

from functools import cache
from pathlib import Path

import timm
import torch
from torch import nn
from torch.utils.data import DataLoader
from torchvision import datasets, transforms
from torchvision.transforms import v2

from gcp_train.bench.references import PlainPooling, newton_schulz
from gcp_train.settings.schema import Settings
from gcp_train.training.place import available_cores


def train_epoch(
    folder: Path, settings: Settings, classes: int, device: torch.device, dtype: torch.dtype
) -> None:
    """One pass over `folder`. The first call sets everything up."""
    loader, model, optimizer = _set_up(folder, settings, classes, device)
    mix = v2.RandomChoice(
        [v2.MixUp(alpha=0.2, num_classes=classes), v2.CutMix(alpha=1.0, num_classes=classes)]
    )
    for images, labels in loader:
        images = images.to(device, non_blocking=True, memory_format=torch.channels_last)
        images, targets = mix(images, labels.to(device, non_blocking=True))
        with torch.autocast(device.type, dtype, enabled=dtype != torch.float32):
            loss = nn.functional.cross_entropy(model(images), targets)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    loss.item()  # waits for the device


@cache
def _set_up(
    folder: Path, settings: Settings, classes: int, device: torch.device
) -> tuple[DataLoader, nn.Module, torch.optim.Optimizer]:
    torch.backends.cudnn.benchmark = True
    transform = transforms.Compose(
        [
            transforms.RandomResizedCrop(settings.image_size),
            transforms.RandomHorizontalFlip(),
            transforms.RandAugment(),
            transforms.ToTensor(),
            transforms.Normalize(timm.data.IMAGENET_DEFAULT_MEAN, timm.data.IMAGENET_DEFAULT_STD),
        ]
    )
    loader = DataLoader(
        datasets.ImageFolder(folder, transform),
        settings.batch_size,
        shuffle=True,
        drop_last=True,
        num_workers=available_cores(),
        persistent_workers=True,
        multiprocessing_context="fork",
        pin_memory=device.type == "cuda",
    )
    backbone = timm.create_model(settings.backbone, num_classes=0, global_pool="")
    shape = backbone(torch.zeros(2, 3, settings.image_size, settings.image_size)).shape
    channels = settings.model.channels
    model = nn.Sequential(
        backbone,
        nn.Conv2d(shape[1], channels, kernel_size=1, bias=False),
        nn.BatchNorm2d(channels),
        nn.ReLU(inplace=True),
        PlainPooling(newton_schulz),
        nn.Linear(channels * (channels + 1) // 2, classes),
    ).to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    return loader, model, torch.optim.AdamW(model.parameters(), settings.lr)
