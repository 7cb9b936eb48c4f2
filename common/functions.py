"""Activations and losses. Each keeps a float input's type, and takes lists and scalars too."""

from __future__ import annotations

from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from common._core.arrays import Array, as_float, as_targets

_Value = TypeVar("_Value")


def identity_function(x: _Value) -> _Value:
    return x


def step_function(x: ArrayLike) -> Array:
    """1 where x > 0, else 0."""
    return np.array(np.asarray(x) > 0, dtype=int)


def sigmoid(x: ArrayLike) -> Array:
    with np.errstate(over="ignore"):  # exp overflows to inf, and 1 / inf is the right answer
        return 1 / (1 + np.exp(-as_float(x)))


def sigmoid_grad(x: ArrayLike) -> Array:
    y = sigmoid(x)
    return (1 - y) * y


def relu(x: ArrayLike) -> Array:
    return np.maximum(x, np.zeros((), np.asarray(x).dtype))


def relu_grad(x: ArrayLike) -> Array:
    """1 where x >= 0, else 0."""
    x = np.asarray(x)
    return np.array(x >= 0, dtype=x.dtype)


def softmax(x: ArrayLike) -> Array:
    """Scores to probabilities, over the last axis."""
    x = as_float(x)
    powers = np.exp(x - x.max(axis=-1, keepdims=True))  # the shift cancels, and avoids overflow
    return powers / powers.sum(axis=-1, keepdims=True)


def sum_squared_error(y: ArrayLike, t: ArrayLike) -> Any:
    """Half the sum of the squared differences, over the whole batch."""
    return np.sum(0.5 * (as_float(y) - np.asarray(t)) ** 2)


mean_squared_error = sum_squared_error  # its name in the book's early printings


def cross_entropy_error(y: ArrayLike, t: ArrayLike) -> Any:
    """The batch mean of -sum(t log y). `t` holds labels, one-hot rows or soft targets."""
    y = np.atleast_2d(as_float(y))
    return -np.sum(as_targets(t, y) * np.log(y + 1e-7), axis=-1).mean()


def softmax_loss(X: ArrayLike, t: ArrayLike) -> Any:
    return cross_entropy_error(softmax(X), t)
