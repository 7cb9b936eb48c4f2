"""From a file's numbers to pixels and labels, in the same way for every format."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from dataset._arrays import Array, as_nchw, chunks, in_chunks
from dataset.formats._content import BadImage, BadValues, Damaged, NotData, NotRead

Scale = tuple[int, int, float]  # the lowest pixel, the highest, and the factor to 0..255


def scale_of(blocks: Iterable[Array]) -> Scale:
    """The first image that is not just 0s and 1s tells. A block has an image in each row."""
    for block in blocks:
        telling = block[np.any((block != 0) & (block != 1), axis=1)]
        if len(telling) and telling[0].max() > 1:
            return 0, 255, 1
        if np.mean(block == -1) > 0.1:  # as in USPS, whose background is -1
            return -1, 1, 127.5
        if len(telling):  # Nielsen's and Theano's copy was divided by 256
            return 0, 1, 256 if block.max() < 1 and not np.any(block * 256.0 % 1) else 255
    return 0, 1, 255


def to_bytes(block: Array, scale: Scale) -> Array:
    low, high, factor = scale
    if not low <= block.min() <= block.max() <= high:
        is_outside = ~((block >= low) & (block <= high))
        if len(block) > 1 and is_outside.any(axis=1).all():  # so no single image is at fault
            raise BadValues(
                f"its pixels run from {block.min():g} to {block.max():g}, so they were "
                "standardised or have another scale. Save all the pixels as 0 to 255, or as 0 to 1"
            )
        row, column = np.argwhere(is_outside)[0]
        raise BadImage(f"{block[row, column]:g} is not a pixel from {low} to {high}", row)
    dim_rows = np.flatnonzero(block.max(axis=1) <= 1)
    if high > 1 and np.any(block[dim_rows] % 1):
        raise BadImage("an image is on [0, 1], unlike those before it", int(dim_rows[0]))
    if factor != 1 or block.dtype.kind == "f":
        block = np.rint((block.astype(float) - low) * factor).clip(0, 255)
    return block.astype(np.uint8)


def as_images(values: Array) -> Array:
    """uint8 (N, H, W), from grey images in any layout: 0 to 255, or on [0, 1], or on [-1, 1]."""
    try:
        images = values[:, None] if values.ndim == 3 else as_nchw(values)
    except ValueError:
        raise NotData(f"an array of shape {values.shape} is not a set of images") from None
    if images.shape[1] != 1 or images.dtype.kind not in "biuf" or 0 in images.shape[1:]:
        raise NotRead(
            f"an array of {values.dtype} {values.shape} is not a set of grey images. Save the "
            "images with shape (N, H, W)"
        )
    if images.dtype == np.uint8 or not len(images):
        return np.require(images[:, 0], np.uint8, ["C", "W", "E"])
    rows = images.reshape(len(images), -1)
    scale = scale_of(rows[part] for part in chunks(rows))
    try:
        return in_chunks(lambda part: to_bytes(rows[part], scale), rows).reshape(images[:, 0].shape)
    except BadImage as error:
        raise Damaged(f"{error}. Save all the pixels as 0 to 255, or as 0 to 1") from None


def is_one_hot(values: Array) -> bool:
    is_table = values.ndim == 2 and values.shape[1] > 1 and values.dtype.kind in "biuf"
    return bool(is_table and np.all((values == 0) | (values == 1)) and np.all(values.sum(1) == 1))


def as_labels(values: Any) -> Array | None:
    """int64 (N,), from labels or one-hot rows. None if all are -1, which stands for unknown."""
    values = np.asarray(values)
    if is_one_hot(values):
        return values.argmax(axis=1).astype(np.int64)
    if values.shape[1:] not in ((), (1,)) or values.ndim == 0:
        raise Damaged(
            f"its labels have shape {values.shape}, and are not one-hot rows. Keep only the "
            "column that holds the class"
        )
    values = values.ravel()
    if values.dtype.kind in "US" and all(text.isdigit() and len(text) < 19 for text in values):
        values = values.astype(np.int64)
    if values.dtype.kind in "if" and values.size and np.all(values == -1):
        return None
    if values.dtype.kind not in "biuf" or not np.all(
        (values >= 0) & (values < 2.0**63) & (values % 1 == 0)
    ):
        raise Damaged("its labels are not whole numbers from 0 up. Number the classes")
    return values.astype(np.int64)
