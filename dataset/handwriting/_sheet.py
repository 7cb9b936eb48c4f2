"""Finds a sheet or a note that lies on something else, such as a desk."""

from __future__ import annotations

import itertools

import numpy as np

from dataset._arrays import Array
from dataset._images.pictures import Image, ImageDraw, ImageFilter, ImageTransform
from dataset.handwriting._filters import spread
from dataset.handwriting._mark import connected

_SIDE = 128  # of the small picture in which it is looked for
_TINTS = np.array([[1, 1, 1], [2, 1, -3], [3, -3, 0]]) / 3  # bright, yellow and red
_LEAST_CONTRAST = 15  # of 255 levels
_SHARP = 0.2  # of that contrast, from one small pixel to the next
_MOST_LINES = 0.3  # of a small sheet. With more, it is bold digits that wiping ran together
_FRAME = 0.03  # of the picture's side: the most that a border, or the rest of a desk, may take
_FRAME_CONTRAST = 12  # of 255 levels


def on_its_own(picture: Image.Image) -> tuple[Image.Image, Array]:
    """The sheet, made straight, or else the whole picture. And where its corners were.

    Corners are x + iy: top left, bottom left, bottom right and top right.
    """
    step = max(max(picture.size) // _SIDE, 1)
    wipe_lines = ImageFilter.MedianFilter(5)  # which keeps the edges of larger things
    with_lines = np.asarray(picture.reduce(step).convert("RGB"), np.float32)
    small = np.asarray(picture.reduce(step).filter(wipe_lines).convert("RGB"), np.float32)
    width, height = picture.size
    found = [(0.0, np.array([0, 1j * height, width + 1j * height, width]))]
    for tint, share in itertools.product([*_TINTS, *-_TINTS], (0.2, 0.4, 0.6, 0.8)):
        values = small @ tint
        border = np.concatenate([values[0], values[-1], values[:, 0], values[:, -1]])
        lowest, desk = np.percentile(border, [20, 50])
        if desk - lowest > _LEAST_CONTRAST:  # the sheet runs off, and takes most of the border
            desk = lowest
        contrast = np.percentile(values, 98) - desk
        if contrast > _LEAST_CONTRAST and min(values.shape) > 12 and max(picture.size) >= _SIDE:
            was_wiped = np.abs(with_lines @ tint - values) > _SHARP * contrast
            found.append(_as_sheet((values - desk) / contrast, share, was_wiped))
    worth, corners = max(found, key=lambda candidate: candidate[0])
    if worth:
        corners = step * corners
        height, width = np.abs(corners[[1, 3]] - corners[0]).astype(int).tolist()
        quad = ImageTransform.QuadTransform(corners.view(float).tolist())
        picture = picture.transform((width, height), quad, resample=Image.Resampling.BICUBIC)

    pixels = np.atleast_3d(np.asarray(picture))
    across = pixels.swapaxes(0, 1)
    deepest = max(int(_FRAME * max(picture.size)), 3 * step if worth else 0)
    left, top = _frame_width(across, deepest), _frame_width(pixels, deepest)
    right = width - _frame_width(across[::-1], deepest)
    bottom = height - _frame_width(pixels[::-1], deepest)
    kept = [(left, top), (left, bottom), (right, bottom), (right, top)]
    corners = np.array([point_within(corners, x / width, y / height) for x, y in kept])
    return picture.crop((left, top, right, bottom)), corners


def point_within(corners: Array, across: float, down: float) -> complex:
    """The point at these shares of a sheet's width and height."""
    top_left, bottom_left, bottom_right, top_right = corners
    left = top_left + down * (bottom_left - top_left)
    right = top_right + down * (bottom_right - top_right)
    return complex(left + across * (right - left))


def _frame_width(rows: Array, deepest: int) -> int:
    """How many rows at the top are not paper: a screenshot's border, or a strip of the desk."""
    if min(rows.shape[:2]) < 48:  # in so small a picture, a stroke may lie along the edge
        return 0
    deepest = min(deepest, len(rows) // 6)
    is_frame = np.zeros(deepest + 1, bool)
    for part in np.array_split(rows[: 2 * deepest + 2], 4, axis=1):  # the edge may be aslant
        colours = np.median(part, axis=1)
        paper = np.median(colours[deepest:], axis=0)
        is_frame |= np.abs(colours[: deepest + 1] - paper).max(axis=1) > _FRAME_CONTRAST
    first_paper = int(is_frame.argmin())  # 0 if it all differs, as under a shadow
    return first_paper and first_paper + 1  # with one row more, for the blur


def _as_sheet(values: Array, level: float, was_wiped: Array) -> tuple[float, Array]:
    """The worth of the largest patch above a level, which is 0 if it is no sheet, and its corners.

    The values are 0 for the desk, and about 1 for what differs most from it. `was_wiped` is where
    there was a line.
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
    is_sharp = spread(np.hypot(*np.gradient(values)), 1) > _SHARP
    seen = outline & np.pad(np.ones(np.subtract(mask.shape, 4), bool), 2)  # the rest runs off
    around = spread(inside, 8) & ~inside
    edge_count = _edge_count(corners, mask.shape)
    held = inside[patch.rows, patch.columns]
    sides = np.roll(corners, -1) - corners
    left, bottom, right, top = np.abs(sides)
    turns = np.abs(np.angle(sides * np.conj(np.roll(sides, 1)), deg=True))
    is_bold_writing = inside.mean() < 0.1 and was_wiped[inside].mean() > _MOST_LINES
    is_sheet = (
        held.sum() > max(0.72 * inside.sum(), 0.88 * len(held), 0.02 * mask.size)  # four-sided
        and 0.65 * max(left, right) < min(left, right) > 12
        and 0.65 * max(top, bottom) < min(top, bottom) > 0.5 * left  # a bold 1 is narrower
        and np.abs(turns - 90).max() < 45  # a shadow across a corner is a triangle
        and edge_count >= 2  # a shadow has only one edge, or soft ones
        and is_sharp[seen].mean() > (0.6 if edge_count == 4 else 0.85)
        and mask[around].sum() < 0.15 * around.sum()  # unlike a square of paper, or the hole of a 0
    )
    if is_bold_writing or not is_sheet:
        return 0.0, corners
    return held.sum() * held.mean() ** 4, _unrounded(corners, points) + 0.5 + 0.5j


def _unrounded(corners: Array, points: Array) -> Array:
    """Where the sheet's sides meet. The patch's own corners were rounded off by wiping."""
    sides = []  # each is two of the patch's outermost points
    for start, end in zip(corners, np.roll(corners, -1)):
        places = (points - start) / (end - start)  # real: along the side. Imaginary: outwards
        ends = [np.abs(places.real - middle) < 0.15 for middle in (0.2, 0.8)]
        sides.append([points[np.where(is_near, places.imag, -np.inf).argmax()] for is_near in ends])
    met = []
    for (a, b), (c, d) in zip([sides[-1], *sides[:-1]], sides):
        a_aside, b_aside = ((a - c) / (d - c)).imag, ((b - c) / (d - c)).imag  # from the line c-d
        met.append(a + (b - a) * a_aside / (a_aside - b_aside))
    return np.array(met)


def _edge_count(corners: Array, shape: tuple[int, ...]) -> int:
    """How many of the sides lie in the picture, and not along its border."""
    middles = (corners + np.roll(corners, -1)) / 2
    x, y = middles.real, middles.imag
    return int(np.sum((x > 2) & (y > 2) & (x < shape[1] - 3) & (y < shape[0] - 3)))
