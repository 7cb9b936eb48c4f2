"""Makes layers fit to work together, and refuses what could not give the right gradient."""

from __future__ import annotations

import collections
import itertools
from typing import Any

import numpy as np

from common._arrays import require
from common._layers.declarations import Slot, own_names, param_slots, state_slots
from common._layers.modes import has_modes, takes_mode
from common._layers.overrides import require_fit_for_nesting
from common._layers.references import replace_arrays
from common._layers.structure import (
    all_layers,
    attributes,
    chained_layers,
    inner_layers,
    is_formula,
    is_network,
    leaves_of,
    listed_inner_layers,
    members,
)
from common._layers.survey import Survey, survey_of


def convert_weights(layers: list[Any], dtype: Any) -> None:
    """The parameters, and state that is not whole. An array that is shared stays shared."""
    states = [s for s in state_slots(layers).values() if np.asarray(s.get()).dtype.kind == "f"]
    arrays = [(slot, slot.get()) for slot in [*param_slots(layers).values(), *states]]
    arrays = [(slot, array) for slot, array in arrays if not hasattr(array, "tapes")]
    converted = {id(array): np.asarray(array, dtype) for _, array in arrays}
    replace_arrays(layers, converted)
    for slot, array in arrays:
        slot.set(converted[id(array)])


def checked_survey(model: Any) -> Survey:
    survey = survey_of(model)
    if not survey.is_checked:  # a program may have changed the layers
        require_fit(model, survey)
    return survey


def require_fit(model: Any, survey: Survey) -> None:
    require_layers(model.layers) if is_network(model) else require_sound([model])
    survey.is_checked = True


def require_layers(layers: Any) -> None:
    """`layers` is a network's own list or dict."""
    for layer in members(layers):
        require.layer(layer)
        if is_network(layer):
            require_fit_for_nesting(layer)
    require_sound(layers)


def require_sound(layers: Any) -> None:
    require_own_arrays(all_layers(layers))
    _require_one_place_each(layers)
    for layer in chained_layers(layers):
        if not has_modes(layer) and any(map(_differs_by_mode, all_layers([layer])[1:])):
            raise ValueError(
                f"{type(layer).__name__} holds a layer that differs between training and "
                "inference. Give it forward(self, x, train_flg=True), and pass train_flg on."
            )


def require_nothing_to_learn(loss: Any) -> None:
    for slot in param_slots(all_layers([loss])).values():
        if not slot.is_frozen:
            raise ValueError(
                f"The loss holds the parameter {_title(slot)}, which would never be trained. Keep "
                "it in the model, and return it from a formula: `return out, self.scale`. If you "
                "update it yourself, write param_names = ()."
            )


def require_own_arrays(layers: list[Any]) -> None:
    """A parameter is known by its array, so neither a Tensor nor a view can stand for one."""
    arrays: dict[int, tuple[Slot, Any]] = {}
    for layer in layers:
        for name in attributes(layer) if is_formula(layer) else own_names(layer, "param_names"):
            for value in leaves_of(getattr(layer, name, None)):
                if isinstance(value, np.ndarray):
                    arrays.setdefault(id(value), (Slot(layer, name), value))
                elif "bare" in getattr(value, "tapes", ()) and not value.operation:
                    raise TypeError(
                        f"{type(layer).__name__} holds a Tensor in {name}, which would never be "
                        f"trained. Keep a plain array there, with param_names = ({name!r},)."
                    )
    by_memory = collections.defaultdict(list)
    for slot, array in arrays.values():
        by_memory[id(array if array.base is None else array.base)].append((slot, array))
    for group in by_memory.values():
        learned = [(slot, array) for slot, array in group if _is_learned(slot)]
        for (first, a), (second, b) in itertools.product(learned, group):
            if a is not b and np.shares_memory(a, b):
                raise ValueError(
                    f"{_title(second)} and {_title(first)} are views of one array, as W.T is of W. "
                    "Such a tie cannot be trained, copied or saved. Keep the one array, and write "
                    ".T in the formula of an AutoLayer: x @ self.encoder.W.T."
                )


def require_no_shared_layers(formula: Any, network: Any) -> None:
    """Layer by layer, a layer with a second place would lose one input, or one gradient."""

    def inside_the_rest(layer: Any) -> list[Any]:
        return [] if layer is formula else inner_layers(layer)

    chained = set(map(id, chained_layers(network.layers)))
    elsewhere = set(map(id, all_layers(network.layers, inside_the_rest)))
    for layer in all_layers([formula])[1:] if id(formula) in chained else ():
        if id(layer) in chained or (id(layer) in elsewhere and own_names(layer, "param_names")):
            raise ValueError(
                f"{type(formula).__name__} shares a {type(layer).__name__} with the rest of its "
                "network, so going back a layer at a time would give a wrong gradient. Use the "
                "network's gradient(x, t), or its forward and backward."
            )


def _require_one_place_each(layers: Any) -> None:
    """A plain class may also just refer to a layer that has its place elsewhere."""
    chained = [layer for layer in chained_layers(layers) if not is_formula(layer)]
    listed = [*members(layers), *(i for layer in chained for i in listed_inner_layers(layer))]
    places = collections.Counter(map(id, listed))
    held = [i for layer in chained for i in {id(i): i for i in inner_layers(layer)}.values()]
    places.update([id(layer) for layer in held if id(layer) not in places])
    for layer in [*listed, *held]:
        if places[id(layer)] > 1:
            name = type(layer).__name__
            raise ValueError(
                f"The same {name} object is used twice in this network. A layer remembers only its "
                f"latest input, so the gradient would be wrong. Make a new {name} for each place. "
                "To share its weights, call it twice in the formula of an AutoLayer."
            )


def _differs_by_mode(layer: Any) -> bool:
    if is_formula(layer):
        return hasattr(layer, "formula") and takes_mode(layer.formula)
    return has_modes(layer) and not inner_layers(layer)


def _is_learned(slot: Slot) -> bool:
    return slot.name in own_names(slot.layer, "param_names")


def _title(slot: Slot) -> str:
    return f"{type(slot.layer).__name__}.{slot.name}"
