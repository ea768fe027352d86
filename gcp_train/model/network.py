"""The whole classifier: backbone, 1×1 reduction, pooling and a linear layer."""

from collections import OrderedDict
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from gcp_train.errors import InputError
from gcp_train.model import backbones, transfer
from gcp_train.model.feature_maps import feature_map
from gcp_train.model.pooling import CovariancePooling
from gcp_train.model.weights import Stored, WithoutDraws, read_weights, weights_file
from gcp_train.settings import heads

_RANGES = {
    "num_classes": (1, 1_000_000),
    "last_stride": (1, 2),
    "channels": (2, 2048),
    "image_size": (16, 2048),
}

# 16 GB of weights, and four times that with their gradients and AdamW's moments.
_MOST_CLASSIFIER_WEIGHTS = 4_000_000_000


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

    def __post_init__(self) -> None:
        for name, (low, high) in _RANGES.items():
            value = getattr(self, name)
            if not isinstance(value, Integral) or not low <= int(value) <= high:
                raise InputError(f"{name} is {value!r}. Give a whole number from {low} to {high}.")
            object.__setattr__(self, name, int(value))  # JSON refuses NumPy's integers.


class Network(nn.Module):
    """Maps images (B, 3, S, S), normalized with `mean` and `std`, to logits (B, num_classes).

    `create_model` and `load_model` make one. Only a loaded one has `classes` and
    `validation_crop`.
    """

    classes: list[str]
    validation_crop: float

    def __init__(
        self,
        architecture: Architecture,
        weights: Stored | None = None,
        classes: Sequence[str] | None = None,
        *,
        blank: bool = False,
    ) -> None:
        super().__init__()
        if weights:
            transfer.check_backbone(weights, architecture)
        config = backbones.pretrained_config(architecture.backbone)
        self.architecture = architecture
        self.image_size = architecture.image_size
        self.mean, self.std = tuple(config.mean), tuple(config.std)
        self.backbone, shape = backbones.create_backbone(
            architecture.backbone, self.image_size, architecture.last_stride, weights, blank=blank
        )
        _check_positions(architecture, shape, self.image_size)

        averages = architecture.normalizer == "gap"
        channels = shape[0] if averages else architecture.channels
        self.reduction = nn.Identity() if averages else _reduction(shape[0], channels)
        self.pooling = CovariancePooling(
            architecture.normalizer, channels=channels, **architecture.head_options
        )
        width = _pooled_width(self.pooling, (1, channels, *shape[1:]))
        if width * architecture.num_classes > _MOST_CLASSIFIER_WEIGHTS:
            raise InputError(
                f"The classifier would have {width:,} × {architecture.num_classes:,} weights; the "
                f"limit is {_MOST_CLASSIFIER_WEIGHTS:,}. Lower model.channels."
            )
        with WithoutDraws() if blank else nullcontext():
            self.classifier = nn.Linear(width, architecture.num_classes)
        self.origin = transfer.load_head(self, weights, classes) if weights else transfer.Origin()
        self.train()

    def features(self, images: Tensor) -> Tensor:
        """The map (B, d, H, W) that enters the pooling."""
        return self.reduction(feature_map(self.backbone, images))

    def forward(self, images: Tensor) -> Tensor:
        return self.classify(self.pooling(self.features(images)))

    def classify(self, pooled: Tensor) -> Tensor:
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
    classes: Sequence[str] | None = None,
    **head_options: Any,
) -> Network:
    """A network on any timm `backbone`, named NAME or NAME.WEIGHT_TAG, in training mode.

    It starts from `weights`, a local file or a run, if given; `origin` then says what was loaded.
    Else its backbone has timm's weights, or random ones if `pretrained` is false. With the names
    of the `classes`, a run's classifier is loaded only if it has the same. `image_size` is the
    backbone's own by default. `head_options`, such as `degree`, go to the pooling.
    """
    architecture = _architecture(
        backbone, num_classes, normalizer, last_stride, channels, image_size, **head_options
    )
    return Network(architecture, _weights(backbone, pretrained, weights), classes)


def check_model(
    backbone: str,
    *,
    pretrained: bool = True,
    weights: Path | str | None = None,
    classes: Sequence[str] | None = None,
    other_sizes: Iterable[int] = (),
    **arguments: Any,
) -> transfer.Origin:
    """Raise the InputError that `create_model` would, or a forward pass at any of `other_sizes`.

    It runs one image on the CPU, which is quicker than loading torch's meta kernels.
    """
    architecture = _architecture(backbone, **arguments)
    with torch.random.fork_rng(devices=[]):
        network = Network(
            architecture, _weights(backbone, pretrained, weights), classes, blank=True
        )
    for size in set(other_sizes) - {network.image_size}:
        try:
            features = backbones.probe(network.backbone.eval(), backbone, size)
        except InputError as error:
            raise InputError(
                f"{backbone}, built for {network.image_size} px, does not also run at {size} px. "
                "Train it at one size, without schedule.start_size."
            ) from error
        _check_positions(architecture, features.shape[1:], size)
    return network.origin


def _architecture(
    backbone: str,
    num_classes: int,
    normalizer: str = "legendre",
    last_stride: int = 2,
    channels: int = 256,
    image_size: int | None = None,
    **head_options: Any,
) -> Architecture:
    config = backbones.pretrained_config(backbone)
    return Architecture(
        # With its tag, since timm's default tag may change.
        backbone=f"{config.architecture}.{config.tag}" if config.tag else backbone,
        num_classes=num_classes,
        normalizer=heads.head_name(normalizer),
        head_options=heads.strict_head_options(normalizer, head_options),
        last_stride=last_stride,
        channels=channels,
        image_size=config.input_size[-1] if image_size is None else image_size,
    )


def _weights(backbone: str, pretrained: bool, weights: Path | str | None) -> Stored | None:
    if weights is not None:
        return read_weights(weights_file(weights))
    return read_weights(backbones.fetch_weights(backbone)) if pretrained else None


def _check_positions(architecture: Architecture, shape: torch.Size, image_size: int) -> None:
    if shape[1:] == (1, 1) and architecture.normalizer != "gap":
        raise InputError(
            f"{architecture.backbone} leaves one position of a {image_size} px image. Its "
            "covariance is zero, so nothing could be learnt. Raise the image size, or set "
            "model.last_stride to 1."
        )


@torch.no_grad()
def _pooled_width(pooling: nn.Module, shape: tuple[int, ...]) -> int:
    features = torch.rand(shape, generator=torch.Generator().manual_seed(0))
    return pooling.eval()(features).shape[1]


def _reduction(width: int, channels: int) -> nn.Sequential:
    return nn.Sequential(
        OrderedDict(
            convolution=nn.Conv2d(width, channels, kernel_size=1, bias=False),
            norm=nn.BatchNorm2d(channels),
            activation=nn.ReLU(inplace=True),
        )
    )
