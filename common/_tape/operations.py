"""A hand-written layer as one operation on the tape, with its own `backward` as the rule.

Each call keeps a shallow copy of the layer's attributes, which remembers that call's input. So a
layer can be called any number of times.
"""

from __future__ import annotations

import contextlib
import copy
import functools
import inspect
import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from common._arrays.batches import Batch, for_each_part, parts_of
from common._arrays.named_errors import named
from common._arrays.types import Array
from common._kernels.rules import from_one_backward
from common._layers.context import current_scope, lock
from common._layers.declarations import Slot, no_gradient, own_names
from common._layers.modes import require_one_array, run_forward
from common._layers.passes import outermost_call, scratch
from common._layers.references import Replacement
from common._layers.structure import (
    Bookkeeping,
    all_layers,
    attributes,
    is_data,
    is_layer,
)
from common._tape.swap import dead_end, was_reached, with_hooks
from common.tensor import Tensor, apply, is_recorded, tensors_in, values_of

_NUMBERS = (np.ndarray, np.float32, np.float64, Tensor)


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
            return [dout, *map(_shaped_like, shares, arrays)]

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
    remembers = id(layer) in current_scope.get().remembering
    return mark_stored(_readers(layer, x, train_flg, values_of(targets), remembers))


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
        state = [getattr(one, name) for one in layers for name in own_names(one, "state_names")]
        kept = {*earlier, *map(id, state)}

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


def _shaped_like(share: Array, weight: Any) -> Array:
    """A bias may have the shape (1, size)."""
    if share.shape == getattr(weight, "shape", None) or share.size != np.size(weight):
        return share
    return share.reshape(np.shape(weight))


def _readers(layer: Any, x: Batch, train_flg: bool, targets: Any, remembers: bool) -> Batch:
    """A reader's layer may hold others, change its arguments or reuse its buffers."""
    name, layers, count = type(layer).__name__, all_layers([layer]), len(parts_of(x))
    slots = [Slot(one, n) for one in layers for n in own_names(one, "param_names")]
    held = [(slot, slot.get()) for slot in slots if isinstance(slot.get(), Tensor)]
    weights = list({id(tensor): tensor for _, tensor in held}.values())
    out_shapes: list[tuple[int, ...]] = []
    first_run: list[Any] = []

    def rule(*arrays: Any) -> tuple[Any, ...]:
        if first_run:  # the engine asks again, on tensors, for a second derivative
            out, *backs = first_run
            return out, *(functools.partial(_first_order_only, name, b, arrays) for b in backs)
        plain = dict(zip(map(id, weights), arrays[count:]))
        given = arrays[:count] if isinstance(x, tuple) else arrays[0]
        with (
            contextlib.nullcontext() if remembers else scratch(layers),
            _off_the_tape(layers, plain),
        ):
            before = [dict(attributes(one)) for one in layers]
            given = _copied(given)
            out = (
                layer.forward(given, *targets) if targets else run_forward(layer, given, train_flg)
            )
            ran = {id(one) for one, old in zip(layers, before) if _differ(old, attributes(one))}
            copies = {id(array): array for array in plain.values()}
            memories = [
                {n: _private(v, copies) for n, v in attributes(one).items()} for one in layers
            ]
        out = _copied(_plain_result(name, out))
        if isinstance(out, tuple):  # an operation has one result, so join them
            out_shapes.extend(map(np.shape, out))
            out = np.concatenate([np.ravel(part) for part in out])
        learned = [(slot, tensor) for slot, tensor in held if tensor.tapes]

        def backward(dout: Array, _: bool) -> list[Any]:
            with lock, scratch(layers, memories), _off_the_tape(layers, plain):
                for slot, _tensor in learned:
                    _clear_gradient(slot)
                if targets:
                    dx = for_each_part(lambda d: d * dout, layer.backward(1))
                else:
                    dx = _copied(layer.backward(_copied(_split(dout, out_shapes))))
                totals = {key: np.zeros_like(array) for key, array in plain.items()}
                for slot, tensor in learned:
                    if (share := getattr(slot.layer, "d" + slot.name, None)) is not None:
                        totals[id(tensor)] += _shaped_like(np.asarray(share), tensor)
                    elif slot.layer is layer or id(slot.layer) in ran:  # and is not just known here
                        raise no_gradient(slot)
            dxs = list(dx) if isinstance(dx, tuple) else [dx] * count
            if any(d is None and getattr(a, "tapes", 0) for d, a in zip(dxs, parts_of(x))):
                raise TypeError(f"{name}.backward gave no dx. Return it.")
            return [*map(np.asarray, dxs), *totals.values()]

        first_run.extend([out, *from_one_backward(backward, len(arrays))])
        return tuple(first_run)

    rule.__name__ = name
    return _split(apply(rule, *parts_of(x), *weights), out_shapes)


def _clear_gradient(slot: Slot) -> None:
    """Of an earlier pass. In place, since `backward` may write into the array that it has there."""
    if isinstance(old := getattr(slot.layer, "d" + slot.name, None), np.ndarray):
        old[...] = 0
    elif old is not None:
        setattr(slot.layer, "d" + slot.name, 0.0)


@contextlib.contextmanager
def _off_the_tape(layers: list[Any], arrays: dict[int, Array]) -> Iterator[None]:
    """Within this the layers run as by hand, with arrays for the tensors that have these ids."""

    def plain(tensor: Tensor) -> Any:
        return vars(tensor).get("stands_for", arrays.get(id(tensor), tensor))

    swap, scope, call = Replacement(plain, [Tensor]), current_scope.get(), outermost_call.get()
    try:
        swap.apply_to(with_hooks(layers))
        current_scope.set(None), outermost_call.set("forward")
        yield
    finally:
        current_scope.set(scope), outermost_call.set(call)
        swap.undo()


def _plain_result(name: str, out: Batch) -> Batch:
    if any(map(is_recorded, parts_of(out))):
        raise TypeError(
            f"{name}.forward uses a weight or a tensor that its backward gives no gradient for. "
            "Pass it as an input, list it in param_names, or write the layer as a formula."
        )
    return values_of(out)


def _first_order_only(name: str, back: Callable[[Any], Any], arguments: Any, dout: Any) -> Any:
    """The gradient, as a tensor that refuses to be differentiated."""

    def refuse(_: Array) -> Array:
        raise named(
            TypeError,
            "first_derivatives_only",
            f"{name} has a hand-written backward, which gives first derivatives only. For a second "
            "derivative, write it as the formula of an AutoLayer.",
        )

    def first_derivative(*values: Array) -> tuple[Any, ...]:
        return back(values_of(dout)), *[refuse] * len(values)

    return apply(first_derivative, dout, *arguments)


def _differ(before: dict[str, Any], after: dict[str, Any]) -> bool:
    return any(value is not before.get(name) for name, value in after.items())


def _private(value: Any, copies: dict[int, Any], depth: int = 2) -> Any:
    """A copy that a later call cannot change, also of a buffer or a helper that a layer reuses."""
    if id(value) in copies:
        return copies[id(value)]
    is_shared = callable(value) or is_layer(value) or isinstance(value, (Bookkeeping, Tensor))
    if isinstance(value, np.ndarray):
        new: Any = value.copy(order="K")
    elif is_shared or depth == 0 or is_data(value, lambda _: False):
        return value
    elif type(value) is dict:
        new = {key: _private(item, copies, depth - 1) for key, item in value.items()}
    elif type(value) in (list, tuple):
        new = type(value)(_private(item, copies, depth - 1) for item in value)
    elif attributes(value) and not inspect.ismodule(value):
        vars(new := copy.copy(value)).update(_private(vars(value), copies, depth))
    else:
        return value
    copies[id(value)] = new
    return new


def _copied(x: Any) -> Any:
    return for_each_part(lambda a: a.copy(order="K") if isinstance(a, np.ndarray) else a, x)


def _split(joined: Any, shapes: list[tuple[int, ...]]) -> Batch:
    if not shapes:
        return joined
    ends = list(itertools.accumulate(map(math.prod, shapes)))
    return tuple(part.reshape(shape) for part, shape in zip(np.split(joined, ends), shapes))
