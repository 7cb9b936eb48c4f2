"""For the length of one call, a model's weights are tensors, on the real layers and by every name.

So a loss, a helper or another layer that reads a weight is on the tape too. Afterwards the arrays
are put back, and each tensor that was stored meanwhile becomes a plain array.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from types import MethodType
from typing import Any

import numpy as np

from common._arrays import tensor_errors as errors
from common._layers.context import current_scope
from common._layers.declarations import Slot
from common._layers.overrides import changed_methods
from common._layers.references import Replacement
from common._layers.structure import Bookkeeping, attributes, is_built_in, is_network
from common.tensor import Tensor, apply, is_recorded, tensor_on, values_of

_searches: list[Replacement] = []  # of the swaps that are in place, and of those within them


class Swap:
    """Puts `tensors` in the place of the weights with these ids. The others become constants."""

    def __init__(
        self, layers: dict[int, Any], slots: Iterable[Slot], tensors: dict[int, Tensor]
    ) -> None:
        self._layers, self._tensors, self._depth = layers, dict(tensors), len(_searches)
        self._weights: dict[Tensor, Any] = {}  # what each tensor stands for
        self._owners: dict[int, Any] = {}  # each weight, by the id of the array that has its memory
        self._changes: list[tuple[dict[str, Any], str, Any, Any]] = []  # where, old and new
        for layer, name in slots:
            tensor = weight = getattr(layer, name)
            if id(weight) in self._tensors:
                tensor = self._tensors[id(weight)]
            elif not isinstance(weight, Tensor):
                tensor = self._tensors[id(weight)] = tensor_on((), weight)
            self._weights[tensor] = weight
            if isinstance(weight, np.ndarray):
                self._owners[id(weight if weight.base is None else weight.base)] = weight
            if name in (values := attributes(layer)):  # a property's array is left to the search
                self._changes.append((values, name, weight, tensor))
        for layer in layers.values():
            if hasattr(layer, "__dict__") and not isinstance(layer.forward, Rerouted):
                own, rerouted = vars(layer).get("forward"), Rerouted(layer, layer.forward)
                self._changes.append((vars(layer), "forward", own, rerouted))

    def put_in(self, arguments: Sequence[Any]) -> list[Any]:
        """Wherever the arguments or a reader's code can reach a weight. Gives the arguments."""
        for values, name, _, new in self._changes:
            values[name] = new
        kinds = {np.ndarray, MethodType, *map(type, self._weights.values())}
        _searches.append(search := Replacement(self._swapped, kinds))
        readers = list(filter(_may_have_other_names, self._layers.values()))
        roots = [*arguments, *with_hooks(readers)]
        search.apply_to(roots)
        arguments = roots[: len(arguments)]
        roots.clear()  # or put_back would make a plain copy of each tensor among them
        return arguments

    def keep_changes(self) -> None:
        """Two changes to a weight outlast the call: a new array that a hand-written layer has
        assigned to it, and whatever was done to its tensor's `data`."""
        for n, (values, name, old, new) in enumerate(self._changes):
            if values.get(name) is not new and type(old) is np.ndarray:
                kept = attributes(values.get(name)).get("stands_for", old)
                self._changes[n] = values, name, kept, new
        for tensor, weight in self._weights.items():
            if values_of(tensor) is not weight and type(weight) is np.ndarray:
                weight[...] = values_of(tensor)

    def put_back(self) -> None:
        """If Ctrl-C stops this, call it again."""
        for search in _searches[self._depth :]:
            search.undo()
        for values, name, old, _ in self._changes:
            values[name] = old
            if old is None:
                del values[name]
        if self._depth == 0:
            for search in _searches:
                search.go_on(self._plain, [Tensor], in_logs=True)
            _searches.clear()
        self._changes = []

    def _swapped(self, value: Any) -> Any:
        if type(value) is MethodType:  # a layer's forward, kept in a list of steps
            forward = getattr(self._layers.get(id(value.__self__)), "forward", None)
            return forward if getattr(forward, "original", None) == value else value
        if id(value) in self._tensors or isinstance(value, Tensor):
            return self._tensors.get(id(value), value)
        weight = self._owners.get(id(value.base))
        if weight is not None and np.may_share_memory(value, weight):
            return dead_end(value, self._tensors[id(weight)], errors.refuse_a_view)
        return value

    def _plain(self, tensor: Any) -> Any:
        tensor = vars(tensor).get("stands_for", tensor)
        if not isinstance(tensor, Tensor):
            return tensor
        if tensor in self._weights:
            return self._weights[tensor]
        return tensor if is_recorded(tensor) else np.array(values_of(tensor))


class Rerouted(Bookkeeping):
    """This hides a layer's `forward`, so that layer.forward(x) is layer(x)."""

    def __init__(self, layer: Any, original: Any) -> None:
        self.layer, self.original = layer, original
        self.__func__ = getattr(original, "__func__", None)  # so it passes for that method

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        from common._tape.calls import call_forward  # which needs this module

        if current_scope.get() is None:
            return self.original(*arguments, **options)
        return call_forward(self.layer, *arguments, **options)


def with_hooks(layers: list[Any]) -> list[Any]:
    """And any function that a program has put in the place of a `forward`."""
    hooked = [a for a in layers if getattr(a.forward, "__func__", None) is not type(a).forward]
    return layers + [getattr(layer.forward, "original", layer.forward) for layer in hooked]


def _may_have_other_names(layer: Any) -> bool:
    """For a weight. Our own layers and networks read it only from its one place."""
    if is_network(layer):
        return bool(layer.added_params or changed_methods(layer))
    return not is_built_in(layer)


def was_reached(value: Any) -> bool:
    """Whether it was there, and within a reader's reach, when a swap was put in."""
    return any(id(value) in search.reached for search in _searches)


def dead_end(value: Any, source: Tensor, refuse: Callable[[Any], Any]) -> Any:
    """For a value that came from `source` off the tape: it can be read, but a gradient that
    reaches it is an error, and is not lost in silence."""
    if not is_recorded(source):
        return value
    tensor = apply(lambda _: (values_of(value), refuse), source)
    tensor.stands_for = value
    return tensor
