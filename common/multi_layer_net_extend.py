"""A fully connected network with optional batch normalisation and dropout."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from common._arrays import Seed, draws, own_generator
from common.layers import Affine, BatchNormalization, Dropout, Relu, Sigmoid
from common.network import Sequential

_ACTIVATIONS = {"relu": Relu, "sigmoid": Sigmoid}
_VARIANCE_GAINS = {"relu": 2, "he": 2, "sigmoid": 1, "xavier": 1}  # variance = gain / fan-in


class MultiLayerNetExtend(Sequential):
    """Each hidden block is Affine, [BatchNorm], Activation_function, [Dropout].

    activation       "relu" or "sigmoid"
    weight_init_std  a standard deviation, or "relu" / "he", or "sigmoid" / "xavier"
    dropout_ration   as the book spells it; `dropout_ratio` means the same
    """

    def __init__(
        self,
        input_size: int,
        hidden_size_list: Sequence[int],
        output_size: int,
        activation: str = "relu",
        weight_init_std: str | float = "relu",
        weight_decay_lambda: float = 0,
        use_dropout: bool = False,
        dropout_ration: float = 0.5,
        use_batchnorm: bool = False,
        *,
        dropout_ratio: float | None = None,
        dtype: DTypeLike = np.float64,
        rng: Seed = None,
    ) -> None:
        if activation not in _ACTIVATIONS:
            raise ValueError(f"Expected activation 'relu' or 'sigmoid', but got {activation!r}.")
        self.input_size, self.output_size = input_size, output_size
        self.hidden_size_list, self.hidden_layer_num = hidden_size_list, len(hidden_size_list)
        self.activation, self.weight_init_std = activation, weight_init_std
        self.use_dropout, self.use_batchnorm = use_dropout, use_batchnorm
        self.dropout_ratio = dropout_ration if dropout_ratio is None else dropout_ratio
        self.dropout_ration = self.dropout_ratio

        rng, sizes = own_generator(rng), [input_size, *hidden_size_list, output_size]
        layers: dict[str, Any] = {}
        for n, (fan_in, size) in enumerate(zip(sizes, sizes[1:]), 1):
            W = _weight_std(weight_init_std, fan_in) * draws(rng).standard_normal((fan_in, size))
            layers[f"Affine{n}"] = Affine(W, np.zeros(size))
            if n > self.hidden_layer_num:
                break
            if use_batchnorm:
                layers[f"BatchNorm{n}"] = BatchNormalization(np.ones(size), np.zeros(size))
            layers[f"Activation_function{n}"] = _ACTIVATIONS[activation]()
            if use_dropout:
                layers[f"Dropout{n}"] = Dropout(self.dropout_ratio)
        super().__init__(layers, weight_decay_lambda=weight_decay_lambda, dtype=dtype, rng=rng)


def _weight_std(choice: str | float, fan_in: int) -> float:
    if not isinstance(choice, str):
        return choice
    if choice.lower() not in _VARIANCE_GAINS:
        raise ValueError(
            f"Expected a number or one of {list(_VARIANCE_GAINS)} as weight_init_std, "
            f"but got {choice!r}."
        )
    return math.sqrt(_VARIANCE_GAINS[choice.lower()] / fan_in)
