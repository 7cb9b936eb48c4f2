"""A picture file, however it was saved, as upright grey or colour values."""

from __future__ import annotations

import math
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from typing import IO, Union

import numpy as np

from dataset._arrays import Array
from dataset._extras import needs

with needs("pillow", "Reading and writing pictures"):
    from PIL import Image as Image
    from PIL import ImageDraw as ImageDraw
    from PIL import ImageFilter as ImageFilter
    from PIL import ImageTransform as ImageTransform
    from PIL import UnidentifiedImageError

MAX_PIXELS = 120_000_000  # above a phone's largest photo


Source = Union[str, "os.PathLike[str]", IO[bytes], Image.Image]
_TURNS = {  # by the EXIF tag for orientation
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


@contextmanager
def _opened(source: Source) -> Iterator[Image.Image]:
    """Any failure is a ValueError."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of a large size, or of damaged EXIF data
            with (
                nullcontext(source)
                if isinstance(source, Image.Image)
                else Image.open(source) as picture
            ):
                if picture.width * picture.height > MAX_PIXELS:
                    raise ValueError(f"it has more than the limit of {MAX_PIXELS:,} pixels")
                yield picture
    except UnidentifiedImageError:
        raise ValueError("it is not a picture that Pillow can read") from None
    except Exception as error:  # each of Pillow's decoders has its own
        raise ValueError(getattr(error, "strerror", None) or str(error)) from None


def size_of(source: Source) -> tuple[int, int] | None:
    with suppress(ValueError), _opened(source) as picture:
        return picture.size
    return None


def open_picture(source: Source, longest_side: int) -> tuple[Image.Image, tuple[int, int]]:
    """An upright "L" or "RGB" picture, shrunk to `longest_side`, and its full upright size."""
    with _opened(source) as picture:
        orientation, full_size = _orientation(picture), picture.size
        if picture is not source:
            picture.draft(None, (longest_side, longest_side))  # a JPEG decodes small, and fast
        picture = _opaque(_shrunk(picture, longest_side))
    picture = picture.transpose(_TURNS[orientation]) if orientation in _TURNS else picture
    return picture, full_size[::-1] if orientation in (5, 6, 7, 8) else full_size


def read_grey(source: Source, size: int | None = None) -> Array:
    """Upright uint8 pixels or, of a picture with more than 8 bits, its values as they are."""
    with _opened(source) as picture:
        orientation = _orientation(picture)
        picture = picture.transpose(_TURNS[orientation]) if orientation in _TURNS else picture
        grey = picture if _is_deep(picture) else _opaque(picture).convert("L")
        if size:
            scalable = Image.fromarray(np.asarray(grey, np.int32)) if "16" in grey.mode else grey
            grey = scalable.resize((size, size), Image.Resampling.BILINEAR)
        return np.asarray(grey)


def to_8_bits(values: Array, peak: float) -> Array:
    """16-bit files often hold 10 or 12 bits, so the brightest value decides the scale."""
    tops = (1, 255, 1023, 4095) if values.dtype.kind == "f" else (255, 1023, 4095)
    top = next((top for top in tops if peak <= top), 65535)
    return np.asarray(np.rint(values.clip(0, top) * (255 / top)), np.uint8)


def _orientation(picture: Image.Image) -> object:
    """Only this tag is read, so that a fault in another does no harm."""
    with suppress(Exception):
        return int(picture.getexif().get(0x0112, 1))
    return 1


def _is_deep(picture: Image.Image) -> bool:
    return picture.mode.startswith("I") or picture.mode == "F"


def _working_mode(picture: Image.Image) -> str:
    """The plainest of Pillow's modes that loses nothing of the picture."""
    if _is_deep(picture):
        return "F"
    if picture.mode[-1] in "Aa" or "transparency" in picture.info:
        return "RGBA"
    return "L" if picture.mode in ("1", "L") else "RGB"


def _shrunk(picture: Image.Image, longest_side: int) -> Image.Image:
    """A strip at a time, so that a huge picture is never converted whole."""
    factor = max(max(picture.size) // longest_side, 1)
    mode = _working_mode(picture)
    small = Image.new(mode, (math.ceil(picture.width / factor), math.ceil(picture.height / factor)))
    for top in range(0, picture.height, 128 * factor):
        strip = picture.crop((0, top, picture.width, min(top + 128 * factor, picture.height)))
        if mode == "F":
            strip = Image.fromarray(np.asarray(strip, np.float32))
        small.paste(strip.convert(mode).reduce(factor), (0, top // factor))
    small.thumbnail((longest_side, longest_side), Image.Resampling.BOX)
    return small


def _opaque(picture: Image.Image) -> Image.Image:
    """To "L" or "RGB". What is transparent becomes white or black, whichever the ink is not."""
    if _is_deep(picture):  # convert() would clip, not scale
        values = np.nan_to_num(np.asarray(picture))
        return Image.fromarray(to_8_bits(values, values.max()))
    picture = picture.convert(_working_mode(picture))
    if picture.mode != "RGBA":
        return picture
    grey, alpha = np.asarray(picture.convert("L")), np.asarray(picture.getchannel("A"))
    seen = grey[alpha > alpha.max() // 2]
    is_sheet = seen.size > grey.size / 2  # mostly opaque: then match its paper instead
    light = seen.size > 0 and np.median(seen) > 127
    backdrop = Image.new("RGBA", picture.size, "white" if light == is_sheet else "black")
    return Image.alpha_composite(backdrop, picture).convert("RGB")
