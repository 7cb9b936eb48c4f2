"""Runs a function with tensors for the weights of some models."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from common._arrays.named_errors import named
from common._arrays.trees import map_leaves
from common._layers import passes
from common._layers.assembly import checked_survey
from common._layers.context import current_scope, lock
from common._layers.gradients import Gradients
from common._layers.survey import survey_of
from common._tape.scope import OUTSIDE, layers_of, run_in_scope
from common.tensor import Tensor, is_recorded, plain, tensor_on, values_of, watched


class Models(list[Any]):
    """The models that one call of `grad` differentiates. Its tape starts at their weights."""

    def __init__(self, models: Iterable[Any], tape: object) -> None:
        super().__init__((model, checked_survey(model)) for model in models)
        self._tape, self._weights = tape, {}  # the weights go by a model's id, and then by key
        for model, survey in self:
            added = getattr(model, "added_params", {})
            own = {key: value for key, value in added.items() if hasattr(value, "shape")}
            self._weights[id(model)] = {k: slot.get() for k, slot in survey.learning.items()} | own
        self._arrays = {id(a): a for held in self._weights.values() for a in held.values()}
        stay = passes.is_a_whole_step()
        self._tensors = {key: watched(array, tape, stay) for key, array in self._arrays.items()}

    def weights_of(self, model: Any) -> dict[str, Tensor]:
        return {key: self._tensors[id(array)] for key, array in self._weights[id(model)].items()}

    def gradients_of(self, model: Any, found: Iterator[Any]) -> Gradients:
        """Takes one from `found` for each of the model's weights."""
        grads = Gradients(zip(self._weights[id(model)], found))
        grads.arrays = self._weights[id(model)]
        return grads

    def run(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """function(*arguments), with these models in training mode."""
        layers = frozenset(id(layer) for pair in self for layer in layers_of(*pair))
        if layers and passes.outermost_call.get() is None:
            passes.overwrite(layers)
        result = run_in_scope(
            self, self._tensors, function, arguments, self._tape, **_training(layers)
        )
        for array, tensor in zip(self._arrays.values(), self._tensors.values()):
            if values_of(tensor) is not array and isinstance(array, np.ndarray):
                array[...] = values_of(tensor)  # what the function did to its `data`
        for model, survey in self:
            if new := survey_of(model, survey).slots.keys() - survey.slots.keys():
                raise named(
                    ValueError,
                    "late_parameter",
                    f"{type(model).__name__} made its parameter {min(new)} during the call, too "
                    "late for a gradient. Make it in __init__, or run the model once first. If it "
                    "is no weight, list only the others in param_names.",
                )
        return result


def run_on_weights(
    model: Any, params: Mapping[str, Any], function: Callable[..., Any], arguments: Any
) -> Any:
    with lock:
        survey, tensors = checked_survey(model), {}
        for key, value in params.items():
            own = survey.slots[key].get() if key in survey.slots else None
            if own is None or np.shape(value) != own.shape:
                raise ValueError(
                    f"Parameter {key}: the model has {getattr(own, 'shape', 'none')}, but params "
                    f"has {np.shape(value)}. Give a dict with keys and shapes of model.params, "
                    "which has no running statistics."
                )
            tensors[id(own)] = value if isinstance(value, Tensor) else tensor_on((), value)
        is_differentiated = any(map(is_recorded, tensors.values())) and current_scope.get()
        layers = frozenset(map(id, layers_of(model, survey) if is_differentiated else ()))
        out = run_in_scope([(model, survey)], tensors, function, arguments, **_training(layers))
    return out if current_scope.get() else map_leaves(plain, out)


def _training(layers: frozenset[int]) -> dict[str, Any]:
    """The settings of a scope that has these layers in training mode."""
    outer = current_scope.get() or OUTSIDE
    return {"training": outer.training | layers, "remembering": outer.remembering | layers}
