"""A plain fully connected network."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from common._arrays import Array, Seed
from common.multi_layer_net_extend import MultiLayerNetExtend


class MultiLayerNet(MultiLayerNetExtend):
    """Affine layers with an activation between them. See MultiLayerNetExtend for the arguments."""

    def __init__(
        self,
        input_size: int,
        hidden_size_list: Sequence[int],
        output_size: int,
        activation: str = "relu",
        weight_init_std: str | float = "relu",
        weight_decay_lambda: float = 0,
        *,
        dtype: DTypeLike = np.float64,
        rng: Seed = None,
    ) -> None:
        sizes = (input_size, hidden_size_list, output_size)
        super().__init__(
            *sizes, activation, weight_init_std, weight_decay_lambda, dtype=dtype, rng=rng
        )

    def _training_loss(self, x: Array, t: Array) -> Any:
        return self.loss(x, t)  # it has one mode, and readers' subclasses define loss(x, t)
