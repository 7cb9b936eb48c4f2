"""One look at a model's layers and parameters, which holds until a program changes them."""

from __future__ import annotations

import itertools
import operator
from typing import Any

from common._layers.context import current_scope
from common._layers.declarations import Slot, own_names, param_slots, state_slots
from common._layers.structure import (
    Bookkeeping,
    all_layers,
    inner_layers,
    is_built_in,
    is_formula,
    is_network,
    members,
)


class Survey(Bookkeeping):
    """Every step needs all this several times. Seeing that nothing has changed is far quicker.

    Attributes:
        layers: All of them, at any depth.
        blocks: Those that are not our hand-written ones, and so may hold or make anything.
        hand_written: Those that remember an input for their own `backward`.
        slots: Each parameter's place, with a second key for a second layer that holds the array.
        holders: All the slots of each array, under the first one's key.
        learning: The first slot of each array that is not frozen.
        suits_our_threads: Whether it has a fast convolution, and no hand-written layer of a reader.
        is_checked: Whether these layers were found fit to work together.
    """

    def __init__(self, layers: Any) -> None:
        self.layers = all_layers(layers)
        self.ids = frozenset(map(id, self.layers))
        self.formulas = list(filter(is_formula, self.layers))
        self.networks = list(filter(is_network, self.layers))
        self.hand_written = [a for a in self.layers if not (is_formula(a) or is_network(a))]
        self.slots = param_slots(self.layers)
        self.holders = holders_by_key(self.slots)
        self.learning = {
            key: slots[0]
            for key, slots in self.holders.items()
            if not any(slot.is_frozen for slot in slots)
        }
        self.states = list(state_slots(self.layers).values())
        self.suits_our_threads = all(map(is_built_in, self.hand_written)) and any(
            slot.get().ndim == 4 and is_built_in(slot.layer) for slot in self.slots.values()
        )
        self.is_checked = False
        self.blocks = [layer for layer in self.layers if not is_built_in(layer)]
        names = [(*own_names(layer, "param_names"), "frozen_names") for layer in self.layers]
        self._owners = [layer for layer, own in zip(self.layers, names) for _ in own]
        self._names = [name for own in names for name in own]
        self.signs = self.signs_of(layers)

    def signs_of(self, layers: Any) -> list[Any]:
        """Objects of which one is another if the survey no longer holds."""
        signs = [*members(layers), *map(getattr, self._owners, self._names, itertools.repeat(None))]
        for block in self.blocks:
            signs += [*inner_layers(block), *own_names(block, "param_names")]
            signs += own_names(block, "state_names")
        return signs

    def gradients(self) -> list[Any]:
        """Each dW and the like that the layers have now, or None."""
        return [getattr(layer, "d" + name, None) for layer, name in self.slots.values()]


def survey_of(model: Any, earlier: Survey | None = None) -> Survey:
    """Of a network's layers, or of any other layer itself. Only a network keeps its survey: a
    layer's would refer to the layer, which could then not be freed at once."""
    scope = current_scope.get()
    if scope is not None and id(model) in scope.surveys:
        return scope.surveys[id(model)]  # the weights are tensors for now, but nothing has changed
    is_kept = hasattr(model, "latest_pass")  # a network
    layers = model.layers if is_kept else [model]
    survey = vars(model).get("_survey") if is_kept else earlier
    if survey is not None:
        signs = survey.signs_of(layers)
        if len(signs) == len(survey.signs) and all(map(operator.is_, signs, survey.signs)):
            return survey
    survey = Survey(layers)
    if is_kept and scope is None:
        vars(model)["_survey"] = survey
    return survey


def holders_by_key(slots: dict[str, Slot]) -> dict[str, list[Slot]]:
    keys: dict[int, str] = {}
    holders: dict[str, list[Slot]] = {}
    for key, slot in slots.items():
        holders.setdefault(keys.setdefault(id(slot.get()), key), []).append(slot)
    return holders
