"""Runs copies of a layer, each time from the same state and with the same random numbers."""

from __future__ import annotations

import contextlib
import copy
import random
from collections.abc import Iterator
from typing import Any
from unittest import mock

import numpy as np

from common._arrays import Array
from common._declarations import Slot, all_layers, param_slots, run_forward, state_slots
from common._network_state import GENERATORS


class Probe:
    """A float64 copy of a layer, and an input for it. The layer itself is never run."""

    def __init__(self, layer: Any, x: Array, t: Array | None, train_flg: bool) -> None:
        self.layer, self.x = copy.deepcopy(layer), np.array(x, np.float64)
        self.t, self.train_flg = t, train_flg
        layers = all_layers([self.layer])
        states = [s for s in state_slots(layers).values() if np.asarray(s.get()).dtype.kind == "f"]
        for slot in [*param_slots(layers).values(), *states]:
            slot.set(np.array(slot.get(), np.float64))

    def fresh_layer(self) -> Any:
        return copy.deepcopy(self.layer)

    def forward(self, layer: Any, x: Array) -> Array:
        with _same_random_numbers(layer):
            if self.t is None:
                return run_forward(layer, x, self.train_flg)
            return layer.forward(x, np.array(self.t))


def named_params(layer: Any) -> dict[str, Slot]:
    """A layer's own parameters go by their names, and those of layers inside it by their keys."""
    slots = param_slots(all_layers([layer]))
    return {slot.name if slot.layer is layer else key: slot for key, slot in slots.items()}


@contextlib.contextmanager
def _same_random_numbers(layer: Any) -> Iterator[None]:
    """Whatever a forward pass may draw from gives the same numbers each time, and is put back."""
    generators = [g for inner in all_layers([layer]) for g in _generators_in_reach(inner)]
    states = [_get_state(generator) for generator in generators]
    numpy_state, python_state = np.random.get_state(), random.getstate()
    default_rng = np.random.default_rng

    def always_seeded(seed: Any = None) -> np.random.Generator:
        return default_rng(0 if seed is None else seed)

    try:
        with mock.patch.object(np.random, "default_rng", always_seeded):
            yield
    finally:
        np.random.set_state(numpy_state)
        random.setstate(python_state)
        for generator, state in zip(generators, states):
            if isinstance(generator, np.random.Generator):
                generator.bit_generator.state = state
            else:
                generator.set_state(state)


def _get_state(generator: Any) -> Any:
    is_new_style = isinstance(generator, np.random.Generator)
    return generator.bit_generator.state if is_new_style else generator.get_state()


def _generators_in_reach(layer: Any) -> list[Any]:
    """Those that the layer holds, and those around its class, such as a notebook's `rng`."""
    forward = type(layer).forward
    values = [*getattr(layer, "__dict__", {}).values(), *vars(type(layer)).values()]
    values += getattr(forward, "__globals__", {}).values()
    for cell in getattr(forward, "__closure__", None) or ():
        with contextlib.suppress(ValueError):  # an empty cell
            values.append(cell.cell_contents)
    return [value for value in values if isinstance(value, GENERATORS)]
