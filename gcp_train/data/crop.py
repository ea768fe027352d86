"""From an RGB image to the square that the model sees."""

import numpy as np
import torch
from PIL import Image

from gcp_train.data.plan import centre_crops


def resized_crop(image: Image.Image, crop: np.ndarray, size: int) -> np.ndarray:
    """Cut out `crop` (top, left, height, width, flip) as uint8 (size, size, 3).

    The filter is antialiased bilinear, as in Pillow and torchvision.
    """
    top, left, height, width, flip = crop.tolist()
    image = image.crop((left, top, left + width, top + height))
    if flip:
        image = image.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
    # The views are NumPy's, since each call into torch hands the GIL to another thread.
    pixels = torch.from_numpy(np.array(image).reshape(1, height, width, 3).transpose(0, 3, 1, 2))
    resized = torch.nn.functional.interpolate(pixels, size, mode="bilinear", antialias=True)
    return resized.numpy()[0].transpose(1, 2, 0)


def validation_crop(image: Image.Image, size: int, share: float) -> torch.Tensor:
    """The central square with `share` of the shorter side, as uint8 (3, size, size)."""
    [crop] = centre_crops(np.array([image.height]), np.array([image.width]), share)
    return torch.from_numpy(resized_crop(image, crop, size)).permute(2, 0, 1)
