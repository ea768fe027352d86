"""From a file to an upright RGB image: the one rule for training and prediction."""

import warnings
from pathlib import Path
from typing import IO

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from gcp_train.errors import InputError

# The bytes decide among these, never the file's name.
FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP", "AVIF")
MAX_PIXELS = 150_000_000
MAX_SIDE = 65_500  # the most that JPEG holds
_OVERSIZED = f"above the limit of {MAX_PIXELS // 10**6} megapixels or {MAX_SIDE:,} pixels a side"

# Pillow warns from 89 megapixels on; MAX_PIXELS is the limit here.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


class UnreadableImage(InputError):
    def __init__(self, file: object, reason: str) -> None:
        super().__init__(file, reason)
        self.file, self.reason = file, reason

    def __str__(self) -> str:
        return f"Cannot read the image {self.file}: {self.reason}. Replace or remove it."


def read_image(file: Path | IO[bytes], at_least: int | None = None) -> Image.Image:
    """Decode `file` to 8-bit RGB, turned as its EXIF tag says and with white behind any alpha.

    With `at_least`, a large JPEG may come back smaller, but with no side below that.
    """
    try:
        with Image.open(file, formats=FORMATS) as image:
            if image.width * image.height > MAX_PIXELS or max(image.size) > MAX_SIDE:
                raise Image.DecompressionBombError
            if at_least:
                image.draft(None, (at_least, at_least))
            image.load()
            ImageOps.exif_transpose(image, in_place=True)
            return _rgb(image)
    except Image.DecompressionBombError as error:
        raise UnreadableImage(file, f"it is {_OVERSIZED}") from error
    except UnidentifiedImageError as error:
        raise UnreadableImage(file, f"it is not {', '.join(FORMATS)}") from error
    except Exception as error:  # Pillow's decoders raise many kinds on damaged files
        raise UnreadableImage(file, getattr(error, "strerror", None) or str(error)) from error


def is_image(path: Path) -> bool:
    """Whether the file's first bytes are an image's."""
    try:
        Image.open(path, formats=FORMATS).close()
    except UnidentifiedImageError:
        return False
    except Exception:  # a damaged image, which `read_image` will report
        pass
    return True


def _rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I;16") or (image.format, image.mode) == ("PPM", "I"):
        # Pillow's own conversion would clip at 255.
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    elif image.mode in ("I", "F"):
        raise ValueError("signed or 32-bit pixels have no fixed range; save it with 8 or 16 bits")
    elif image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")
