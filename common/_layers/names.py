"""A weight's name is the path of attributes that leads to it, such as "layers.0.query.W".

Unlike its key, that does not depend on the order in which a model makes its layers.
"""

from __future__ import annotations

import collections
import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from common._layers.context import lock
from common._layers.declarations import Slot, state_slots
from common._layers.params import LiveDict, Params
from common._layers.structure import inner_layers, is_layer, layer_attributes, layers_in

Names = dict[str, list[str]]  # by key. An array that is shared has several


def names_by_key(params: Params) -> Names:
    """Of the parameters, frozen or not, and of the state."""
    paths = collections.defaultdict(list)
    for path, layer in _paths(params.network, "", ()):
        paths[id(layer)].append(path)
    held = params.holders | {key: [slot] for key, slot in state_slots(params.layers).items()}
    names = {
        key: [path + slot.name for slot in slots for path in paths[id(slot.layer)]]
        for key, slots in held.items()
    }
    return names | {key: [key] for key in params.added if key not in names}


def _paths(value: Any, path: str, around: tuple[int, ...]) -> Iterator[tuple[str, Any]]:
    """Every way to each layer, but none that leads in a circle."""
    items: Any = ()
    if is_layer(value) and id(value) not in around:
        yield path, value
        items = layer_attributes(value).items() if inner_layers(value) else ()
        around = (*around, id(value))
    elif not is_layer(value) and layers_in([value]):
        items = value.items() if isinstance(value, Mapping) else enumerate(value)
    for name, item in items:
        yield from _paths(item, f"{path}{name}.", around)


class NamedWeights(LiveDict):
    """It reads the layers each time, since batch normalisation replaces its running values."""

    def __init__(self, params: Params) -> None:
        slots = params.slots | state_slots(params.layers)
        for slot in slots.values():
            if slot.get() is None and slot.name in ("running_mean", "running_var"):
                slot.set(np.zeros_like(slot.layer.gamma))  # as its first pass would
        named = {names[0]: slots.get(key) for key, names in names_by_key(params).items()}
        self._slots: dict[str, Slot] = {
            name: slot for name, slot in named.items() if slot and hasattr(slot.get(), "shape")
        }

    def __getitem__(self, name: str) -> Any:
        with lock:
            return self._slots[name].get()

    def __setitem__(self, name: str, value: Any) -> None:
        if np.shape(value) != self[name].shape:
            raise ValueError(f"{name} has shape {self[name].shape}, but got {np.shape(value)}.")
        self[name][...] = value

    def __delitem__(self, name: str) -> None:
        raise TypeError(
            f"{name} cannot be taken out of its model. Take it out of a dict(...) copy."
        )

    def __iter__(self) -> Iterator[str]:
        return iter(self._slots)


def keys_by_name(stored: Names, own: Names) -> dict[str, str]:
    """For each key of this model, the stored key whose array has the same name."""
    keys = {name: key for key, names in stored.items() for name in names}
    return {key: keys[name] for key, names in own.items() for name in names if name in keys}


def matching_keys(
    stored: Names, own: Names, shapes: Mapping[str, Any], source: object
) -> dict[str, str]:
    """The stored key for each of this model's. Where layers have moved in a list, their order
    decides. Where attributes have new names, the keys do, unless two arrays could change places."""
    for pair in ((stored, own), (_without_places(stored), _without_places(own))):
        matches = keys_by_name(*pair)
        left = [key for key in stored if key not in matches.values()]
        if not left:
            return matches
    for names in own.values():
        if sum(not set(names).isdisjoint(others) for others in stored.values()) > 1:
            raise ValueError(
                f"{source} has two arrays, {names[0]} and {names[1]}, where this model shares one. "
                "Load the file first, and tie the weights afterwards."
            )
    has_moved = any(key != other and other in own for key, other in matches.items())
    if has_moved or len({shapes.get(key) for key in left}) < len(left):
        raise ValueError(
            f"{source} has {stored[left[0]][0]}, and this model has no place for it. Build the "
            "model with the layers and the attribute names that it was saved with. load_params "
            "can also load only what fits, with partial=True."
        )
    return {key: key for key in stored}


def _without_places(names: Names) -> Names:
    """Such as "the second query.W", wherever its layer stands in a list or a network."""
    counts, shortened = collections.Counter[str](), {}
    for key, (name, *_) in names.items():
        short = re.sub(r"\blayers\.[^.]+\.|\b\d+\.", "", name)
        counts[short] += 1
        shortened[key] = [f"{short} {counts[short]}"]
    return shortened
