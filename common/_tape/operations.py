"""A hand-written layer as one operation on the tape, with its own `backward` as the rule.

A layer of ours runs on a shallow copy of itself, which remembers that call's input. So it can be
called any number of times. A reader's layer needs more care, which is in readers_layers.py.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from common._arrays.batches import Batch, parts_of
from common._arrays.types import Array
from common._kernels.rules import from_one_backward
from common._layers.context import current_scope
from common._layers.declarations import own_names
from common._layers.gradients import shaped_like
from common._layers.modes import require_one_array, run_forward
from common._layers.references import Replacement
from common._layers.structure import all_layers, attributes
from common._tape.readers_layers import Call
from common._tape.swap import dead_end, was_reached, with_hooks
from common.tensor import Tensor, apply, is_recorded, tensors_in, values_of

_NUMBERS = (np.ndarray, np.float32, np.float64, Tensor)
_DECLARED = ("param_names", "state_names")


def of_built_in(layers: list[Any], x: Batch, train_flg: bool, targets: Batch = ()) -> Any:
    """Layers of ours in turn. They change no array, hold no other layer, and have a `replay`."""
    require_one_array(layers[0], x)
    copies = list(map(_copy_of, layers))
    places = [(own, name) for own in copies for name in own_names(own, "param_names")]
    weights = [getattr(own, name) for own, name in places]
    if tracer := _tracer_of([x, *weights]):
        for layer in layers:
            x = tracer.write(run_forward, [layer, x, train_flg], {})
        return x

    def rule(x: Array, *arrays: Array) -> tuple[Any, ...]:
        for (own, name), array in zip(places, arrays):
            setattr(own, name, array)
        for own in copies:
            x = own.forward(x, *values_of(targets)) if targets else run_forward(own, x, train_flg)

        def backward(dout: Array, needs_dx: bool) -> list[Any]:
            for own in reversed(copies):
                skips_dx = own is copies[0] and not needs_dx and hasattr(own, "backward_to_params")
                dout = own.backward_to_params(dout) if skips_dx else own.backward(dout)
            shares = [vars(own).pop("d" + name) for own, name in places]
            return [dout, *map(shaped_like, shares, arrays)]

        return x, *from_one_backward(backward, 1 + len(arrays))

    def formula(x: Any, *tensors: Any) -> Any:
        left = iter(tensors)
        for again in map(_copy_of, copies):
            vars(again).update(zip(own_names(again, "param_names"), left))
            x = again.replay(x, *targets)
        return x

    rule.__name__, vars(rule)["formula"] = type(layers[-1]).__name__, formula
    if any(map(is_recorded, targets)):  # for which `backward` has no gradient
        rule(values_of(x))
        out = formula(x)
    else:
        out = apply(rule, x if isinstance(x, Tensor) else np.asarray(x), *weights)
    mark_stored = _watch_for_stored_values(list(filter(was_reached, layers)))
    for layer, own in zip(layers, copies):
        _take_over_memory(layer, own)
    return mark_stored(out)


def of_a_readers(layer: Any, x: Batch, train_flg: bool, targets: Batch = ()) -> Batch:
    """layer.forward(x), or a loss's forward(x, *targets)."""
    weights = [getattr(layer, name, None) for name in own_names(layer, "param_names")]
    if tracer := _tracer_of([x, weights]):
        return tracer.write(run_forward, [layer, x, train_flg], {})
    if any(map(is_recorded, tensors_in(targets))):
        raise TypeError(
            f"{type(layer).__name__}.backward gives no gradient for the targets. Write the loss as "
            "a function of (y, t), or pass stop_gradient(t)."
        )
    mark_stored = _watch_for_stored_values(all_layers([layer]))
    return mark_stored(Call(layer, x, train_flg, values_of(targets)).record())


def _tracer_of(values: list[Any]) -> Any:
    return next((tensor.tracer for tensor in tensors_in(values) if tensor.tracer), None)


def _watch_for_stored_values(layers: list[Any]) -> Callable[[Batch], Batch]:
    """A layer's `backward` takes no gradient for what its `forward` stores, such as Sigmoid's
    `out`. Pass the output through the function that this gives, to make those values dead ends."""
    if not layers:
        return lambda out: out
    earlier: dict[int, Any] = {}
    search = Replacement(lambda value: earlier.setdefault(id(value), value), _NUMBERS)
    search.apply_to(with_hooks(layers))

    def refuse(value: Any, _: Any) -> Any:
        places = [(type(one).__name__, *item) for one in layers for item in attributes(one).items()]
        names = [f"{a}.{b}" for a, b, held in places if getattr(held, "stands_for", 0) is value]
        raise TypeError(
            f"The loss uses {names[0] if names else 'a value'}, which a hand-written forward "
            "computed, so its gradient would be lost. Call that layer in the formula of an "
            "AutoLayer and keep its result there, with no hand-written block around the formula."
        )

    def mark_stored(out: Batch) -> Batch:
        owned = [(one, n) for one in layers for kind in _DECLARED for n in own_names(one, kind)]
        kept = {*earlier, *(id(getattr(*place, None)) for place in owned)}

        def marked(value: Any) -> Any:
            if id(value) in kept or value.dtype.kind != "f":
                return value
            return dead_end(value, parts_of(out)[0], functools.partial(refuse, value))

        search.go_on(marked, _NUMBERS, in_logs=False)
        return out

    return mark_stored


def _take_over_memory(layer: Any, own: Any) -> None:
    """From the copy that ran. Of a call that is to leave no trace, only the declared state."""
    if id(layer) in current_scope.get().remembering:
        memory = dict(vars(own))
        for name in own_names(own, "param_names"):
            memory.pop(name, None)
    else:
        memory = {name: getattr(own, name) for name in own_names(own, "state_names")}
    vars(layer).update(memory)


def _copy_of(layer: Any) -> Any:
    own = object.__new__(type(layer))
    vars(own).update(vars(layer))
    vars(own).pop("forward", None), vars(own).pop("_latest_pass", None)  # they are the real one's
    return own
