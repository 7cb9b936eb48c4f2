"""Losses and accuracies of any network, ours or a reader's."""

from __future__ import annotations

import inspect
from typing import Any, cast

import numpy as np

from common._arrays.accuracy import NoAccuracy
from common._arrays.batches import Batch, chunks_of, sample_count
from common._layers.chunking import keeps_samples_apart
from common._layers.passes import measuring
from common._layers.structure import is_network
from common._layers.survey import survey_of
from common._training.protocols import Network


def loss_just_found(network: Network, x: Batch, t: Batch) -> Any:
    """Sequential and the book's own networks keep it. Others need another forward pass."""
    last_layer = getattr(network, "last_layer", getattr(network, "lastLayer", None))
    loss = getattr(network, "last_loss", getattr(last_layer, "loss", None))
    return logged_loss(network, x, t) if loss is None else loss


def logged_loss(network: Network, x: Batch, t: Batch, **mode: bool) -> Any:
    """No backward pass will follow this."""
    with measuring(network):
        return network.loss(x, t, **mode)


def accuracy_if_any(network: Network, x: Batch, t: Batch) -> float | None:
    """None if the targets are not classes."""
    size = _piece_size(network, x)
    try:
        if size and "batch_size" in inspect.signature(network.accuracy).parameters:
            return cast(Any, network).accuracy(x, t, batch_size=size)
        return network.accuracy(x, t)
    except NoAccuracy:
        return None


def inference_loss(network: Network, x: Batch, t: Batch) -> float:
    has_modes = "train_flg" in inspect.signature(network.loss).parameters
    mode = {"train_flg": False} if has_modes else {}
    size = _piece_size(network, x)
    pieces = list(zip(chunks_of(x, size), chunks_of(t, size))) if size else [(x, t)]
    losses = [float(logged_loss(network, *piece, **mode)) for piece in pieces]
    return float(np.average(losses, weights=[sample_count(part) for part, _ in pieces]))


def _piece_size(network: Any, x: Batch) -> int | None:
    """A network with layers of a reader's would take a whole data set at once, and could run out of
    memory. It is trained on batches, so it is measured on batches too."""
    if not is_network(network) or sample_count(x) <= 1000:
        return None
    return None if all(map(keeps_samples_apart, survey_of(network).layers)) else 250
