"""Convolution and Pooling by im2col, as chapter 7 teaches them.

They give the same numbers as those of common.layers, more slowly, and can stand in for them.
"""

from __future__ import annotations

import numpy as np

from common._core import require
from common._core.arrays import Array, as_float, float_type
from common._core.layer import Layer
from common.util import col2im, conv_output_size, im2col


class Convolution(Layer):
    """With each window as a row and each filter as a column, a convolution is an Affine layer."""

    param_names = ("W", "b")
    pass_names = ("x", "col", "dW", "db")

    def __init__(self, W: Array, b: Array, stride: int = 1, pad: int = 0) -> None:
        require.weights(self, W)
        self.W, self.b, self.stride, self.pad = W, b, stride, pad

    def forward(self, x: Array) -> Array:
        FN, C, FH, FW = self.W.shape
        require.images(self, x, channels=C)
        N, _, H, W = x.shape
        OH = conv_output_size(H, FH, self.stride, self.pad)
        OW = conv_output_size(W, FW, self.stride, self.pad)

        self.x = np.asarray(x, float_type(x, self.W, self.b))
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

    def __init__(self, pool_h: int, pool_w: int, stride: int = 2, pad: int = 0) -> None:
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
