"""Which layers lie inside a layer.

They are those in its attributes, also within lists and dicts. If its class has `layer_names`, only
the attributes that are listed there count.
"""

from __future__ import annotations

import collections
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

ATOMS = {np.ndarray, type(None), bool, int, float, str, np.float32, np.float64, np.int64}
_CONTAINERS = (list, tuple, dict, collections.deque)
LONG = 100


class Bookkeeping:
    """A base for our notes about layers. No search for layers or weights looks into them."""


def is_layer(value: Any) -> bool:
    return hasattr(value, "forward") and hasattr(value, "backward") and not isinstance(value, type)


def is_formula(layer: Any) -> bool:
    """Whether it is an AutoLayer."""
    return hasattr(layer, "is_auto_layer")


def is_network(layer: Any) -> bool:
    """Whether it is a Sequential."""
    return hasattr(layer, "latest_pass")


def is_built_in(layer: Any) -> bool:
    """Whether it is a hand-written layer of ours, with no other `forward` or `backward` put in."""
    return hasattr(layer, "built_in_methods") and layer.built_in_methods == (
        getattr(layer.forward, "__func__", None),
        getattr(layer.backward, "__func__", None),
    )


def is_data(value: Any, is_wanted: Callable[[Any], bool]) -> bool:
    """Whether it is a long list or dict, such as a log, with nothing wanted at either end."""
    return isinstance(value, _CONTAINERS) and len(value) > LONG and not _holds(value, is_wanted)


def _holds(value: Any, is_wanted: Callable[[Any], bool]) -> bool:
    if not isinstance(value, _CONTAINERS):
        return is_wanted(value)
    items: Any = dict.values(value) if isinstance(value, dict) else value
    if len(items) > LONG:
        items = next(iter(items)), next(reversed(items))
    return any(_holds(item, is_wanted) for item in items)


def attributes(item: Any) -> dict[str, Any]:
    return getattr(item, "__dict__", {})


def members(value: Any) -> list[Any]:
    """The layers or names in a list or a dict, or the one layer or name."""
    if value is None or isinstance(value, (list, tuple, set)):
        return list(value or ())
    return list(value.values()) if isinstance(value, (dict, Mapping)) else [value]


def leaves_of(value: Any) -> Iterator[Any]:
    """The value itself or, of a list or a dict, all that it holds at any depth."""
    if not isinstance(value, (list, tuple, dict)):
        yield value
    elif not is_data(value, lambda item: hasattr(item, "shape") and item.shape != ()):
        for item in members(value):
            yield from leaves_of(item)


def layers_in(values: Iterable[Any]) -> list[Any]:
    """The layers among the values, and within their lists and dicts at any depth."""
    found = []
    for value in values:
        if type(value) in ATOMS:
            continue
        if is_layer(value):
            found.append(value)
        elif isinstance(value, (list, tuple, dict)) and not is_data(value, is_layer):
            found += layers_in(members(value))
    return found


def layer_attributes(layer: Any) -> dict[str, Any]:
    """The attributes in which to look for inner layers."""
    names = getattr(layer, "layer_names", None)
    return attributes(layer) if names is None else {n: getattr(layer, n) for n in members(names)}


def inner_layers(layer: Any) -> list[Any]:
    return [] if is_built_in(layer) else layers_in(layer_attributes(layer).values())


def listed_inner_layers(layer: Any) -> list[Any]:
    return [] if getattr(layer, "layer_names", None) is None else inner_layers(layer)


def all_layers(layers: Any, inside: Callable[[Any], list[Any]] = inner_layers) -> list[Any]:
    """Every layer once, at any depth, each followed by those inside it."""
    found, waiting = {}, members(layers)[::-1]
    while waiting:
        layer = waiting.pop()
        if id(layer) not in found:
            found[id(layer)] = layer
            waiting += inside(layer)[::-1]
    return list(found.values())


def chained_layers(layers: Any) -> list[Any]:
    """Those whose own forward and backward are called. A formula runs its own on the tape."""
    return all_layers(layers, lambda layer: [] if is_formula(layer) else inner_layers(layer))


def with_names(layers: Any) -> dict[str, Any]:
    """A dict's own names or, for a list, names such as Affine1, Relu1, Affine2."""
    if isinstance(layers, Mapping):
        return dict(layers)
    counts, named = collections.Counter[str](), {}
    for layer in members(layers):
        kind = type(layer).__name__
        counts[kind] += 1
        named[f"{kind}{counts[kind]}"] = layer
    return named


def takes_integers(layers: Any) -> bool:
    """Whether the first layer that computes with the input wants integers as they are."""
    for layer in all_layers(layers):
        if not getattr(layer, "passes_input_on", False):
            return bool(getattr(layer, "takes_integers", False))
    return False
