"""Three CNNs: the book's two, and a small one for quick results.

Where the book has ReLU and then pooling, these pool first. The largest of some values is still
the largest after ReLU, so the results are the same, and ReLU gets a quarter of the work.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from common._core.arrays import Array, Seed, draws, own_generator
from common.layers import Affine, Convolution, Dropout, Pooling, Relu
from common.network import Sequential
from common.util import conv_output_size

_ConvParam = Mapping[str, int]


def _conv_param(filter_num: int, filter_size: int, pad: int = 0, stride: int = 1) -> _ConvParam:
    sizes = {"filter_num": filter_num, "filter_size": filter_size, "pad": pad, "stride": stride}
    return MappingProxyType(sizes)  # read-only, so that it is safe as a default


class _Builder:
    """Makes each layer to fit the one before. Weights are He-initialised unless `std` is given."""

    def __init__(self, shape: tuple[int, ...], rng: Seed, std: float | None = None) -> None:
        self.shape, self.rng, self.std = tuple(shape), own_generator(rng), std

    def conv(self, param: _ConvParam) -> Convolution:
        count, size = param["filter_num"], param["filter_size"]
        stride, pad = param.get("stride", 1), param.get("pad", 0)
        channels, *sides = self.shape
        W = self._weights((count, channels, size, size), fan_in=channels * size * size)
        self.shape = (count, *(conv_output_size(side, size, stride, pad) for side in sides))
        return Convolution(W, np.zeros(count), stride, pad)

    def pool(self) -> Pooling:
        channels, *sides = self.shape
        self.shape = (channels, *(conv_output_size(side, 2, stride=2) for side in sides))
        return Pooling(2, 2, stride=2)

    def affine(self, size: int) -> Affine:
        fan_in, self.shape = math.prod(self.shape), (size,)
        return Affine(self._weights((fan_in, size), fan_in), np.zeros(size))

    def _weights(self, shape: tuple[int, ...], fan_in: int) -> Array:
        std = math.sqrt(2 / fan_in) if self.std is None else self.std
        return std * draws(self.rng).standard_normal(shape)


class SimpleConvNet(Sequential):
    """Chapter 7's network: conv, 2x2 pool, ReLU, affine, ReLU, affine."""

    def __init__(
        self,
        input_dim: tuple[int, ...] = (1, 28, 28),
        conv_param: _ConvParam = _conv_param(30, 5),
        hidden_size: int = 100,
        output_size: int = 10,
        weight_init_std: float = 0.01,
        *,
        dtype: DTypeLike = np.float64,
        rng: Seed = None,
    ) -> None:
        build = _Builder(input_dim, rng, weight_init_std)
        layers = {
            "Conv1": build.conv(conv_param),
            "Pool1": build.pool(),
            "Relu1": Relu(),
            "Affine1": build.affine(hidden_size),
            "Relu2": Relu(),
            "Affine2": build.affine(output_size),
        }
        super().__init__(layers, input_shape=input_dim, dtype=dtype)


class DeepConvNet(Sequential):
    """Chapter 8's network: three blocks of two convs and a pool, then two affines with dropout."""

    def __init__(
        self,
        input_dim: tuple[int, ...] = (1, 28, 28),
        conv_param_1: _ConvParam = _conv_param(16, 3, pad=1),
        conv_param_2: _ConvParam = _conv_param(16, 3, pad=1),
        conv_param_3: _ConvParam = _conv_param(32, 3, pad=1),
        conv_param_4: _ConvParam = _conv_param(32, 3, pad=2),
        conv_param_5: _ConvParam = _conv_param(64, 3, pad=1),
        conv_param_6: _ConvParam = _conv_param(64, 3, pad=1),
        hidden_size: int = 50,
        output_size: int = 10,
        *,
        dtype: DTypeLike = np.float64,
        rng: Seed = None,
    ) -> None:
        build = _Builder(input_dim, rng)
        layers = [
            build.conv(conv_param_1), Relu(), build.conv(conv_param_2), build.pool(), Relu(),
            build.conv(conv_param_3), Relu(), build.conv(conv_param_4), build.pool(), Relu(),
            build.conv(conv_param_5), Relu(), build.conv(conv_param_6), build.pool(), Relu(),
            build.affine(hidden_size), Relu(), Dropout(0.5),
            build.affine(output_size), Dropout(0.5),
        ]  # fmt: skip
        super().__init__(layers, input_shape=input_dim, dtype=dtype, rng=build.rng)

    def loss(self, x: Array, t: Array, train_flg: bool = True) -> Any:
        """In training mode by default, as the book's is."""
        return super().loss(x, t, train_flg)


class SmallConvNet(Sequential):
    """Like LeNet: two blocks of a 5x5 conv and a pool, then two affines. Trains in seconds."""

    def __init__(
        self,
        input_dim: tuple[int, ...] = (1, 28, 28),
        hidden_size: int = 128,
        output_size: int = 10,
        *,
        dtype: DTypeLike = np.float64,
        rng: Seed = None,
    ) -> None:
        build = _Builder(input_dim, rng)
        layers = [
            build.conv(_conv_param(16, 5)), build.pool(), Relu(),
            build.conv(_conv_param(32, 5)), build.pool(), Relu(),
            build.affine(hidden_size), Relu(),
            build.affine(output_size),
        ]  # fmt: skip
        super().__init__(layers, input_shape=input_dim, dtype=dtype)
