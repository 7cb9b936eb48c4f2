"""A fully connected network with optional batch normalisation and dropout."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from common._arrays.randomness import Seed, own_generator
from common._mlp import mlp_layers
from common.network import Sequential


class MultiLayerNetExtend(Sequential):
    """Each hidden block is Affine, [BatchNorm], Activation_function, [Dropout].

    `dropout_ration` is the book's spelling of `dropout_ratio`. The rest is as in MultiLayerNet.
    """

    takes_one_sample = True  # as the book's gradient check of this network does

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
        loss: Any = None,
        dtype: DTypeLike = np.float64,
        rng: Seed = None,
    ) -> None:
        self.input_size, self.output_size = input_size, output_size
        self.hidden_size_list, self.hidden_layer_num = hidden_size_list, len(hidden_size_list)
        self.activation, self.weight_init_std = activation, weight_init_std
        self.use_dropout, self.use_batchnorm = use_dropout, use_batchnorm
        self.dropout_ratio = dropout_ration if dropout_ratio is None else dropout_ratio
        self.dropout_ration = self.dropout_ratio

        rng, sizes = own_generator(rng), [input_size, *hidden_size_list, output_size]
        dropout = self.dropout_ratio if use_dropout else None
        layers = mlp_layers(sizes, activation, weight_init_std, rng, use_batchnorm, dropout)
        super().__init__(
            layers, loss=loss, weight_decay_lambda=weight_decay_lambda, dtype=dtype, rng=rng
        )
