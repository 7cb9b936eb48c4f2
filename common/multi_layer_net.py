"""A plain fully connected network."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from common._core.arrays import Array, Seed, own_generator
from common._core.declarations import has_modes, members
from common._mlp import mlp_layers
from common.network import Sequential


class MultiLayerNet(Sequential):
    """Affine layers with an activation between them.

    Args:
        activation: "relu" or "sigmoid".
        weight_init_std: A standard deviation, or "relu" / "he", or "sigmoid" / "xavier".
    """

    use_dropout = use_batchnorm = False  # MultiLayerNetExtend has these
    dropout_ratio = dropout_ration = 0.5

    def __init__(
        self,
        input_size: int,
        hidden_size_list: Sequence[int],
        output_size: int,
        activation: str = "relu",
        weight_init_std: str | float = "relu",
        weight_decay_lambda: float = 0,
        *,
        loss: Any = None,
        dtype: DTypeLike = np.float64,
        rng: Seed = None,
    ) -> None:
        self.input_size, self.output_size = input_size, output_size
        self.hidden_size_list, self.hidden_layer_num = hidden_size_list, len(hidden_size_list)
        self.activation, self.weight_init_std = activation, weight_init_std
        rng, sizes = own_generator(rng), [input_size, *hidden_size_list, output_size]
        layers = mlp_layers(sizes, activation, weight_init_std, rng)
        super().__init__(layers, loss=loss, weight_decay_lambda=weight_decay_lambda, dtype=dtype)

    def _training_loss(self, x: Array, t: Array) -> Any:
        if any(map(has_modes, members(self.layers))):  # a reader has put in Dropout, perhaps
            return self.loss(x, t, True)
        return self.loss(x, t)  # readers' subclasses define loss(x, t), as the book does
