"""The engine of automatic gradients: the tensor, its graph, and the walk back through it.

NumPy hands every operation on a Tensor to `apply`. That runs the operation's rule from
gradient_rules.py, and notes in the result where it came from. Those notes are the graph.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from common._core import tensor_errors as errors
from common._core.arrays import Array, as_float
from common.gradient_rules import FORMULAS, METHODS, RULES, STEPLIKE, Back, Rule, unbroadcast

__all__ = ["Tensor", "graph_of", "operation"]


class Tensor(np.lib.mixins.NDArrayOperatorsMixin):
    """An array that remembers how it was computed, so that `backward` can find its gradients.

    Attributes:
        data: The values, as a plain array. No gradient flows through what you compute from it.
        grad: The gradient that the latest `backward` through this tensor found, or None.
        inputs: Each tensor that this one was computed from, with the function that turns this
            one's gradient into that one's. None once `backward` has freed them.
        operation: The name of what computed it, such as "matmul".
    """

    def __init__(self, data: ArrayLike) -> None:
        self.data: Array = as_float(data)
        self.grad: Array | None = None
        self.inputs: list[tuple[Tensor, Back]] | None = []
        self.operation = ""

    def backward(self, dout: ArrayLike | None = None) -> None:
        """Set `grad` anew in every tensor that this one came from, and free the graph.

        A loss is one number, and needs no `dout`. For any other tensor, give dL/d(tensor).
        """
        errors.require_start(self.data, dout)
        waiting = graph_of(self)
        grads = {id(self): np.ones_like(self.data) if dout is None else np.asarray(dout)}
        while waiting:
            tensor = waiting.pop()  # all that used it have been visited, so its gradient is whole
            grad = grads.pop(id(tensor)).astype(tensor.data.dtype, copy=False)
            if not tensor.inputs:  # a weight or an input, whose owner may change its grad in place
                tensor.grad = np.array(grad)
                continue
            for source, back in tensor.inputs:
                share = unbroadcast(back(grad), source.data.shape)  # the chain rule
                if id(source) in grads:  # where a value branches, its gradients add
                    share = share + grads[id(source)]
                grads[id(source)] = share
            tensor.grad, tensor.inputs = grad, None

    # ----------------------------------- How NumPy reaches us -----------------------------------

    def __array_ufunc__(self, ufunc: Any, method: str, *arguments: Any, **options: Any) -> Any:
        """For elementwise functions and operators: np.exp(x), x + 1, x @ W."""
        errors.require_no_output(options)
        dtype = np.result_type(*[a.data.dtype for a in arguments if isinstance(a, Tensor)])
        # A number takes the tensor's type, so that x / np.sqrt(2) keeps float32.
        typed = [np.asarray(a, dtype) if np.isscalar(a) else a for a in arguments]
        function = ufunc if method == "__call__" else getattr(ufunc, method)
        return self.__array_function__(function, (), tuple(typed), options)

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        """For the other functions: np.sum(x), np.concatenate([x, y])."""
        if function in RULES:
            return apply(RULES[function], *arguments, **options)
        if function in FORMULAS:
            return FORMULAS[function](*arguments, **options)
        if function in STEPLIKE:
            return function(*map(_values, arguments), **options)
        raise errors.no_rule(function)

    def __getattr__(self, name: str) -> Any:
        """x.shape is the data's, and x.sum(axis=0) is np.sum(x, axis=0)."""
        if name in ("shape", "ndim", "size", "dtype", "item", "tolist"):
            return getattr(self.data, name)
        if name == "T":
            return np.transpose(self)
        if name in METHODS:
            return functools.partial(METHODS[name], self)
        raise errors.no_attribute(name)

    def __getitem__(self, index: Any) -> Any:
        return apply(RULES[operator.getitem], self, index)

    def __len__(self) -> int:
        return len(self.data)

    def __bool__(self) -> bool:
        return bool(self.data)

    def __repr__(self) -> str:
        return f"Tensor({self.data})"

    def __format__(self, spec: str) -> str:
        return format(self.data, spec)

    def _not_in_place(self, other: Any) -> Any:
        """So Python runs x += 1 as x = x + 1, and the graph keeps the old x."""
        return NotImplemented

    __iadd__ = __isub__ = __imul__ = __itruediv__ = __ipow__ = __imatmul__ = _not_in_place
    __array__ = __float__ = errors.refuse_to_leave_the_graph
    __hash__ = object.__hash__
    __setitem__ = errors.refuse_to_write


def apply(rule: Rule, *arguments: Any, **options: Any) -> Any:
    """Run a rule on plain arrays, and link its result to the tensors among the arguments."""
    out, *backs = rule(*map(_values, arguments), **options)
    inputs = []
    for argument, back in zip(arguments, backs):
        # A list of tensors, as np.stack takes, has a list of functions.
        pairs = zip(argument, back) if isinstance(back, list) else [(argument, back)]
        for source, back_to_source in pairs:
            if isinstance(source, Tensor) and back_to_source:
                inputs.append((source, back_to_source))
    if len(inputs) != _tensor_count([*arguments, *options.values()]):
        raise errors.no_gradient_for_an_argument(rule.__name__)
    if not inputs:
        return out
    result = Tensor(out)
    result.inputs, result.operation = inputs, rule.__name__.lstrip("_")
    return result


def operation(rule: Rule) -> Callable[..., Any]:
    """A decorator that makes a rule of your own into a function for tensors and plain arrays."""
    return functools.wraps(rule)(functools.partial(apply, rule))


def graph_of(result: Tensor) -> list[Tensor]:
    """The result and all that it came from, each tensor after its own inputs."""
    order, seen = [], set()
    stack = [(result, False)]  # in place of recursion, which a long chain would overflow
    while stack:
        tensor, inputs_are_done = stack.pop()
        if inputs_are_done:
            order.append(tensor)
        elif id(tensor) not in seen:
            if tensor.inputs is None:
                raise errors.graph_was_freed()
            seen.add(id(tensor))
            stack.append((tensor, True))
            stack += [(source, False) for source, _ in tensor.inputs]
    return order


def _values(argument: Any) -> Any:
    if type(argument) in (list, tuple):
        return type(argument)(map(_values, argument))
    return argument.data if isinstance(argument, Tensor) else argument


def _tensor_count(argument: Any) -> int:
    if type(argument) in (list, tuple):
        return sum(map(_tensor_count, argument))
    return 1 if isinstance(argument, Tensor) else 0
