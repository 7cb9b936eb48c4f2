"""Activations and losses. Each keeps a float input's type, and takes lists and scalars too.

They also take a Tensor of common.autograd, and then give one. Where the steps of a formula would
give a slow or inexact gradient, `with_gradient` attaches the short one.
"""

from __future__ import annotations

import math
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from common._arrays.targets import as_targets
from common._arrays.types import Array, as_float
from common.tensor import Tensor, operation, with_gradient

_Value = TypeVar("_Value")


def identity_function(x: _Value) -> _Value:
    """x itself."""
    return x


def step_function(x: ArrayLike) -> Array:
    """1 where x > 0, else 0."""
    return np.array(np.greater(x, 0), dtype=int)


@with_gradient(lambda dout, x, y: dout * (y * (1 - y)))
def sigmoid(x: ArrayLike) -> Array:
    """1 / (1 + exp(-x)), from 0 to 1."""
    with np.errstate(over="ignore"):  # exp overflows to inf, and 1 / inf is the right answer
        return 1 / (1 + np.exp(-as_float(x)))


def sigmoid_grad(x: ArrayLike) -> Array:
    """The slope of the sigmoid at x."""
    y = sigmoid(x)
    return (1 - y) * y


@with_gradient(lambda dout, x, y: dout * (x > 0))
def relu(x: ArrayLike) -> Array:
    """max(x, 0)."""
    zeros = np.zeros_like(x)  # NumPy takes twice as long with a single 0
    return np.maximum(x, zeros, out=zeros if zeros.ndim else None)


def relu_grad(x: ArrayLike) -> Array:
    """1 where x >= 0, else 0."""
    x = x.data if isinstance(x, Tensor) else np.asarray(x)
    return np.array(x >= 0, dtype=x.dtype)


def silu(x: ArrayLike) -> Array:
    """x * sigmoid(x): a smooth ReLU, also called swish."""
    return as_float(x) * sigmoid(x)


def gelu(x: ArrayLike) -> Array:
    """The smooth ReLU of transformers, in GPT-2's form. In torch that is approximate="tanh"."""
    z = as_float(x)
    return 0.5 * z * (1 + np.tanh(math.sqrt(2 / math.pi) * (z + 0.044715 * z * z * z)))


@with_gradient(lambda dout, x, y, axis=-1: y * (dout - np.sum(dout * y, axis, keepdims=True)))
def softmax(x: ArrayLike, axis: int = -1) -> Array:
    """Scores to probabilities, by default over the last axis."""
    x = as_float(x)
    powers = np.exp(x - x.max(axis, keepdims=True))  # the shift cancels, and avoids overflow
    powers /= powers.sum(axis, keepdims=True)
    return powers


def logsumexp(x: ArrayLike, axis: Any = -1, keepdims: bool = False) -> Array:
    """log(sum(exp(x))), by default over the last axis, without overflow. It is a smooth maximum."""
    z = as_float(x)
    top = np.max(z.data if isinstance(z, Tensor) else z, axis, keepdims=True)
    shift = np.where(np.isfinite(top), top, 0)  # it cancels, so it needs no gradient
    out = shift + np.log(np.sum(np.exp(z - shift), axis, keepdims=True))
    return out if keepdims else np.squeeze(out, axis)


def log_softmax(x: ArrayLike, axis: int = -1) -> Array:
    """log(softmax(x)), which stays exact where a probability would round to 0."""
    z = as_float(x)
    shifted = z - (z.data if isinstance(z, Tensor) else z).max(axis, keepdims=True)  # as in softmax
    return shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))


def sum_squared_error(y: ArrayLike, t: ArrayLike) -> Any:
    """Half the sum of the squared differences, over the whole batch."""
    return np.sum(0.5 * np.subtract(as_float(y), t) ** 2)


mean_squared_error = sum_squared_error  # its name in the book's early printings


def cross_entropy_error(y: ArrayLike, t: ArrayLike) -> Any:
    """The batch mean of -sum(t log y). `t` holds labels, one-hot rows or soft targets."""
    y = np.atleast_2d(as_float(y))
    batch_size = y.dtype.type(y.size // y.shape[-1])
    return -(as_targets(t, y) * np.log(y + 1e-7)).sum() / batch_size


def softmax_loss(X: ArrayLike, t: ArrayLike, ignore_index: int | None = None) -> Any:
    """The cross entropy of softmax(X). It stays exact where a probability would round to 0.

    Places whose label is `ignore_index`, such as padding, count neither in the sum nor in the mean.
    """
    X = as_float(X)
    if ignore_index is None:
        return _softmax_loss(X, as_targets(t, X), max(math.prod(X.shape[:-1]), 1))
    if np.size(t) * X.shape[-1] != X.size:
        raise ValueError(
            f"With ignore_index, t must hold a label for each row of scores, as in shape "
            f"{X.shape[:-1]}, but it has shape {np.shape(t)}."
        )
    counts = np.not_equal(t, ignore_index)
    targets = as_targets(np.where(counts, t, 0), X) * counts.reshape(*X.shape[:-1], 1)
    return _softmax_loss(X, targets, max(int(counts.sum()), 1))


@operation
def _softmax_loss(x: Array, targets: Array, count: int) -> tuple[Any, ...]:
    """Its gradient is chapter 5's y - t."""
    log_y = log_softmax(x)
    loss = -(targets * np.where(targets == 0, 0, log_y)).sum() / x.dtype.type(count)  # not 0 * -inf

    def back_to_x(dout: Array) -> Array:
        return (np.exp(log_y) * targets.sum(axis=-1, keepdims=True) - targets) * (dout / count)

    return loss, back_to_x, lambda dout: -log_y * (dout / count)
