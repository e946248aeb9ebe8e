"""Images as providers take them: upright, in a common format, and of a bounded size."""

import io
from typing import NamedTuple

from PIL import Image, ImageOps

from .errors import PerdureError, TooLarge

MAX_IMAGES = 20
"""In one message."""
MAX_SOURCE_BYTES = 20 * 1024 * 1024
MAX_SOURCE_PIXELS = 80_000_000
MAX_SIDE = 2000
"""Anthropic refuses a request with more than 20 images if one of them is larger."""
MAX_BYTES = 4 * 1024 * 1024

_FORMATS = ("PNG", "JPEG", "WEBP", "GIF")
_ORIENTATION = 0x0112


class InvalidImage(PerdureError):
    code = "INVALID_IMAGE"


class NormalImage(NamedTuple):
    data: bytes
    media_type: str
    width: int
    height: int


def normalise(data: bytes) -> NormalImage:
    """An image that already fits keeps its bytes. An animation becomes its first frame."""
    if len(data) > MAX_SOURCE_BYTES:
        raise TooLarge(f"the image is over the limit of {MAX_SOURCE_BYTES // 2**20} MiB")
    try:
        with Image.open(io.BytesIO(data), formats=_FORMATS) as image:
            if image.width * image.height > MAX_SOURCE_PIXELS:
                raise Image.DecompressionBombError
            image.load()
            if len(data) <= MAX_BYTES and _is_plain(image):
                return NormalImage(data, Image.MIME[image.format or ""], *image.size)
            return _encode(image)
    except Image.DecompressionBombError:
        raise TooLarge(f"the image is over the limit of {MAX_SOURCE_PIXELS:,} pixels") from None
    except Image.UnidentifiedImageError:
        raise InvalidImage("it is not a PNG, JPEG, WebP or GIF image") from None
    except (OSError, SyntaxError, ValueError) as error:
        raise InvalidImage(f"the image is damaged: {error}") from None


def _is_plain(image: Image.Image) -> bool:
    return (
        image.format in _FORMATS
        and image.mode in ("RGB", "RGBA", "L", "P")
        and max(image.size) <= MAX_SIDE
        and not getattr(image, "is_animated", False)
        and image.getexif().get(_ORIENTATION, 1) == 1
    )


def _encode(source: Image.Image) -> NormalImage:
    """PNG keeps the text of a screenshot sharp, so JPEG is only for photos and what would not fit."""
    image = ImageOps.exif_transpose(source)
    if image.mode.startswith("I;16"):
        image = image.point(lambda value: value * (1 / 256))
    image = image.convert("RGBA" if image.has_transparency_data else "RGB")
    image.thumbnail((MAX_SIDE, MAX_SIDE))
    if source.format in ("PNG", "GIF", "WEBP") and len(data := _save(image, "PNG")) <= MAX_BYTES:
        return NormalImage(data, "image/png", *image.size)
    opaque = Image.new("RGB", image.size, "white")
    opaque.paste(image, mask=image if image.mode == "RGBA" else None)
    quality = 85
    while len(data := _save(opaque, "JPEG", quality=quality)) > MAX_BYTES:
        quality -= 20
    return NormalImage(data, "image/jpeg", *image.size)


def _save(image: Image.Image, format: str, **options: int) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, format, **options)
    return buffer.getvalue()
