"""Lets formulas go forward now and backward later, as hand-written layers do. The graph is kept."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from common._arrays import require
from common._arrays import tensor_errors as errors
from common._arrays.batches import Batch, as_arrays, for_each_part, parts_of
from common._arrays.types import Array
from common._layers import passes
from common._layers.assembly import checked_survey, require_no_shared_layers
from common._layers.context import current_scope, lock
from common._layers.declarations import Slot
from common._layers.gradients import leave_gradient
from common._layers.structure import Bookkeeping, all_layers, is_network
from common._layers.survey import Survey
from common._tape.scope import layers_of, run_in_scope
from common.tensor import Tensor, is_recorded, plain, tensors_in, values_of, walk_back, watched


class Recording(Bookkeeping):
    """The graph from x to out: of a whole network, or of one formula or loss function in it.

    Attributes:
        weights: Each weight's tensor, with the slots that hold it.
        loss_terms: By a tensor's id, the gradient that came from the loss by other ways than the
            network's output, such as a penalty on the weights. None unless a network was recorded.
    """

    def __init__(
        self,
        tape: object,
        weights: list[tuple[Tensor, list[Slot]]],
        loss_terms: dict[int, Array] | None,
    ) -> None:
        self.tape, self.weights, self.loss_terms = tape, weights, loss_terms
        self.x: Batch = None
        self.out: Batch = None

    def inputs_for(self, layer: Any, inputs: tuple[Any, ...]) -> tuple[Any, ...]:
        """Each input as a tensor of its own, at which a walk back can stop."""
        is_first = self.x is None

        def own_tensor(x: Any) -> Any:
            is_wanted = is_recorded(x) or (is_first and x.dtype.kind == "f")
            return watched(x, self.tape) if is_wanted else x

        x = for_each_part(own_tensor, as_arrays(inputs[0]) if is_first else inputs[0])
        self.x = x if is_first else self.x
        return x, *inputs[1:]

    def note(self, layer: Any, inputs: tuple[Any, ...], out: Batch) -> None:
        """Give a formula its own part, for a program that goes back through the layers itself."""
        part = layer._recording = Recording(self.tape, self.weights, self.loss_terms)
        is_a_loss = hasattr(layer, "is_function_loss")
        part.x, part.out = inputs[0] if is_a_loss or len(inputs) == 1 else inputs, out

    def backward(self, layer: Any, dout: Batch) -> Batch:
        """Leave dW and so on in the layer and in those inside it, and return dx."""
        inside, outs = set(map(id, all_layers([layer]))), parts_of(self.out)
        if isinstance(self.out, tuple):
            require.one_each(dout, self.out)
        else:
            errors.require_start(values_of(self.out), dout)
        own = [(w, [s for s in slots if id(s.layer) in inside]) for w, slots in self.weights]
        own = [(weight, slots) for weight, slots in own if slots]
        stops = {*tensors_in([self.x]), *(weight for weight, _ in own)}
        ends = [(y, np.array(d)) for y, d in zip(outs, parts_of(dout)) if isinstance(y, Tensor)]
        with lock:
            walk = walk_back([y for y, _ in ends], [d for _, d in ends], self.tape, stops, True)
            found = {id(t): grad for t, grad in walk if t in stops or not t.inputs}
        others = {key: found[key] for key in found.keys() - map(id, stops)}
        if hasattr(layer, "is_function_loss") and self.loss_terms is not None:
            self.loss_terms.clear()
            self.loss_terms.update(others)
        elif others:
            raise ValueError(
                f"{type(layer).__name__} uses a weight or a value of another layer, and its own "
                "backward cannot pass a gradient there. Use the network's gradient(x, t), or its "
                "forward and backward."
            )

        def gradient_of(x: Any) -> Array:
            """Integers cannot be nudged, and a tensor that was not used has no effect."""
            zeros = id(x) not in found
            return np.zeros(np.shape(x), outs[0].dtype) if zeros else np.array(found[id(x)])

        for weight, slots in own:
            leave_gradient(slots, gradient_of(weight).astype(weight.dtype, copy=False))
        terms = self.loss_terms if self.loss_terms and is_network(layer) else {}
        return for_each_part(lambda x: gradient_of(x) + terms.get(id(x), 0), self.x)

    def add_loss_terms(self, survey: Survey, grads: dict[str, Array]) -> None:
        """Like the weight decay, these are in a network's `grads`, and not in its layers' dW."""
        keys = {id(slot.get()): key for key, slot in survey.learning.items()}
        for weight, slots in self.weights:
            term, key = (self.loss_terms or {}).get(id(weight)), keys.get(id(slots[0].get()))
            if term is not None and key is not None:
                grads[key] = grads[key] + term


def on_a_tape(model: Any, function: Callable[[], Any], keeps_graph: bool = True) -> Any:
    """function(), which runs the model. Within `grad`, its result is on that tape. Outside, it is
    plain, and the model has a `_recording`, unless it is only measured or `keeps_graph` is off."""
    with lock:
        scope = current_scope.get()
        if scope is not None and id(model) in scope.layers:
            return function()
        models = [(model, checked_survey(model))]
        if scope is not None or passes.outermost_call.get() == "measuring":
            out = run_in_scope(models, {}, function)
            return out if scope else for_each_part(plain, out)

        remembering = frozenset(map(id, layers_of(*models[0])))
        if passes.outermost_call.get() is None:  # a formula by itself, in a program's own loop
            passes.overwrite(remembering)
            models += [(net, checked_survey(net)) for net in passes.networks_around(model)]
        if not keeps_graph:
            return for_each_part(plain, run_in_scope(models, {}, function, remembering=remembering))

        tape = object()
        held = {
            id(s.get()): one.holders[key] for _, one in models for key, s in one.learning.items()
        }
        tensors = {key: watched(slots[0].get(), tape) for key, slots in held.items()}
        weights = list(zip(tensors.values(), held.values()))
        recording = Recording(tape, weights, {} if is_network(model) else None)
        out = run_in_scope(
            models, tensors, function, tape=tape, remembering=remembering, recording=recording
        )
        if is_network(model):
            recording.out = out if recording.out is None else recording.out
            model._recording = recording
        return for_each_part(plain, out)


def note_scores(scores: Batch) -> None:
    """A network's `backward` starts from its scores, also where the tape goes on to the loss."""
    scope = current_scope.get()
    if scope.recording and scope.formula is None:
        scope.recording.out = scores


def backward_of(layer: Any, dout: Batch) -> Batch:
    """For a formula, or a loss function."""
    if current_scope.get() is not None:
        raise errors.backward_within_grad()
    if layer._recording is None:
        raise ValueError(
            f"Each {type(layer).__name__}.backward needs a forward(x) before it, which runs its "
            "`formula`. predict and loss keep no graph of over 512 samples: use gradient or "
            "input_gradient. To use one layer on two inputs, call it twice under grad."
        )
    for network in passes.networks_around(layer):
        require_no_shared_layers(layer, network)
    return layer._recording.backward(layer, dout)
