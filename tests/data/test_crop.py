"""Both resamplers against Pillow's."""

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from PIL import Image
from torchvision.transforms import CenterCrop, Resize

from gcp_train.data import crop, resample
from gcp_train.data.patches import read_photograph

PHOTOGRAPH = read_photograph("astronaut")
PIXELS = np.asarray(PHOTOGRAPH)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.integers(1, 500), st.integers(1, 500), st.integers(16, 300), st.booleans())
@example(1, 1, 16, False)
@example(500, 500, 16, True)
@example(64, 64, 64, False)
def test_both_resamplers_are_pillows_bilinear(height, width, size, flip):
    expected = Image.fromarray(PIXELS[7 : 7 + height, 9 : 9 + width])
    expected = np.asarray(expected.resize((size, size), Image.Resampling.BILINEAR), int)
    expected = expected[:, ::-1] if flip else expected

    by_torch = crop.resized_crop(PHOTOGRAPH, np.array([7, 9, height, width, flip]), size)
    assert np.abs(by_torch - expected).max() <= 2

    guarded = np.full((size + 2, size, 3), 77, np.uint8)
    source, target = PIXELS[7:, 9:].ctypes.data, guarded[1:].ctypes.data
    resample.resized_crop.ctypes(source, 3 * 512, height, width, flip, target, size)
    error = guarded[1:-1] - expected
    assert np.abs(error).max() <= 3 and np.abs(error).mean() < 0.6
    assert (guarded[[0, -1]] == 77).all()


@pytest.mark.parametrize("size", [(512, 512), (800, 512), (512, 700)])
def test_validation_is_the_usual_resize_and_centre_crop(size):
    # At these sizes, cropping before or after the resize samples the same grid.
    photograph = read_photograph("galaxies").crop((0, 0, *size))
    expected = np.asarray(CenterCrop(224)(Resize(256)(photograph)), int)
    ours = crop.validation_crop(photograph, 224, 0.875).permute(1, 2, 0).numpy()
    assert np.abs(ours - expected)[1:-1, 1:-1].max() <= 2
