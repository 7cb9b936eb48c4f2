"""What a layer owns, and the key of each array.

    param_names = ("alpha",)   learned, from the gradient in dalpha
    state_names = ("count",)   saved, but not learned

A layer written for the book declares nothing. Then W, b, gamma and beta are learned, and so is any
other array that its `backward` finds a gradient for.
"""

from __future__ import annotations

import collections
import dis
import functools
import inspect
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from common._layers.structure import is_formula, members

_BOOK_NAMES: dict[str, list[tuple[str, ...]]] = {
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
        """Such as the layer's dW, or None."""
        return getattr(self.layer, "d" + self.name, None)

    @property
    def is_frozen(self) -> bool:
        return self.name in getattr(self.layer, "frozen_names", ())

    @property
    def is_lone(self) -> bool:
        """Up to 0.4.0 such an array was a constant, so the files of those releases lack it."""
        return self.name in _lone_names(self.layer)

    def set_frozen(self, is_frozen: bool) -> None:
        """The layer keeps this, so it holds in whatever network the layer is put."""
        if is_frozen != self.is_frozen:
            self.layer.frozen_names = {*getattr(self.layer, "frozen_names", ())} ^ {self.name}


def no_gradient(slot: Slot) -> NoGradient:
    return NoGradient(
        f"{type(slot.layer).__name__} learns {slot.name}, but has no d{slot.name}. Run a backward "
        f"pass first. In a layer of your own, set self.d{slot.name} there. If it should not learn, "
        "freeze it."
    )


def declared(layer: Any, kind: str) -> list[tuple[str, ...]]:
    """The layer's names of one kind, in groups that are numbered together."""
    names = getattr(layer, kind, None)
    groups: list[tuple[str, ...]]
    if names is None:
        groups = [group for group in _BOOK_NAMES[kind] if hasattr(layer, group[0])]
    else:
        groups = [tuple(members(names))] if names else []
        for name in members(names):
            if not hasattr(layer, name):
                raise ValueError(
                    f"{type(layer).__name__} has {name!r} in its {kind}, but no such attribute. "
                    f"Set self.{name} in __init__."
                )
    if kind == "param_names" and (candidates := _names_with_gradients(layer.__class__)):
        known = {*sum(groups, ()), *sum(declared(layer, "state_names"), ())}
        others = [n for n in candidates if n not in known and _is_number(getattr(layer, n, None))]
        groups += [tuple(others)] if others else []
    return groups


def _lone_names(layer: Any) -> tuple[str, ...]:
    """A formula's b with no W, or its beta with no gamma."""
    if not is_formula(layer) or getattr(layer, "param_names", None) is not None:
        return ()
    lone = [second for first, second in _BOOK_NAMES["param_names"] if not hasattr(layer, first)]
    return tuple(n for n in lone if _is_float_array(getattr(layer, n, None)))


def own_names(layer: Any, kind: str) -> tuple[str, ...]:
    names = getattr(layer, kind, None)
    if type(names) is tuple and not _names_with_gradients(layer.__class__):
        return names  # the usual case, which each step asks for many times
    return sum(declared(layer, kind), _lone_names(layer) if kind == "param_names" else ())


def _is_float_array(value: Any) -> bool:
    return hasattr(value, "ndim") and value.dtype.kind == "f" and not np.isscalar(value)


def _is_number(value: Any) -> bool:
    return isinstance(value, (float, np.floating, np.ndarray)) or hasattr(value, "tapes")


@functools.cache
def _names_with_gradients(kind: type) -> tuple[str, ...]:
    """Such as alpha, if `backward` sets self.dalpha and only __init__ sets self.alpha.

    This reads the class, and not a pass's results, so that a new layer already has all its keys.
    """
    with_gradients, changing = [], set[str]()
    for family_member in kind.__mro__:
        if "param_names" in vars(family_member):  # it speaks for itself and for its parents
            break
        for method_name, method in vars(family_member).items():
            if inspect.isfunction(method) and method_name != "__init__":
                steps = list(dis.get_instructions(inspect.unwrap(method)))
                names = [step.argval for step in steps if step.opname == "STORE_ATTR"]
                changing.update(names)
                if "backward" in method_name:
                    with_gradients += [name[1:] for name in names if name.startswith("d")]
    return tuple(name for name in dict.fromkeys(with_gradients) if name not in changing)


def param_slots(layers: list[Any]) -> dict[str, Slot]:
    """Such as {"W1": Slot(the first layer with a W, "W")}, in the book's order."""
    by_first_name: dict[str, dict[str, Slot]] = {"W": {}, "gamma": {}}
    for group, key, slot in _numbered(layers, "param_names"):
        value = slot.get()
        if not hasattr(value, "ndim") or isinstance(value, np.generic):  # in a formula, a tensor
            if value is None or group in _BOOK_NAMES["param_names"]:
                continue  # as in the book, a bias of plain 0 is a constant
            slot.set(_as_one_array(slot))
        by_first_name.setdefault(group[0], {})[key] = slot
    return {key: slot for slots in by_first_name.values() for key, slot in slots.items()}


def _as_one_array(slot: Slot) -> Any:
    parts = members(slot.get())
    if isinstance(slot.get(), dict) or len({np.shape(part) for part in parts}) > 1:
        raise TypeError(
            f"{type(slot.layer).__name__}.{slot.name} is in param_names, but holds several arrays. "
            "Give each an attribute and a name there. A list or dict of those then works too."
        )
    return np.array(slot.get(), float)


def state_slots(layers: list[Any]) -> dict[str, Slot]:
    learned = {key for _, key, _ in _numbered(layers, "param_names")}
    numbered = _numbered(layers, "state_names")
    return {f"state_{key}" if key in learned else key: slot for _, key, slot in numbered}


def _numbered(layers: list[Any], kind: str) -> Iterator[tuple[tuple[str, ...], str, Slot]]:
    latest = collections.Counter[str]()
    groups = [(layer, group) for layer in layers for group in declared(layer, kind)]
    if kind == "param_names":  # last, since files that lack them have the others' numbers
        groups += [(layer, (name,)) for layer in layers for name in _lone_names(layer)]
    for layer, group in groups:
        number = 1 + max([latest[name] for name in group])
        for name in group:
            latest[name] = number
            separator = "_" if name[-1].isdigit() else ""
            yield group, f"{name}{separator}{number}", Slot(layer, name)
