"""Layers for sequences, each written as its formula. Their gradients are automatic.

LSTM, GRU, LayerNorm and SelfAttention use fast gradient rules. common.plain has formulas.
A batch of sequences has shape (N, T, D): N samples, T steps or tokens, and D values for each.
`rng` is a seed or a Generator for the initial weights; by default NumPy's global generator.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from common._arrays import require
from common._arrays.randomness import Seed, draws, own_generator
from common._arrays.states import first_state
from common._arrays.types import Array
from common._layers.structure import members
from common._tape import replays
from common.autograd import AutoLayer
from common.tensor import values_of

__all__ = [
    "GRU",
    "LSTM",
    "RNN",
    "Embedding",
    "LayerNorm",
    "Residual",
    "SelfAttention",
    "TimeAffine",
]


class Embedding(AutoLayer):
    """Looks up a learned vector of `size` values for each integer from 0 to `count` - 1."""

    param_names = ("W",)
    keeps_samples_apart = True

    def __init__(self, count: int, size: int, *, rng: Seed = None) -> None:
        self.W = draws(own_generator(rng)).standard_normal((count, size))

    def formula(self, x: Array) -> Array:
        require.indices(self, values_of(x), count=len(self.W))
        return self.W[x]  # (N, T) to (N, T, size)


class TimeAffine(AutoLayer):
    """One affine layer for every step: (N, T, inputs) to (N, T, outputs)."""

    param_names = ("W", "b")
    keeps_samples_apart = True

    def __init__(self, inputs: int, outputs: int, *, rng: Seed = None) -> None:
        self.W, self.b = _xavier(inputs, outputs, own_generator(rng)), np.zeros(outputs)

    def formula(self, x: Array) -> Array:
        return x @ self.W + self.b


class RNN(AutoLayer):
    """A recurrent layer: at each step, the new state mixes the input with the old state.

    It gives every state, (N, T, hidden), or with `last_only` the last one, (N, hidden). To go on
    from where it stopped, write `out, state = layer(x, state, return_state=True)`.
    """

    param_names = ("Wx", "Wh", "b")
    keeps_samples_apart = True

    def __init__(
        self, inputs: int, hidden: int, *, last_only: bool = False, rng: Seed = None
    ) -> None:
        rng, self.last_only = own_generator(rng), last_only
        self.Wx, self.Wh = _xavier(inputs, hidden, rng), _xavier(hidden, hidden, rng)
        self.b = np.zeros(hidden)

    def formula(self, x: Array, state: Any = None, *, return_state: bool = False) -> Any:
        h, states = first_state(self, x, state), []
        for t in range(x.shape[1]):
            h = np.tanh(x[:, t] @ self.Wx + h @ self.Wh + self.b)
            states.append(h)
        out = h if self.last_only else np.stack(states, axis=1)
        return (out, h) if return_state else out


class LSTM(AutoLayer):
    """A recurrent layer with a memory `c`, which gates keep, add to and read. Shapes as in `RNN`.

    Its state is the tuple (h, c).

    From Hochreiter and Schmidhuber, 1997, with the forget gate of Gers and others, 2000.
    """

    param_names = ("Wx", "Wh", "b")
    keeps_samples_apart = True

    def __init__(
        self, inputs: int, hidden: int, *, last_only: bool = False, rng: Seed = None
    ) -> None:
        rng, self.last_only = own_generator(rng), last_only
        self.Wx, self.Wh = _xavier(inputs, 4 * hidden, rng), _xavier(hidden, 4 * hidden, rng)
        self.b = np.repeat([0.0, 1.0, 0.0, 0.0], hidden)  # the forget gate starts mostly open

    def formula(self, x: Array, state: Any = None, *, return_state: bool = False) -> Any:
        start, settings = first_state(self, x, state, 2), (self.Wx, self.Wh, self.b, self.last_only)
        if state is None and not return_state:
            return replays.lstm(x, *settings)
        out, state = replays.lstm_steps(x, start, *settings)
        return (out, state) if return_state else out


class GRU(AutoLayer):
    """A recurrent layer with two gates, and no memory beside its state. Shapes as in `RNN`.

    From Cho and others, 2014, in torch's form. With Wx, Wh and b each cut into three, a step finds:

    1. A gate, `reset = sigmoid(x @ Wx_1 + h @ Wh_1 + b_1)`
    2. Another, `keep = sigmoid(x @ Wx_2 + h @ Wh_2 + b_2)`
    3. A proposal, `new = np.tanh(x @ Wx_3 + reset * (h @ Wh_3 + bh) + b_3)`
    4. The next state, `h = keep * h + (1 - keep) * new`
    """

    param_names = ("Wx", "Wh", "b", "bh")
    keeps_samples_apart = True

    def __init__(
        self, inputs: int, hidden: int, *, last_only: bool = False, rng: Seed = None
    ) -> None:
        rng, self.last_only = own_generator(rng), last_only
        self.Wx, self.Wh = _xavier(inputs, 3 * hidden, rng), _xavier(hidden, 3 * hidden, rng)
        self.b, self.bh = np.zeros(3 * hidden), np.zeros(hidden)

    def formula(self, x: Array, state: Any = None, *, return_state: bool = False) -> Any:
        states = replays.gru(x, first_state(self, x, state), self.Wx, self.Wh, self.b, self.bh)
        out = states[:, -1] if self.last_only else states
        return (out, states[:, -1]) if return_state else out


class LayerNorm(AutoLayer):
    """Gives each vector on the last axis mean 0 and variance 1, then scales and shifts it."""

    param_names = ("gamma", "beta")
    keeps_samples_apart = True

    def __init__(self, size: int) -> None:
        self.gamma, self.beta = np.ones(size), np.zeros(size)

    def formula(self, x: Array) -> Array:
        require.last_axis(self, x, size=len(self.gamma))
        return replays.layer_norm(x, self.gamma, self.beta)


class SelfAttention(AutoLayer):
    """Each token takes a weighted mean of the tokens' values. From Vaswani and others, 2017.

    Args:
        size: The width D of a token, in the input and in the output.
        heads: How many parts of that width attend separately.
        causal: Whether a token may look only at itself and at earlier ones.
        rng: A seed or a Generator for the initial weights.

    Attributes:
        attention: The latest pass's weights, (N, heads, T, T). Row i says where token i looked.
    """

    param_names = ("Wq", "Wk", "Wv", "Wo")
    keeps_samples_apart = True
    pass_names = ("attention",)

    def __init__(
        self, size: int, heads: int = 1, *, causal: bool = False, rng: Seed = None
    ) -> None:
        if heads < 1 or size % heads:
            raise ValueError(f"{heads} heads cannot share a size of {size}. Choose a divisor.")
        self.size, self.heads, self.causal, rng = size, heads, causal, own_generator(rng)
        self.Wq, self.Wk, self.Wv, self.Wo = (_xavier(size, size, rng) for _ in range(4))

    def formula(self, x: Array) -> Array:
        require.sequences(self, x, size=self.size)
        N, T, D = x.shape
        width = D // self.heads
        q, k, v = (
            (x @ W).reshape(N, T, self.heads, width).swapaxes(1, 2)  # (N, heads, T, width)
            for W in (self.Wq / math.sqrt(width), self.Wk, self.Wv)
        )
        self.attention = replays.attention_weights(q, k, self.causal)  # softmax(q @ k.T)
        mixed = replays.weighted_values(self.attention, v)  # attention @ v
        return mixed.swapaxes(1, 2).reshape(N, T, D) @ self.Wo


class Residual(AutoLayer):
    """x plus what the given layers, in turn, make of x. The gradient has a path round them."""

    layer_names = ("body",)
    keeps_samples_apart = True

    def __init__(self, *layers: Any) -> None:
        self.body = [layer for given in layers for layer in members(given)]  # a list will do too

    def formula(self, x: Array) -> Array:
        out = x
        for layer in self.body:
            out = self.call(layer, out)
        return x + out


def _xavier(inputs: int, outputs: int, rng: np.random.Generator | None) -> Array:
    """Weights under which a sum of `inputs` products keeps the inputs' variance."""
    return draws(rng).standard_normal((inputs, outputs)) / math.sqrt(inputs)
