"""Images as rows, windows over them, and bands."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import numpy as np

from common._core.arrays import Array
from common.util import conv_output_size

# Linux's allocator gives large arrays back to the system after each step, and getting them again
# is slow. Once it has seen a block of this size freed, it keeps the smaller ones for reuse.
np.empty(31 * 2**20, np.uint8)

BAND_BYTES = 400_000
Overlaps = list[tuple[int, slice, slice]]


class Window(NamedTuple):
    height: int
    width: int
    stride: int
    pad: int

    def output_size(self, H: int, W: int) -> tuple[int, int]:
        OH = conv_output_size(H, self.height, self.stride, self.pad)
        return OH, conv_output_size(W, self.width, self.stride, self.pad)


def as_rows(images: Array, dtype: np.dtype[Any]) -> Array:
    """(N, C, H, W) to contiguous (H, C, W, N). This is free when a kernel made the images."""
    return np.ascontiguousarray(images.transpose(2, 1, 3, 0), dtype)


def as_images(rows: Array) -> Array:
    """(H, C, W, N) seen as (N, C, H, W)."""
    return rows.transpose(3, 1, 0, 2)


def pad_rows(rows: Array, pad: int, value: float) -> Array:
    if not pad:
        return rows
    H, C, W, N = rows.shape
    padded = np.full((H + 2 * pad, C, W + 2 * pad, N), value, rows.dtype)
    padded[pad:-pad, :, pad:-pad] = rows
    return padded


def equal_parts(length: int, count: int) -> list[slice]:
    """At most `count` slices that cover an axis, and at least one."""
    count = max(min(count, length), 1)
    return [slice(n * length // count, (n + 1) * length // count) for n in range(count)]


@functools.lru_cache(maxsize=256)
def column_overlaps(window: Window, W: int) -> Overlaps:
    """For each column j of the window: the outputs where it is over the image, and its pixels."""
    OW = conv_output_size(W, window.width, window.stride, window.pad)
    overlaps = []
    for j in range(window.width):
        inside = [o for o in range(OW) if 0 <= o * window.stride + j - window.pad < W]
        if inside:
            first, last = (o * window.stride + j - window.pad for o in (inside[0], inside[-1]))
            outputs = slice(inside[0], inside[-1] + 1)
            overlaps.append((j, outputs, slice(first, last + 1, window.stride)))
    return overlaps
