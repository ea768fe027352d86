"""RandAugment's operations, as torchvision defines them, on many images at once.

Each one changes uint8 `images` (n, H, W, 3) in place. A `factor` (n, 1, 1, 1) of 1 changes nothing.

An image's result must not depend on its neighbours in the batch, even in the last bit. So every
sum is of whole numbers, and no inexact product is fused with an addition: a kernel may round
those differently in its vector body and in its tail.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor
from torchvision.transforms.v2.functional import affine, rotate


def warp_sources(size: int, level: float) -> Tensor:
    """Where each pixel comes from, counting from 1, with 0 for outside: (10, size²).

    The rows are shear x, shear y, translate x, translate y and rotate, each forwards and then
    backwards. They come from warping an image of pixel numbers. `level` is in [0, 1].
    """
    # In float64, which neither autocast nor a lower matmul precision touches.
    numbers = torch.arange(1, size * size + 1, dtype=torch.float64).view(1, size, size)
    shear = math.degrees(math.atan(0.3 * level))
    shift = int(150 / 331 * size * level)
    signs = (1, -1)
    warped = [
        *(affine(numbers, 0, [0, 0], 1, [sign * shear, 0], center=[0, 0]) for sign in signs),
        *(affine(numbers, 0, [0, 0], 1, [0, sign * shear], center=[0, 0]) for sign in signs),
        *(affine(numbers, 0, [sign * shift, 0], 1, [0, 0]) for sign in signs),
        *(affine(numbers, 0, [0, sign * shift], 1, [0, 0]) for sign in signs),
        *(rotate(numbers, sign * 30 * level) for sign in signs),
    ]
    return torch.cat(warped).flatten(1).long()


def warp(images: Tensor, sources: Tensor) -> None:
    """Move the pixels by one row of `warp_sources` per image."""
    pixels = images.flatten(1, 2)
    black_first = F.pad(pixels, (0, 0, 1, 0))
    torch.gather(black_first.mT, 2, sources[:, None].expand(-1, 3, -1), out=pixels.mT)


def brightness(images: Tensor, factor: Tensor) -> None:
    _store(images, images.float().mul_(factor))


def color(images: Tensor, factor: Tensor) -> None:
    values = images.float()
    _blend(images, values, _grey(values)[..., None], factor)


def contrast(images: Tensor, factor: Tensor) -> None:
    values = images.float()
    mean = _grey(values).mean((1, 2), dtype=torch.float64).float()
    _blend(images, values, mean.view(-1, 1, 1, 1), factor)


def sharpness(images: Tensor, factor: Tensor) -> None:
    """Blend with a 3×3 blur that weighs the centre 5 and the others 1. The border stays."""
    values = images.float()
    columns = (values[:, :-2] + values[:, 1:-1]).add_(values[:, 2:])
    box = (columns[:, :, :-2] + columns[:, :, 1:-1]).add_(columns[:, :, 2:])
    inner = values[:, 1:-1, 1:-1]
    _blend(images[:, 1:-1, 1:-1], inner, box.add_(inner, alpha=4).div_(13).round_(), factor)


def posterize(images: Tensor, bits: int) -> None:
    images &= 256 - (256 >> bits)


def solarize(images: Tensor, threshold: int) -> None:
    images ^= (images >= threshold).view(torch.uint8).mul_(255)


def autocontrast(images: Tensor) -> None:
    """Stretch each channel to the full range, unless it is constant."""
    low = images.amin(1, keepdim=True).amin(2, keepdim=True)
    span = images.amax(1, keepdim=True).amax(2, keepdim=True) - low
    constant = span == 0
    low.masked_fill_(constant, 0)
    step = (span * (1 / 255)).masked_fill_(constant, 1)
    # Repeated along a row, because broadcasting over three channels does not vectorize.
    along_row = (1, 1, images.shape[2], 1)
    _store(images, (images - low.repeat(along_row)).float().div_(step.repeat(along_row)))


def equalize(images: Tensor) -> None:
    """Flatten each channel's histogram, unless fewer than 255 pixels lie below its maximum."""
    channels = images.flatten(1, 2).mT
    levels = channels.long()
    counts = levels.new_zeros(len(images), 3, 256)
    counts.scatter_add_(2, levels, levels.new_ones(()).expand_as(levels))
    darker = counts.cumsum(2).sub_(counts)
    step = darker.masked_fill(counts == 0, 0).amax(2, keepdim=True) // 255
    table = darker.add_(step >> 1).floor_divide_(step.clamp(min=1)).clamp_(max=255)
    table = torch.where(step > 0, table, torch.arange(256, device=images.device))
    torch.gather(table.byte(), 2, levels, out=channels)


def _grey(values: Tensor) -> Tensor:
    red, green, blue = values.unbind(-1)
    return (red * 2989).add_(green, alpha=5870).add_(blue, alpha=1140).div_(10_000).floor_()


def _blend(images: Tensor, values: Tensor, other: Tensor, factor: Tensor) -> None:
    _store(images, values.mul_(factor).add_(other * (1 - factor)))


def _store(images: Tensor, values: Tensor) -> None:
    values.clamp_(0, 255)
    # A CPU converts float to uint8 three times faster by way of int16.
    images.copy_(values.short() if values.is_cpu else values)
