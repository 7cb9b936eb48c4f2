"""One call of `grad`: a tape starts at the weights, the function runs, the engine walks back."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from common._arrays import require
from common._arrays.named_errors import named
from common._arrays.tensor_errors import require_numbers
from common._arrays.trees import map_leaves
from common._arrays.types import as_float
from common._layers import passes
from common._layers.assembly import checked_survey
from common._layers.context import current_scope, lock
from common._layers.gradients import Gradients
from common._layers.references import Replacement
from common._layers.structure import is_layer
from common._layers.survey import Survey, survey_of
from common._tape.scope import run_in_scope
from common.tensor import Tensor, gradients, is_recorded, plain, tensor_on, watched


class Tape:
    """Watch some models or arrays, run a function, and take their gradients in the same order.

    The caller holds the lock.
    """

    def __init__(self) -> None:
        self._name = object()  # by which its tensors know it
        self._models: dict[int, tuple[Any, Survey]] = {}  # by their ids
        self._weights: dict[int, dict[str, Any]] = {}  # by a model's id, and then by key
        self._tensors: dict[int, Tensor] = {}  # by a weight's id
        self._arrays: set[int] = set()  # the ids of those that are watched, apart from weights
        self._sources: list[Tensor] = []
        self._gradients: Iterator[Any] = iter([])

    def watch(self, value: Any) -> Any:
        """Gives a model as it is, and a number or an array as a tensor."""
        if is_layer(value):
            self.watch_weights(value, checked_survey(value))
            return value
        self._arrays.add(id(value))
        self._sources.append(watched(require_numbers(value), self._name))
        return self._sources[-1]

    def watch_weights(self, model: Any, survey: Survey, stay: bool = False) -> dict[str, Tensor]:
        """Gives their tensors. Weights that `stay` as they are until the end need no copies."""
        weights = {key: getattr(*slot) for key, slot in survey.learning.items()}
        added = getattr(model, "added_params", {})
        weights |= {key: value for key, value in added.items() if hasattr(value, "shape")}
        tensors = {}
        for key, weight in weights.items():
            if id(weight) not in self._tensors:  # two models may share it
                self._tensors[id(weight)] = watched(weight, self._name, stay and key not in added)
            tensors[key] = self._tensors[id(weight)]
        self._models[id(model)] = model, survey
        self._weights[id(model)] = weights
        self._sources += tensors.values()
        return tensors

    def run(self, function: Callable[..., Any], arguments: Sequence[Any], has_aux: bool) -> Any:
        """function(*arguments), with the models in training mode, and then the way back."""

        def forward_and_back(*arguments: Any) -> Any:
            result = function(*arguments)
            needed_tape = self._name if self._models else None  # by an array, 0 is a fair answer
            value = require.value_to_differentiate(result, has_aux, needed_tape)
            if self._name not in getattr(value, "tapes", ()):
                Replacement(self._require_unwatched, [np.ndarray]).apply_to(list(arguments))
            start = np.ones(getattr(value, "shape", ()))
            self._gradients = iter(gradients(value, start, self._sources, self._name))
            return map_leaves(plain, result)

        models = list(self._models.values())
        if passes.outermost_call.get() is None:  # otherwise a network's method has done this
            for _, survey in models:
                passes.overwrite(survey.ids)
        result = run_in_scope(
            models, self._tensors, forward_and_back, arguments, self._name, are_training=True
        )
        for model, survey in models:
            _require_no_new_weights(model, survey)
        return result

    def _require_unwatched(self, array: Any) -> Any:
        """An array that the function reaches by another name is a constant, unlike a weight."""
        if id(array) in self._arrays:
            raise named(
                ValueError,
                "argument_by_another_name",
                "grad's function does not use its first argument, but reaches that array by "
                "another name, as a constant. Compute from the argument. For a model's weights, "
                "pass the model itself: grad(function)(model)['W1']. If 0 is right, pass a copy.",
            )
        return array

    def gradient_of(self, value: Any) -> Any:
        if not is_layer(value):
            return next(self._gradients)
        grads = Gradients()
        _, grads.survey = self._models[id(value)]
        grads.arrays = self._weights[id(value)]
        grads.update(zip(grads.arrays, map(as_float, self._gradients)))  # 0-d ones as arrays too
        return grads


def _require_no_new_weights(model: Any, survey: Survey) -> None:
    slots = survey_of(model, survey).slots if survey.blocks else survey.slots
    if new_keys := slots.keys() - survey.slots.keys():
        known = {(id(layer), name) for layer, name in survey.slots.values()}
        made = (slot for slot in slots.values() if (id(slot.layer), slot.name) not in known)
        layer, name = next(made, slots[min(new_keys)])
        raise named(
            ValueError,
            "late_parameter",
            f"The parameter {type(layer).__name__}.{name} was made during the call, too late for "
            "a gradient. Make it in __init__, or run the model once first. If it is no weight, "
            "list only the others in param_names.",
        )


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
        learns = current_scope.get() is not None and any(map(is_recorded, tensors.values()))
        out = run_in_scope(
            [(model, survey)], tensors, function, arguments, are_own=False, are_training=learns
        )
    return out if current_scope.get() else map_leaves(plain, out)
