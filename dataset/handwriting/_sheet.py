"""Finds a sheet or a note that lies on something else, such as a desk."""

from __future__ import annotations

import itertools

import numpy as np

from dataset._arrays import Array
from dataset._images.pictures import Image, ImageDraw, ImageFilter, ImageTransform
from dataset.handwriting._filters import spread
from dataset.handwriting._marks import connected

_SIDE = 128  # of the small picture in which it is looked for
_TINTS = np.array([[1, 1, 1], [2, 1, -3], [3, -3, 0]]) / 3  # bright, yellow and red
_LEAST_CONTRAST = 15  # of 255 levels


def on_its_own(picture: Image.Image) -> tuple[Image.Image, Array]:
    """The sheet, made straight, or else the whole picture. And where its corners were.

    Corners are x + iy: top left, bottom left, bottom right and top right.
    """
    step = max(max(picture.size) // _SIDE, 1)
    wipe_lines = ImageFilter.MedianFilter(5)  # which keeps the edges of larger things
    small = np.asarray(picture.reduce(step).filter(wipe_lines).convert("RGB"), np.float32)
    width, height = picture.size
    found = [(0.0, np.array([0, 1j * height, width + 1j * height, width]))]
    for tint, share in itertools.product([*_TINTS, *-_TINTS], (0.2, 0.4, 0.6, 0.8)):
        values = small @ tint
        desk = np.median(np.concatenate([values[0], values[-1], values[:, 0], values[:, -1]]))
        contrast = np.percentile(values, 98) - desk
        if contrast > _LEAST_CONTRAST and min(values.shape) > 12 and max(picture.size) >= _SIDE:
            found.append(_as_sheet((values - desk) / contrast, share))
    worth, corners = max(found, key=lambda candidate: candidate[0])
    if not worth:
        return picture, corners
    inwards = corners.mean() - corners  # the edges themselves must not be taken for strokes
    corners = step * (corners + 0.02 * inwards + 2 * inwards / np.abs(inwards))
    height, width = np.abs(corners[[1, 3]] - corners[0]).astype(int).tolist()
    quad = ImageTransform.QuadTransform(corners.view(float).tolist())
    return picture.transform((width, height), quad, resample=Image.Resampling.BICUBIC), corners


def _as_sheet(values: Array, level: float) -> tuple[float, Array]:
    """The worth of the largest patch above a level, which is 0 if it is no sheet, and its corners.

    The values are 0 for the desk, and about 1 for what differs most from it.
    """
    mask = values > level
    patch = connected(mask, most=1)[0]
    points = patch.columns + 1j * patch.rows
    first = points[np.abs(points - points.mean()).argmax()]
    opposite = points[np.abs(points - first).argmax()]
    aside = ((points - first) * np.conj(opposite - first)).imag  # from the diagonal
    corners = np.array([first, points[aside.argmax()], opposite, points[aside.argmin()]])
    corners = np.roll(corners, -np.argmin(corners.real + corners.imag))

    shape = Image.new("L", mask.shape[::-1])
    ImageDraw.Draw(shape).polygon(corners.view(float).tolist(), fill=1, outline=2)
    inside, outline = np.asarray(shape) > 0, np.asarray(shape) == 2
    is_sharp = spread(np.hypot(*np.gradient(values)), 1) > 0.2
    around = spread(inside, 8) & ~inside
    held = inside[patch.rows, patch.columns]
    left, bottom, right, top = np.abs(corners - np.roll(corners, -1))
    is_sheet = (
        held.sum() > max(0.72 * inside.sum(), 0.88 * len(held), 0.02 * mask.size)  # four-sided
        and 0.65 * max(left, right) < min(left, right) > 12
        and 0.65 * max(top, bottom) < min(top, bottom) > 0.5 * left  # a bold 1 is narrower
        and is_sharp[outline].mean() > 0.6  # a shadow has soft edges, or only one
        and mask[around].sum() < 0.15 * around.sum()  # unlike a square of paper, or the hole of a 0
    )
    return is_sheet * held.sum() * held.mean() ** 4, corners + 0.5 + 0.5j
