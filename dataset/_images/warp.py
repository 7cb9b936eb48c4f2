"""Reads images at new positions, for rotations, shifts and bends."""

from __future__ import annotations

import functools

import numpy as np

from dataset._arrays import Array, as_nchw, in_chunks, like, pad_with_background


def affine_warp(x: Array, angle: Array, shift_y: Array, shift_x: Array, zoom: Array) -> Array:
    """A batch in any layout, about each image's centre. The others are (N, 1, 1)."""
    _, _, H, W = as_nchw(x).shape
    centre_y, centre_x = (H - 1) / 2, (W - 1) / 2
    cos, sin = np.cos(angle) / zoom, np.sin(angle) / zoom

    def warp(part: slice) -> Array:
        # For each new pixel, undo the shift, the rotation and the zoom to find where it was.
        down = np.arange(H)[:, None] - centre_y - shift_y[part] * H  # (N, H, 1)
        across = np.arange(W) - centre_x - shift_x[part] * W  # (N, 1, W)
        rows = single(centre_y + cos[part] * down) + single(sin[part] * across)  # (N, H, W)
        columns = single(centre_x - sin[part] * down) + single(cos[part] * across)
        return read_between_pixels(x[part], rows, columns)

    return in_chunks(warp, x)


def single(values: Array) -> Array:
    return values.astype(np.float32)


@functools.cache
def _keep_memory() -> None:
    """Linux's allocator gives the working arrays back to the system after each batch, which takes
    longer than the work. Once it has seen a larger block freed, it keeps them for reuse."""
    np.empty(2**23, np.uint8)


def read_between_pixels(x: Array, rows: Array, columns: Array) -> Array:
    """Bilinear values of a batch at (N, H, W) positions, which are overwritten."""
    _keep_memory()
    images = as_nchw(x)
    N, C, H, W = images.shape
    # Positions outside are clipped onto a border of background.
    framed = pad_with_background(images, 1, 2, np.result_type(images.dtype, np.float32))
    width = framed.shape[3]
    top, left = np.floor(rows.clip(-1, H, out=rows)), np.floor(columns.clip(-1, W, out=columns))
    rows -= top  # now how far from the pixel above, 0 to 1
    columns -= left

    top *= width
    top += left
    origins = np.arange(N * C).reshape(N, C, 1, 1) * (H + 3) * width + width + 1
    index = top.astype(np.intp)[:, None] + origins  # of each top left neighbour, in `pixels`
    pixels = framed.ravel()

    def between_columns(row: int) -> Array:
        start, end = (pixels[row * width + n :].take(index) for n in (0, 1))
        return _blend(start, end, columns)

    return like(_blend(between_columns(0), between_columns(1), rows), x)


def _blend(start: Array, end: Array, share: Array) -> Array:
    """start + share * (end - start), in the memory of `end`."""
    end -= start
    end *= share[:, None]
    end += start
    return end
