"""Automatic gradients: write only the forward pass, in plain NumPy.

Example::

    w = Tensor(w0)
    loss = np.mean((np.tanh(x @ w) - t) ** 2)
    loss.backward()
    w.grad

Read tensor.py for the engine, and gradient_rules.py for each function's gradient. This file
builds layers on them.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from common import _kernels as fast
from common._core.arrays import Array
from common._core.declarations import Slot, all_layers, param_slots, run_forward
from common._core.layer import Layer
from common._core.memory import LayerMemory
from common.gradient_rules import rule
from common.tensor import Tensor, apply, graph_of, operation

__all__ = ["AutoLayer", "Tensor", "graph_of", "operation", "rule"]


@dataclass
class _Pass:
    """What `forward` leaves for `call` and `backward`."""

    train_flg: bool
    layers: list[Any]  # the outermost AutoLayer, and all those inside it
    params: list[tuple[Slot, Tensor]]  # where each parameter lives, and its tensor
    x: Any
    out: Tensor | None = None


class AutoLayer(Layer):
    """A layer that needs no `backward`: subclass it, and write `formula(self, x)` in NumPy.

    List the arrays that it learns in `param_names`, and the layers that it calls in `layer_names`.
    Inside `formula`, x and those arrays are tensors. Integer input stays a plain array. A formula
    that differs between training and inference takes `train_flg` as well.
    """

    takes_integers = True
    _pass: _Pass | None = None

    formula: Callable[..., Any]

    def forward(self, x: Array, train_flg: bool = True) -> Array:
        """Run the formula on tensors, and keep its graph for `backward`."""
        fast.keep_memory()  # each step frees its graph, and the next needs as much again
        x, layers = np.asarray(x), all_layers([self])
        params = [(slot, Tensor(slot.get())) for slot in param_slots(layers).values()]
        this_pass = _Pass(train_flg, layers, params, Tensor(x) if x.dtype.kind == "f" else x)
        inner_layers = [layer for layer in layers[1:] if isinstance(layer, AutoLayer)]
        try:
            for slot, tensor in params:
                slot.set(tensor)
            for layer in [self, *inner_layers]:
                layer._pass = this_pass
            out = self.call(self, this_pass.x)
        finally:
            for layer in layers:
                _unwrap_tensors(layer)
            for layer in inner_layers:
                layer._pass = None
        if out is None:
            raise TypeError(f"{type(self).__name__}.formula returned None. Is `return` missing?")
        this_pass.out = out if isinstance(out, Tensor) else Tensor(out)
        return this_pass.out.data

    def backward(self, dout: Array) -> Array:
        """Leave each parameter's gradient in its layer, as dW and so on, and return dx."""
        this_pass, out = self._latest_pass()
        out.backward(dout)
        for slot, tensor in this_pass.params:
            setattr(slot.layer, "d" + slot.name, _gradient_or_zeros(tensor))
        self._pass = None
        if isinstance(this_pass.x, Tensor):
            return _gradient_or_zeros(this_pass.x)
        return np.zeros(this_pass.x.shape, out.dtype)  # integers cannot be nudged

    def backward_to_params(self, dout: Array) -> None:
        """The part of `backward` that a network's first layer needs."""
        this_pass, out = self._latest_pass()
        needless = {id(this_pass.x)}  # x, and whatever was computed from x alone
        for tensor in graph_of(out):
            if tensor.inputs:
                tensor.inputs = [pair for pair in tensor.inputs if id(pair[0]) not in needless]
                if not tensor.inputs:
                    needless.add(id(tensor))
        self.backward(dout)

    def call(self, layer: Any, x: Any, *more: Any) -> Any:
        """Run another layer inside `formula`, any number of times. Its gradients add up.

        Args:
            layer: Any layer. If it learns or saves anything, it must be under `layer_names`.
            x: Its input.
            *more: Further arguments, for the formula of an AutoLayer.
        """
        this_pass = self._pass
        if this_pass is None:
            raise RuntimeError("self.call works only inside formula. Use layer.forward(x) here.")
        is_listed = any(layer is listed for listed in this_pass.layers)
        if not is_listed and param_slots(all_layers([layer])):
            raise ValueError(
                f"{type(self).__name__} calls a {type(layer).__name__} whose parameters would "
                "never be trained. Make it in __init__, and list its attribute in layer_names."
            )
        if not isinstance(layer, AutoLayer):
            return _call_hand_written(layer, this_pass, x, *more)
        if not hasattr(layer, "formula"):
            raise TypeError(f"{type(layer).__name__} needs a `def formula(self, x)`.")
        layer._pass = this_pass
        if _has_modes(type(layer).formula):
            return layer.formula(x, *more, train_flg=this_pass.train_flg)
        return layer.formula(x, *more)

    def _latest_pass(self) -> tuple[_Pass, Tensor]:
        if self._pass is None or self._pass.out is None:
            raise ValueError(f"Each {type(self).__name__}.backward needs a forward(x) before it.")
        return self._pass, self._pass.out

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_pass": None}


def _call_hand_written(layer: Any, this_pass: _Pass, x: Any) -> Any:
    """The whole layer becomes one operation in the graph, with its own `backward` as the rule."""
    inside = set(map(id, all_layers([layer])))
    params = [(slot, tensor) for slot, tensor in this_pass.params if id(slot.layer) in inside]

    def layer_rule(x: Array, *weights: Array) -> tuple[Any, ...]:
        for (slot, _), weight in zip(params, weights):
            slot.set(weight)
        out = run_forward(layer, x, this_pass.train_flg)
        memory = LayerMemory(layer)  # the next call will overwrite what it remembers of this one
        for slot, tensor in params:
            slot.set(tensor)
        gradients: list[Array] = []

        def back(position: int, dout: Array) -> Array:
            if not gradients:  # one backward gives the gradients of x and of all the weights
                memory.put_back()
                gradients.append(layer.backward(dout.copy(order="K")))  # it may change its dout
                gradients.extend(np.array(slot.gradient()) for slot, _ in params)
            return gradients[position]

        return out, *(functools.partial(back, n) for n in range(1 + len(params)))

    layer_rule.__name__ = type(layer).__name__
    return apply(layer_rule, x, *(tensor for _, tensor in params))


def _unwrap_tensors(layer: Any) -> None:
    """Outside a pass a layer holds plain arrays: its parameters, and what its formula stored."""
    for name, value in vars(layer).items():
        if isinstance(value, Tensor):
            setattr(layer, name, value.data)


def _gradient_or_zeros(tensor: Tensor) -> Array:
    """A tensor that the formula did not use has no effect on the loss."""
    return np.zeros_like(tensor.data) if tensor.grad is None else tensor.grad


@functools.cache
def _has_modes(formula: Callable[..., Any]) -> bool:
    return "train_flg" in inspect.signature(formula).parameters
