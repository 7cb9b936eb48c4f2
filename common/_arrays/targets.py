"""Targets, in the shape and the number type of the outputs that they are compared with."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from common._arrays.types import Array, as_float


def as_targets(t: Any, scores: Array) -> Array:
    """Labels, one-hot rows or soft targets, as probabilities shaped and typed like the scores."""
    t = t if hasattr(t, "tapes") else np.asarray(t)  # a tensor stays
    *samples, class_count = scores.shape
    if class_count == 1 and t.size == scores.size:
        return t.reshape(scores.shape).astype(scores.dtype, copy=False)
    if t.shape == scores.shape or (
        t.shape[-1:] == (class_count,) and _lines_up(t.shape[:-1], tuple(samples))
    ):
        return t.reshape(scores.shape).astype(scores.dtype, copy=False)
    if t.shape != tuple(samples) and not _lines_up(t.shape, tuple(samples)):
        raise ValueError(
            f"Expected {math.prod(samples)} labels of shape {tuple(samples)}, or one-hot rows of "
            f"shape {scores.shape}, but got shape {t.shape}. Give one label for each sample, with "
            "the samples on the first axis."
        )
    matches = t.reshape(-1, 1) == np.arange(class_count)
    if np.count_nonzero(matches) != t.size:
        wrong = t.ravel()[~matches.any(axis=1)].item(0)
        raise ValueError(
            f"Expected labels from 0 to {class_count - 1}, but got {wrong!r}. Count the classes "
            "from 0, and give the network one output for each."
        )
    return np.asarray(matches, scores.dtype).reshape(scores.shape)


def places_of_labels(t: Any, scores: Array) -> Array | None:
    """If t is a label for each row of scores, where each lies in scores.ravel(). That is quicker
    than `as_targets`, which takes every other t, or says what is wrong with it."""
    if type(t) is not np.ndarray or t.dtype.kind not in "iu" or t.shape != scores.shape[:-1]:
        return None
    try:
        places = np.ravel_multi_index((np.arange(t.size), t.ravel()), (t.size, scores.shape[-1]))
    except (TypeError, ValueError):  # such as a label out of range
        return None
    return places if scores.size > t.size else None  # a softmax needs two or more classes


def class_probabilities(t: ArrayLike, scores: Array) -> Array:
    """As `as_targets`, for a softmax. It would run on a regression too, and learn nothing."""
    targets, class_count = as_targets(t, scores), scores.shape[-1]
    are_rows = np.size(t) == targets.size > 0
    if class_count == 1 or (are_rows and (targets.min() < 0 or targets.mean() * class_count > 1.5)):
        raise ValueError(
            "A softmax needs two or more outputs, and labels or class probabilities that add up to "
            "1. For an autoencoder, a regression, a single output or several labels at once, pass "
            "loss=SigmoidWithLoss(), loss=SquaredError() or a function of (y, t)."
        )
    return targets


def targets_like(y: Array, t: Array) -> Array:
    """One target for each output, in the outputs' shape. Broadcasting would give a wrong loss."""
    t = as_float(t)
    if t.size != y.size or t.shape[:1] not in ((), y.shape[:1]) or _is_crossed(t, y):
        raise ValueError(
            f"Expected a target for each output, as in shape {y.shape}, but got shape {t.shape}. "
            "For classes, give one-hot rows."
        )
    return t.reshape(y.shape).astype(y.dtype, copy=False)


def _is_crossed(t: Array, y: Array) -> bool:
    return not _lines_up(t.shape[1:], y.shape[1:])


def _lines_up(first: tuple[int, ...], second: tuple[int, ...]) -> bool:
    """Whether a reshape pairs the right values: (N, T) goes with (N * T,), but not with (T, N)."""
    a, b = ([length for length in shape if length != 1] for shape in (first, second))
    return math.prod(a) == math.prod(b) and (a == b or min(len(a), len(b)) < 2)
