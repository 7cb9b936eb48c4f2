"""What a layer owns, as it declares it.

    param_names = ("alpha",)   learned, from the gradient in dalpha
    state_names = ("count",)   saved, but not learned
    layer_names = ("body",)    layers inside it: each a layer, or a list or dict of layers

A layer written for the book declares nothing. `declared` maps it onto the same names.
"""

from __future__ import annotations

import collections
import functools
import inspect
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from common._core.arrays import Array

_BOOK_NAMES = {
    "param_names": [("W", "b"), ("gamma", "beta")],
    "state_names": [("running_mean", "running_var")],
}


class NoGradient(ValueError, AttributeError):
    """An AttributeError too, so that hasattr(network, "grads") answers."""


class Slot(NamedTuple):
    """Where an array lives. The layer's attribute is the only copy."""

    layer: Any
    name: str

    def get(self) -> Any:
        return getattr(self.layer, self.name, None)

    def set(self, value: Any) -> None:
        setattr(self.layer, self.name, value)

    def gradient(self) -> Any:
        gradient = getattr(self.layer, "d" + self.name, None)
        if gradient is None:
            raise NoGradient(
                f"{type(self.layer).__name__} learns {self.name}, but has no d{self.name}. Run a "
                f"backward pass first. In a layer of your own, set self.d{self.name} there."
            )
        return gradient


def declared(layer: Any, kind: str) -> list[tuple[str, ...]]:
    """The layer's names of one kind, in groups that are numbered together."""
    names = getattr(layer, kind, None)
    if names is None:
        return [group for group in _BOOK_NAMES[kind] if hasattr(layer, group[0])]
    group = tuple(members(names))
    for name in group:
        if not hasattr(layer, name):
            raise ValueError(
                f"{type(layer).__name__} has {name!r} in its {kind}, but no such attribute. Set "
                f"self.{name} in __init__."
            )
    return [group] if group else []


def members(value: Any) -> list[Any]:
    """The layers or names in a list or a dict, or the one layer or name."""
    if value is None or isinstance(value, (list, tuple, set)):
        return list(value or ())
    return list(value.values()) if isinstance(value, Mapping) else [value]


def all_layers(layers: Any) -> list[Any]:
    """Every layer, at any depth, each followed by those inside it."""
    found, waiting = {}, members(layers)[::-1]
    while waiting:
        layer = waiting.pop()
        if id(layer) in found:
            name = type(layer).__name__
            raise ValueError(
                f"The same {name} object is used twice in this network. A layer remembers only its "
                f"latest input, so the gradient would be wrong. Make a new {name} for each place."
            )
        found[id(layer)] = layer
        for name in members(getattr(layer, "layer_names", None))[::-1]:
            waiting += members(getattr(layer, name))[::-1]
    return list(found.values())


def held_layers(layer: Any, stop_at: str = "") -> list[Any]:
    """Those inside it at any depth, declared or not, but not inside one that has `stop_at`."""
    found, waiting = {id(layer): layer}, [layer]
    while waiting:
        holder = waiting.pop()
        for value in [] if hasattr(holder, stop_at) else vars(holder).values():
            for inner in members(value):
                if hasattr(inner, "forward") and id(inner) not in found:
                    found[id(inner)] = inner
                    waiting.append(inner)
    return list(found.values())[1:]


def param_slots(layers: list[Any]) -> dict[str, Slot]:
    """Such as {"W1": Slot(the first layer with a W, "W")}, in the book's order."""
    by_first_name: dict[str, dict[str, Slot]] = {"W": {}, "gamma": {}}
    for group, key, slot in _numbered(layers, "param_names"):
        value = slot.get()
        if not isinstance(value, np.ndarray):
            if value is None or group in _BOOK_NAMES["param_names"]:
                continue  # as in the book, a bias of plain 0 is a constant
            slot.set(np.array(value, float))
        by_first_name.setdefault(group[0], {})[key] = slot
    return {key: slot for slots in by_first_name.values() for key, slot in slots.items()}


def state_slots(layers: list[Any]) -> dict[str, Slot]:
    learned = {key for _, key, _ in _numbered(layers, "param_names")}
    numbered = _numbered(layers, "state_names")
    return {f"state_{key}" if key in learned else key: slot for _, key, slot in numbered}


def float_slots(layers: list[Any]) -> list[Slot]:
    """Those that follow a network's number type: the parameters, and state that is not whole."""
    states = [s for s in state_slots(layers).values() if np.asarray(s.get()).dtype.kind == "f"]
    return [*param_slots(layers).values(), *states]


def _numbered(layers: list[Any], kind: str) -> Iterator[tuple[tuple[str, ...], str, Slot]]:
    latest = collections.Counter[str]()
    for layer in layers:
        for group in declared(layer, kind):
            number = 1 + max([latest[name] for name in group])
            for name in group:
                latest[name] = number
                separator = "_" if name[-1].isdigit() else ""
                yield group, f"{name}{separator}{number}", Slot(layer, name)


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


def run_forward(layer: Any, x: Array, train_flg: bool) -> Array:
    way = _how_mode_is_passed(layer.__class__, layer.__class__.forward)
    if way == "by name":
        return layer.forward(x, train_flg=train_flg)
    return layer.forward(x, train_flg) if way == "by position" else layer.forward(x)


def has_modes(layer: Any) -> bool:
    return _how_mode_is_passed(layer.__class__, layer.__class__.forward) is not None


@functools.cache
def _how_mode_is_passed(kind: type, forward: Any) -> str | None:
    """A layer has modes if it or a class that it inherits from has a `train_flg` argument."""
    family = [inspect.signature(c.forward) for c in kind.__mro__ if hasattr(c, "forward")]
    own = inspect.signature(forward)
    if not re.search(r"\btrain_flg\b", str(family)):
        return None
    if "train_flg" in own.parameters or "**" in str(own):
        return "by name"
    return "by position" if len(own.parameters) > 2 or "*" in str(own) else None


def takes_integers(layers: Any) -> bool:
    """Whether the first layer that computes with the input wants integers as they are."""
    for layer in all_layers(layers):
        if not getattr(layer, "passes_input_on", False):
            return bool(getattr(layer, "takes_integers", False))
    return False
