"""Layers from their sizes, with He initialisation, which suits ReLU.

Example::

    from common.build import affine, batch_norm
    from common.layers import Relu
    from common.network import Sequential

    network = Sequential([affine(784, 100), batch_norm(100), Relu(), affine(100, 10)])

`rng` is a seed or a Generator. By default the weights come from NumPy's global generator.
"""

from __future__ import annotations

import math

import numpy as np

from common._arrays import require
from common._arrays.randomness import Seed, draws, own_generator
from common._arrays.types import Array
from common.layers import Affine, BatchNormalization, Convolution, TransposedConvolution


def affine(inputs: int, outputs: int, *, rng: Seed = None) -> Affine:
    """From (N, inputs) to (N, outputs)."""
    return Affine(_he_weights((inputs, outputs), inputs, rng), np.zeros(outputs))


def convolution(
    channels: int, filters: int, size: int, stride: int = 1, pad: int = 0, *, rng: Seed = None
) -> Convolution:
    """From (N, channels, H, W) to (N, filters, OH, OW), by filters of size x size."""
    require.single_numbers(convolution, size=size)
    W = _he_weights((filters, channels, size, size), channels * size * size, rng)
    return Convolution(W, np.zeros(filters), stride, pad)


def transposed_convolution(
    channels: int, filters: int, size: int, stride: int = 1, pad: int = 0, *, rng: Seed = None
) -> TransposedConvolution:
    """From (N, channels, H, W) to larger images. Size 4, stride 2 and pad 1 double each side."""
    require.single_numbers(transposed_convolution, size=size, stride=stride)
    overlaps = max(size / max(stride, 1), 1) ** 2  # how many windows cover a pixel of the output
    W = _he_weights((channels, filters, size, size), channels * overlaps, rng)
    return TransposedConvolution(W, np.zeros(filters), stride, pad)


def batch_norm(size: int, *, rng: Seed = None) -> BatchNormalization:
    """For `size` values, or images with `size` channels. It draws nothing, so `rng` is unused."""
    layer = BatchNormalization(np.ones(size), np.zeros(size))
    layer.takes_one_sample = False
    return layer


def _he_weights(shape: tuple[int, ...], fan_in: float, rng: Seed) -> Array:
    """Each output adds up `fan_in` inputs, and ReLU then drops half of the signal."""
    if min(shape) < 1:
        raise ValueError(f"Expected sizes of 1 or more, but the weights would be {shape}.")
    return math.sqrt(2 / fan_in) * draws(own_generator(rng)).standard_normal(shape)
