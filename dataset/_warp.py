"""Reads images at new positions, for rotations, shifts and bends."""

from __future__ import annotations

from typing import Any

import numpy as np

from dataset._arrays import Array, pad_with_background


def affine_warp(images: Array, angle: Array, shift_y: Any, shift_x: Any, zoom: Any) -> Array:
    """(N, C, H, W) images about their centre. The others are (N, 1, 1), or one number for all."""
    _, _, H, W = images.shape
    # For each new pixel, undo the shift, the rotation and the zoom to find where it was.
    centre_y, centre_x = (H - 1) / 2, (W - 1) / 2
    down = np.arange(H)[:, None] - centre_y - shift_y * H  # (N, H, 1)
    across = np.arange(W) - centre_x - shift_x * W  # (N, 1, W)
    cos, sin = np.cos(angle) / zoom, np.sin(angle) / zoom
    rows = single(centre_y + cos * down) + single(sin * across)  # (N, H, W)
    columns = single(centre_x - sin * down) + single(cos * across)
    return read_between_pixels(images, rows, columns)


def single(values: Array) -> Array:
    return values.astype(np.float32)


def read_between_pixels(images: Array, rows: Array, columns: Array) -> Array:
    """Bilinear values of (N, C, H, W) images at (N, H, W) positions, which are overwritten."""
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

    def blend(start: Array, end: Array, share: Array) -> Array:
        end -= start
        end *= share[:, None]
        end += start
        return end

    above = blend(pixels.take(index), pixels[1:].take(index), columns)
    below = blend(pixels[width:].take(index), pixels[width + 1 :].take(index), columns)
    return blend(above, below, rows)
