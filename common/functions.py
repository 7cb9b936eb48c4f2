"""Activations and losses. Each keeps a float input's type, and takes lists and scalars too.

They also take a Tensor of common.autograd, and then give one.
"""

from __future__ import annotations

from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from common._core.arrays import Array, as_float, as_targets
from common.tensor import Tensor, operation

_Value = TypeVar("_Value")


def identity_function(x: _Value) -> _Value:
    """x itself."""
    return x


def step_function(x: ArrayLike) -> Array:
    """1 where x > 0, else 0."""
    return np.array(np.greater(x, 0), dtype=int)


def sigmoid(x: ArrayLike) -> Array:
    """1 / (1 + exp(-x)), from 0 to 1."""
    if isinstance(x, Tensor):
        return _sigmoid(x)
    with np.errstate(over="ignore"):  # exp overflows to inf, and 1 / inf is the right answer
        return 1 / (1 + np.exp(-as_float(x)))


def sigmoid_grad(x: ArrayLike) -> Array:
    """The slope of the sigmoid at x."""
    y = sigmoid(x)
    return (1 - y) * y


def relu(x: ArrayLike) -> Array:
    """max(x, 0)."""
    if isinstance(x, Tensor):
        return _relu(x)
    return np.maximum(x, np.zeros((), np.asarray(x).dtype))


def relu_grad(x: ArrayLike) -> Array:
    """1 where x >= 0, else 0."""
    x = _plain(x)
    return np.array(x >= 0, dtype=x.dtype)


def softmax(x: ArrayLike) -> Array:
    """Scores to probabilities, over the last axis."""
    if isinstance(x, Tensor):
        return _softmax(x)
    x = as_float(x)
    powers = np.exp(x - x.max(axis=-1, keepdims=True))  # the shift cancels, and avoids overflow
    return powers / powers.sum(axis=-1, keepdims=True)


def sum_squared_error(y: ArrayLike, t: ArrayLike) -> Any:
    """Half the sum of the squared differences, over the whole batch."""
    return np.sum(0.5 * np.subtract(_floats(y), t) ** 2)


mean_squared_error = sum_squared_error  # its name in the book's early printings


def cross_entropy_error(y: ArrayLike, t: ArrayLike) -> Any:
    """The batch mean of -sum(t log y). `t` holds labels, one-hot rows or soft targets."""
    y = np.atleast_2d(_floats(y))
    targets = t.reshape(y.shape) if isinstance(t, Tensor) else as_targets(t, _plain(y))
    return -np.sum(targets * np.log(y + 1e-7), axis=-1).mean()


def softmax_loss(X: ArrayLike, t: ArrayLike) -> Any:
    """The cross entropy of softmax(X)."""
    if isinstance(X, Tensor) and not isinstance(t, Tensor):
        return _softmax_loss(X, t)
    return cross_entropy_error(softmax(X), t)


# Gradient rules. Those that would follow from the steps above are slower, or overflow.


@operation
def _sigmoid(x: Array) -> tuple[Any, ...]:
    y = sigmoid(x)
    return y, lambda dout: dout * (y * (1 - y))


@operation
def _relu(x: Array) -> tuple[Any, ...]:
    return relu(x), lambda dout: dout * (x > 0)


@operation
def _softmax(x: Array) -> tuple[Any, ...]:
    y = softmax(x)
    return y, lambda dout: y * (dout - np.einsum("...i,...i", dout, y)[..., None])  # sum(dout * y)


@operation
def _softmax_loss(x: Array, t: Array) -> tuple[Any, ...]:
    """Chapter 5's y - t, which still teaches where y is far below the logarithm's 1e-7."""
    y = softmax(x)
    targets, batch_size = as_targets(t, y), y.size // y.shape[-1]
    error = y * targets.sum(axis=-1, keepdims=True) - targets
    return cross_entropy_error(y, targets), lambda dout: error / batch_size * dout


def _floats(x: ArrayLike) -> Any:
    return x if isinstance(x, Tensor) else as_float(x)


def _plain(x: ArrayLike) -> Array:
    return x.data if isinstance(x, Tensor) else np.asarray(x)
