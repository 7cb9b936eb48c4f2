"""Groups the marks on a page into digits, and the digits into lines."""

from __future__ import annotations

import itertools

import numpy as np

from dataset._arrays import Array
from dataset.handwriting._filters import spread

_MOST_MARKS = 400  # the largest; what is smaller than these is taken for dirt
_Found = tuple[Array, tuple[int, int, int, int]]  # a digit's ink, and its box


class _Mark:
    def __init__(self, rows: Array, columns: Array) -> None:
        self.rows, self.columns = rows, columns
        self.top, self.bottom = int(rows.min()), int(rows.max()) + 1
        self.left, self.right = int(columns.min()), int(columns.max()) + 1
        self.height, self.width = self.bottom - self.top, self.right - self.left

    def joined(self, other: _Mark) -> _Mark:
        return _Mark(np.append(self.rows, other.rows), np.append(self.columns, other.columns))

    def distance(self, other: _Mark) -> float:
        ours, theirs = ((m.rows + 1j * m.columns)[:: len(m.rows) // 300 + 1] for m in (self, other))
        return float(np.abs(ours[:, None] - theirs).min())

    def shared_columns(self, other: _Mark) -> int:
        """Negative for a gap."""
        return min(self.right, other.right) - max(self.left, other.left)

    def shared_rows(self, other: _Mark) -> int:
        return min(self.bottom, other.bottom) - max(self.top, other.top)


def digits_in_lines(ink: Array, marked: Array) -> list[list[_Found]]:
    marked = marked | (spread(marked, 1) & (ink > 0.15))  # the faint parts of a stroke
    marks = _connected(marked)
    marks = [mark for mark in marks if not _is_page_edge(mark, marked.shape)] or marks
    marks = [mark for mark in marks if len(mark.rows) >= len(marks[0].rows) / 60]
    digits = _join_strokes(marks)
    main = max(
        digits,
        key=lambda mark: ink[mark.rows, mark.columns].sum() * min(mark.height / mark.width, 1),
    )
    digits = [mark for mark in digits if mark is main or _is_digit_too(mark, main, ink)]
    return [[_cut_out(mark, ink, marked) for mark in line] for line in _in_lines(digits)]


def _connected(marked: Array) -> list[_Mark]:
    """Groups of pixels that touch, largest first. Each run in a row joins the runs above it."""
    changes = np.diff(np.pad(marked, [(0, 0), (1, 1)]).astype(np.int8), axis=1)
    (rows, starts), ends = np.nonzero(changes == 1), np.nonzero(changes == -1)[1]
    row_length = marked.shape[1] + 2
    firsts = np.searchsorted(rows * row_length + ends, (rows - 1) * row_length + starts)
    lasts = np.searchsorted(rows * row_length + starts, (rows - 1) * row_length + ends, "right")
    parent = list(range(len(rows)))

    def root(run: int) -> int:
        while parent[run] != run:
            parent[run] = parent[parent[run]]
            run = parent[run]
        return run

    for run, (first, last) in enumerate(zip(firsts.tolist(), lasts.tolist())):
        for above in range(first, last):
            parent[root(above)] = root(run)
    group = np.repeat([root(run) for run in range(len(rows))], ends - starts)
    order, (ys, xs) = np.argsort(group, kind="stable"), np.nonzero(marked)
    parts = sorted(np.split(order, np.flatnonzero(np.diff(group[order])) + 1), key=len)
    return [_Mark(ys[part], xs[part]) for part in parts[::-1][:_MOST_MARKS]]


def _touches_border(mark: _Mark, shape: tuple[int, ...]) -> bool:
    return min(mark.top, mark.left, shape[0] - mark.bottom, shape[1] - mark.right) <= 0


def _is_page_edge(mark: _Mark, shape: tuple[int, ...]) -> bool:
    """A long, thin mark that runs off the picture, or keeps to its border."""
    H, W = shape
    is_long = mark.width > 0.9 * W and mark.width > 5 * mark.height
    to_border = np.minimum(
        np.minimum(mark.rows, H - 1 - mark.rows) / H,
        np.minimum(mark.columns, W - 1 - mark.columns) / W,
    )
    return _touches_border(mark, shape) and (is_long or bool(np.percentile(to_border, 90) < 0.04))


def _join_strokes(marks: list[_Mark]) -> list[_Mark]:
    """The nearest marks are joined first, for as long as they make one digit."""
    tall = [mark.height for mark in marks if mark.height > 0.6 * max(m.height for m in marks[:9])]
    usual_height = float(np.median(tall)) if len(tall) > 3 else None
    pairs = [
        (a.distance(b), i, j)
        for (i, a), (j, b) in itertools.combinations(enumerate(marks), 2)
        if min(a.shared_columns(b), a.shared_rows(b)) > -max(a.height, b.height, a.width, b.width)
    ]
    owner, digits = list(range(len(marks))), dict(enumerate(marks))
    for _ in range(2):  # a stroke may fit only after others were joined
        for distance, i, j in sorted(pairs):
            a, b = owner[i], owner[j]
            if a != b and _are_one_digit(digits[a], digits[b], distance, usual_height):
                digits[a] = digits[a].joined(digits.pop(b))
                owner = [a if old == b else old for old in owner]
    return list(digits.values())


def _are_one_digit(a: _Mark, b: _Mark, distance: float, usual_height: float | None) -> bool:
    short, tall = sorted((a, b), key=lambda mark: mark.height)
    height = a.height + b.height - a.shared_rows(b)
    width = a.width + b.width - a.shared_columns(b)
    gap = distance / (usual_height or height)
    if usual_height and height > 1.45 * max(usual_height, 0.8 * tall.height):
        return False  # they are in two lines
    if len(short.rows) < len(tall.rows) / 8 and max(short.height, short.width) < 0.3 * tall.height:
        return gap < 0.12  # a speck
    if short.height < 0.4 * tall.height or short.width > 2 * short.height:  # as the bar of a 5
        return gap < 0.3 and width < 1.7 * height
    if a.shared_columns(b) > 0.4 * min(a.width, b.width) and a.shared_rows(b) < 0.7 * short.height:
        return gap < 0.15  # one above the other
    if short.height < 0.8 * tall.height and a.shared_columns(b) > -0.15 * height:  # as in a 4
        return gap < 0.2 and width < 0.95 * height
    return gap < 0.08 and width < 0.95 * height


def _is_digit_too(mark: _Mark, main: _Mark, ink: Array) -> bool:
    darkness, main_darkness = (np.percentile(ink[m.rows, m.columns], 80) for m in (mark, main))
    least_height = 0.7 if _touches_border(mark, ink.shape) else 0.35
    return bool(
        mark.height > max(least_height * main.height, 6)
        and mark.width < 2.5 * mark.height
        and len(mark.rows) > len(main.rows) / 12
        and darkness > 0.6 * main_darkness
    )


def _in_lines(digits: list[_Mark]) -> list[list[_Mark]]:
    """From the left, each digit goes on the line whose last digit is most level with it."""
    lines: list[list[_Mark]] = []
    for digit in sorted(digits, key=lambda mark: mark.left + mark.right):
        shares = [
            digit.shared_rows(line[-1]) / min(digit.height, line[-1].height) for line in lines
        ]
        if max(shares, default=0) > 0.25:
            lines[int(np.argmax(shares))].append(digit)
        else:
            lines.append([digit])
    return sorted(lines, key=lambda line: sum(mark.top + mark.bottom for mark in line) / len(line))


def _cut_out(mark: _Mark, ink: Array, marked: Array) -> _Found:
    """The mark's ink with its soft edges, but nothing of other marks."""
    margin = max(max(mark.height, mark.width) // 20, 1)
    top, left = max(mark.top - margin, 0), max(mark.left - margin, 0)
    around = np.s_[top : mark.bottom + margin, left : mark.right + margin]
    own = np.zeros(ink[around].shape, bool)
    own[mark.rows - top, mark.columns - left] = True
    is_ours = spread(own, margin) & (own | ~spread(marked[around] & ~own, 1))
    return ink[around] * is_ours, (mark.left, mark.top, mark.right, mark.bottom)
