"""From an RGB image to the square that the model sees."""

import numpy as np
import torch
from PIL import Image

from gcp_train.data.plan import centre_crops


def resized_crop(image: Image.Image, crop: np.ndarray, size: int) -> torch.Tensor:
    """Cut out `crop` (top, left, height, width, flip) as uint8 (3, size, size).

    The filter is antialiased bilinear, as in Pillow and torchvision.
    """
    top, left, height, width, flip = crop.tolist()
    image = image.crop((left, top, left + width, top + height))
    if flip:
        image = image.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
    pixels = torch.from_numpy(np.array(image))[None].permute(0, 3, 1, 2)
    return torch.nn.functional.interpolate(pixels, size, mode="bilinear", antialias=True)[0]


def validation_crop(image: Image.Image, size: int, share: float) -> torch.Tensor:
    """The central square with `share` of the shorter side, as uint8 (3, size, size)."""
    [crop] = centre_crops(np.array([image.height]), np.array([image.width]), share)
    return resized_crop(image, crop, size)
