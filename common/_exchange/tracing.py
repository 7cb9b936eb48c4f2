"""Runs a model on inputs that note every operation, for in_onnx.py to write out.

A tape needs only what has a slope. A trace also needs comparisons and integers, so that a mask
such as x > 0 is computed from each new input, and is not kept as a constant.
"""

from __future__ import annotations

import copy
import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple, NoReturn

import numpy as np

from common._arrays.batches import Batch, parts_of
from common._arrays.trees import leaves
from common._arrays.types import Array
from common._layers.structure import takes_integers
from common.tensor import BARE, Tensor, values_of

_NUMBER_TYPES = {"f": np.float32, "i": np.int64, "u": np.int64, "b": np.bool_}


class Node(NamedTuple):
    """One of ONNX's operators. An input is the name of a traced value, or a constant array."""

    operator: str
    inputs: list[Any]
    output: str
    attributes: dict[str, Any]


class Traced(Tensor):
    """A value that depends on the model's input. Unlike other tensors, it has any number type."""

    tapes, operation = frozenset([BARE]), "traced"

    def __init__(self, tracer: Trace, name: str, values: Any) -> None:
        self.tracer, self.name, self._data = tracer, name, np.asarray(values)

    def __array_ufunc__(self, ufunc: Any, method: str, *arguments: Any, **options: Any) -> Any:
        function = ufunc if method == "__call__" else getattr(ufunc, method)
        return self.tracer.write(function, list(arguments), options)

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        return self.tracer.write(function, list(arguments), options)

    @property
    def data(self) -> Any:
        """With no gradient to stop, x.data is x."""
        return self

    @data.setter
    def data(self, values: Any) -> None:
        self._refuse()

    def astype(self, dtype: Any, copy: bool = True) -> Any:
        return self.tracer.cast(self, np.dtype(dtype).kind)

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise ValueError(
            "The model cannot be written as ONNX, because what it does depends on its data: it "
            "turns a computed value into a Python number, a condition or a plain array. Choose "
            "with np.where and not with `if`, and look up rows with Tensor(table)[x]."
        )

    __bool__ = __array__ = __float__ = __int__ = __index__ = item = tolist = _refuse


class Trace:
    """The operators that one run has called for. `write` says how, for a function or a rule."""

    def __init__(self, write: Any, model: Any, x: Batch) -> None:
        self.nodes: list[Node] = []
        self._write = write
        names = [f"x{n}" for n in range(len(x))] if isinstance(x, tuple) else ["x"]
        self.inputs = [Traced(self, name, part) for name, part in zip(names, parts_of(x))]
        outputs = leaves(copy.deepcopy(model)(*self.inputs))  # a formula may store what it sees
        names = [f"y{n}" for n in range(len(outputs))] if len(outputs) > 1 else ["y"]
        self.outputs = [self.node("Identity", [y], y, name) for y, name in zip(outputs, names)]

    def write(self, function: Any, arguments: list[Any], options: dict[str, Any]) -> Any:
        return self._write(self, function, arguments, options)

    def node(
        self, operator: str, inputs: Any, result: Any, name: str = "", **attributes: Any
    ) -> Any:
        given = [a.name if isinstance(a, Traced) else in_onnx_type(values_of(a)) for a in inputs]
        self.nodes.append(Node(operator, given, name or f"value{len(self.nodes)}", attributes))
        return Traced(self, self.nodes[-1].output, values_of(result))

    def cast(self, x: Any, kind: str) -> Any:
        """To floats, integers or booleans: "f", "i" or "b"."""
        values = np.asarray(values_of(x))
        result: Array = values.astype(_NUMBER_TYPES[kind])
        if not isinstance(x, Traced):
            return result
        return x if values.dtype.kind == kind else self.node("Cast", [x], result, to=result.dtype)


def in_onnx_type(values: Any) -> Array:
    array = np.asarray(values)
    return array.astype(_NUMBER_TYPES[array.dtype.kind])


def examples_of(model: Any, shape: tuple[Any, ...]) -> Iterator[Batch]:
    """Batches of this shape that the model may take: first of floats, and then with integers."""
    has_parts = any(isinstance(part, (tuple, list)) for part in shape)
    shapes, rng = shape if has_parts else [shape], np.random.default_rng(0)
    for kinds in itertools.product("fi" if takes_integers([model]) else "f", repeat=len(shapes)):
        parts = [
            rng.random((13, *one)) if kind == "f" else rng.integers(2, size=(13, *one))
            for one, kind in zip(shapes, kinds)
        ]
        yield tuple(parts) if has_parts else parts[0]
