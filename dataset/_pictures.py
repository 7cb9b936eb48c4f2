"""A picture file, however it was saved, as upright grey or colour values."""

from __future__ import annotations

import os
import warnings
from typing import IO

import numpy as np

from dataset._arrays import Array
from dataset._extras import needs

with needs("pillow", "Reading and writing pictures"):
    from PIL import Image as Image
    from PIL import ImageOps, UnidentifiedImageError

MAX_PIXELS = 120_000_000  # above a phone's largest photo


def open_picture(
    source: str | os.PathLike[str] | IO[bytes], longest_side: int | None = None
) -> Image.Image:
    """An "L" or "RGB" picture, shrunk to `longest_side`. Raises ValueError if it is unreadable."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", Image.DecompressionBombWarning)
            opened = Image.open(source)
        with opened:
            if opened.width * opened.height > MAX_PIXELS:
                raise ValueError(f"it has more than the limit of {MAX_PIXELS:,} pixels")
            if longest_side:
                opened.draft(None, (longest_side, longest_side))  # a JPEG decodes small, and fast
            picture = opaque(ImageOps.exif_transpose(opened) or opened)
    except UnidentifiedImageError:
        raise ValueError("it is not a picture that Pillow can read") from None
    except (OSError, SyntaxError, EOFError, Image.DecompressionBombError) as error:
        raise ValueError(getattr(error, "strerror", None) or str(error)) from None
    if longest_side:
        picture.thumbnail((longest_side, longest_side), Image.Resampling.BOX)
    return picture


def opaque(picture: Image.Image) -> Image.Image:
    """To "L" or "RGB". What is transparent becomes white or black, whichever the ink is not."""
    if picture.mode.startswith("I") or picture.mode == "F":  # convert() would clip, not scale
        values = np.asarray(picture, np.float64)
        top = 255 if values.max() <= 255 else 65535
        if picture.mode == "F" and values.max() <= 1:
            top = 1
        return Image.fromarray(np.rint(values.clip(0, top) * (255 / top)).astype(np.uint8))
    if picture.mode[-1] not in "Aa" and "transparency" not in picture.info:
        return picture.convert("L" if picture.mode in ("1", "L") else "RGB")
    picture = picture.convert("RGBA")
    grey, alpha = np.asarray(picture.convert("L")), np.asarray(picture.getchannel("A"))
    seen = grey[alpha > alpha.max() // 2]
    is_sheet = seen.size > grey.size / 2  # mostly opaque: then match its paper instead
    light = seen.size > 0 and np.median(seen) > 127
    backdrop = Image.new("RGBA", picture.size, "white" if light == is_sheet else "black")
    return Image.alpha_composite(backdrop, picture).convert("RGB")


def read_grey(source: str | os.PathLike[str] | IO[bytes]) -> Array:
    return np.asarray(open_picture(source).convert("L"))
