"""Checks of what layers and networks are given. Each raises an error that names the remedy."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from common._core.arrays import Array


def layer(given: Any) -> None:
    if isinstance(given, type) or not hasattr(given, "forward"):
        raise TypeError(
            f"Expected a layer, such as Relu() with its brackets, but got {given!r}. A layer is an "
            "object with forward and backward."
        )


def weights(owner: object, W: object) -> None:
    if isinstance(W, (int, np.integer)):
        raise TypeError(
            f"{type(owner).__name__} takes the arrays W and b, but got the number {W}. To make a "
            "layer from its sizes, use common.build: affine(784, 32) or convolution(1, 8, 3)."
        )


def samples(x: Array) -> None:
    if np.size(x) == 0:
        raise ValueError("Expected at least one sample, but x is empty. Check how it was sliced.")


def input_shape(x: Array, shape: tuple[int, ...] | None) -> None:
    if shape is not None and x.shape[1:] != tuple(shape):
        raise ValueError(
            f"Expected input of shape (N, {', '.join(map(str, shape))}), but got {x.shape}. Load "
            "images with load_mnist(flatten=False), or reshape them."
        )


def images(owner: object, x: Array, channels: int | None = None) -> None:
    if x.ndim != 4 or channels not in (None, x.shape[1]):
        raise ValueError(
            f"{type(owner).__name__} expected images of shape (N, {channels or 'C'}, H, W), but "
            f"got shape {x.shape}. Load them with load_mnist(flatten=False), or reshape them."
        )


def sample_size(owner: object, rows: Array, size: int, given_shape: tuple[int, ...]) -> None:
    if rows.shape[1] != size:
        raise ValueError(
            f"{type(owner).__name__} expected {size} values for each sample, as in shape "
            f"(N, {size}), but got shape {given_shape}. Check the images' size against the "
            "network's."
        )


def room_for_shape(x: Array, sample_shape: tuple[int, ...]) -> None:
    if -1 not in sample_shape and math.prod(x.shape[1:]) != math.prod(sample_shape):
        raise ValueError(
            f"Reshape cannot give samples of shape {x.shape[1:]} the shape {sample_shape}. Give "
            "it the shape of one sample, without the batch size."
        )


def room_for_pad(pool_h: int, pool_w: int, pad: int) -> None:
    if pad >= min(pool_h, pool_w):
        raise ValueError(f"A pad of {pad} leaves windows with no pixel. Use a smaller one.")


def same_batch(owner: object, dout: Array, remembered: Array | None) -> None:
    name = type(owner).__name__
    if remembered is None:
        raise ValueError(f"{name}.backward needs a forward pass first. Call forward(x).")
    if len(dout) != len(remembered):
        raise ValueError(
            f"{name}.backward got {len(dout)} samples, but the latest forward pass had "
            f"{len(remembered)}. To save memory, predict and a CNN's loss take a large batch in "
            "chunks, and the layers remember only the last chunk. Use the network's gradient or "
            "input_gradient, or predict(x, batch_size=len(x))."
        )


def sequences(owner: object, x: Array, size: int) -> None:
    if x.ndim != 3 or x.shape[2] != size or x.shape[1] == 0:
        raise ValueError(
            f"{type(owner).__name__} expected sequences of shape (N, T, {size}), but got shape "
            f"{x.shape}. To read images row by row, put Reshape(28, 28) before it."
        )


def indices(owner: object, x: Array, count: int) -> None:
    name = type(owner).__name__
    if x.dtype.kind not in "iu":
        raise TypeError(
            f"{name} looks up integers, but got {x.dtype}. Make it the network's first layer, and "
            "give it x.astype(int)."
        )
    if x.size and not 0 <= x.min() <= x.max() < count:
        raise ValueError(
            f"{name} has rows 0 to {count - 1}, but got {x.min()} to {x.max()}. Count from 0, and "
            "give it a row for each value."
        )
