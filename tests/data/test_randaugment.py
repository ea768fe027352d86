import numpy as np
import pytest
import skimage.data
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torchvision.transforms import v2

from gcp_train.data.randaugment import CHOICES, NAMES, RandAugment

CPU = torch.device("cpu")

# These truncate a float that torchvision rounds in another order.
ROUNDED = {"brightness", "color", "contrast", "sharpness"}


def pictures(size):
    """Photographs, then what trips the histogram operations: (7, size, size, 3)."""
    astronaut, cat = skimage.data.astronaut(), skimage.data.chelsea()
    photos = [torch.tensor(photo[40 : 40 + size, 150 : 150 + size]) for photo in (astronaut, cat)]
    noise = torch.tensor(np.random.default_rng(0).integers(256, size=(size, size, 3))).byte()
    one_flat_channel = photos[0] // 3 + 20
    one_flat_channel[..., 1] = 77
    one_dark_pixel = torch.full_like(noise, 200)
    one_dark_pixel[3, 5] = 10
    flat = [torch.full_like(noise, level) for level in (0, 255)]
    return torch.stack([*photos, noise, one_flat_channel, one_dark_pixel, *flat])


def torchvision(images, choice, magnitude):
    """What torchvision's RandAugment does when it draws `choice`."""
    transform = v2.RandAugment(magnitude=magnitude)
    name = {key.lower(): key for key in transform._AUGMENTATION_SPACE}[
        NAMES[choice // 2].replace("_", "")
    ]
    magnitudes, signed = transform._AUGMENTATION_SPACE[name]
    table = magnitudes(31, *images.shape[1:3])
    amount = 0.0 if table is None else float(table[magnitude])
    amount = -amount if signed and choice % 2 else amount
    planar = images.permute(0, 3, 1, 2).contiguous()
    changed = transform._apply_image_or_video_transform(
        planar, name, amount, transform.interpolation, transform._fill
    )
    return changed.permute(0, 2, 3, 1)


def test_the_operations_are_torchvisions():
    theirs = {name.lower() for name in v2.RandAugment._AUGMENTATION_SPACE}
    assert sorted(name.replace("_", "") for name in NAMES) == sorted(theirs)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(("size", "magnitude"), [(128, 9), (37, 30), (64, 0), (50, 17)])
def test_each_operation_matches_torchvision(name, size, magnitude):
    images, augment = pictures(size), RandAugment(magnitude, CPU)
    for choice in (2 * NAMES.index(name), 2 * NAMES.index(name) + 1):
        ours = augment(images, np.full((len(images), 1), choice))
        error = (ours.int() - torchvision(images, choice, magnitude).int()).abs()
        if name in ROUNDED:
            assert error.max() <= 1
            assert error[:3].float().mean() < 0.05
        elif name in ("shear_x", "shear_y", "rotate"):
            # A source exactly between two pixels may fall either way.
            assert error.any(-1).float().mean() < 0.005
        else:
            assert error.max() == 0


@pytest.mark.parametrize("name", ["posterize", "solarize", "translate_x"])
def test_every_magnitude_matches_torchvision(name):
    images, choice = pictures(32), 2 * NAMES.index(name)
    for magnitude in range(31):
        ours = RandAugment(magnitude, CPU)(images, np.full((len(images), 1), choice))
        assert torch.equal(ours, torchvision(images, choice, magnitude)), magnitude


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.integers(0, 2**32), st.integers(1, 30), st.integers(1, 4), st.integers(16, 41))
def test_each_image_gets_its_own_operations_in_order(seed, batch, rounds, size):
    generator = np.random.default_rng(seed)
    images = torch.tensor(generator.integers(30, 220, size=(batch, size, size, 3))).byte()
    choices = generator.integers(CHOICES, size=(batch, rounds))
    augment = RandAugment(12, CPU)
    for image, own, together in zip(images, choices, augment(images, choices), strict=True):
        alone = image[None]
        for choice in own:
            alone = augment(alone, np.array([[choice]]))
        assert torch.equal(alone[0], together)


def test_the_image_size_may_change_between_batches():
    augment, choices = RandAugment(9, CPU), np.arange(7)[:, None]
    for size in (32, 48, 32):
        images = pictures(size)
        assert torch.equal(augment(images, choices), RandAugment(9, CPU)(images, choices))
