"""One digit's ink, made into an image like MNIST's."""

from __future__ import annotations

import numpy as np

from dataset._arrays import Array
from dataset._images.pictures import Image
from dataset.handwriting._filters import resized, spread

_ZOOM = 8  # strokes are thickened at this many times the final size
_STROKE = 2.2  # pixels; thinner than this is rare in MNIST


def like_mnist(ink: Array) -> Array:
    """From (H, W) ink on [0, 1] to uint8 (28, 28): fitted into 20x20, and centred by its mass."""
    rows, columns = np.nonzero(ink > 0.1 * ink.max())
    return _centre(_fit(ink[rows.min() : rows.max() + 1, columns.min() : columns.max() + 1]))


def _fit(ink: Array) -> Array:
    """Scale the longer side to 20 pixels, and thicken a thin stroke."""

    def scaled(image: Array, side: int) -> Array:
        height, width = (max(round(n * side / max(image.shape)), 1) for n in image.shape)
        method = Image.Resampling.BOX if side < max(image.shape) else Image.Resampling.BICUBIC
        return resized(image[:, :, None], height, width, method)[:, :, 0].clip(0, 1)

    large = scaled(ink, 20 * _ZOOM)
    outline = np.hypot(*np.gradient(np.pad(large, 2))).sum()
    thickness = 2 * large.sum() / outline  # a stroke has two edges
    growth = round((_STROKE * _ZOOM - thickness) / 2)
    if growth > 2:
        ink = spread(np.pad(large, growth), growth)
        ink = (ink / np.percentile(ink[ink > 0.1 * ink.max()], 50)).clip(0, 1)
    return scaled(ink, 20)


def _centre(digit: Array) -> Array:
    corner = []
    for axis, side in enumerate(digit.shape):
        centre_of_mass = np.average(np.arange(side), weights=digit.sum(axis=1 - axis))
        corner.append(min(max(round(14 - centre_of_mass), 0), 28 - side))
    image = np.zeros((28, 28), np.uint8)
    (top, left), (height, width) = corner, digit.shape
    image[top : top + height, left : left + width] = np.rint(255 * digit / digit.max())
    return image
