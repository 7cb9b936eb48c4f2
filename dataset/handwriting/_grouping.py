"""Groups the marks on a page into digits, and the digits into lines.

The numbers were tuned on pictures. Unless it says otherwise, a length is in heights of a digit.
"""

from __future__ import annotations

import itertools
import math
from typing import NamedTuple

import numpy as np

from dataset._arrays import Array
from dataset.handwriting._filters import spread
from dataset.handwriting._mark import Mark, connected
from dataset.handwriting._signs import Sign, find_signs

_DOT = 2.2  # in widths of its own line. Anything longer is a stroke
_FEWEST_PAPER_DOTS = 10
_DUST = 1 / 60  # of the largest mark's area
_SHORTEST_DIGIT = 0.22
_SHORTEST_AT_THE_BORDER = 0.7  # a shorter mark that runs off the picture is a part of something
_SHORTEST_ALONE = 0.35  # a line needs one digit of this height. Else it is dirt, or print
_PALEST_DIGIT = 0.6  # of the main digit's darkness, once faint ones have been darkened
_PALEST_SIGN = 0.4  # blur makes a small mark paler
_PALEST_GHOST = 0.05  # of full ink. A paler mark leaves no doubt
_TALLEST_DIGIT = 1.45  # strokes that together are taller lie in two lines
_SMALLEST_UNREAD = 0.08  # a smaller mark that is left over is dirt, and leaves no doubt
# The widest gap between two strokes of one digit, by how they lie:
_GAP_TO_A_SMALL_DIGIT, _GAP_SIDE_BY_SIDE, _GAP_TO_A_SPECK = 0.04, 0.08, 0.12
_GAP_ONE_ABOVE_THE_OTHER, _GAP_IN_A_4, _GAP_TO_A_BAR = 0.15, 0.2, 0.3


class Page(NamedTuple):
    lines: list[list[Mark]]
    signs: list[Sign]
    unread: list[Mark]  # ink that is neither, but is more than dirt


def group_marks(ink: Array, marked: Array, is_dark: Array, ruled: Array) -> Page:
    """`is_dark` is what no shadow could have left, and `ruled` is where the paper's lines were."""
    marks = connected(marked)
    marks = [mark for mark in marks if not _is_page_edge(mark, marked.shape)] or marks
    dots = [mark.size for mark in marks if mark.size < _DOT * mark.stroke + 2]
    # Those of dotted paper, or left where ruled lines crossed, outnumber any decimal points.
    if len(dots) >= max(_FEWEST_PAPER_DOTS, len(marks) / 2):
        marks = [mark for mark in marks if mark.size > 2.5 * np.median(dots) + 2]
    is_plain_ink, is_ruled = is_dark & ~ruled, bool(ruled.any())
    writing = [mark for mark in marks if _is_writing(mark, is_plain_ink, is_ruled)]
    if not writing:
        raise ValueError("it looks blank")

    def is_inked(mark: Mark) -> bool:
        """Not what is left of a shadow or of a ruled line."""
        is_off_the_ruling = is_plain_ink[mark.rows, mark.columns].mean() > 0.6
        is_off_the_ruling |= min(mark.height, mark.width) > writing[0].stroke  # too thick for it
        is_dark_enough = mark.level_in(ink) > _PALEST_SIGN * writing[0].level_in(ink)
        return bool(is_off_the_ruling and is_dark_enough and not mark.touches_border(ink.shape))

    signs = [sign for sign in find_signs(marks) if is_inked(sign.mark)]
    strokes = [mark for mark in marks if not any(mark is sign.mark for sign in signs)]
    is_dust = {mark: len(mark.rows) < _DUST * len(marks[0].rows) for mark in strokes}
    joined = _join_strokes([mark for mark in strokes if not is_dust[mark]])
    main = max(joined, key=lambda m: ink[m.rows, m.columns].sum() * min(m.height / m.width, 1))
    lines = _in_lines([mark for mark in joined if mark is main or _may_be_digit(mark, main, ink)])
    lines = [line for line in lines if any(_is_full_size(mark, main) for mark in line)]

    digits = list(itertools.chain(*lines))
    unread = [mark for mark in joined if mark not in digits]
    unread += [
        mark for mark in strokes if is_dust[mark] and not any(d.covers(mark) for d in digits)
    ]
    unread += [sign.mark for sign in signs if not any(d.covers(sign.before) for d in digits)]
    unread = [m for m in unread if m.size > _SMALLEST_UNREAD * main.height and is_inked(m)]
    read = [*digits, *(sign.mark for sign in signs)]
    return Page(lines, signs, unread or _ghosts(ink * ~ruled, read, main))


def _ghosts(ink: Array, read: list[Mark], main: Mark) -> list[Mark]:
    """Marks of a digit's size that stand where one might, but are too pale or are cut off."""
    is_read = np.zeros(ink.shape, bool)
    for mark in read:
        is_read[mark.rows, mark.columns] = True
    is_left = (ink > _PALEST_GHOST) & ~spread(is_read, math.ceil(main.stroke / 2))

    def is_in_a_line(mark: Mark) -> bool:
        level = [other for other in read if mark.shared_rows(other) > 0.7 * mark.height]
        nearest = max((mark.shared_columns(other) for other in level), default=-math.inf)
        return -main.height < nearest < mark.width / 2

    marks = connected(is_left, most=20)
    marks = [m for m in marks if _SHORTEST_ALONE < m.height / main.height < _TALLEST_DIGIT]
    return [mark for mark in marks if is_in_a_line(mark)]


def _is_writing(mark: Mark, is_plain_ink: Array, is_ruled: bool) -> bool:
    """Not a shadow, a piece of a ruled line, or a sliver that runs off the picture."""
    is_sliver = min(mark.height, mark.width) < min(is_plain_ink.shape) / 25 or (
        is_ruled and mark.size > 60 * mark.stroke
    )
    is_hairline = mark.width > 4 * mark.height or (
        mark.height > 15 * mark.width and mark.stroke < 3
    )
    is_missed_line = is_ruled and (is_hairline or mark.height < 7)
    is_scrap = is_missed_line or (is_sliver and mark.touches_border(is_plain_ink.shape))
    return not is_scrap and bool(is_plain_ink[mark.rows, mark.columns].mean() > 0.25)


def _is_page_edge(mark: Mark, shape: tuple[int, ...]) -> bool:
    """A long, thin mark that runs off the picture, or keeps to its border."""
    H, W = shape
    is_long = mark.width > 0.9 * W and mark.width > 5 * mark.height
    to_border = np.minimum(
        np.minimum(mark.rows, H - 1 - mark.rows) / H,
        np.minimum(mark.columns, W - 1 - mark.columns) / W,
    )
    return mark.touches_border(shape) and (is_long or bool(np.percentile(to_border, 90) < 0.04))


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
    gap, is_narrow = distance / (usual_height or height), width < 0.95 * height
    if usual_height and height > _TALLEST_DIGIT * max(usual_height, 0.8 * tall.height):
        return False

    # The loose strokes of a 4 or a 5 are at the top, and a small digit is not.
    is_beside = a.shared_columns(b) < 0.2 * short.width and short.top > tall.top + 0.2 * tall.height
    is_upright = short.height > max(
        _SHORTEST_DIGIT * tall.height, 0.6 * short.width, _DOT * short.stroke
    )
    if is_beside and is_upright:
        return gap < _GAP_TO_A_SMALL_DIGIT
    is_speck = len(short.rows) < len(tall.rows) / 8 and short.size < 0.3 * tall.height
    if is_speck:
        return gap < _GAP_TO_A_SPECK
    is_bar = short.height < 0.4 * tall.height or short.width > 2 * short.height  # as of a 5
    if is_bar:
        return gap < _GAP_TO_A_BAR and width < 1.7 * height
    is_above = (
        a.shared_columns(b) > 0.4 * min(a.width, b.width) and a.shared_rows(b) < 0.7 * short.height
    )
    if is_above:
        return gap < _GAP_ONE_ABOVE_THE_OTHER
    is_corner_of_a_4 = short.height < 0.8 * tall.height and a.shared_columns(b) > -0.15 * height
    return is_narrow and gap < (_GAP_IN_A_4 if is_corner_of_a_4 else _GAP_SIDE_BY_SIDE)


def _may_be_digit(mark: Mark, main: Mark, ink: Array) -> bool:
    """It is a stroke, and no speck."""
    least_height = _SHORTEST_AT_THE_BORDER if mark.touches_border(ink.shape) else _SHORTEST_DIGIT
    is_stroke = mark.height > _DOT * mark.stroke and mark.stroke > 0.15 * main.stroke
    return (
        mark.height > max(least_height * main.height, 6)
        and mark.width < 3 * mark.height
        and (is_stroke or _is_full_size(mark, main))
        and mark.level_in(ink) > _PALEST_DIGIT * main.level_in(ink)
    )


def _is_full_size(mark: Mark, main: Mark) -> bool:
    return mark.height > _SHORTEST_ALONE * main.height and len(mark.rows) > len(main.rows) / 12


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
