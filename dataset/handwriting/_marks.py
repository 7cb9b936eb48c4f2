"""Groups the marks on a page into digits, and the digits into lines."""

from __future__ import annotations

import itertools
from functools import cached_property

import numpy as np

from dataset._arrays import Array
from dataset.handwriting._filters import spread

_MOST_MARKS = 400  # the largest; what is smaller than these is taken for dirt


class Mark:
    def __init__(self, rows: Array, columns: Array) -> None:
        self.rows, self.columns = rows, columns
        self.top, self.bottom = int(rows.min()), int(rows.max()) + 1
        self.left, self.right = int(columns.min()), int(columns.max()) + 1
        self.height, self.width = self.bottom - self.top, self.right - self.left
        self.size, self.may_touch = max(self.height, self.width), False

    @cached_property
    def stroke(self) -> float:
        """How thick the line is: twice the area over the outline."""
        mask = np.zeros((self.height + 2, self.width + 2))
        mask[self.rows - self.top + 1, self.columns - self.left + 1] = 1
        return float(2 * len(self.rows) / np.hypot(*np.gradient(mask)).sum())

    def part(self, chosen: Array) -> Mark:
        return Mark(self.rows[chosen], self.columns[chosen])

    def joined(self, other: Mark) -> Mark:
        return Mark(np.append(self.rows, other.rows), np.append(self.columns, other.columns))

    def distance(self, other: Mark) -> float:
        ours, theirs = ((m.rows + 1j * m.columns)[:: len(m.rows) // 300 + 1] for m in (self, other))
        return float(np.abs(ours[:, None] - theirs).min())

    def shared_columns(self, other: Mark) -> int:
        """Negative for a gap."""
        return min(self.right, other.right) - max(self.left, other.left)

    def shared_rows(self, other: Mark) -> int:
        return min(self.bottom, other.bottom) - max(self.top, other.top)


def digits_in_lines(ink: Array, marked: Array, is_dark: Array, ruled: Array) -> list[list[Mark]]:
    """`is_dark` is what no shadow could have left, and `ruled` is where the paper's lines were."""
    marks = connected(marked)
    marks = [mark for mark in marks if not _is_page_edge(mark, marked.shape)] or marks
    dots = [mark.size for mark in marks if mark.size < 2.2 * mark.stroke + 2]
    if len(dots) >= 10:  # of dotted paper, or left where ruled lines crossed
        marks = [mark for mark in marks if mark.size > 2.5 * np.median(dots) + 2]
    is_plain_ink, is_ruled = is_dark & ~ruled, bool(ruled.any())
    if not any(_is_writing(mark, is_plain_ink, is_ruled) for mark in marks):
        raise ValueError("it looks blank")
    digits = _join_strokes([mark for mark in marks if len(mark.rows) >= len(marks[0].rows) / 60])
    main = max(
        digits,
        key=lambda mark: ink[mark.rows, mark.columns].sum() * min(mark.height / mark.width, 1),
    )
    lines = _in_lines([mark for mark in digits if mark is main or _may_be_digit(mark, main, ink)])
    # A line of nothing but small marks is dirt, or print.
    return [line for line in lines if any(_is_full_size(mark, main) for mark in line)]


def _is_writing(mark: Mark, is_plain_ink: Array, is_ruled: bool) -> bool:
    """Not a shadow, a piece of a ruled line, or a sliver that runs off the picture."""
    is_sliver = min(mark.height, mark.width) < min(is_plain_ink.shape) / 25 or (
        is_ruled and mark.size > 60 * mark.stroke
    )
    is_hairline = mark.width > 4 * mark.height or (
        mark.height > 15 * mark.width and mark.stroke < 3
    )
    is_missed_line = is_ruled and (is_hairline or mark.height < 7)
    is_scrap = is_missed_line or (is_sliver and _touches_border(mark, is_plain_ink.shape))
    return not is_scrap and bool(is_plain_ink[mark.rows, mark.columns].mean() > 0.25)


def connected(marked: Array, most: int = _MOST_MARKS) -> list[Mark]:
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
    return [Mark(ys[part], xs[part]) for part in parts[::-1][:most]]


def _touches_border(mark: Mark, shape: tuple[int, ...]) -> bool:
    return min(mark.top, mark.left, shape[0] - mark.bottom, shape[1] - mark.right) <= 0


def _is_page_edge(mark: Mark, shape: tuple[int, ...]) -> bool:
    """A long, thin mark that runs off the picture, or keeps to its border."""
    H, W = shape
    is_long = mark.width > 0.9 * W and mark.width > 5 * mark.height
    to_border = np.minimum(
        np.minimum(mark.rows, H - 1 - mark.rows) / H,
        np.minimum(mark.columns, W - 1 - mark.columns) / W,
    )
    return _touches_border(mark, shape) and (is_long or bool(np.percentile(to_border, 90) < 0.04))


def _join_strokes(marks: list[Mark]) -> list[Mark]:
    """The nearest marks are joined first, for as long as they make one digit."""
    tall = [mark.height for mark in marks if mark.height > 0.6 * max(m.height for m in marks[:9])]
    usual_height = float(np.median(tall)) if len(tall) > 3 else None
    pairs = [
        (a.distance(b), i, j)
        for (i, a), (j, b) in itertools.combinations(enumerate(marks), 2)
        if min(a.shared_columns(b), a.shared_rows(b)) > -max(a.size, b.size)
    ]
    owner, digits = list(range(len(marks))), dict(enumerate(marks))
    for _ in range(2):  # a stroke may fit only after others were joined
        for distance, i, j in sorted(pairs):
            a, b = owner[i], owner[j]
            if a != b and _are_one_digit(digits[a], digits[b], distance, usual_height):
                digits[a] = digits[a].joined(digits.pop(b))
                owner = [a if old == b else old for old in owner]
    return list(digits.values())


def _are_one_digit(a: Mark, b: Mark, distance: float, usual_height: float | None) -> bool:
    short, tall = sorted((a, b), key=lambda mark: mark.height)
    height = a.height + b.height - a.shared_rows(b)
    width = a.width + b.width - a.shared_columns(b)
    gap = distance / (usual_height or height)
    if usual_height and height > 1.45 * max(usual_height, 0.8 * tall.height):
        return False  # they are in two lines
    is_beside = a.shared_columns(b) < 0.2 * short.width and short.top > tall.top + 0.2 * tall.height
    if is_beside and short.height > max(0.22 * tall.height, 0.6 * short.width, 2.2 * short.stroke):
        return gap < 0.04  # a small digit. The loose strokes of a 4 or a 5 are at the top
    if len(short.rows) < len(tall.rows) / 8 and short.size < 0.3 * tall.height:
        return gap < 0.12  # a speck
    if short.height < 0.4 * tall.height or short.width > 2 * short.height:  # as the bar of a 5
        return gap < 0.3 and width < 1.7 * height
    if a.shared_columns(b) > 0.4 * min(a.width, b.width) and a.shared_rows(b) < 0.7 * short.height:
        return gap < 0.15  # one above the other
    if short.height < 0.8 * tall.height and a.shared_columns(b) > -0.15 * height:  # as in a 4
        return gap < 0.2 and width < 0.95 * height
    return gap < 0.08 and width < 0.95 * height


def _may_be_digit(mark: Mark, main: Mark, ink: Array) -> bool:
    """It is a stroke of the same pen, and no speck."""
    darkness, main_darkness = (np.percentile(ink[m.rows, m.columns], 80) for m in (mark, main))
    least_height = 0.7 if _touches_border(mark, ink.shape) else 0.22
    is_stroke = mark.height > 2.2 * mark.stroke and mark.stroke > 0.15 * main.stroke
    return bool(
        mark.height > max(least_height * main.height, 6)
        and mark.width < 3 * mark.height
        and (is_stroke or _is_full_size(mark, main))
        and darkness > 0.6 * main_darkness
    )


def _is_full_size(mark: Mark, main: Mark) -> bool:
    return mark.height > 0.35 * main.height and len(mark.rows) > len(main.rows) / 12


def _in_lines(digits: list[Mark]) -> list[list[Mark]]:
    """From the left, each digit goes on the line whose last digit is most level with it."""
    lines: list[list[Mark]] = []
    for digit in sorted(digits, key=lambda mark: mark.left + mark.right):
        shares = [
            digit.shared_rows(line[-1]) / min(digit.height, line[-1].height) for line in lines
        ]
        if max(shares, default=0) > 0.25:
            lines[int(np.argmax(shares))].append(digit)
        else:
            lines.append([digit])
    return sorted(lines, key=lambda line: sum(mark.top + mark.bottom for mark in line) / len(line))


def ink_of(mark: Mark, ink: Array, marked: Array) -> Array:
    """The mark's ink with its soft edges, but nothing of other marks."""
    margin = max(mark.size // 20, 1)
    top, left = max(mark.top - margin, 0), max(mark.left - margin, 0)
    around = np.s_[top : mark.bottom + margin, left : mark.right + margin]
    own = np.zeros(ink[around].shape, bool)
    own[mark.rows - top, mark.columns - left] = True
    is_ours = spread(own, margin) & (own | ~spread(marked[around] & ~own, 1))
    return np.asarray(ink[around] * is_ours)
