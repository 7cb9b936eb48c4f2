"""Parts digits that touch, at the cut where a network is surest of both sides."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np

from dataset._arrays import Array
from dataset.handwriting._fit import like_mnist
from dataset.handwriting._marks import Mark

Scorer = Callable[[Array], Array]  # uint8 images (N, 28, 28) to probabilities (N, classes)
_NEAR_MISS = 1.7  # a cut that falls short by less than this leaves a doubt
_SLANTS = (-0.25, 0, 0.2, 0.4, 0.6)  # of a cut: columns to the right, for each row up


def parted(
    mark: Mark, ink_of: Callable[[Mark], Array], scorer: Scorer, narrowest: float = 0.72
) -> list[Mark]:
    """The mark itself, or the digits in it from left to right. It sets their `may_touch`.

    A cut is good if the network is sure of both sides, and both are tall. It is made if the network
    is less sure of the whole, and the mark is wide and its line long for one digit. The weights
    were tuned on MNIST's training digits, alone and in touching pairs.
    """

    def sureness(marks: list[Mark]) -> Array:
        best = scorer(np.array([like_mnist(ink_of(one)) for one in marks])).max(axis=1)
        return np.asarray(np.log(best / (1.00001 - best)))  # log odds tell 99.9% from 99.99%

    length = len(mark.rows) / mark.stroke / mark.height  # 1 for a 1, and about 2.5 for an 8
    width = mark.width / mark.height
    if width <= narrowest:
        return [mark]
    needed = 11.1 + 0.9 * sureness([mark])[0] - 2 * length + 3 * max(1.3 - width, 0)
    sides = list(_sides_of_cuts(mark)) if needed < 16 else []  # no cut is worth that much
    if not sides:
        return [mark]
    heights = np.array([side.height for side in sides]).reshape(-1, 2) / mark.height
    worth = sureness(sides).reshape(-1, 2).min(axis=1) + 4 * heights.min(axis=1)
    mark.may_touch |= worth.max() > needed - _NEAR_MISS
    if worth.max() < needed:
        return [mark]
    left, right = sides[2 * worth.argmax()], sides[2 * worth.argmax() + 1]
    left.may_touch = right.may_touch = True
    # A side is cut again only if it is clearly wider than it is tall.
    return parted(left, ink_of, scorer, 1.15) + parted(right, ink_of, scorer, 1.15)


def _sides_of_cuts(mark: Mark) -> Iterator[Mark]:
    """Left, right, left, right: at each slant, a cut through little ink in five places."""
    shared = 0.3 * mark.stroke  # where strokes meet, some ink belongs to both
    for slant in _SLANTS:
        places = np.rint(mark.columns + slant * mark.rows).astype(int)
        places -= places.min()
        ink = np.bincount(places)
        for band in filter(len, np.array_split(np.arange(len(ink)), 7)[1:-1]):
            cut = band[ink[band].argmin()]
            sides = mark.part(places < cut + shared), mark.part(places >= cut - shared)
            is_tall = min(sides[0].height, sides[1].height) > 0.55 * mark.height
            is_less = max(len(sides[0].rows), len(sides[1].rows)) < 0.95 * len(mark.rows)
            if is_tall and is_less and ink[cut] < 4 * mark.stroke:
                yield from sides
