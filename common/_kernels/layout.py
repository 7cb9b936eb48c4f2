"""Images as rows, windows over them, and bands."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from common._arrays.types import Array

_BAND_BYTES = 2_000_000


def window_count(input_size: int, filter_size: int, stride: int, pad: int) -> int:
    """How many places a window has along one side."""
    if stride < 1 or pad < 0 or not 1 <= filter_size <= input_size + 2 * pad:
        raise ValueError(
            f"A window of {filter_size} with stride {stride} does not fit a side of {input_size} "
            f"with pad {pad}. Use a larger input, more padding or a smaller window."
        )
    return (input_size + 2 * pad - filter_size) // stride + 1


class Window(NamedTuple):
    height: int
    width: int
    stride: int
    pad: int

    def output_size(self, H: int, W: int) -> tuple[int, int]:
        OH = window_count(H, self.height, self.stride, self.pad)
        return OH, window_count(W, self.width, self.stride, self.pad)

    def rows_under(self, band: slice) -> slice:
        """The rows of the padded image that a band of output rows needs."""
        return slice(band.start * self.stride, (band.stop - 1) * self.stride + self.height)


def as_rows(images: Array, dtype: np.dtype[Any] | None) -> Array:
    """(N, C, H, W) to contiguous (H, C, W, N). This is free when a kernel made the images."""
    return np.ascontiguousarray(images.transpose(2, 1, 3, 0), dtype)


def as_images(rows: Array) -> Array:
    """(H, C, W, N) seen as (N, C, H, W)."""
    return rows.transpose(3, 1, 0, 2)


def in_one_layout(a: Any, b: Any) -> tuple[Any, Any]:
    """If either lies as rows do, both. Otherwise NumPy would give their sum the usual layout, and
    the next convolution would have to copy it back."""
    are_images = a.ndim == b.ndim == 4 and type(a) is type(b) is np.ndarray
    if not are_images or not (_lies_as_rows(a) or _lies_as_rows(b)):
        return a, b
    a, b = (x if _lies_as_rows(x) else as_images(as_rows(x, None)) for x in (a, b))
    return a, b


def _lies_as_rows(x: Any) -> bool:
    return len(x) > 1 and x.strides[0] == x.itemsize < x.strides[2]


def pad_rows(rows: Array, pad: int, value: float) -> Array:
    if not pad:
        return rows
    H, C, W, N = rows.shape
    padded = np.full((H + 2 * pad, C, W + 2 * pad, N), value, rows.dtype)
    padded[pad:-pad, :, pad:-pad] = rows
    return padded


def view(array: Array, shape: tuple[int, ...], steps: tuple[int, ...]) -> Array:
    """Of a contiguous array: each axis moves on by its step, so values may show several times."""
    return np.ndarray(shape, array.dtype, array, strides=[step * array.itemsize for step in steps])


def sliding(padded: Array, window: Window) -> Array:
    """A view, (FH, FW, OH, C, OW, N), of each place of the window in every position."""
    (H, C, W, N), (FH, FW, stride, _) = padded.shape, window
    shape = (FH, FW, (H - FH) // stride + 1, C, (W - FW) // stride + 1, N)
    return view(padded, shape, steps=(C * W * N, N, stride * C * W * N, W * N, stride * N, 1))


def equal_parts(length: int, count: int) -> list[slice]:
    """At most `count` slices that cover an axis, and at least one."""
    count = max(min(count, length), 1)
    return [slice(n * length // count, (n + 1) * length // count) for n in range(count)]


def bands(length: int, size: int, longest: int = 2**30) -> list[slice]:
    """For work on `length` rows that goes through `size` bytes in all."""
    count = size // _BAND_BYTES
    return equal_parts(length, max(count + count % 2, -(-length // longest)))
