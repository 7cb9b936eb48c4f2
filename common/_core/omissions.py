"""Finds what a layer seems to own, but does not declare, and an override that is never run."""

from __future__ import annotations

import inspect
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

from common._core.declarations import (
    Slot,
    all_layers,
    declared,
    has_modes,
    members,
    param_slots,
    state_slots,
)

_NUMBERS = (np.ndarray, np.floating, float)


def lasting_values(layers: list[Any]) -> list[tuple[Slot, Any]]:
    """Take this before a pass, for `omissions`. A parameter is there before any input is."""
    return [
        (Slot(layer, name), value)
        for layer in layers
        for name, value in getattr(layer, "__dict__", {}).items()
        if name not in ("x", "y", "t", "out")
    ]


def omissions(layers: list[Any], before_the_pass: list[tuple[Slot, Any]]) -> Iterator[str]:
    """After a backward pass: what the layers seem to own, but do not declare."""
    known = set(map(id, layers))
    for (layer, name), value in before_the_pass:
        kind = type(layer).__name__
        names = _names(layer, "param_names") + _names(layer, "state_names")
        if name in names or value is None or getattr(layer, name, None) is not value:
            continue
        if isinstance(value, _NUMBERS) and isinstance(getattr(layer, "d" + name, None), _NUMBERS):
            learned = (*_names(layer, "param_names"), name)
            yield (
                f"{kind} has {name} and its gradient d{name}, but {name} is never trained or "
                f"saved. Declare it in the class: param_names = {learned!r}"
            )
        elif any(id(inner) not in known and _owns_arrays(inner) for inner in members(value)):
            yield (
                f"{kind} holds layers in {name}, but their parameters are never trained or saved. "
                f"Declare them in the class: layer_names = ({name!r},)"
            )
    for layer in layers:
        inner = all_layers([layer])[1:]
        if not has_modes(layer) and any(has_modes(i) and not hasattr(i, "layers") for i in inner):
            yield (
                f"{type(layer).__name__} holds a layer that differs between training and "
                "inference. Give it forward(self, x, train_flg=True), and pass train_flg on."
            )


def warn_if_forward_is_passed_by(kind: Any, base: Any) -> None:
    """`kind` is a subclass of `base`, the network class whose `predict` is running."""
    if kind.forward is base.forward or kind.predict is not base.predict:
        return
    called = inspect.unwrap(kind.forward).__code__.co_names
    if "predict" not in called and "loss" not in called:  # or it is just another name for those
        warnings.warn(
            f"{kind.__name__} overrides forward, but predict, loss and training do not call it. "
            "Override predict(self, x, train_flg=False), or make it a layer of another network: "
            f"Sequential([{kind.__name__}(...)]).",
            stacklevel=3,
        )


def _names(layer: Any, kind: str) -> tuple[str, ...]:
    return sum(declared(layer, kind), ())


def _owns_arrays(value: Any) -> bool:
    is_layer = hasattr(value, "forward") and hasattr(value, "backward")
    return is_layer and bool(param_slots(all_layers([value])) or state_slots(all_layers([value])))
