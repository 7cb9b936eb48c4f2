"""Layers: each has `forward`, and a `backward` that turns dL/d(output) into dL/d(input).

A layer keeps the very arrays that it was given, never changes its input, and returns new arrays.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from common._arrays import Array, Seed, as_targets, bands, draws, float_type, own_generator
from common._windows import PoolWindows, Windows, as_images, as_rows
from common.functions import *  # noqa: F403 (the book's programs get these from here)
from common.functions import cross_entropy_error, relu, sigmoid, softmax
from common.util import col2im as col2im
from common.util import im2col as im2col

_UNSET: Any = None  # what an attribute holds until a pass fills it in


class Relu:
    def __init__(self) -> None:
        self.mask: Array = _UNSET

    def forward(self, x: Array) -> Array:
        self.mask = np.less_equal(x, 0)
        return relu(x)

    def backward(self, dout: Array) -> Array:
        dx: Array = dout * ~self.mask
        return dx


class Sigmoid:
    def __init__(self) -> None:
        self.out: Array = _UNSET

    def forward(self, x: Array) -> Array:
        self.out = sigmoid(x)
        return self.out

    def backward(self, dout: Array) -> Array:
        dx: Array = dout * (1 - self.out) * self.out
        return dx


class Affine:
    """x @ W + b, with W of shape (in, out). Each sample is flattened first."""

    def __init__(self, W: Array, b: Array) -> None:
        self.W, self.b = W, b
        self.x: Array = _UNSET
        self.dW: Array = _UNSET
        self.db: Array = _UNSET

    def forward(self, x: Array) -> Array:
        x, size = np.asarray(x, float_type(x, self.W, self.b)), len(self.W)
        self.original_x_shape = x.shape
        one_sample = x.shape == (size,) and size > 1
        if not one_sample and (x.ndim == 0 or math.prod(x.shape[1:]) != size):
            raise ValueError(
                f"Affine expected {size} values for each sample, as in shape (N, {size}), but got "
                f"shape {x.shape}. Check the images' size against the network's."
            )
        # Images from Convolution and Pooling lie with the batch last, which is costly to undo.
        self._batch_last = x.ndim == 4 and x.strides[0] < x.strides[1]
        if self._batch_last:
            self.x = x.transpose(1, 2, 3, 0).reshape(size, -1).T  # (N, in)
        else:
            self.x = x.reshape(-1, size)  # (N, in)
        out: Array = self.x @ self.W
        out += self.b
        return out[0] if one_sample else out

    def backward(self, dout: Array) -> Array:
        dout = dout.reshape(len(self.x), -1)
        self._backward_weights(dout)
        if self._batch_last:
            N, C, H, W = self.original_x_shape
            dx: Array = (self.W @ dout.T).reshape(C, H, W, N).transpose(3, 0, 1, 2)
        else:
            dx = (dout @ self.W.T).reshape(self.original_x_shape)
        return dx

    def _backward_weights(self, dout: Array) -> None:
        dout = dout.reshape(len(self.x), -1)
        self.dW = self.x.T @ dout
        self.db = dout.sum(axis=0)


class SoftmaxWithLoss:
    """Scores to probabilities `y`, then their cross entropy with the labels `t`."""

    def __init__(self) -> None:
        self.loss: Any = None
        self.y: Array = _UNSET
        self.t: Array = _UNSET

    def forward(self, x: Array, t: Array) -> Any:
        self.y, self.t = softmax(x), t
        self._targets = as_targets(t, self.y)
        self.loss = cross_entropy_error(self.y, self._targets)
        return self.loss

    def backward(self, dout: float = 1) -> Array:
        batch_size = self.y.size // self.y.shape[-1]
        dx: Array = (self.y - self._targets) / batch_size
        dx *= dout
        return dx


class Dropout:
    """Drops values at random in training, and scales by the share kept at inference."""

    def __init__(self, dropout_ratio: float = 0.5, *, rng: Seed = None) -> None:
        if not 0 <= dropout_ratio <= 1:
            raise ValueError(f"Expected a dropout_ratio from 0 to 1, but got {dropout_ratio}.")
        self.dropout_ratio, self.rng = dropout_ratio, own_generator(rng)
        self.mask: Array = _UNSET

    def forward(self, x: Array, train_flg: bool = True) -> Array:
        if not train_flg:
            return x * (1 - float(self.dropout_ratio))
        self.mask = draws(self.rng).random(x.shape) > self.dropout_ratio
        out: Array = x * self.mask
        return out

    def backward(self, dout: Array) -> Array:
        dx: Array = dout * self.mask
        return dx


class BatchNormalization:
    """gamma * (x - mean) / std + beta, by the batch's statistics or, at inference, running ones.

    Images with C gammas are normalised per channel, and with C*H*W gammas per value.
    """

    def __init__(
        self,
        gamma: Array,
        beta: Array,
        momentum: float = 0.9,
        running_mean: Array | None = None,
        running_var: Array | None = None,
    ) -> None:
        self.gamma, self.beta, self.momentum = gamma, beta, momentum
        self.running_mean, self.running_var = running_mean, running_var
        self.dgamma: Array = _UNSET
        self.dbeta: Array = _UNSET

    def _as_table(self, x: Array) -> Array:
        """A view in which the last axis runs over the gammas."""
        return x.transpose(0, 2, 3, 1) if self._per_channel else x.reshape(len(x), -1)

    def _from_table(self, table: Array) -> Array:
        return table.transpose(0, 3, 1, 2) if self._per_channel else table.reshape(self.input_shape)

    def forward(self, x: Array, train_flg: bool = True) -> Array:
        self.input_shape, self._training = x.shape, train_flg
        self._per_channel = x.ndim == 4 and np.shape(self.gamma) == x.shape[1:2]
        x = self._as_table(np.asarray(x, float_type(x, self.gamma, self.beta)))
        if np.size(self.gamma) not in (1, x.shape[-1]):
            raise ValueError(
                f"BatchNormalization expected {np.size(self.gamma)} values or channels for each "
                f"sample, but got shape {self.input_shape}. Give it a gamma and a beta for each."
            )
        if self.running_mean is None or self.running_var is None:
            self.running_mean, self.running_var = np.zeros((2, x.shape[-1]), x.dtype)
        mean, var = self.running_mean, self.running_var
        if train_flg:
            samples, keep = tuple(range(x.ndim - 1)), float(self.momentum)
            mean, var = x.mean(axis=samples), x.var(axis=samples)
            self.running_mean = keep * self.running_mean + (1 - keep) * mean
            self.running_var = keep * self.running_var + (1 - keep) * var
        self.std = np.sqrt(var + 1e-6)
        self.xn = (x - mean) / self.std
        return self._from_table(self.gamma * self.xn + self.beta)

    def backward(self, dout: Array) -> Array:
        dout = self._as_table(dout)
        samples, count = tuple(range(dout.ndim - 1)), dout.size // dout.shape[-1]
        self.dbeta = dout.sum(axis=samples)
        self.dgamma = (dout * self.xn).sum(axis=samples)
        if self._training:  # each input also moved the mean and the variance
            dout = dout - self.dbeta / count - self.xn * (self.dgamma / count)
        return self._from_table(dout * (self.gamma / self.std))


class Convolution:
    """Slides filters W (FN, C, FH, FW) over images (N, C, H, W), giving (N, FN, OH, OW).

    With each window as a column and each filter as a row, that is one matrix product:
    out = filters @ columns. So the backward pass is Affine's too. The bias is just one more
    weight, on an input that is always 1.
    """

    def __init__(self, W: Array, b: Array, stride: int = 1, pad: int = 0) -> None:
        self.W, self.b, self.stride, self.pad = W, b, stride, pad
        self.dW: Array = _UNSET
        self.db: Array = _UNSET
        self._windows: Windows = _UNSET

    def forward(self, x: Array) -> Array:
        FN, C, FH, FW = self.W.shape
        _require_images(x, "Convolution", C)
        self._dtype = float_type(x, self.W, self.b)
        layout = (x.shape, FH, FW, self.stride, self.pad, self._dtype)
        if self._windows is None or self._windows.layout != layout:
            self._windows = Windows(*layout)
        self._windows.gather(x)

        self._filters = np.zeros((FN, FH, FW * C + 1), self._dtype)
        self._filters[:, :, :-1] = self.W.transpose(0, 2, 3, 1).reshape(FN, FH, -1)
        self._filters[:, 0, -1] = np.ravel(self.b)
        out = self._filters.reshape(FN, -1) @ self._windows.columns  # (OH, FN, OW*N)
        return as_images(out.reshape(self._windows.OH, FN, self._windows.OW, len(x)))

    def backward(self, dout: Array) -> Array:
        dout = self._backward_weights(dout)
        filters = self._filters[:, :, :-1].reshape(len(self.W), -1)  # without the bias
        return self._windows.scatter(filters, dout)  # filters.T @ dout, back onto the pixels

    def _backward_weights(self, dout: Array) -> Array:
        FN, C, FH, FW = self.W.shape
        dout = as_rows(dout, self._dtype).reshape(self._windows.OH, FN, -1)  # (OH, FN, OW*N)
        dfilters = (dout @ self._windows.columns.transpose(0, 2, 1)).sum(axis=0).reshape(FN, FH, -1)
        self.dW = dfilters[:, :, :-1].reshape(FN, FH, FW, C).transpose(0, 3, 1, 2).copy()
        self.db = dfilters[:, 0, -1].copy()
        return dout


class Pooling:
    """The maximum of each window. The gradient goes to the winner: in a tie, the first."""

    def __init__(self, pool_h: int, pool_w: int, stride: int = 2, pad: int = 0) -> None:
        self.pool_h, self.pool_w, self.stride, self.pad = pool_h, pool_w, stride, pad
        self._windows: PoolWindows = _UNSET

    def forward(self, x: Array) -> Array:
        _require_images(x, "Pooling")
        if self.pad >= min(self.pool_h, self.pool_w):
            raise ValueError(
                f"A pad of {self.pad} leaves windows with no pixel. Use a smaller one."
            )
        layout = (x.shape, self.pool_h, self.pool_w, self.stride, self.pad)
        if self._windows is None or self._windows.layout != layout:
            self._windows = PoolWindows(*layout)

        first, *others = self._windows.gather(x, float_type(x))
        self.x, out = x, np.empty(first.shape, first.dtype)
        self._winner = np.zeros(out.shape, np.min_scalar_type(len(others)))
        for rows in bands(out):
            best, winner = out[rows], self._winner[rows]
            best[...] = first[rows]
            for place, values in enumerate(others, 1):
                value = values[rows].copy()  # contiguous, since it is read twice
                np.maximum(winner, (value > best) * winner.dtype.type(place), out=winner)
                np.maximum(best, value, out=best)
        return as_images(out)

    def backward(self, dout: Array) -> Array:
        # Holding on to x and dx, the largest arrays of a step, keeps their memory from going
        # back to the system, which is slow to hand it out again.
        self._dx = self._windows.scatter(as_rows(dout, float_type(dout)), self._winner)
        return self._dx


def _require_images(x: Array, layer: str, channels: int | None = None) -> None:
    if x.ndim != 4 or channels not in (None, x.shape[1]):
        raise ValueError(
            f"{layer} expected images of shape (N, {channels or 'C'}, H, W), but got shape "
            f"{x.shape}. Load them with load_mnist(flatten=False), or reshape them."
        )
