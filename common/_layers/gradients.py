"""Gathers the gradients that a backward pass left in the layers, and adds the weight decay's."""

from __future__ import annotations

import weakref
from collections.abc import Mapping
from typing import Any

import numpy as np

from common._arrays.types import Array
from common._layers.declarations import Slot, no_gradient
from common._layers.params import Params
from common._layers.structure import Bookkeeping, all_layers
from common._layers.survey import Survey

# By id, each dW that a hand-written backward fills in place. A program may have other names for it.
buffers: weakref.WeakValueDictionary[int, Array] = weakref.WeakValueDictionary()


class Gradients(dict[str, Any], Bookkeeping):
    """Keys are numbered within each model, so a gradient also knows which array it is for."""

    survey: Survey
    arrays: dict[str, Any]

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        """Pickled or copied, it is the book's plain dict."""
        return dict, (), None, None, iter(self.items())


def gathered(survey: Survey, decays: dict[str, float]) -> Gradients:
    grads = Gradients()
    grads.survey, grads.arrays = survey, {}
    for key, first in survey.learning.items():
        grads.arrays[key] = getattr(*first)
        for slot in survey.holders[key]:  # where layers share an array, their gradients add
            share = getattr(slot.layer, "d" + slot.name, None)
            if share is None:
                raise no_gradient(slot)
            grads[key] = share if slot is first else grads[key] + share
        if key in decays:
            grads[key] = grads[key] + decays[key] * grads.arrays[key]
    return grads


def under_the_keys_of(params: Mapping[str, Any], grads: Mapping[str, Any]) -> Mapping[str, Any]:
    """Each parameter's own gradient, also if `grads` is from a larger model that holds it."""
    if isinstance(params, Params) and params.survey is getattr(grads, "survey", None):
        return grads  # the usual step
    keys = {id(array): key for key, array in getattr(grads, "arrays", {}).items()}
    matches = {key: keys.get(id(value)) for key, value in params.items()}
    is_by_key = all(match in (key, None) for key, match in matches.items())
    if is_by_key and (any(matches.values()) or not _has_foreign_keys(params, grads)):
        return grads  # also a copy's gradients, or a dict that a program has made
    if None in matches.values():
        raise ValueError(
            "These gradients are another model's, in which the same keys stand for other weights. "
            "Give the optimizer the params of the model that was differentiated, or pass the "
            "gradients on just as gradient() or grad gave them."
        )
    return {key: grads[str(match)] for key, match in matches.items()}


def _has_foreign_keys(params: Any, grads: Mapping[str, Any]) -> bool:
    return isinstance(params, Params) and bool(
        grads.keys() - params.slots.keys() - set(params.added)
    )


def shaped_like(share: Array, weight: Any) -> Array:
    """A bias may have the shape (1, size)."""
    if share.shape == getattr(weight, "shape", None) or share.size != np.size(weight):
        return share
    return share.reshape(np.shape(weight))


def leave_gradient(slots: list[Slot], gradient: Array) -> None:
    """Set dW and the like. Of several layers that share the array, the first gets it all."""
    for slot in slots:
        share = gradient if slot is slots[0] else np.zeros_like(gradient)
        if id(own := slot.gradient()) in buffers:
            own[...] = share.reshape(own.shape)
        else:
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
