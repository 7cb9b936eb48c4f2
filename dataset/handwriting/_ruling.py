"""Takes the lines of ruled and squared paper away, and keeps the strokes that cross them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from dataset._arrays import Array
from dataset.handwriting._filters import spread_down

_STRIPS = 48  # a line is looked for in this many upright strips of the picture
_SLOPES = np.linspace(-0.2, 0.2, 81)  # up to 11 degrees
_SMALLEST_SIDE = 48


class _Line(NamedTuple):
    rows: Array  # its middle, in each column
    reach: int  # how far it spreads to either side
    strength: float


def without_ruling(difference: Array, noise: float) -> Array:
    """`difference` is how far each pixel is from the paper."""
    if min(difference.shape) < _SMALLEST_SIDE:
        return difference
    cleaned = difference.copy()
    for original, view in ((difference, cleaned), (difference.T, cleaned.T)):  # across, and down
        for line in _ruled_lines(original, noise):
            _erase(view, line, noise)
    return cleaned


def _ruled_lines(difference: Array, noise: float) -> list[_Line]:
    darkest = np.percentile(difference, 99.9)
    lines = _find_lines(difference, max(2 * noise, 0.04 * darkest, 2))
    if len(lines) >= 3:
        return lines
    # One or two bold lines may be the strokes of a digit that fills the picture.
    return [a for a in lines if a.reach < len(difference) / 60 or a.strength < 0.6 * darkest]


def _find_lines(difference: Array, faintest: float) -> list[_Line]:
    """Those that are thin, nearly level and nearly straight, and run from edge to edge."""
    H, W = difference.shape
    edges = np.linspace(0, W, _STRIPS + 1).astype(int)
    centres = (edges[:-1] + edges[1:] - 1) / 2 - (W - 1) / 2
    strips = np.add.reduceat(difference, edges[:-1], axis=1) / np.diff(edges)  # (H, strips)
    margin = int(0.1 * W) + 2
    widened = np.pad(
        spread_down(strips, max(W // 300, 1)),
        [(2 * margin, 2 * margin), (0, 0)],
        constant_values=np.nan,
    )

    # A line's score is the ink that it has in nearly every strip where it is inside the picture.
    heights = np.arange(-margin, H + margin)  # in the middle of the picture
    scores = np.zeros((len(_SLOPES), len(heights)))
    shifted = sliding_window_view(widened.T.copy(), len(heights), axis=1)  # (strips, shift, height)
    for n, slope in enumerate(_SLOPES):
        along = shifted[np.arange(_STRIPS), np.rint(slope * centres).astype(int) + margin]
        inside = np.sum(~np.isnan(along), axis=0)
        gaps = np.sum(along < 0.9 * faintest, axis=0)
        # Sorting is slow, so leave out the heights that have too many gaps to be a line.
        places = np.flatnonzero((inside > _STRIPS / 4) & (gaps <= inside // 7))
        ordered = np.sort(along[:, places], axis=0)  # NaN comes last
        scores[n, places] = ordered[inside[places] // 7, np.arange(len(places))]

    best = scores.max(axis=0)
    lines: list[_Line] = []
    while best.max() > faintest and len(lines) < 150:
        place = int(best.argmax())
        near_best = np.flatnonzero(scores[:, place] >= 0.95 * best[place])
        rows = heights[place] + np.median(_SLOPES[near_best]) * (np.arange(W) - (W - 1) / 2)
        line = _measure(difference, rows)
        skipped = (line.reach if line else 0) + max(W // 300, 1) + 2
        best[max(place - skipped, 0) : place + skipped + 1] = 0
        if line and not any(np.abs(line.rows - other.rows).min() < 1.5 for other in lines):
            lines.append(line)
    return lines


def _measure(difference: Array, rows: Array) -> _Line | None:
    """Bend a first guess onto the line, and find its width. None if it is no ruled line."""
    H, W = difference.shape
    columns, near = np.arange(W), max(W // 100, 3)
    for _ in range(2):
        band = _band(difference, rows, near)
        offsets = np.arange(-near, near + 1) @ band**2 / np.maximum(np.sum(band**2, axis=0), 1e-9)
        ink = band.sum(axis=0)
        usual = np.median(ink[(rows >= 0) & (rows < H)]) if np.any((rows >= 0) & (rows < H)) else 0
        is_bare = (ink > usual / 2) & (ink < 1.4 * usual) & (rows > 1) & (rows < H - 2)
        if is_bare.sum() < W / 8:
            return None
        curve = np.polyfit(
            columns[is_bare] / W,
            (np.rint(rows) + offsets)[is_bare],
            2 if is_bare.mean() > 0.5 else 1,
        )
        rows = np.polyval(curve, columns / W)

    inside, widest = (rows >= 0) & (rows <= H - 1), max(max(H, W) // 35, 3)
    if inside.sum() < W / 8:
        return None
    band = _band(difference, rows, widest)[:, inside]
    profile, peaks = np.median(band, axis=1), band[widest - 1 : widest + 2].max(axis=0)
    is_line = profile > 0.25 * profile[widest]
    reach = next(
        (r for r in range(1, widest + 1) if not is_line[[widest - r, widest + r]].any()), None
    )
    ends = max(W // 50, 2)
    reaches_edges = min(peaks[:ends].max(), peaks[-ends:].max()) > 0.25 * np.median(peaks)
    return _Line(rows, reach, float(np.median(peaks))) if reach and reaches_edges else None


def _band(values: Array, rows: Array, reach: int) -> Array:
    """The values within `reach` of a curve, with the curve made straight: (2 * reach + 1, W)."""
    places = np.rint(rows).astype(int) + np.arange(-reach, reach + 1)[:, None]
    is_inside = (places >= 0) & (places < len(values))
    return np.asarray(values[places.clip(0, len(values) - 1), np.arange(len(rows))] * is_inside)


def _erase(difference: Array, line: _Line, noise: float) -> None:
    """Keep what is clearly darker than the line, or joins ink above it to ink below it."""
    reach = line.reach + line.reach // 3
    band = _band(difference, line.rows, reach + 1)
    above, below = spread_down(band[0], reach), spread_down(band[-1], reach)
    inner, height = band[1:-1], np.linspace(0, 1, 2 * reach + 1)[:, None]
    crossing = np.minimum(
        np.minimum(above, below),
        (1 - height) * band[0] + height * band[-1] + np.minimum(band[0], band[-1]),
    )
    bare = np.percentile(inner.max(axis=0), 60)
    kept = np.where(inner > 1.35 * bare + 4 * noise, inner, np.minimum(inner, crossing))

    rows = np.rint(line.rows).astype(int) + np.arange(-reach, reach + 1)[:, None]
    is_inside = (rows >= 0) & (rows < len(difference))
    difference[rows[is_inside], np.nonzero(is_inside)[1]] = kept[is_inside]
