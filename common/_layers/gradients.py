"""Gathers the gradients that a backward pass left in the layers, and adds the weight decay's."""

from __future__ import annotations

from typing import Any

import numpy as np

from common._arrays.types import Array
from common._layers.declarations import Slot, no_gradient
from common._layers.structure import all_layers
from common._layers.survey import Survey


def gathered(survey: Survey, decays: dict[str, float]) -> dict[str, Array]:
    grads: dict[str, Array] = {}
    for key, (layer, name) in survey.learning.items():
        for slot in survey.holders[key]:  # where layers share an array, their gradients add
            share = getattr(slot.layer, "d" + slot.name, None)
            if share is None:
                raise no_gradient(slot)
            grads[key] = grads[key] + share if key in grads else share
        if key in decays:
            grads[key] = grads[key] + decays[key] * getattr(layer, name)
    return grads


def leave_gradient(slots: list[Slot], gradient: Array) -> None:
    """Set dW and the like. Of several layers that share the array, the first gets it all."""
    for slot in slots:
        share = gradient if slot is slots[0] else np.zeros_like(gradient)
        setattr(slot.layer, "d" + slot.name, share)


def weight_decays(network: Any, survey: Survey, added: dict[str, Any]) -> dict[str, float]:
    """For each key that starts with W, the lambda of the nearest network around it that has one."""
    by_layer: dict[int, float] = {}
    for one in [network, *survey.networks]:
        if getattr(one, "weight_decay_lambda", 0):
            inside = map(id, all_layers([one]))
            by_layer.update(dict.fromkeys(inside, float(one.weight_decay_lambda)))
    if not by_layer:
        return {}
    owners = dict.fromkeys(added, id(network)) | {
        key: id(slot.layer) for key, slot in survey.learning.items()
    }
    return {key: by_layer[one] for key, one in owners.items() if key[0] == "W" and one in by_layer}
