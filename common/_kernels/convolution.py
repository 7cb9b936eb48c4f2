"""Convolution and its gradients, each by the quicker of two methods."""

from __future__ import annotations

from typing import Any

import numpy as np

from common._arrays.types import Array, float_type
from common._kernels import columns, winograd
from common._kernels.layout import Window, as_images, as_rows


def convolve(x: Array, W: Array, b: Array, stride: int, pad: int) -> Array:
    """Images (N, C, H, W) and filters (FN, C, FH, FW) to (N, FN, OH, OW)."""
    dtype, window = float_type(x, W, b), Window(W.shape[2], W.shape[3], stride, pad)
    method = winograd if winograd.suits(x, W, window) else columns
    return as_images(method.forward(as_rows(x, dtype), np.asarray(W, dtype), np.ravel(b), window))


def convolve_backward(
    x: Array, W: Array, b: Array, stride: int, pad: int, dout: Array, needs_dx: bool = True
) -> tuple[Any, Array, Array]:
    """The gradients of x, W and b. Without `needs_dx`, the first is None."""
    dtype, window = float_type(x, W, b), Window(W.shape[2], W.shape[3], stride, pad)
    arrays = as_rows(x, dtype), np.asarray(W, dtype), as_rows(dout, dtype)
    if needs_dx and winograd.suits(x, W, window):
        return winograd.backward(*arrays, window)
    rows, W, douts = arrays
    dx = columns.to_images(douts, W, window, *x.shape[2:]) if needs_dx else None
    return dx, *columns.to_filters(rows, douts, window)


def convolve_transposed(y: Array, W: Array, shape: tuple[int, ...], stride: int, pad: int) -> Array:
    """The gradient of a convolution's input, which has this `shape`, if its output's is y."""
    dtype, window = float_type(y, W), Window(W.shape[2], W.shape[3], stride, pad)
    return columns.to_images(as_rows(y, dtype), np.asarray(W, dtype), window, *shape[2:])


def convolve_transposed_backward(
    x: Array, W: Array, stride: int, pad: int, dout: Array
) -> tuple[Array, Array, Array]:
    """The gradients of x, W and a bias."""
    dtype, window = float_type(x, W), Window(W.shape[2], W.shape[3], stride, pad)
    douts, W = as_rows(dout, dtype), np.asarray(W, dtype)
    dx = as_images(columns.forward(douts, W, np.zeros(1, dtype), window))
    return dx, columns.to_filters(douts, as_rows(x, dtype), window)[0], np.einsum("hcwn->c", douts)


def transposed_shape(
    x_shape: tuple[int, ...], W_shape: tuple[int, ...], stride: int, pad: int
) -> tuple[int, ...]:
    sides = [(side - 1) * stride - 2 * pad + size for side, size in zip(x_shape[2:], W_shape[2:])]
    if min(sides) < 1 or stride < 1 or pad < 0:
        raise ValueError(
            f"Filters of {W_shape[2:]} with stride {stride} and pad {pad} would make images of "
            f"{tuple(sides)} from {x_shape[2:]}. Use less padding, or a stride from 1 up."
        )
    return x_shape[0], W_shape[1], *sides
