"""Three CNNs: the book's two, and a small one for quick results.

Where the book has ReLU and then pooling, these pool first. The largest of some values is still
the largest after ReLU, so the results are the same, and ReLU gets a quarter of the work.
"""

from __future__ import annotations

import copy
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from common._arrays.randomness import Seed, draws, own_generator
from common._arrays.types import Array
from common._layers.overrides import standard
from common.build import affine, convolution
from common.layers import Affine, Convolution, Dropout, Pooling, Relu
from common.network import Sequential

_ConvParam = Mapping[str, int]


def _conv_param(filter_num: int, filter_size: int, pad: int = 0, stride: int = 1) -> _ConvParam:
    """Read-only, so that it is safe as a default."""
    return MappingProxyType(
        {"filter_num": filter_num, "filter_size": filter_size, "pad": pad, "stride": stride}
    )


def _convolution(channels: int, param: _ConvParam, rng: Seed) -> Convolution:
    sliding = param.get("stride", 1), param.get("pad", 0)
    return convolution(channels, param["filter_num"], param["filter_size"], *sliding, rng=rng)


def _output_size(layers: list[Any], input_dim: tuple[int, ...]) -> int:
    """How many values the layers make of one image."""
    return Sequential(copy.deepcopy(layers)).predict(np.zeros((1, *input_dim))).size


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
        count, size = conv_param["filter_num"], conv_param["filter_size"]
        randn = draws(own_generator(rng)).standard_normal
        W1 = weight_init_std * randn((count, input_dim[0], size, size))
        conv = Convolution(
            W1, np.zeros(count), conv_param.get("stride", 1), conv_param.get("pad", 0)
        )
        W2 = weight_init_std * randn((_output_size([conv, Pooling(2, 2)], input_dim), hidden_size))
        W3 = weight_init_std * randn((hidden_size, output_size))
        layers = {
            "Conv1": conv,
            "Pool1": Pooling(2, 2),
            "Relu1": Relu(),
            "Affine1": Affine(W2, np.zeros(hidden_size)),
            "Relu2": Relu(),
            "Affine2": Affine(W3, np.zeros(output_size)),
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
        rng, layers, channels = own_generator(rng), list[Any](), input_dim[0]
        for first, second in [
            (conv_param_1, conv_param_2),
            (conv_param_3, conv_param_4),
            (conv_param_5, conv_param_6),
        ]:
            layers += [_convolution(channels, first, rng), Relu()]
            layers += [_convolution(first["filter_num"], second, rng), Pooling(2, 2), Relu()]
            channels = second["filter_num"]
        layers += [
            affine(_output_size(layers, input_dim), hidden_size, rng=rng), Relu(), Dropout(0.5),
            affine(hidden_size, output_size, rng=rng), Dropout(0.5),
        ]  # fmt: skip
        super().__init__(layers, input_shape=input_dim, dtype=dtype, rng=rng)

    @standard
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
        rng = own_generator(rng)
        layers = [
            convolution(input_dim[0], 16, 5, rng=rng), Pooling(2, 2), Relu(),
            convolution(16, 32, 5, rng=rng), Pooling(2, 2), Relu(),
        ]  # fmt: skip
        layers += [
            affine(_output_size(layers, input_dim), hidden_size, rng=rng), Relu(),
            affine(hidden_size, output_size, rng=rng),
        ]  # fmt: skip
        super().__init__(layers, input_shape=input_dim, dtype=dtype)
