"""Second derivatives of our hand-written layers and fast kernels.

Their own gradients are plain arrays, which a tape cannot follow. So each has its forward pass once
more here, in operations that tensors know. A layer names its one as `replay`, and may use what its
latest `forward` left, such as dropout's mask.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from common import _kernels as fast
from common._arrays.types import Array
from common.functions import relu as relu_function
from common.functions import sigmoid, softmax, softmax_loss
from common.gradient_rules import Parts, Rule
from common.tensor import apply, operation, tensors_in
from common.util import im2col

# ----------------------------------------- Hand-written -----------------------------------------


def forward_again(layer: Any, x: Array, *targets: Array) -> Any:
    """For a layer whose `forward` works on tensors as it is."""
    return layer.forward(x, *targets)


def relu(_: Any, x: Array) -> Array:
    return relu_function(x)


def leaky_relu(layer: Any, x: Array) -> Array:
    return x * ((x > 0) * x.dtype.type(1 - layer.slope) + x.dtype.type(layer.slope))


def dropout(layer: Any, x: Array) -> Array:
    return layer.backward(x)  # both ways, it multiplies by the same mask or share


def batch_normalization(layer: Any, x: Array) -> Array:
    return layer.forward(x, vars(layer)["_is_training"])


def convolution(layer: Any, x: Array) -> Array:
    return convolved(x, layer.W, (layer.stride, layer.pad)) + np.reshape(layer.b, (-1, 1, 1))


def transposed_convolution(layer: Any, x: Array) -> Array:
    sliding = layer.stride, layer.pad
    shape = fast.transposed_shape(x.shape, layer.W.shape, *sliding)
    return to_x(x, layer.W, shape, sliding) + np.reshape(layer.b, (-1, 1, 1))


def average_pooling(layer: Any, x: Array) -> Array:
    return layer.forward(x)


def pooling(layer: Any, x: Array) -> Array:
    (N, C, _, _), sides = x.shape, (layer.pad, layer.pad)
    window = fast.Window(layer.pool_h, layer.pool_w, layer.stride, layer.pad)
    padded = np.pad(x, [(0, 0), (0, 0), sides, sides], constant_values=-np.inf)
    col = im2col(padded, layer.pool_h, layer.pool_w, layer.stride)
    windows = col.reshape(N, *window.output_size(*x.shape[2:]), C, -1).transpose(0, 3, 1, 2, 4)
    return np.take_along_axis(windows, windows.argmax(axis=-1)[..., None], axis=-1)[..., 0]


def upsampling(layer: Any, x: Array) -> Array:
    return x.repeat(layer.scale, axis=2).repeat(layer.scale, axis=3)


def softmax_with_loss(_: Any, x: Array, t: Array) -> Any:
    return softmax_loss(x, t)


# A convolution y is linear in x and in W. So are dx, in dout and W, and dW, in x and dout. The
# gradients of each of the three are the other two, and all stay on the fast kernels.


@operation
def convolved(x: Array, W: Array, sliding: tuple[int, int]) -> Parts:
    """`sliding` is the stride and the pad. On tensors, only the back functions are needed."""
    y = None if tensors_in([x, W]) else fast.convolve(x, W, np.zeros(1, W.dtype), *sliding)
    return y, lambda d: to_x(d, W, x.shape, sliding), lambda d: to_W(x, d, W.shape, sliding)


@operation
def to_x(dout: Array, W: Array, x_shape: tuple[int, ...], sliding: tuple[int, int]) -> Parts:
    dx = None if tensors_in([dout, W]) else fast.convolve_transposed(dout, W, x_shape, *sliding)
    return dx, lambda g: convolved(g, W, sliding), lambda g: to_W(g, dout, W.shape, sliding)


@operation
def to_W(x: Array, dout: Array, W_shape: tuple[int, ...], sliding: tuple[int, int]) -> Parts:
    dW, blank = None, np.zeros(W_shape, x.dtype)
    if not tensors_in([x, dout]):
        _, dW, _ = fast.convolve_backward(x, blank, blank, *sliding, dout, needs_dx=False)
    return dW, lambda g: to_x(dout, g, x.shape, sliding), lambda g: convolved(x, g, sliding)


# ------------------------------------------ Fast kernels ------------------------------------------


def _standing_for(kernel: Rule) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """A decorator: the kernel runs in place of the formula, except for a second derivative."""

    def decorate(formula: Callable[..., Any]) -> Callable[..., Any]:
        vars(kernel)["formula"] = formula
        return functools.partial(apply, kernel)

    return decorate


def lstm_steps(x: Array, state: Any, Wx: Array, Wh: Array, b: Array, last_only: bool) -> Any:
    """The output, and the last (h, c)."""
    (h, c), from_inputs, states = state, x @ Wx + b, []
    for t in range(x.shape[1]):
        i, f, g, o = np.split(from_inputs[:, t] + h @ Wh, 4, axis=1)
        c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
        h = sigmoid(o) * np.tanh(c)
        states.append(h)
    return h if last_only else np.stack(states, axis=1), (h, c)


@_standing_for(fast.lstm)
def lstm(x: Array, Wx: Array, Wh: Array, b: Array, last_only: bool) -> Array:
    return lstm_steps(x, np.zeros((2, len(x), len(Wh)), Wh.dtype), Wx, Wh, b, last_only)[0]


@_standing_for(fast.gru)
def gru(x: Array, h: Array, Wx: Array, Wh: Array, b: Array, bh: Array) -> Array:
    from_inputs, states = x @ Wx + b, []
    for t in range(x.shape[1]):
        x_reset, x_keep, x_new = np.split(from_inputs[:, t], 3, axis=1)
        h_reset, h_keep, h_new = np.split(h @ Wh, 3, axis=1)
        reset, keep = sigmoid(x_reset + h_reset), sigmoid(x_keep + h_keep)
        h = keep * h + (1 - keep) * np.tanh(x_new + reset * (h_new + bh))
        states.append(h)
    return np.stack(states, axis=1)


@_standing_for(fast.layer_norm)
def layer_norm(x: Array, gamma: Array, beta: Array) -> Array:
    centred = x - x.mean(axis=-1, keepdims=True)
    return gamma * centred / np.sqrt(x.var(axis=-1, keepdims=True) + 1e-5) + beta


@_standing_for(fast.attention_weights)
def attention_weights(q: Array, k: Array, causal: bool) -> Array:
    scores = q @ k.swapaxes(2, 3)
    return softmax(np.where(np.tri(q.shape[2], dtype=bool), scores, -np.inf) if causal else scores)


@_standing_for(fast.weighted_values)
def weighted_values(weights: Array, v: Array) -> Array:
    return weights @ v
