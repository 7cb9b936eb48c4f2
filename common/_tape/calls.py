"""What layer(x) does: it chooses the mode, and runs the layer in a way that a tape can record."""

from __future__ import annotations

import functools
import inspect
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from common._arrays import require
from common._arrays.batches import Batch, for_each_part, parts_of
from common._arrays.named_errors import named
from common._arrays.trees import leaves, map_leaves
from common._arrays.types import widened
from common._layers import overrides, passes
from common._layers.assembly import checked_survey
from common._layers.context import current_scope, lock
from common._layers.modes import has_frozen_state, require_mode, run_forward, takes_mode
from common._layers.references import Replacement
from common._layers.structure import (
    attributes,
    is_built_in,
    is_formula,
    is_layer,
    is_network,
    members,
)
from common._layers.survey import Survey, survey_of
from common._tape import operations
from common._tape.scope import Scope, run_in_scope
from common._tape.swap import was_reached
from common.tensor import Tensor, in_order, is_recorded, plain, tensor_on, tensors_in, values_of

_Inputs = tuple[Any, ...]
_Way = Callable[[Any, _Inputs, bool, dict[str, Any]], Any]  # layer, inputs, mode and options


def call(layer: Any, *inputs: Any, train_flg: bool | None = None, **options: Any) -> Any:
    return _call(_as_its_class_says, layer, inputs, train_flg, options)


def call_forward(layer: Any, x: Batch, *more: Any, **options: Any) -> Any:
    """layer.forward(x, train_flg), or a loss's forward(y, t)."""
    if more and not _is_a_loss(layer):
        return call(layer, x, train_flg=more[0])
    return call(layer, x, *more, **options)


def call_formula(layer: Any, *inputs: Any, train_flg: bool | None) -> Any:
    """For our own `forward`, which a subclass's may have called."""
    return _call(_run_formula, layer, inputs, train_flg, {})


def _call(way: _Way, layer: Any, inputs: _Inputs, train_flg: Any, options: dict[str, Any]) -> Any:
    scope: Scope | None = current_scope.get()
    if scope is None or id(layer) not in scope.layers:
        return _call_from_outside(way, layer, inputs, train_flg, options)
    outer_mode = scope.chosen_mode
    try:
        if train_flg is not None:
            require_mode(layer, train_flg)
            scope.chosen_mode = train_flg
        mode = id(layer) in scope.training if scope.chosen_mode is None else scope.chosen_mode
        if scope.formula is None and is_formula(layer):
            # The tape holds a reader's layer's integers as floats. A formula gets them back.
            inputs = tuple(attributes(x).get("integers", x) for x in inputs)
        if scope.recording and scope.formula is None and not is_network(layer):
            inputs = scope.recording.inputs_for(layer, inputs)
        out = way(layer, inputs, mode, options)
    finally:
        scope.chosen_mode = outer_mode
    return out if scope.formula else map_leaves(_unless_recorded, out)


def _call_from_outside(
    way: _Way, layer: Any, inputs: _Inputs, train_flg: Any, options: dict[str, Any]
) -> Any:
    """A layer that is no part of the models in the scope. Its weights are constants."""
    if not is_layer(layer):
        raise TypeError(f"Expected a layer, with forward and backward, but got {layer!r}.")
    with lock:
        scope, survey = current_scope.get(), checked_survey(layer)
        if scope and is_formula(scope.formula):
            _require_meant_as_constant(layer, survey, scope)
            has_weights = any(not isinstance(s.get(), Tensor) for s in survey.slots.values())
            if train_flg is None and not has_weights:  # such as a Dropout that the formula made
                train_flg = scope.formula_mode
        arguments = (way, layer, inputs, train_flg, options)
        out = run_in_scope([(layer, survey)], {}, _call, arguments, chosen_mode=None)
    return out if scope else map_leaves(plain, out)


def _as_its_class_says(layer: Any, inputs: _Inputs, mode: bool, options: dict[str, Any]) -> Any:
    is_composed = is_formula(layer) or is_network(layer) or hasattr(layer, "is_function_loss")
    changed = overrides.changed_methods(layer) if is_composed else {"backward"}
    if not (is_network(layer) or changed):
        return _run_formula(layer, inputs, mode, options)
    if options:
        raise TypeError(f"{type(layer).__name__} takes its inputs by position, and not {options}.")
    x, targets = inputs[0] if len(inputs) == 1 else inputs, ()
    if len(inputs) > 1 and _is_a_loss(layer):
        x, targets = inputs[0], inputs[1:]
    if is_built_in(layer):
        return operations.of_built_in([layer], x, mode, targets)
    if "backward" in changed or targets:
        return operations.of_a_readers(layer, x, mode, targets)
    if "forward" in changed:
        return run_forward(layer, x, mode, forward=getattr(layer.forward, "original", None))
    if "predict" in changed:
        return layer.predict(x, True) if mode and takes_mode(layer.predict) else layer.predict(x)
    return call_in_turn(members(layer.layers), x)


def call_in_turn(layers: list[Any], x: Batch, train_flg: bool | None = None) -> Batch:
    """Our hand-written layers that follow one another are one operation, which is quicker."""
    training = current_scope.get().training

    def kind_of_run(layer: Any) -> Any:
        """A run has one mode, and needs a way back through all of it or through none."""
        return is_built_in(layer) and (id(layer) in training, getattr(layer, "frozen_names", ()))

    for are_built_in, group in itertools.groupby(layers, kind_of_run):
        run = list(group)
        if are_built_in:
            x = _call(functools.partial(_run_built_in, run), run[0], (x,), train_flg, {})
        else:
            for layer in run:
                x = call(layer, x, train_flg=train_flg)
    return x


def _run_built_in(layers: list[Any], _: Any, inputs: _Inputs, mode: bool, __: Any) -> Any:
    return operations.of_built_in(layers, inputs[0], mode)


def _run_formula(layer: Any, inputs: _Inputs, mode: bool, options: dict[str, Any]) -> Any:
    scope: Scope = current_scope.get()
    name, outer = type(layer).__name__, (scope.formula, scope.formula_mode)
    if not hasattr(layer, "formula"):
        raise named(TypeError, "no_formula", f"{name} needs a `def formula(self, x)`.")
    if len(inputs) == 1 and _input_count(type(layer).formula) != 1:
        inputs = parts_of(inputs[0])
    if scope.formula is None and is_formula(layer):
        inputs = tuple(for_each_part(_as_formulas_input, x) for x in inputs)
    if takes_mode(layer.formula):
        options = options | {"train_flg": mode and not has_frozen_state(layer)}
    try:
        scope.formula, scope.formula_mode = layer, mode
        out = layer.formula(*inputs, **options)
    except TypeError:
        _require_fitting_inputs(layer, inputs, options)
        raise
    finally:
        scope.formula, scope.formula_mode = outer
    if out is None:
        raise named(
            TypeError,
            "formula_returned_none",
            f"{name}.formula returned None. Is `return` missing?",
        )
    if scope.formula is None:
        out = _as_layers_output(layer, inputs, out)
        if scope.recording:
            scope.recording.note(layer, inputs, out)
    return out


def _as_formulas_input(x: Any) -> Any:
    """Also with no tape, so that a formula may write x.data, and x += 1 changes nobody's array."""
    if isinstance(x, (Tensor, np.generic)) or not hasattr(x, "__array__"):
        return x
    x = np.asarray(x)
    return tensor_on((), x) if x.dtype.kind == "f" else widened(x)


def _as_layers_output(layer: Any, inputs: _Inputs, out: Any) -> Batch:
    if isinstance(out, dict):
        raise TypeError(f"{type(layer).__name__}.formula gave a dict. Return a tuple instead.")
    out = tuple(out) if isinstance(out, list) else out
    out = map_leaves(lambda part: part if isinstance(part, Tensor) else Tensor(part), out)
    has_integers = any(isinstance(x, np.ndarray) for x in inputs)
    if has_integers and is_formula(layer) and any(y.dtype == np.float64 for y in leaves(out)):
        # integers / 255 is float64, whatever the weights are
        dtypes = [slot.get().dtype for slot in survey_of(layer).slots.values()]
        if dtypes and dtypes[0] != np.float64:
            out = map_leaves(lambda y: y.astype(dtypes[0]), out)
    return out


def loss_value(function: Callable[[Any, Any], Any], y: Batch, t: Batch) -> Any:
    """function(y, t), which must be one number that depends on y."""
    y = for_each_part(lambda part: part if isinstance(part, Tensor) else Tensor(part), y)
    t = for_each_part(lambda part: _as_target(part, parts_of(y)[0].dtype), t)
    scope, tensors = current_scope.get(), tensors_in(parts_of(y))
    remembering, scope.remembering = scope.remembering, frozenset()
    try:  # if it runs the network again, the layers must go on remembering the first input
        loss = function(y, t)
    finally:
        scope.remembering = remembering
    needs_a_gradient = any(map(is_recorded, tensors))
    require.one_number(loss, has_gradient=is_recorded(loss) or not needs_a_gradient)
    if needs_a_gradient:
        steps = functools.partial(in_order, [loss], loss.tapes, set(tensors))
        require.no_crossed_columns(y, t, lambda: [tensor.shape for tensor in steps()])
    return loss if getattr(loss, "shape", None) == () else np.reshape(loss, ())


def _as_target(t: Any, dtype: np.dtype[Any]) -> Any:
    if t is None or isinstance(t, Tensor):
        return t
    t = widened(t)
    return t.astype(dtype, copy=False) if t.dtype.kind == "f" else t


def _unless_recorded(value: Any) -> Any:
    return value if is_recorded(value) else values_of(value)


def _require_meant_as_constant(layer: Any, survey: Survey, scope: Scope) -> None:
    """A model by an outer name, such as a critic, is. One that the formula made or holds is not."""
    if all(isinstance(slot.get(), Tensor) for slot in survey.learning.values()):
        return
    held = Replacement(lambda value: value, [], through_code=False)
    held.apply_to([scope.formula])
    if id(layer) in held.reached or not was_reached(layer):
        raise named(
            ValueError,
            "layer_never_trained",
            f"{type(scope.formula).__name__} calls {type(layer).__name__}, whose parameters would "
            "never be trained. If it should not learn, freeze it. If it should, make it in "
            "__init__ and keep it in an attribute, a list or a dict, which any layer_names must "
            "list.",
        )


def _is_a_loss(layer: Any) -> bool:
    if _needs_targets(type(layer).forward):
        return True
    return any(network.last_layer is layer for network in list(passes.networks.values()))


@functools.lru_cache(1024)
def _needs_targets(forward: Any) -> bool:
    parameters = list(inspect.signature(forward).parameters.values())[2:3]
    needed = [p.name for p in parameters if p.default is p.empty and p.kind < p.VAR_POSITIONAL]
    return needed not in ([], ["train_flg"]) and not takes_mode(forward)


@functools.lru_cache(1024)
def _input_count(formula: Any) -> int | None:
    """None if it takes any number."""
    _, *parameters = inspect.signature(formula).parameters.values()
    if any(p.kind is p.VAR_POSITIONAL for p in parameters):
        return None
    return sum(p.name != "train_flg" and p.kind is p.POSITIONAL_OR_KEYWORD for p in parameters)


def _require_fitting_inputs(layer: Any, inputs: _Inputs, options: dict[str, Any]) -> None:
    signature = inspect.signature(layer.formula)
    try:
        signature.bind(*inputs, **options)
    except TypeError:
        raise named(
            TypeError,
            "unfitting_inputs",
            f"{type(layer).__name__}.formula takes ({', '.join(signature.parameters)}), but got "
            f"{len(inputs)} input(s). Give a network several inputs as one tuple: (x, condition).",
        ) from None
