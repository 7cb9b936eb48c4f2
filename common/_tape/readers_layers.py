"""A reader's hand-written layer as one operation on the tape, with its `backward` as the rule.

Such a layer may hold others, change its arguments or reuse its buffers. So each call keeps a copy
of what it left in the layer, for the case that the layer runs again before the way back.
"""

from __future__ import annotations

import contextlib
import copy
import functools
import inspect
import itertools
import math
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from common._arrays.batches import Batch, for_each_part, parts_of
from common._arrays.named_errors import named
from common._arrays.types import Array
from common._kernels.rules import from_one_backward
from common._layers.context import current_scope, lock
from common._layers.declarations import Slot, no_gradient, own_names
from common._layers.gradients import buffers, shaped_like
from common._layers.modes import run_forward
from common._layers.passes import outermost_call, scratch
from common._layers.references import Replacement
from common._layers.structure import Bookkeeping, all_layers, attributes, is_data, is_layer
from common._tape.swap import with_hooks
from common.tensor import BARE, Tensor, apply, is_recorded, open_tapes, tensor_on, values_of

_latest_calls: weakref.WeakValueDictionary[int, Call] = weakref.WeakValueDictionary()  # by layer


class Call(Bookkeeping):
    """layer.forward(x), or a loss's forward(x, *targets). The engine takes it for a rule."""

    # What `_forward` notes for the way back:
    _ran: set[int]  # the ids of the layers that ran, and not of those that this one only refers to
    _stored_arrays: list[tuple[Slot, Array]]  # those that it put into an attribute
    _weights_afterwards: list[Any]  # what each slot in `_held` had when it ended
    _attributes_used: Any  # the layer's __dict__, which is a copy in a call that leaves no trace
    _memories: list[dict[str, Any]]  # a copy of each layer's attributes

    def __init__(self, layer: Any, x: Batch, train_flg: bool, targets: Batch) -> None:
        self.__name__ = type(layer).__name__
        self._layer, self._x, self._train_flg, self._targets = layer, x, train_flg, targets
        self._layers = all_layers([layer])
        slots = [Slot(one, name) for one in self._layers for name in own_names(one, "param_names")]
        self._held = [(slot, slot.get()) for slot in slots if isinstance(slot.get(), Tensor)]
        self._weights = {tensor: values_of(tensor) for _, tensor in self._held}
        scope = current_scope.get()
        self._remembers = id(layer) in scope.remembering
        # As one of a network's own layers, and not under `grad`, it is to act just as by hand.
        is_in_a_step = outermost_call.get() is not None
        self._is_by_hand = is_in_a_step and self._remembers and scope.formula is None
        if self._is_by_hand and not scope.recording:
            # The walk goes back only towards weights. With this one, it always runs `backward`.
            unused_weight = tensor_on(open_tapes - {BARE}, np.zeros(()))
            self._weights[unused_weight] = values_of(unused_weight)
        self._out: Any = None
        self._out_shapes: list[tuple[int, ...]] = []  # if the layer gives a tuple

    def record(self) -> Batch:
        out = apply(self, *parts_of(self._x), *self._weights)
        if isinstance(out, Tensor) and np.asarray(self._out).dtype.kind in "iu":
            vars(out)["integers"] = self._out  # a tensor has floats, which no Embedding looks up
        return _split(out, self._out_shapes)

    def __call__(self, *arrays: Any) -> tuple[Any, ...]:
        backs = from_one_backward(self._backward, len(arrays))
        if self._out is not None:  # the engine asks again, on tensors, for a second derivative
            return self._out, *(functools.partial(self._first_order, b, arrays) for b in backs)
        count = len(parts_of(self._x))
        self._weights = dict(zip(self._weights, arrays[count:]))
        out = self._forward(_copied(arrays[:count] if isinstance(self._x, tuple) else arrays[0]))
        out = tuple(out) if isinstance(out, list) else out
        if any(map(is_recorded, parts_of(out))):
            raise TypeError(
                f"{self.__name__}.forward uses a weight or a tensor that its backward gives no "
                "gradient for. Pass it as an input, list it in param_names, or write the layer as "
                "a formula. If you add that gradient yourself, write stop_gradient(weight)."
            )
        if isinstance(out, dict):
            raise TypeError(f"{self.__name__}.forward gave a dict. Return a tuple instead.")
        self._out = _copied(values_of(out))
        if isinstance(out, tuple):  # an operation has one result, so join them
            self._out_shapes = list(map(np.shape, self._out))
            self._out = np.concatenate([np.ravel(part) for part in self._out])
        return self._out, *backs

    def _forward(self, x: Batch) -> Batch:
        layer, layers = self._layer, self._layers
        with contextlib.nullcontext() if self._remembers else scratch(layers), self._off_the_tape():
            before = {id(one): dict(attributes(one)) for one in layers}
            if self._targets:
                out = layer.forward(x, *self._targets)
            else:
                out = run_forward(layer, x, self._train_flg)
            self._attributes_used = getattr(layer, "__dict__", None)
            self._weights_afterwards = [slot.get() for slot, _ in self._held]
            stored = [
                (Slot(one, name), value)
                for one in layers
                for name, value in attributes(one).items()
                if value is not before[id(one)].get(name)
            ]
            copies = {id(array): array for array in self._weights.values()}
            self._memories = [
                {name: _private(value, copies) for name, value in attributes(one).items()}
                for one in layers
            ]
        for tensor, array in self._weights.items():  # it may change them, as to limit their size
            if not _are_equal(array, values_of(tensor)):
                tensor.data = array
        self._ran = {id(layer), *(id(slot.layer) for slot, _ in stored)}
        self._stored_arrays = [(slot, a) for slot, a in stored if isinstance(a, np.ndarray)]
        _latest_calls.update(dict.fromkeys(self._ran, self))
        return out

    def _backward(self, dout: Array, _: bool) -> list[Any]:
        learned = [(slot, tensor) for slot, tensor in self._held if tensor.tapes]
        totals = {tensor: np.zeros_like(array) for tensor, array in self._weights.items()}
        keep_their_own = self._ran if self._is_by_hand else set()  # they may add to an earlier dW
        to_clear = [slot for slot, _ in learned if id(slot.layer) not in keep_their_own]
        with lock, self._off_the_tape(), self._recalled(), _cleared(to_clear):
            earlier = [slot.gradient() for slot, _ in learned]
            if self._targets:
                dx = for_each_part(lambda d: d * dout, self._layer.backward(1))
            else:
                dx = self._layer.backward(_copied(_split(dout, self._out_shapes)))
            for (slot, tensor), before in zip(learned, earlier):
                share, has_run = slot.gradient(), id(slot.layer) in self._ran
                if share is not None:
                    totals[tensor] += shaped_like(np.asarray(share), tensor)
                elif has_run:
                    raise no_gradient(slot)
                if has_run and share is before and isinstance(share, np.ndarray):
                    buffers[id(share)] = share
        return [*self._one_for_each_input(dx), *totals.values()]

    def _one_for_each_input(self, dx: Any) -> list[Any]:
        inputs = parts_of(self._x)
        if isinstance(self._x, tuple) and isinstance(dx, (tuple, list)):
            if len(dx) != len(inputs):
                raise TypeError(
                    f"{self.__name__}.backward gave {len(dx)} gradients for {len(inputs)} inputs. "
                    "Give one for each, with None for an input that has none."
                )
            return [np.zeros(np.shape(x)) if d is None else np.array(d) for x, d in zip(inputs, dx)]
        if dx is None and any(getattr(x, "tapes", ()) for x in inputs):
            raise TypeError(f"{self.__name__}.backward gave no dx. Return it.")
        return [np.array(dx)] * len(inputs)

    def _is_remembered(self) -> bool:
        """Whether the layers are still as this call left them."""
        weights_now = [slot.get() for slot, _ in self._held]
        return (
            getattr(self._layer, "__dict__", None) is self._attributes_used
            and all(_latest_calls.get(layer) is self for layer in self._ran)
            and all(slot.get() is array for slot, array in self._stored_arrays)
            and all(map(_are_equal, weights_now, self._weights_afterwards))
        )

    @contextlib.contextmanager
    def _recalled(self) -> Iterator[None]:
        """If the layers still remember this call, `backward` runs on them, and what it stores
        lasts. Otherwise it runs on the copies."""
        if self._is_remembered():
            yield
        elif self._attributes_used is None:
            raise TypeError(f"{self.__name__} can run only once in a step. Remove its __slots__.")
        else:
            with scratch(self._layers, self._memories):
                yield

    @contextlib.contextmanager
    def _off_the_tape(self) -> Iterator[None]:
        """Within this the layers run as by hand, with arrays for their weights."""

        def plain(tensor: Tensor) -> Any:
            return vars(tensor).get("stands_for", self._weights.get(tensor, tensor))

        swap, scope, call = Replacement(plain, [Tensor]), current_scope.get(), outermost_call.get()
        swapped = [(slot, tensor) for slot, tensor in self._held if isinstance(slot.get(), Tensor)]
        try:
            swap.apply_to(with_hooks(self._layers))
            current_scope.set(None), outermost_call.set("forward")
            yield
        finally:
            current_scope.set(scope), outermost_call.set(call)
            swap.undo()
        for slot, tensor in swapped:
            if isinstance(new := slot.get(), np.ndarray):  # the layer has assigned it
                slot.set(tensor if new is self._weights[tensor] else _in_place_of(tensor, new))

    def _first_order(self, back: Callable[[Any], Any], arguments: Any, dout: Any) -> Any:
        """The gradient, as a tensor that refuses to be differentiated."""

        def refuse(_: Array) -> Array:
            raise named(
                TypeError,
                "first_derivatives_only",
                f"{self.__name__} has a hand-written backward, which gives first derivatives only. "
                "For a second derivative, write it as the formula of an AutoLayer.",
            )

        def first_derivative(*values: Array) -> tuple[Any, ...]:
            return back(values_of(dout)), *[refuse] * len(values)

        return apply(first_derivative, dout, *arguments)


@contextlib.contextmanager
def _cleared(slots: list[Slot]) -> Iterator[None]:
    """Within this, an earlier dW is 0: in place, since `backward` may write into that array."""
    earlier = [slot.gradient() for slot in slots]
    arrays = [(dW, dW.copy()) for dW in earlier if isinstance(dW, np.ndarray)]
    try:
        for slot, dW in zip(slots, earlier):
            if isinstance(dW, np.ndarray):
                dW[...] = 0
            elif dW is not None:
                setattr(slot.layer, "d" + slot.name, 0.0)
        yield
    finally:
        for dW, values in arrays:
            dW[...] = values
        for slot, dW in zip(slots, earlier):
            setattr(slot.layer, "d" + slot.name, dW)


def _in_place_of(weight: Tensor, new: Array) -> Any:
    """For an array that a layer has assigned to its weight. The gradient is still that weight's."""
    tensor = apply(lambda _: (new, lambda dout: dout), weight)
    tensor.stands_for = new
    return tensor


def _are_equal(a: Any, b: Any) -> bool:
    return a is b or np.array_equal(a, b)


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
    elif inspect.ismodule(value) or hasattr(value, "__del__"):  # such as an open file
        return value
    elif attributes(value) and (new := copy.copy(value)) is not value:
        vars(new).update(_private(vars(value), copies, depth))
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
