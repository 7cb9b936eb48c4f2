"""Runs copies of a layer, each time from the same state and with the same random numbers."""

from __future__ import annotations

import collections
import copy
import itertools
import random
from collections.abc import Callable
from typing import Any
from unittest import mock

import numpy as np

from common._core.arrays import GENERATORS, Array, generator_state, set_generator_state
from common._core.declarations import (
    Slot,
    all_layers,
    float_slots,
    held_layers,
    param_slots,
    run_forward,
    takes_integers,
)


class Probe:
    """A float64 copy of a layer, and an input for it. The layer itself is never run."""

    def __init__(self, layer: Any, x: Array, t: Array | None, train_flg: bool) -> None:
        self.has_integers = np.asarray(x).dtype.kind in "iu" and takes_integers([layer])
        self.layer, self.x = copy.deepcopy(layer), np.array(x, None if self.has_integers else float)
        self.t, self.train_flg = t, train_flg
        for slot in float_slots(all_layers([self.layer])):
            slot.set(np.array(slot.get(), np.float64))

    def fresh_layer(self) -> Any:
        return copy.deepcopy(self.layer)

    def forward(self, layer: Any, x: Array) -> Array:
        """Every generator is put back afterwards, so the next pass draws the same numbers."""
        generators = [np.random, *_generators_of(layer)]
        states, python_state = list(map(generator_state, generators)), random.getstate()
        try:
            with mock.patch.object(np.random, "default_rng", _repeatable_default_rng()):
                if self.t is None:
                    return run_forward(layer, x, self.train_flg)
                return layer.forward(x, np.array(self.t))
        finally:
            random.setstate(python_state)
            for generator, state in zip(generators, states):
                set_generator_state(generator, state)

    def inner_layer_run_twice(self) -> str | None:
        """The class name of a layer inside whose `forward` runs more than once in a pass."""
        layer, calls = self.fresh_layer(), collections.Counter[tuple[str, int]]()

        def count_calls(inner: Any) -> None:
            forward = inner.forward

            def counted(*arguments: Any, **options: Any) -> Any:
                calls[type(inner).__name__, id(inner)] += 1
                return forward(*arguments, **options)

            inner.forward = counted

        for inner in held_layers(layer, stop_at="formula"):  # an AutoLayer may repeat its layers
            count_calls(inner)
        self.forward(layer, self.x.copy())
        return next((name for (name, _), count in calls.items() if count > 1), None)


def _repeatable_default_rng() -> Callable[..., np.random.Generator]:
    """For a layer that makes its generator in `forward`: the nth one always has the same seed."""
    default_rng, seeds = np.random.default_rng, itertools.count()
    return lambda seed=None: default_rng(next(seeds) if seed is None else seed)


def named_params(layer: Any) -> dict[str, Slot]:
    """A layer's own parameters go by their names, and those of layers inside it by their keys."""
    slots = param_slots(all_layers([layer]))
    return {slot.name if slot.layer is layer else key: slot for key, slot in slots.items()}


def _generators_of(layer: Any) -> list[Any]:
    """Those that the layers hold, and those beside their classes, such as a notebook's `rng`."""
    values: list[Any] = []
    for inner in all_layers([layer]):
        values += getattr(inner, "__dict__", {}).values()
        values += getattr(inner.forward, "__globals__", {}).values()
    return [value for value in values if isinstance(value, GENERATORS)]
