"""Runs a function with tensors for some models' weights, and says meanwhile how layers run."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

from common import _kernels as fast
from common._layers.context import current_scope
from common._layers.structure import Bookkeeping, is_network
from common._layers.survey import Survey
from common._tape.swap import Swap
from common.tensor import Tensor, open_tapes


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


def run_in_scope(
    models: Sequence[tuple[Any, Survey]],
    tensors: dict[int, Tensor],
    function: Callable[..., Any],
    arguments: Sequence[Any] = (),
    tape: object = None,
    *,
    are_own: bool = True,
    are_training: bool = False,
    remembering: frozenset[int] = frozenset(),
    **settings: Any,
) -> Any:
    """function(*arguments), with these `tensors` in place of the weights that have their ids.

    They have the weights' values if they `are_own`. The `tape` is open meanwhile. Models that are
    differentiated `are_training`, and the rest are fields of the Scope. The caller holds the lock.
    """
    around = current_scope.get()
    layers = {id(one): one for model, survey in models for one in layers_of(model, survey)}
    swap = Swap(layers, [slot for _, survey in models for slot in survey.slots.values()], tensors)
    scope = Scope(**{**vars(around or _OUTSIDE), "recording": None, **settings})
    scope.surveys = scope.surveys | {id(model): survey for model, survey in models}
    scope.layers |= frozenset(layers)
    if are_training:
        remembering = frozenset(layers)
        scope.training |= remembering
    scope.remembering |= remembering
    for key in remembering:
        if getattr(layers[key], "_recording", None):  # that graph is of an earlier input
            layers[key]._recording = None

    def close() -> None:
        current_scope.set(around)
        open_tapes.discard(tape)
        swap.put_back()

    fast.keep_memory()  # each step frees its graph, and the next needs as much again
    suits_our_threads = any(survey.suits_our_threads for _, survey in models)
    with fast.our_threads_only() if suits_our_threads else contextlib.nullcontext():
        try:
            try:
                open_tapes.update([tape] if tape else [])
                arguments = swap.put_in(arguments)
                current_scope.set(scope)
                result = function(*arguments)
                if are_own:
                    swap.keep_changes()
                return result
            finally:
                close()
        finally:
            close()  # again, in case Ctrl-C cut it short


def layers_of(model: Any, survey: Survey) -> list[Any]:
    """With the model itself, and the losses of the networks among them."""
    networks = [model, *survey.networks] if is_network(model) else survey.networks
    return [model, *survey.layers, *(network.last_layer for network in networks)]
