"""The whole classifier: backbone, 1×1 reduction, pooling and a linear layer."""

from collections import OrderedDict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from gcp_train.errors import InputError
from gcp_train.model import backbones
from gcp_train.model.feature_maps import drop_unused, feature_map, remove_last_stride
from gcp_train.model.pooling import CovariancePooling
from gcp_train.settings import heads


@dataclass(frozen=True)
class Architecture:
    """All that it takes to rebuild a network, apart from its weights."""

    backbone: str
    num_classes: int
    normalizer: str
    head_options: dict[str, Any]
    last_stride: int
    channels: int
    image_size: int


class Network(nn.Module):
    """Maps images (B, 3, S, S), normalized with `mean` and `std`, to logits (B, num_classes).

    `create_model` and `load_model` make one. Only a loaded one has `classes` and
    `validation_crop`.
    """

    classes: list[str]
    validation_crop: float

    def __init__(self, architecture: Architecture, weights: Path | None = None) -> None:
        super().__init__()
        config = backbones.pretrained_config(architecture.backbone)
        self.architecture = architecture
        self.image_size = architecture.image_size
        self.mean, self.std = tuple(config.mean), tuple(config.std)
        self.backbone, (width, *grid) = _backbone(architecture, weights)

        averages = architecture.normalizer == "gap"
        if grid == [1, 1] and not averages:
            raise InputError(
                f"{architecture.backbone} leaves one position of a {self.image_size} px image, "
                "and the covariance of one position is zero. Raise the image size, or set "
                "last_stride to 1."
            )
        channels = width if averages else architecture.channels
        self.reduction = nn.Identity() if averages else _reduction(width, channels)
        self.pooling = CovariancePooling(
            architecture.normalizer, channels=channels, **architecture.head_options
        )
        ramp = torch.arange(channels * grid[0] * grid[1]).view(1, channels, *grid).sin()
        with torch.no_grad():
            pooled = self.pooling.eval()(ramp)
        self.classifier = nn.Linear(pooled.shape[1], architecture.num_classes)
        self.train()

    def features(self, images: Tensor) -> Tensor:
        """The map (B, d, H, W) that enters the pooling."""
        return self.reduction(feature_map(self.backbone, images))

    def forward(self, images: Tensor) -> Tensor:
        pooled = self.pooling(self.features(images))
        with torch.autocast(pooled.device.type, enabled=False):
            return self.classifier(pooled.to(self.classifier.weight.dtype))


def create_model(
    backbone: str,
    *,
    num_classes: int,
    normalizer: str = "legendre",
    pretrained: bool = True,
    weights: Path | str | None = None,
    last_stride: int = 2,
    channels: int = 256,
    image_size: int | None = None,
    **head_options: Any,
) -> Network:
    """A network on any timm `backbone`, named NAME or NAME.WEIGHT_TAG, in training mode.

    The backbone starts from the local file `weights` if there is one, else from timm's weights,
    or from random ones if `pretrained` is false. `image_size` is the backbone's own by default.
    `head_options`, such as `degree`, go to the pooling.
    """
    config = backbones.pretrained_config(backbone)
    normalizer = heads.head_name(normalizer)
    architecture = Architecture(
        # With its tag, since timm's default tag may change.
        backbone=f"{config.architecture}.{config.tag}" if config.tag else backbone,
        num_classes=num_classes,
        normalizer=normalizer,
        head_options=heads.head_options(normalizer, head_options),
        last_stride=last_stride,
        channels=channels,
        image_size=config.input_size[-1] if image_size is None else image_size,
    )
    if weights is None and pretrained:
        weights = backbones.fetch_weights(backbone)
    return Network(architecture, None if weights is None else Path(weights).expanduser())


def check_model(backbone: str, *, num_classes: int, **arguments: Any) -> None:
    """Raise the InputError that `create_model` would, and leave torch's random state alone."""
    with torch.random.fork_rng(devices=[]):
        create_model(backbone, num_classes=min(num_classes, 2), **arguments)


@torch.enable_grad()
def _backbone(architecture: Architecture, weights: Path | None) -> tuple[nn.Module, torch.Size]:
    """The backbone, and the shape (C, H, W) of its feature map."""
    name, size = architecture.backbone, architecture.image_size
    backbone, mismatch = backbones.build(name, size, weights)
    backbone.eval()
    image = torch.zeros(1, 3, size, size)
    try:
        features = feature_map(backbone, image)
    except (RuntimeError, AssertionError) as error:
        raise backbones.size_error(name, size, error) from error
    drop_unused(backbone, features)
    if weights:
        mismatch.refuse(backbone, name, weights)
    if architecture.last_stride == 1:
        if not remove_last_stride(backbone, image):
            raise InputError(
                f"{name} cannot run its last stage at stride 1. Leave last_stride at 2."
            )
        features = feature_map(backbone, image)
    return backbone, features.shape[1:]


def _reduction(width: int, channels: int) -> nn.Sequential:
    return nn.Sequential(
        OrderedDict(
            convolution=nn.Conv2d(width, channels, kernel_size=1, bias=False),
            norm=nn.BatchNorm2d(channels),
            activation=nn.ReLU(inplace=True),
        )
    )
