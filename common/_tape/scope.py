"""For the length of one call, a model's weights are tensors, on the real layers and by every name.

So a loss, a helper or another layer that reads a weight is on the tape too. Afterwards the arrays
are put back, and each tensor that was stored meanwhile becomes a plain array.
"""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import itertools
from collections.abc import Callable, Container, Sequence
from types import MethodType
from typing import Any

import numpy as np

from common import _kernels as fast
from common._arrays import tensor_errors as errors
from common._layers.context import current_scope
from common._layers.overrides import changed_methods
from common._layers.references import Replacement
from common._layers.structure import Bookkeeping, is_built_in, is_network
from common._layers.survey import Survey
from common.tensor import Tensor, apply, is_recorded, open_tapes, tensor_on, values_of

_searches: list[Replacement] = []  # of the open scopes, and of those that they held


@dataclasses.dataclass
class Scope(Bookkeeping):
    """The sets hold ids of layers. An inner scope starts from the one around it."""

    surveys: dict[int, Survey] = dataclasses.field(default_factory=dict)  # by their models' ids
    layers: frozenset[int] = frozenset()  # those whose weights are tensors
    training: frozenset[int] = frozenset()  # those of the models that are differentiated
    remembering: frozenset[int] = frozenset()  # those in which a call leaves what it remembers
    chosen_mode: bool | None = None  # by the train_flg of a call that is running
    formula: Any = None  # the layer whose formula is running, and its mode
    formula_mode: bool = False
    recording: Any = None  # if the graph is kept for a later `backward`


_OUTSIDE = Scope()


class Rerouted(Bookkeeping):
    """In a scope this hides a layer's `forward`, so that layer.forward(x) is layer(x)."""

    def __init__(self, layer: Any, original: Any) -> None:
        self.layer, self.original = layer, original

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        from common._tape.calls import call_forward  # which needs this module

        if current_scope.get() is None:
            return self.original(*arguments, **options)
        return call_forward(self.layer, *arguments, **options)


def run_in_scope(
    models: Sequence[tuple[Any, Survey]],
    tensors: dict[int, Tensor],
    function: Callable[..., Any],
    arguments: Sequence[Any] = (),
    tape: object = None,
    *,
    training: frozenset[int] = frozenset(),
    remembering: frozenset[int] = frozenset(),
    **settings: Any,
) -> Any:
    """function(*arguments), with these `tensors` in place of the weights that have their ids,
    wherever those can be reached from the arguments or from a reader's code in the models.

    The models' other weights are constants. The `tape` is open meanwhile, and the rest are fields
    of the Scope. The caller holds the lock.
    """
    around = current_scope.get()
    outer, depth = around or _OUTSIDE, len(_searches)
    layers = {id(one): one for model, survey in models for one in layers_of(model, survey)}
    places = [slot for _, survey in models for slot in survey.slots.values()]
    weights = list(itertools.starmap(getattr, places))
    tensors = dict(tensors)
    for weight in weights:
        if id(weight) not in tensors and not isinstance(weight, Tensor):
            tensors[id(weight)] = tensor_on((), weight)
    shadows = [
        (vars(layer), vars(layer).get("forward"), Rerouted(layer, layer.forward))
        for layer in layers.values()
        if hasattr(layer, "__dict__") and not isinstance(layer.forward, Rerouted)
    ]
    swap = _swap_for(tensors, weights, layers)
    roots = [*arguments, *filter(_may_hold_other_names, layers.values())]
    scope = Scope(**{**vars(outer), "recording": None, **settings})
    scope.surveys = outer.surveys | {id(model): survey for model, survey in models}
    scope.layers, scope.training = outer.layers.union(layers), outer.training | training
    scope.remembering = outer.remembering | remembering | training

    def put_back() -> None:
        current_scope.set(around)
        open_tapes.discard(tape)
        swap.undo()
        roots.clear()  # nobody keeps that list, so its tensors need no copies
        for (layer, name), weight in zip(places, weights):
            setattr(layer, name, weight)
        for values, earlier, _ in shadows:
            values.pop("forward", None) if earlier is None else values.update(forward=earlier)
        if depth == 0:
            for search in _searches:
                search.go_on(functools.partial(_plain, tensors, weights), [Tensor])
            _searches.clear()

    fast.keep_memory()  # each step frees its graph, and the next needs as much again
    suits_our_threads = any(survey.suits_our_threads for _, survey in models)
    with fast.our_threads_only() if suits_our_threads else contextlib.nullcontext():
        try:
            try:
                open_tapes.update([tape] if tape else [])
                _searches.append(swap)
                for (layer, name), weight in zip(places, weights):
                    setattr(layer, name, tensors.get(id(weight), weight))
                swap.apply_to(roots)
                for values, _, shadow in shadows:
                    values["forward"] = shadow
                current_scope.set(scope)
                return function(*roots[: len(arguments)])
            finally:
                put_back()
                places, shadows, depth = [], [], -1  # so there is nothing left to do
        finally:
            put_back()  # again, in case Ctrl-C cut it short


def _may_hold_other_names(layer: Any) -> bool:
    """Our own layers and networks read a weight only from its one place."""
    if is_network(layer):
        return bool(layer.added_params or changed_methods(layer))
    return not is_built_in(layer)


def was_reached(value: Any) -> bool:
    """Whether it was there, and in reach, when one of the open scopes began."""
    return any(id(value) in search.reached for search in _searches)


def layers_of(model: Any, survey: Survey) -> list[Any]:
    """With the model itself, and the losses of the networks among them."""
    networks = [model, *survey.networks] if is_network(model) else survey.networks
    return [model, *survey.layers, *(network.last_layer for network in networks)]


def _swap_for(tensors: dict[int, Tensor], weights: list[Any], layers: Container[int]) -> Replacement:
    by_memory = {id(a if a.base is None else a.base): a for a in weights if type(a) is np.ndarray}

    def swapped(value: Any) -> Any:
        if type(value) is MethodType:  # a layer's forward, kept in a list of steps
            is_a_forward = value.__name__ == "forward" and id(value.__self__) in layers
            return Rerouted(value.__self__, value) if is_a_forward else value
        if id(value) in tensors or type(value) is Tensor or id(value.base) not in by_memory:
            return tensors.get(id(value), value)
        if np.may_share_memory(value, weight := by_memory[id(value.base)]):
            return dead_end(value, tensors[id(weight)], errors.refuse_a_view)
        return value

    return Replacement(swapped, {np.ndarray, MethodType, *map(type, weights)})


def dead_end(value: Any, source: Tensor, refuse: Callable[[Any], Any]) -> Any:
    """For a value that came from `source` off the tape: it can be read, but a gradient that
    reaches it is an error, and is not lost in silence."""
    if not is_recorded(source):
        return value
    tensor = apply(lambda _: (values_of(value), refuse), source)
    tensor.stands_for = value
    return tensor


def _plain(tensors: dict[int, Tensor], weights: list[Any], tensor: Any) -> Any:
    tensor = vars(tensor).get("stands_for", tensor)
    if not isinstance(tensor, Tensor):
        return tensor
    for weight in () if tensor.operation else weights:
        if tensors.get(id(weight)) is tensor:
            return weight
    return tensor if is_recorded(tensor) else np.array(values_of(tensor))
