"""Losses and accuracies of any network, ours or a reader's."""

from __future__ import annotations

import inspect
from typing import Any

from common._core.accuracy import NoAccuracy
from common._core.arrays import Array
from common._core.protocols import Network


def loss_just_found(network: Network, x: Array, t: Array) -> Any:
    """Sequential and the book's own networks keep it. Others need another forward pass."""
    last_layer = getattr(network, "last_layer", getattr(network, "lastLayer", None))
    loss = getattr(network, "last_loss", getattr(last_layer, "loss", None))
    return network.loss(x, t) if loss is None else loss


def accuracy_if_any(network: Network, x: Array, t: Array) -> float | None:
    """None if the targets are not classes."""
    try:
        return network.accuracy(x, t)
    except NoAccuracy:
        return None


def inference_loss(network: Network, x: Array, t: Array) -> float:
    has_modes = "train_flg" in inspect.signature(network.loss).parameters
    mode = {"train_flg": False} if has_modes else {}
    return float(network.loss(x, t, **mode))
