import io
import struct
import zlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from gcp_train.data.images import UnreadableImage, read_image
from gcp_train.data.patches import read_photograph

CAT = read_photograph("cat").crop((140, 80, 204, 128))
RGB, GREY = np.asarray(CAT), np.asarray(CAT.convert("L"))
GREY_AS_RGB = np.stack([GREY] * 3, axis=-1)
DEEP = GREY.astype(np.uint16) * 257


def saved(image, kind, **options):
    stream = io.BytesIO()
    image.save(stream, kind, **options)
    return io.BytesIO(stream.getvalue())


@pytest.mark.parametrize(
    ("image", "kind", "expected", "tolerance"),
    [
        (CAT, "PNG", RGB, 0),
        (CAT, "BMP", RGB, 0),
        (CAT, "WEBP", RGB, 5),
        (CAT.convert("L"), "JPEG", GREY_AS_RGB, 4),
        (CAT.convert("CMYK"), "JPEG", RGB, 5),
        (CAT.convert("CMYK"), "TIFF", RGB, 0),
        (CAT.quantize(), "PNG", RGB, 3),
        (CAT.quantize(), "GIF", RGB, 3),
        (CAT.convert("RGBA"), "PNG", RGB, 0),
        (CAT.convert("LA"), "PNG", GREY_AS_RGB, 0),
        (Image.fromarray(DEEP), "PNG", GREY_AS_RGB, 0),
        (Image.fromarray(DEEP), "PPM", GREY_AS_RGB, 0),
        (Image.fromarray(DEEP.astype(">u2")), "TIFF", GREY_AS_RGB, 0),
    ],
)
def test_every_mode_gives_the_picture_in_rgb(image, kind, expected, tolerance):
    pixels = np.asarray(read_image(saved(image, kind)))
    assert pixels.shape == expected.shape
    assert np.abs(pixels.astype(int) - expected).mean() <= tolerance


def test_what_is_transparent_is_white_whatever_colour_hides_there():
    rgba = Image.fromarray(np.array([[[200, 0, 0, 0], [0, 0, 0, 128], [9, 8, 7, 255]]], np.uint8))
    assert np.asarray(read_image(saved(rgba, "PNG"))).tolist() == [
        [[255] * 3, [127] * 3, [9, 8, 7]]
    ]
    palette = saved(Image.new("P", (1, 1)), "PNG", transparency=0)
    assert read_image(palette).getpixel((0, 0)) == (255, 255, 255)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF"])
@pytest.mark.parametrize(
    ("tag", "stored"),
    [
        (2, RGB[:, ::-1]),
        (3, RGB[::-1, ::-1]),
        (5, RGB.swapaxes(0, 1)),
        (6, np.rot90(RGB)),
        (8, np.rot90(RGB, -1)),
    ],
)
def test_exif_orientation_is_applied_once(tag, stored, kind):
    exif = Image.Exif()
    exif[0x0112] = tag
    upright = np.asarray(read_image(saved(Image.fromarray(stored), kind, exif=exif)))
    assert np.abs(upright.astype(int) - RGB).mean() < 5


@pytest.mark.filterwarnings("ignore:Corrupt EXIF")
@pytest.mark.parametrize("exif", [b"Exif\0\0junk", b"Exif\0\0II*\0\xff\xff\xff\x7f"])
def test_a_damaged_exif_block_does_not_cost_the_image(exif):
    assert read_image(saved(CAT, "JPEG", exif=exif)).size == CAT.size


@pytest.mark.filterwarnings("ignore:Image size")
@pytest.mark.parametrize("size", [(13_000, 12_000), (40_000, 40_000), (70_000, 2)])
def test_an_oversized_image_is_refused_by_its_header(size):
    png = bytearray(saved(CAT, "PNG").getvalue())
    png[16:24] = struct.pack(">II", *size)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    with pytest.raises(UnreadableImage, match="150 megapixels or 65,500 pixels"):
        read_image(io.BytesIO(png))


def test_the_error_names_the_file_and_the_cause(tmp_path):
    (tmp_path / "page.jpg").write_text("<html>404</html>")
    (tmp_path / "half.jpg").write_bytes(saved(CAT, "JPEG").getvalue()[:900])
    Image.new("F", (4, 4)).save(tmp_path / "depth.tif")
    causes = {
        "page.jpg": "not JPEG",
        "half.jpg": "truncated",
        "depth.tif": "no fixed range",
        "gone.jpg": "No such file",
    }
    for name, cause in causes.items():
        with pytest.raises(UnreadableImage, match=f"{name}: .*{cause}"):
            read_image(tmp_path / name)


@pytest.mark.filterwarnings("ignore::UserWarning")
@settings(derandomize=True, deadline=None, max_examples=100)
@given(st.sampled_from(["JPEG", "PNG", "WEBP"]), st.integers(0, 600), st.binary(max_size=8))
def test_damage_gives_an_image_or_the_one_error(kind, place, junk):
    data = bytearray(saved(CAT, kind).getvalue())
    data[place : place + 4] = junk
    try:
        assert read_image(io.BytesIO(data)).mode == "RGB"
    except UnreadableImage as error:
        assert error.reason
