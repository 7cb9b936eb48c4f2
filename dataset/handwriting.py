"""A drawing or a photo of a digit, made into an image like MNIST's.

A network that scores 99% fails on your own digit because it has only ever seen light strokes of
one thickness on black, fitted into 20x20 and centred by their mass in 28x28.
"""

from __future__ import annotations

import functools
import os

import numpy as np

from dataset._arrays import Array, to_numpy
from dataset._pictures import Image, open_picture

_WORKING_SIDE = 1024  # a larger picture is shrunk to this
_ZOOM = 8  # strokes are thickened at this many times the final size
_STROKE = 2.2  # pixels; thinner than this is rare in MNIST


def to_mnist(source: str | os.PathLike[str] | Array) -> Array:
    """A uint8 (28, 28) image of the one digit in a picture file, or in an array of its pixels.

    An array is (H, W), (H, W, 3) or (H, W, 4), from 0 to 255 or on [0, 1].
    Raises ValueError if the picture is unreadable or blank.
    """
    is_file = isinstance(source, (str, os.PathLike))
    try:
        if isinstance(source, (str, os.PathLike)):
            picture = open_picture(source, _WORKING_SIDE)[0]
        else:
            picture = _from_array(to_numpy(source))
        ink = _keep_the_digit(*_ink(np.atleast_3d(np.asarray(picture, np.float32))))
    except ValueError as error:
        raise ValueError(
            f"{source if is_file else 'The array'}: {error}. Give a PNG or JPEG of one digit on a "
            "plain background."
        ) from None
    return _centre(_fit(ink))


def _from_array(pixels: Array) -> Image.Image:
    if pixels.ndim == 3 and 1 in (pixels.shape[0], pixels.shape[2]):
        pixels = pixels[:, :, 0] if pixels.shape[2] == 1 else pixels[0]
    if pixels.ndim not in (2, 3) or pixels.shape[2:] > (4,) or min(pixels.shape) < 2:
        raise ValueError(f"shape {pixels.shape} is not (H, W), (H, W, 3) or (H, W, 4)")
    values = pixels.astype(np.float32)
    if not np.isfinite(values).all():
        raise ValueError("it has NaN or infinite values")
    values -= min(values.min(), 0)
    values *= 255 / (1 if values.max() <= 1 else max(values.max(), 255))
    picture = open_picture(Image.fromarray(np.rint(values).astype(np.uint8)), _WORKING_SIDE)[0]
    picture.thumbnail((_WORKING_SIDE, _WORKING_SIDE), Image.Resampling.BOX)
    return picture


def _ink(pixels: Array) -> tuple[Array, Array]:
    """How far each pixel is from the paper, 0 to 1, and where that is surely not noise."""
    border = np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]])
    paper_colour = np.median(border, axis=0)
    if np.mean(np.abs(border - paper_colour) <= 2) > 0.6 and _is_plain(pixels, paper_colour):
        difference = np.abs(pixels - paper_colour).max(axis=2)  # a drawing: the paper is flat
        noise = 0.0
    else:
        difference, noise = _against_uneven_paper(pixels)

    strongest = np.sort(difference, axis=None)[-max(difference.size // 20000, 2)]
    strongest = max(strongest, difference.max() / 2) if noise == 0 else strongest
    if strongest < max(12, 7 * noise):
        raise ValueError("it looks blank")
    marked = difference > max(0.3 * strongest, 4 * noise)
    floor = max(2.5 * noise, 0.08 * strongest if noise else 0)
    full = np.percentile(difference[marked], 75)
    return ((difference - floor) / (full - floor)).clip(0, 1), marked


def _is_plain(pixels: Array, paper_colour: Array) -> bool:
    """Whether all that differs from the paper has sharp edges, as ink has and a shadow has not."""
    distance = np.abs(pixels - paper_colour).max(axis=2)
    return bool(np.mean((distance > 2) & (distance < distance.max() / 2)) < 0.25)


def _against_uneven_paper(pixels: Array) -> tuple[Array, float]:
    """The paper's own shading is what is left after wiping out everything narrow."""
    H, W, _ = pixels.shape
    if max(H, W) > 100:
        pixels = _mean_of_neighbours(pixels)
    step = max(max(H, W) // 64, 1)
    small = _resized(pixels, -(-H // step), -(-W // step), Image.Resampling.BOX)
    reach = max(max(small.shape[:2]) // 7, 1)  # half the width of the widest stroke
    # Without a margin, shading that deepens towards an edge would be narrow there, like ink.
    extended = np.pad(small, [(reach, reach), (reach, reach), (0, 0)], "edge")

    candidates = []
    for sign in (1, -1):  # dark ink, then light ink
        paper = -_spread(-_spread(sign * extended, reach), reach)[reach:-reach, reach:-reach]
        lift = _resized(paper, H, W, Image.Resampling.BILINEAR) - sign * pixels
        # The hard edge of a shadow lies somewhere within a cell, so allow for a cell either way.
        safe = _resized(-_spread(-paper, 1), H, W, Image.Resampling.NEAREST) - sign * pixels
        # The wrong sign takes the paper between strokes, or all round them, for ink.
        misfit = np.abs(paper - sign * np.median(small, axis=(0, 1))).mean() + np.median(lift)
        # A fine line hardly shows in that, but stands far out under the right sign alone.
        candidates.append((misfit / max(safe.max(), 1), safe.max(axis=2)))
    difference = min(candidates, key=lambda candidate: candidate[0])[1]

    level = float(np.median(difference))
    noise = max(float(np.median(np.abs(np.diff(difference, axis=1)))) * 1.5, 0.5)
    return difference - max(level, 0), noise


def _keep_the_digit(ink: Array, marked: Array) -> Array:
    """Crop to the largest mark and those near it, which leaves out specks and the page's edge."""
    step = max(max(marked.shape) // 100, 1)
    rows, columns = np.nonzero(marked)
    cells = np.zeros((marked.shape[0] // step + 1, marked.shape[1] // step + 1), bool)
    cells[rows // step, columns // step] = True
    blob_of = _blobs(cells)[rows // step, columns // step]  # for each marked pixel

    sizes = np.bincount(blob_of)
    kept = blob_of == sizes.argmax()
    for blob in np.argsort(-sizes)[1:20]:
        own = blob_of == blob
        if sizes[blob] < sizes.max() / 40:
            break
        side = max(np.ptp(rows[kept]), np.ptp(columns[kept]))
        gap = max(
            max(p[own].min() - p[kept].max(), p[kept].min() - p[own].max()) for p in (rows, columns)
        )
        if gap < side * (0.5 if sizes[blob] > sizes.max() / 8 else 0.15):
            kept |= own

    near = np.zeros(marked.shape, np.float32)
    near[rows[kept], columns[kept]] = 1
    margin = max(max(np.ptp(rows[kept]), np.ptp(columns[kept])) // 20, 1)  # strokes' soft edges
    ink = ink * _spread(near, margin)
    rows, columns = np.nonzero(ink > 0.1)
    return ink[rows.min() : rows.max() + 1, columns.min() : columns.max() + 1]


def _blobs(cells: Array) -> Array:
    """Numbers from 1 up, the same for true cells that touch."""
    numbers = np.where(cells, np.arange(1, cells.size + 1).reshape(cells.shape), 0)
    while not np.array_equal(numbers, grown := _spread(numbers, 1) * cells):
        numbers = grown
    return numbers


def _fit(ink: Array) -> Array:
    """Scale the longer side to 20 pixels, and thicken a thin stroke."""

    def scaled(image: Array, side: int) -> Array:
        height, width = (max(round(n * side / max(image.shape)), 1) for n in image.shape)
        method = Image.Resampling.BOX if side < max(image.shape) else Image.Resampling.BICUBIC
        return _resized(image[:, :, None], height, width, method)[:, :, 0].clip(0, 1)

    large = scaled(ink, 20 * _ZOOM)
    outline = np.hypot(*np.gradient(np.pad(large, 2))).sum()
    thickness = 2 * large.sum() / outline  # a stroke has two edges
    growth = round((_STROKE * _ZOOM - thickness) / 2)
    if growth > 2:
        ink = _spread(np.pad(large, growth), growth)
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


def _resized(pixels: Array, height: int, width: int, method: Image.Resampling) -> Array:
    channels = (Image.fromarray(pixels[:, :, c].astype(np.float32)) for c in range(pixels.shape[2]))
    return np.dstack([np.asarray(channel.resize((width, height), method)) for channel in channels])


def _spread(values: Array, reach: int) -> Array:
    """The largest value within `reach` rows and columns of each place."""
    for _ in range(2):
        padded = np.pad(values, [(reach, reach)] + [(0, 0)] * (values.ndim - 1), "edge")
        shifts = (padded[shift : shift + len(values)] for shift in range(2 * reach + 1))
        values = functools.reduce(np.maximum, shifts).swapaxes(0, 1)
    return values


def _mean_of_neighbours(pixels: Array) -> Array:
    H, W, _ = pixels.shape
    padded = np.pad(pixels, [(1, 1), (1, 1), (0, 0)], "edge")
    return np.asarray(sum(padded[i : i + H, j : j + W] for i, j in np.ndindex(3, 3)) / 9)
