"""Passes the mode, training or inference, to the layers that ask for it."""

from __future__ import annotations

import functools
import inspect
from typing import Any

import numpy as np

from common._arrays.batches import Batch, parts_of
from common._layers.declarations import Slot, own_names
from common._layers.structure import is_built_in


def run_forward(layer: Any, x: Batch, train_flg: bool, forward: Any = None) -> Batch:
    """layer.forward(x), with train_flg if it asks for that."""
    if isinstance(x, tuple) and is_built_in(layer):
        require_one_array(layer, x)
    kind, forward = layer.__class__, forward or layer.forward
    way = _how_mode_is_passed(kind, kind.forward)
    if way is None:
        return forward(x)
    train_flg = train_flg and not has_frozen_state(layer)
    return forward(x, train_flg=train_flg) if way == "by name" else forward(x, train_flg)


def require_one_array(layer: Any, x: Batch) -> None:
    if len(parts_of(x)) > 1:
        raise TypeError(
            f"{type(layer).__name__} takes one array, but got a tuple of {len(x)}. Give several "
            "inputs to an AutoLayer, whose formula(self, a, b) joins them. A mode goes by name: "
            "train_flg=."
        )


def has_frozen_state(layer: Any) -> bool:
    """Such a layer runs as at inference, so that its running statistics hold still."""
    if not getattr(layer, "frozen_names", None):
        return False
    return any(Slot(layer, name).is_frozen for name in own_names(layer, "state_names"))


def has_modes(layer: Any) -> bool:
    return _how_mode_is_passed(layer.__class__, layer.__class__.forward) is not None


def takes_mode(method: Any) -> bool:
    return _has_train_flg(getattr(method, "__func__", method))


@functools.lru_cache
def _has_train_flg(function: Any) -> bool:
    parameters = inspect.signature(function).parameters
    if any(p.kind is p.VAR_KEYWORD for p in parameters.values()) and inspect.isfunction(function):
        # A decorator without functools.wraps has the function in an outer variable.
        outer = inspect.getclosurevars(function).nonlocals.values()
        if any(inspect.isfunction(f) and f is not function and _has_train_flg(f) for f in outer):
            return True
    return "train_flg" in parameters


@functools.cache
def _how_mode_is_passed(kind: type, forward: Any) -> str | None:
    """A layer has modes if it or a class that it inherits from has a `train_flg` argument."""
    if not any(takes_mode(c.forward) for c in kind.__mro__ if hasattr(c, "forward")):
        return None
    own = inspect.signature(forward).parameters.values()
    if takes_mode(forward) or any(p.kind is p.VAR_KEYWORD for p in own):
        return "by name"
    return "by position" if len(own) > 2 or any(p.kind is p.VAR_POSITIONAL for p in own) else None


def require_mode(owner: object, train_flg: Any) -> None:
    if not isinstance(train_flg, (int, np.integer, np.bool_)) or train_flg not in (0, 1):
        raise TypeError(
            f"The second argument of {type(owner).__name__} is train_flg, True or False, but it "
            f"got a value of type {type(train_flg).__name__}. Give several inputs as one tuple, "
            "(x, condition). Inside a formula, write layer(x, condition)."
        )
