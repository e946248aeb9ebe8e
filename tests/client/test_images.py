import io
import random

import pytest
from PIL import Image

from perdure.core.errors import TooLarge
from perdure.core.images import MAX_BYTES, MAX_SOURCE_BYTES, InvalidImage, normalise


def encoded(image, format, **options):
    buffer = io.BytesIO()
    image.save(buffer, format, **options)
    return buffer.getvalue()


def opened(normal):
    return Image.open(io.BytesIO(normal.data))


@pytest.mark.parametrize("format", ["PNG", "JPEG", "WEBP", "GIF"])
def test_an_image_that_fits_keeps_its_bytes(format):
    data = encoded(Image.new("RGB", (30, 20), "red"), format)
    assert normalise(data) == (data, f"image/{format.lower()}", 30, 20)


def test_a_wide_screenshot_is_scaled_down_and_stays_a_png_with_its_transparency():
    normal = normalise(encoded(Image.new("RGBA", (4096, 100), (0, 0, 255, 0)), "PNG"))
    assert normal[1:] == ("image/png", 2000, 49)
    assert opened(normal).getpixel((5, 5))[3] == 0


def test_a_photo_taken_sideways_is_turned_upright():
    exif = Image.Exif()
    exif[0x0112] = 6
    assert normalise(encoded(Image.new("RGB", (40, 20)), "JPEG", exif=exif))[1:] == ("image/jpeg", 20, 40)


def test_an_animation_becomes_its_first_frame():
    first, second = Image.new("RGB", (8, 8), "red"), Image.new("RGB", (8, 8), "blue")
    image = opened(normalise(encoded(first, "GIF", save_all=True, append_images=[second])))
    assert not image.is_animated
    assert image.getpixel((0, 0)) == (255, 0, 0)


def test_sixteen_bit_grey_keeps_its_brightness():
    assert opened(normalise(encoded(Image.new("I;16", (4, 4), 0x8000), "PNG"))).getpixel((0, 0)) == (128,) * 3


def test_a_png_that_is_too_heavy_becomes_a_jpeg():
    noise = Image.frombytes("RGB", (1250, 1250), random.Random(1).randbytes(1250 * 1250 * 3))
    normal = normalise(encoded(noise, "PNG", compress_level=0))
    assert normal.media_type == "image/jpeg"
    assert len(normal.data) <= MAX_BYTES


def test_what_is_no_image_or_too_large_is_refused_with_the_cause():
    whole = encoded(Image.effect_noise((64, 64), 50), "PNG")
    with pytest.raises(InvalidImage, match="not a PNG"):
        normalise(b"plain text")
    with pytest.raises(InvalidImage, match="damaged"):
        normalise(whole[: len(whole) // 2])
    with pytest.raises(TooLarge, match="20 MiB"):
        normalise(whole + bytes(MAX_SOURCE_BYTES))
    with pytest.raises(TooLarge, match="pixels"):
        normalise(encoded(Image.new("1", (9000, 9000)), "PNG"))
