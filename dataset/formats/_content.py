"""What every form's reader gives back, and the conversions that they share."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from dataset._arrays import Array, as_nchw, class_indices
from dataset.mnist import MAX_BYTES

Pair = tuple[Array, Array]


class NotData(ValueError):
    """A sound file that holds something else. In a folder it is passed over."""


class Piece(NamedTuple):
    """Images, labels or both. `part` is "train" or "test" if the content itself says which."""

    images: Array | None
    labels: Array | None
    part: str | None = None


def require_within_limit(size: int) -> None:
    if size > MAX_BYTES:
        raise ValueError(f"it holds more than the limit of {MAX_BYTES:,} bytes. Split it up")


def as_images(values: Array) -> Array:
    """uint8 (N, H, W), from grey images in any layout, from 0 to 255 or on [0, 1]."""
    try:
        images = as_nchw(values)
    except ValueError:
        raise NotData(f"an array of shape {values.shape} is not a set of images") from None
    if images.shape[1] != 1 or images.dtype.kind not in "biuf":
        raise NotData(f"an array of {values.dtype} {values.shape} is not a set of grey images")
    images = images[:, 0]
    if images.dtype == np.uint8:
        return np.ascontiguousarray(images)
    low, high = images.min(initial=0), images.max(initial=0)
    if not 0 <= low <= high <= 255:
        raise ValueError(f"its pixels run from {low} to {high}. Save them as 0 to 255, or 0 to 1")
    scale = unit_scale(images[:1000]) if high <= 1 else 1
    pixels = np.empty(images.shape, np.uint8)
    for start in range(0, len(images), 1000):
        pixels[start : start + 1000] = np.rint(images[start : start + 1000] * float(scale)).clip(
            0, 255
        )
    return pixels


def unit_scale(values: Array) -> int:
    """What pixels on [0, 1] were divided by: 255, or 256 as in Nielsen's and Theano's copy."""
    steps = values * 256.0
    return 256 if values.max(initial=0) < 1 and np.array_equal(steps, np.rint(steps)) else 255


def as_labels(values: Any) -> Array:
    """int64 (N,), from labels or one-hot rows."""
    values = np.asarray(values)
    if values.dtype.kind in "US" and all(text.isdigit() for text in values.ravel()):
        values = values.astype(np.int64)
    whole = values.dtype.kind in "biuf" and np.all(
        (values >= 0) & (values < math.inf) & (values == values // 1)
    )
    if not whole or values.ndim not in (1, 2):
        raise ValueError("its labels are not whole numbers from 0 up. Number the classes")
    return class_indices(values)
