"""Small operations on pictures as arrays."""

from __future__ import annotations

import numpy as np

from dataset._arrays import Array
from dataset._images.pictures import Image


def resized(pixels: Array, height: int, width: int, method: Image.Resampling) -> Array:
    """(H, W, C) to (height, width, C)."""
    channels = (Image.fromarray(pixels[:, :, c].astype(np.float32)) for c in range(pixels.shape[2]))
    return np.dstack([np.asarray(channel.resize((width, height), method)) for channel in channels])


def spread_down(values: Array, reach: int) -> Array:
    """The largest value within `reach` rows of each place."""
    values = np.pad(values, [(reach, reach)] + [(0, 0)] * (values.ndim - 1), "edge")
    covered = 1  # rows, which double at each turn
    while covered < 2 * reach + 1:
        step = min(covered, 2 * reach + 1 - covered)
        values, covered = np.maximum(values[:-step], values[step:]), covered + step
    return values


def spread(values: Array, reach: int) -> Array:
    """The largest value within `reach` rows and columns of each place."""
    return spread_down(spread_down(values, reach).swapaxes(0, 1), reach).swapaxes(0, 1)


def mean_of_neighbours(pixels: Array) -> Array:
    padded = np.pad(pixels, [(1, 1), (1, 1), (0, 0)], "edge")
    rows = padded[:-2] + padded[1:-1] + padded[2:]
    return np.asarray((rows[:, :-2] + rows[:, 1:-1] + rows[:, 2:]) / 9)
