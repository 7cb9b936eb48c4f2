"""Automatic gradients: write only the forward pass, in plain NumPy.

Example::

    import numpy as np
    from common.autograd import grad

    slope = grad(np.tanh)(0.5)
    curvature = grad(grad(np.tanh))(0.5)

Read tensor.py for the engine, and gradient_rules.py for each function's gradient. This file builds
`grad` on them, and layers and losses that need no `backward`.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from common._arrays import require
from common._arrays.accuracy import NoAccuracy
from common._arrays.batches import Batch, for_each_part, parts_of
from common._arrays.targets import as_targets
from common._arrays.trees import map_leaves
from common._arrays.types import as_float
from common._base import Layer, Loss
from common._layers.assembly import checked_survey
from common._layers.context import current_scope, lock
from common._layers.overrides import standard
from common._layers.params import Params
from common._layers.passes import starts_the_way_back
from common._tape import calls, recording
from common._tape.tape import Tape, run_on_weights
from common.gradient_rules import rule
from common.tensor import Tensor, graph_of, operation, plain, values_of

__all__ = [
    "AutoLayer",
    "FunctionLoss",
    "Tensor",
    "functional_call",
    "grad",
    "graph_of",
    "operation",
    "rule",
    "stop_gradient",
    "value_and_grad",
]


def value_and_grad(function: Callable[..., Any], has_aux: bool = False) -> Callable[..., Any]:
    """Makes a function that gives `function`'s value, and its gradient by the first argument.

    That argument is a number, an array, a model, or a tuple, list or dict of those. The gradient
    has the same form, and a model's is a dict with the keys of its `params`.

    Args:
        function: It gives one number.
        has_aux: Whether it gives (number, anything else). The result is then ((value, aux), grads).
    """

    def with_gradient(first: Any, *rest: Any, **options: Any) -> Any:
        with lock:
            tape = Tape()
            if isinstance(first, Params):  # they stand for their model
                first = first.network
                watched = tape.watch_weights(first, checked_survey(first))
            else:
                watched = map_leaves(tape.watch, first)
            result = tape.run(_called, [function, (watched, *rest), options], has_aux)
        return result, map_leaves(tape.gradient_of, first)

    return with_gradient


def _called(function: Callable[..., Any], arguments: Any, options: Any) -> Any:
    """These come as arguments, so that the tape finds the weights that they hold."""
    return function(*arguments, **options)


def grad(function: Callable[..., Any], has_aux: bool = False) -> Callable[..., Any]:
    """As `value_and_grad`, without the value. With `has_aux` the result is (grads, aux)."""

    def gradient(*arguments: Any, **options: Any) -> Any:
        result, grads = value_and_grad(function, has_aux)(*arguments, **options)
        return (grads, result[1]) if has_aux else grads

    return gradient


def functional_call(model: Any, params: Mapping[str, Any], *inputs: Any, **options: Any) -> Any:
    """`model(*inputs)`, on these weights in place of its own. A key left out keeps its own.

    Under `grad`, the gradient flows to `params`, and the model is then in training mode.
    """
    return run_on_weights(model, params, functools.partial(calls.call, model, **options), inputs)


def stop_gradient(x: Any) -> Any:
    """The values as plain arrays, through which no gradient flows. x may be plain already."""
    return map_leaves(lambda a: a.data.copy() if isinstance(a, Tensor) else a, x)


class AutoLayer(Layer):
    """A layer that needs no `backward`: subclass it, and write `formula(self, x)` in NumPy.

    List the arrays that it learns in `param_names`. Keep other layers in attributes, lists or
    dicts, and call them like functions. Inside `formula`, the inputs and all those arrays are
    tensors. Integer input stays a plain array. A formula may take several inputs and return a
    tuple. If it differs between training and inference, it takes `train_flg` as well.

    Attributes:
        keeps_samples_apart: Set it to True in your class if no sample's output depends on another
            sample. `predict` may then save memory by taking a large batch in chunks.
    """

    is_auto_layer = takes_integers = True
    formula: Callable[..., Any]
    _recording: Any = None  # the graph that `forward` leaves for `backward`

    @standard
    def forward(self, x: Batch, train_flg: bool = True) -> Batch:
        """Run the formula on tensors, and keep its graph for `backward`."""
        run = functools.partial(calls.call_formula, self, x, train_flg=train_flg)
        return run() if current_scope.get() else recording.on_a_tape(self, run)

    @standard
    def backward(self, dout: Batch) -> Batch:
        """Leave each parameter's gradient in its layer, as dW and so on, and return dx."""
        dx = recording.backward_of(self, dout)
        self._recording = None
        return dx

    def backward_to_params(self, dout: Batch) -> None:
        """As `backward`, for a caller who needs no dx."""
        self.backward(dout)

    def call(self, layer: Any, *inputs: Any, **options: Any) -> Any:
        """Run a layer of a plain class inside `formula`. For ours, `layer(x)` does the same."""
        return calls.call(layer, *inputs, **options)


class FunctionLoss(Loss):
    """A loss from a function of (y, t) that gives one number. `Sequential` makes it for you."""

    is_function_loss = True
    pass_names = ("loss",)
    _recording: Any = None

    def __init__(self, function: Callable[[Any, Any], Any]) -> None:
        self.function = function

    def formula(self, y: Batch, t: Batch) -> Any:
        loss = calls.loss_value(self.function, y, t)
        self.loss = plain(values_of(loss))
        return loss

    @standard
    def forward(self, y: Batch, t: Batch) -> Any:
        """The function's value, with y as a tensor."""
        y = for_each_part(as_float, y)
        run = functools.partial(calls.call_formula, self, y, t, train_flg=None)
        return run() if current_scope.get() else recording.on_a_tape(self, run)

    @standard
    @starts_the_way_back
    def backward(self, dout: float = 1) -> Batch:
        """The gradient with respect to y."""
        return recording.backward_of(self, np.asarray(dout, float))

    def accuracy(self, scores: Batch, t: Batch) -> float:
        """There is one only if the function prefers the labels' scores to their neighbours'."""
        accuracy = super().accuracy(scores, t)
        first, trial = parts_of(scores)[0], FunctionLoss(self.function)
        right = as_targets(t[:100], first[:100]) * 0.8 + 0.1

        def loss_at(tried: Any) -> Any:
            def in_its_place(part: Any) -> Any:
                if np.shape(part) == first.shape:
                    return tried
                return part[:100] if np.shape(part)[:1] == first.shape[:1] else part

            return trial(for_each_part(in_its_place, scores), t[:100])

        try:
            gain = loss_at(np.roll(right, 1, axis=-1)) - loss_at(right)
        except (ValueError, IndexError):  # it does not take such targets at all
            gain = 0
        if not gain > 1e-4:
            raise NoAccuracy  # as for a pair's distance, whose targets 0 and 1 are no classes
        return accuracy


def as_loss_layer(loss: Any) -> Any:
    """What `Sequential` makes of its `loss=`: a function becomes a `FunctionLoss`."""
    is_function = callable(loss) and not hasattr(loss, "forward")
    if is_function or isinstance(loss, AutoLayer):
        return FunctionLoss(loss)
    if isinstance(loss, str):
        raise TypeError(
            "Expected a loss such as SquaredError(), or a function of (y, t), not text."
        )
    require.layer(loss)
    return loss
