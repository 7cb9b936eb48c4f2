"""Layers as the textbook has them, with nothing done for speed. Read these first.

They give the same numbers as those of common.layers and common.sequence_layers, and can
stand in for them.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from common import sequence_layers
from common._arrays import require
from common._arrays.channels import running_variance
from common._arrays.states import first_state
from common._arrays.types import Array, as_float
from common._base import Layer
from common._layers.modes import has_frozen_state
from common._tape import replays
from common.functions import sigmoid, softmax
from common.util import col2im, conv_output_size, im2col


class Affine(Layer):
    """Each output is a weighted sum of a sample's inputs, plus a bias."""

    param_names = ("W", "b")
    pass_names = ("x", "dW", "db")
    replay = replays.forward_again

    def __init__(self, W: Array, b: Array) -> None:
        require.weights(self, W)
        self.W, self.b = W, b  # (in, out) and (out,)

    def forward(self, x: Array) -> Array:
        self.original_x_shape = x.shape
        self.x = x.reshape(len(x), -1)  # (N, in)
        if self.x.shape[1] != len(self.W):
            raise require.wrong_sample_size(self, len(self.W), x.shape)
        return self.x @ self.W + self.b  # (N, out)

    def backward(self, dout: Array) -> Array:
        self.dW = self.x.T @ dout  # (in, N) @ (N, out)
        self.db = dout.sum(axis=0)  # every sample used b, so their gradients add
        dx = dout @ self.W.T  # (N, out) @ (out, in)
        return dx.reshape(self.original_x_shape)


class BatchNormalization(Layer):
    """For x of shape (N, D): gives each column mean 0 and variance 1, then scales and shifts it."""

    param_names = ("gamma", "beta")
    state_names = ("running_mean", "running_var")
    pass_names = ("centred", "std", "xn", "dgamma", "dbeta")
    replay = replays.batch_normalization
    takes_one_sample = True  # in the book's own programs, whose gradient check does that

    def __init__(self, gamma: Array, beta: Array, momentum: float = 0.9) -> None:
        self.gamma, self.beta, self.momentum = gamma, beta, momentum
        self.running_mean: Array | None = None
        self.running_var: Array | None = None

    def forward(self, x: Array, train_flg: bool = True) -> Array:
        if x.ndim != 2:
            raise ValueError(f"Expected (N, D), but got {x.shape}. For images, use common.layers.")
        self._is_training = train_flg and not has_frozen_state(self)
        if self.running_mean is None or self.running_var is None:
            self.running_mean, self.running_var = np.zeros((2, x.shape[1]), self.gamma.dtype)
        if self._is_training:
            require.several_values(self, len(x))
            mean, var = x.mean(axis=0), x.var(axis=0)
            self.running_mean = self.momentum * self.running_mean + (1 - self.momentum) * mean
            self.running_var = self.momentum * self.running_var + (1 - self.momentum) * var
        else:
            mean, var = self.running_mean, running_variance(self)
        self.centred = x - mean
        self.std = np.sqrt(var + 1e-6)
        self.xn = self.centred / self.std
        return self.gamma * self.xn + self.beta

    def backward(self, dout: Array) -> Array:
        """Each comment names the step of `forward` that its line goes back through."""
        N = len(dout)
        self.dbeta = dout.sum(axis=0)  # out = gamma * xn + beta
        self.dgamma = (dout * self.xn).sum(axis=0)
        dxn = dout * self.gamma
        dcentred = dxn / self.std  # xn = centred / std
        if not self._is_training:  # the mean and the variance were constants
            return dcentred
        dstd = -(dxn * self.centred).sum(axis=0) / self.std**2
        dvar = dstd / (2 * self.std)  # std = sqrt(var + 1e-6)
        dcentred = dcentred + dvar * 2 * self.centred / N  # var = mean(centred ** 2)
        dmean = -dcentred.sum(axis=0)  # centred = x - mean
        return dcentred + dmean / N  # mean = sum(x) / N


class Convolution(Layer):
    """With each window as a row and each filter as a column, a convolution is an Affine layer."""

    param_names = ("W", "b")
    pass_names = ("x", "col", "dW", "db")
    replay = replays.convolution

    def __init__(self, W: Array, b: Array, stride: int = 1, pad: int = 0) -> None:
        require.weights(self, W)
        require.single_numbers(self, stride=stride, pad=pad)
        self.W, self.b, self.stride, self.pad = W, b, stride, pad

    def forward(self, x: Array) -> Array:
        FN, C, FH, FW = self.W.shape
        require.images(self, x, channels=C)
        require.samples(x)
        N, _, H, W = x.shape
        OH = conv_output_size(H, FH, self.stride, self.pad)
        OW = conv_output_size(W, FW, self.stride, self.pad)

        self.x = as_float(x, self.W, self.b)
        self.col = im2col(self.x, FH, FW, self.stride, self.pad)  # (N*OH*OW, C*FH*FW)
        out = self.col @ self.W.reshape(FN, -1).T + self.b  # (N*OH*OW, FN)
        return out.reshape(N, OH, OW, FN).transpose(0, 3, 1, 2)  # (N, FN, OH, OW)

    def backward(self, dout: Array) -> Array:
        require.same_batch(self, dout, self.x)
        FN, _, FH, FW = self.W.shape
        dout = dout.transpose(0, 2, 3, 1).reshape(-1, FN)  # (N*OH*OW, FN)
        self.db = dout.sum(axis=0)
        self.dW = (dout.T @ self.col).reshape(self.W.shape)
        dcol = dout @ self.W.reshape(FN, -1)  # (N*OH*OW, C*FH*FW)
        return col2im(dcol, self.x.shape, FH, FW, self.stride, self.pad)


class Pooling(Layer):
    """With each window of each channel as a row, pooling is the maximum of each row."""

    pass_names = ("arg_max",)
    replay = replays.pooling

    def __init__(self, pool_h: int, pool_w: int, stride: int = 2, pad: int = 0) -> None:
        require.single_numbers(self, pool_h=pool_h, pool_w=pool_w, stride=stride, pad=pad)
        self.pool_h, self.pool_w, self.stride, self.pad = pool_h, pool_w, stride, pad

    def forward(self, x: Array) -> Array:
        require.images(self, x)
        require.room_for_pad(self.pool_h, self.pool_w, self.pad)
        N, C, H, W = self.input_shape = x.shape
        OH = conv_output_size(H, self.pool_h, self.stride, self.pad)
        OW = conv_output_size(W, self.pool_w, self.stride, self.pad)

        sides = (self.pad, self.pad)  # of -inf, so that the padding never wins
        padded = np.pad(as_float(x), [(0, 0), (0, 0), sides, sides], constant_values=-np.inf)
        col = im2col(padded, self.pool_h, self.pool_w, self.stride)
        windows = col.reshape(N, OH, OW, C, self.pool_h * self.pool_w)
        self.arg_max = windows.argmax(axis=-1)  # in a tie, the first
        return windows.max(axis=-1).transpose(0, 3, 1, 2)  # (N, C, OH, OW)

    def backward(self, dout: Array) -> Array:
        require.same_batch(self, dout, self.arg_max)
        dout = dout.transpose(0, 2, 3, 1).ravel()  # one value for each window
        dcol = np.zeros((dout.size, self.pool_h * self.pool_w), dout.dtype)
        dcol[np.arange(dout.size), self.arg_max.ravel()] = dout
        return col2im(dcol, self.input_shape, self.pool_h, self.pool_w, self.stride, self.pad)


class LSTM(sequence_layers.LSTM):
    """A step at a time. Its gradients are automatic, as are those of the next two."""

    keeps_samples_apart = True

    def formula(self, x: Array, state: Any = None, *, return_state: bool = False) -> Any:
        h, c = first_state(self, x, state, parts=2)
        states = []
        for t in range(x.shape[1]):
            i, f, g, o = np.split(x[:, t] @ self.Wx + h @ self.Wh + self.b, 4, axis=1)
            c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)  # forget some, and take in some
            h = sigmoid(o) * np.tanh(c)
            states.append(h)
        out = h if self.last_only else np.stack(states, axis=1)
        return (out, (h, c)) if return_state else out


class LayerNorm(sequence_layers.LayerNorm):
    """Batch normalisation's formula, but over each vector by itself."""

    keeps_samples_apart = True

    def formula(self, x: Array) -> Array:
        centred = x - x.mean(axis=-1, keepdims=True)
        variance = (centred**2).mean(axis=-1, keepdims=True)
        return self.gamma * (centred / np.sqrt(variance + 1e-5)) + self.beta


class SelfAttention(sequence_layers.SelfAttention):
    """Each query is compared with every key, and takes the values by those weights."""

    keeps_samples_apart = True

    def formula(self, x: Array) -> Array:
        require.sequences(self, x, size=self.size)
        N, T, D = x.shape
        width = D // self.heads
        q, k, v = (
            (x @ W).reshape(N, T, self.heads, width).swapaxes(1, 2)  # (N, heads, T, width)
            for W in (self.Wq, self.Wk, self.Wv)
        )
        scores = q @ k.swapaxes(2, 3) / math.sqrt(width)  # (N, heads, T, T)
        if self.causal:
            scores = np.where(np.tri(T, dtype=bool), scores, -np.inf)
        self.attention = softmax(scores)
        return (self.attention @ v).swapaxes(1, 2).reshape(N, T, D) @ self.Wo
