"""The rules about number types, labels and randomness that the whole package follows."""

from __future__ import annotations

from typing import Any, Union, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]
Seed = Union[int, np.random.Generator, None]


def float_type(*values: ArrayLike) -> np.dtype[Any]:
    """The promoted type of the arrays, or float64 for integers. Later scalars do not count."""
    first, *others = map(np.asarray, values)
    dtype = np.result_type(first.dtype, *(other.dtype for other in others if other.ndim))
    return dtype if dtype.kind == "f" else np.dtype(np.float64)


def as_float(x: ArrayLike) -> Array:
    return np.asarray(x, float_type(x))


def own_generator(rng: Seed) -> np.random.Generator | None:
    """A generator to keep. None stays None, and stands for NumPy's global one."""
    return np.random.default_rng(rng) if isinstance(rng, (int, np.integer)) else rng


def draws(rng: np.random.Generator | None) -> np.random.Generator:
    """Where to draw from. The global generator makes np.random.seed give the book's run."""
    return cast(np.random.Generator, np.random) if rng is None else rng


def as_targets(t: ArrayLike, scores: Array) -> Array:
    """Labels, one-hot rows or soft targets, as probabilities shaped and typed like the scores."""
    t, class_count = np.asarray(t), scores.shape[-1]
    sample_count = scores.size // class_count
    if t.size == scores.size and (t.shape[-1:] == (class_count,) or class_count == 1):
        return t.reshape(scores.shape).astype(scores.dtype, copy=False)
    if t.size != sample_count:
        raise ValueError(
            f"Expected {sample_count} labels, or one-hot rows of shape {scores.shape}, but got "
            f"shape {t.shape}. Give one label for each sample."
        )
    matches = t.reshape(-1, 1) == np.arange(class_count)
    if np.count_nonzero(matches) != sample_count:
        wrong = t.ravel()[~matches.any(axis=1)][0]
        raise ValueError(
            f"Expected labels from 0 to {class_count - 1}, but got {wrong}. Count the classes "
            "from 0, and give the network one output for each."
        )
    return np.asarray(matches, scores.dtype).reshape(scores.shape)
