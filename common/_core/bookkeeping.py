"""What a Sequential does besides its mathematics: parameters, locking, warnings and copying."""

from __future__ import annotations

import contextlib
import textwrap
import threading
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from common._core import require
from common._core.arrays import Array, Seed, float_type, own_generator
from common._core.declarations import (
    all_layers,
    float_slots,
    members,
    with_names,
)
from common._core.layer import describe
from common._core.omissions import lasting_values, omissions
from common._core.params import Params
from common.layers import Dropout


class Bookkeeping:
    layers: Any
    last_layer: Any
    weight_decay_lambda: float
    _checked_layers: list[int]
    _needs_whole_batch = False

    @property
    def params(self) -> Params:
        return self._params.follow(self.layers)

    @params.setter
    def params(self, values: Mapping[str, Any]) -> None:
        values = dict(values)
        self.params.clear()
        self.params.update(values)

    @property
    def grads(self) -> dict[str, Array]:
        if "grads" in vars(self):  # a reader's subclass keeps its own
            return vars(self)["grads"]
        return {key: g for key, g in self._collect_gradients().items() if key in self._params}

    @grads.setter
    def grads(self, values: dict[str, Array]) -> None:
        vars(self)["grads"] = values

    def _collect_gradients(self) -> dict[str, Array]:
        """Each layer's dW, db and so on, with the weight decay's part."""
        grads = {}
        for key, slot in self.params.slots.items():
            grads[key] = slot.gradient()
            if self.weight_decay_lambda and key.startswith("W"):
                grads[key] = grads[key] + float(self.weight_decay_lambda) * slot.get()
        return grads

    @contextlib.contextmanager
    def _checked_pass(self) -> Iterator[None]:
        """The first pass through a set of layers shows what they own but do not declare."""
        with self._lock:
            layers = all_layers(self.layers)
            is_new = list(map(id, layers)) != self._checked_layers
            before = lasting_values(layers) if is_new else []
            self._needs_whole_batch = True
            try:
                yield
            finally:
                self._needs_whole_batch = False
            if is_new:
                self._checked_layers = list(map(id, layers))
                for omission in dict.fromkeys(omissions(layers, before)):
                    warnings.warn(omission, stacklevel=4)

    def _is_convolutional(self) -> bool:
        return any(np.ndim(getattr(layer, "W", 0)) == 4 for layer in all_layers(self.layers))

    def _chunk_size(self) -> int:
        return 100 if self._is_convolutional() else 1000

    def _prediction_chunk(self, count: int, train_flg: bool) -> int:
        """An MLP takes all of MNIST at once, since the book's programs call backward after it."""
        is_large = count > 70_000 or (count > 512 and self._is_convolutional())
        if is_large and not (train_flg or self._needs_whole_batch):
            return self._chunk_size()
        return count

    def _adopt_layers(self, dtype: DTypeLike | None, rng: Seed) -> None:
        """Give every layer, at any depth, this network's number type and generator."""
        for layer in [*members(self.layers), self.last_layer]:
            require.layer(layer)
        self.__setstate__({"_params": ({}, set())})
        weights = list(self.params.values())
        self.dtype = float_type(*weights or [0.0]) if dtype is None else np.dtype(dtype)
        if self.dtype.kind != "f":
            raise ValueError(f"Expected dtype float32 or float64, but got {self.dtype}.")

        layers, rng = all_layers(self.layers), own_generator(rng)
        converted: dict[int, Array] = {}  # so an array that two layers share stays shared
        for slot, array in [(slot, slot.get()) for slot in float_slots(layers)]:
            slot.set(converted.setdefault(id(array), np.asarray(array, self.dtype)))
        for layer in layers:
            if isinstance(layer, Dropout) and layer.rng is None:
                layer.rng = rng
            if isinstance(layer, Bookkeeping):
                layer.dtype = self.dtype
                if layer.weight_decay_lambda not in (0, self.weight_decay_lambda):
                    warnings.warn(
                        "An inner network's weight_decay_lambda has no effect. Give it to the "
                        "outermost one.",
                        stacklevel=3,
                    )

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_params": (self._params.added, self._params.frozen), "_lock": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._lock, self._params = threading.RLock(), Params(*state["_params"])
        self._checked_layers = []

    def __repr__(self) -> str:
        lines = []
        for name, layer in with_names(self.layers).items():
            has_repr = layer.__class__.__repr__ is not object.__repr__
            lines.append(f"{name}: {repr(layer) if has_repr else describe(layer)}\n")
        lines.append(f"loss: {describe(self.last_layer)}\n")
        return f"{type(self).__name__}(\n{textwrap.indent(''.join(lines), '  ')})"
