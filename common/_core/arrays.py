"""The rules about number types, shapes, labels and randomness that the whole package follows."""

from __future__ import annotations

from typing import Any, Union, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]
Seed = Union[int, np.random.Generator, None]
GENERATORS = (np.random.Generator, np.random.RandomState)


def float_type(*values: ArrayLike) -> np.dtype[Any]:
    """The promoted type of the arrays, or float64 for integers. Later scalars do not count."""
    first, *others = map(np.asarray, values)
    dtype = np.result_type(first.dtype, *[other.dtype for other in others if other.ndim])
    return dtype if dtype.kind == "f" else np.dtype(np.float64)


def as_float(x: ArrayLike) -> Array:
    return np.asarray(x, float_type(x))


def own_generator(rng: Seed) -> np.random.Generator | None:
    """A generator to keep. None stays None, and stands for NumPy's global one."""
    return np.random.default_rng(rng) if isinstance(rng, (int, np.integer)) else rng


def draws(rng: np.random.Generator | None) -> np.random.Generator:
    """Where to draw from. The global generator makes np.random.seed give the book's run."""
    return cast(np.random.Generator, np.random) if rng is None else rng


def generator_state(rng: Any) -> Any:
    """Of a Generator, a RandomState or np.random itself."""
    return rng.bit_generator.state if isinstance(rng, np.random.Generator) else rng.get_state()


def set_generator_state(rng: Any, state: Any) -> None:
    if isinstance(rng, np.random.Generator):
        rng.bit_generator.state = state
    else:
        rng.set_state(state)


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


def targets_like(y: Array, t: Array) -> Array:
    """One target for each output, in the outputs' shape. Broadcasting would give a wrong loss."""
    t = as_float(t)
    if t.size != y.size or (t.ndim and y.ndim and len(t) != len(y)):
        raise ValueError(
            f"Expected a target for each output, as in shape {y.shape}, but got shape {t.shape}. "
            "For classes, give one-hot rows."
        )
    return t.reshape(y.shape).astype(y.dtype, copy=False)


def gammas_last(x: Array, gamma: Array) -> Array:
    """A view, (N, H, W, C) or (N, size), whose last axis runs over a normalisation's gammas."""
    if x.ndim == 4 and np.shape(gamma) == x.shape[1:2]:
        return x.transpose(0, 2, 3, 1)
    if np.size(gamma) not in (1, x.size // len(x)):
        raise ValueError(
            f"BatchNormalization expected {np.size(gamma)} values or channels for each sample, but "
            f"got shape {x.shape}. Give it a gamma and a beta for each."
        )
    return x.reshape(len(x), -1)


def gammas_back(x: Array, shape: tuple[int, ...]) -> Array:
    """The inverse of `gammas_last`."""
    return x.transpose(0, 3, 1, 2) if x.ndim == 4 else x.reshape(shape)
