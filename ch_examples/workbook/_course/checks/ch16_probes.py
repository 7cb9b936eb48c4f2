"""Measures what a project's network has seen, and what its augmentation does to a picture."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np

from ch_examples.workbook._course.checks._shared import Array
from common.functions import softmax
from common.network import Sequential
from dataset.augment import RandomAffine
from dataset.mnist import load_mnist

Part = tuple[Array, Array]  # images and their labels
Augment = Callable[[Array], Array]

_TILT, _COUNT = RandomAffine(30, 0.15, (0.8, 1.1)), 3000  # as the chapter makes its data
_OTHER_TILTS = 8
_BEYOND_LUCK = 3  # standard errors, which luck gives about once in 700 tries


def keys(images: Array) -> list[bytes]:
    return [image.tobytes() for image in np.asarray(images, np.float32)]


def knows_by_heart(network: Sequential, part: Part, others: Part | None) -> bool:
    """Whether it is surer of the part than of the same digits tilted anew, or else of `others`."""

    def chances(images: Array, labels: Array) -> Array:
        return softmax(network.predict(images))[np.arange(len(labels)), labels]

    x, t = part
    if (tilts := _tilted_anew(x)) is not None:
        return _stands_out(np.stack([chances(images, t) for images in (x, *tilts)]), 1)
    return others is not None and _stands_out(np.r_[chances(x, t), chances(*others)], len(x))


def _tilted_anew(images: Array) -> Array | None:
    """The same digits at tilts that no one has trained on, (tilts, N, ...). None for other data."""
    digits = load_mnist(flatten=False)[0][0][:_COUNT]
    digit_of = dict(zip(keys(_TILT(digits, np.random.default_rng(0))), digits))
    if not set(keys(images)) <= set(digit_of):
        return None
    upright, rng = np.stack([digit_of[key] for key in keys(images)]), np.random.default_rng(1)
    return np.stack([_TILT(upright, rng) for _ in range(_OTHER_TILTS)]).reshape(-1, *images.shape)


def _stands_out(chances: Array, count: int) -> bool:
    """Whether the first `count` rows are higher than luck explains.

    Were none of the images seen in training, each column's values could come in any order.
    """
    lead = (chances[:count] - chances.mean(axis=0)).sum()
    variance = chances.var(axis=0, ddof=1).sum() * count * (1 - count / len(chances))
    return bool(lead > _BEYOND_LUCK * np.sqrt(variance))


def _ink_after(augment: Augment, like: Array, rows: slice, columns: slice) -> Iterator[Array]:
    """What becomes of a blot, many times over. Then the same with rows and columns exchanged."""
    blot = np.zeros((28, 28), like.dtype)
    blot[rows, columns] = 1
    for order in ((0, 1, 2), (0, 2, 1)):
        batch = np.tile(blot, (50, 1, 1)).transpose(order).reshape(50, *like.shape[1:])
        changed = [augment(batch.copy()) for _ in range(40)]  # it may change a whole batch alike
        yield np.reshape(changed, (-1, 28, 28)).transpose(order) > 0.5


def _is_often_mostly_in(ink: Array, columns: slice | Array) -> bool:
    return bool(np.mean(ink[:, :, columns].sum(axis=(1, 2)) > ink.sum(axis=(1, 2)) / 2) > 0.1)


def moves_far(augment: Augment, like: Array) -> bool:
    """Whether a blot in the middle often ends in an outer quarter."""
    inks = _ink_after(augment, like, slice(9, 19), slice(9, 19))
    return any(_is_often_mostly_in(ink, np.r_[:7, 21:28]) for ink in inks)


def turns_over(augment: Augment, like: Array) -> bool:
    """Whether a blot at the left often ends at the right, or a level bar stands upright."""
    blots = _ink_after(augment, like, slice(11, 17), slice(4, 10))
    bars = _ink_after(augment, like, slice(12, 16), slice(4, 24))
    return any(_is_often_mostly_in(ink, slice(18, 24)) for ink in blots) or any(
        np.mean(ink.sum(axis=1).max(axis=1) > 2 * ink.sum(axis=2).max(axis=1)) > 0.1 for ink in bars
    )
