"""A table from our operations to ONNX's operators, as of its opset 13."""

from __future__ import annotations

import copy
import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from common import functions, gradient_rules
from common._derived_functions import DERIVED
from common._exchange.tracing import Trace, Traced
from common._layers.modes import run_forward
from common._layers.structure import is_built_in
from common._tape import replays
from common.tensor import values_of

_ELEMENTWISE: dict[Any, str] = {
    **{np.add: "Add", np.subtract: "Sub", np.multiply: "Mul", np.true_divide: "Div"},
    **{np.power: "Pow", np.maximum: "Max", np.minimum: "Min", np.matmul: "MatMul"},
    **{np.negative: "Neg", np.absolute: "Abs", np.reciprocal: "Reciprocal", np.sqrt: "Sqrt"},
    **{np.exp: "Exp", np.log: "Log", np.sin: "Sin", np.cos: "Cos", np.tan: "Tan"},
    **{np.arcsin: "Asin", np.arccos: "Acos", np.arctan: "Atan", np.sinh: "Sinh", np.cosh: "Cosh"},
    **{np.tanh: "Tanh", np.arcsinh: "Asinh", np.arccosh: "Acosh", np.arctanh: "Atanh"},
    **{np.sign: "Sign", np.floor: "Floor", np.ceil: "Ceil", np.rint: "Round"},
    **{functions.relu: "Relu", functions.sigmoid: "Sigmoid"},
}
_COMPARISONS: dict[Any, str] = {
    **{np.greater: "Greater", np.greater_equal: "GreaterOrEqual", np.equal: "Equal"},
    **{np.less: "Less", np.less_equal: "LessOrEqual", np.isnan: "IsNaN", np.isinf: "IsInf"},
}
_LOGIC: dict[Any, str] = {
    **{np.logical_and: "And", np.logical_or: "Or", np.logical_xor: "Xor", np.logical_not: "Not"},
    **{np.bitwise_and: "And", np.bitwise_or: "Or", np.bitwise_xor: "Xor", np.invert: "Not"},
}
# These are made of others, as those in DERIVED are.
_MADE_OF_OTHERS: dict[Any, Callable[..., Any]] = {
    np.positive: lambda x, dtype=None: x,
    np.square: lambda x: x * x,
    np.exp2: lambda x: np.exp(x * math.log(2)),
    np.expm1: lambda x: np.exp(x) - 1,
    np.log1p: lambda x: np.log(x + 1),
    np.log2: lambda x: np.log(x) / math.log(2),
    np.log10: lambda x: np.log(x) / math.log(10),
    np.logaddexp: lambda a, b: np.maximum(a, b) + np.log1p(np.exp(-abs(a - b))),
    np.arctan2: lambda a, b: 2 * np.pi * (b < 0) * (0.5 - (a < 0)) + np.arctan(a / b),
    np.trunc: lambda x: np.sign(x) * np.floor(abs(x)),
    **dict.fromkeys(
        [np.round, np.around], lambda x, decimals=0: np.rint(x * 10.0**decimals) / 10**decimals
    ),
    np.not_equal: lambda a, b: ~np.equal(a, b),
    np.isfinite: lambda x: abs(x) < np.inf,
    np.any: lambda x, axis=None, **more: np.sum(x != 0, axis, **more) > 0,
    np.all: lambda x, axis=None, **more: np.sum(x == 0, axis, **more) == 0,
    np.count_nonzero: lambda x, axis=None, **more: np.sum(x != 0, axis, **more),
    np.argmin: lambda x, axis=None, **more: np.argmax(-x, axis, **more),
    np.clip: lambda x, a_min=None, a_max=None, min=None, max=None: _clipped(
        x, a_min, a_max, min, max
    ),
    np.swapaxes: lambda x, axis1, axis2: x.transpose(_axes_after(np.swapaxes, x, axis1, axis2)),
    np.moveaxis: lambda x, *axes: x.transpose(_axes_after(np.moveaxis, x, *axes)),
    np.stack: lambda arrays, axis=0: np.concatenate(
        [np.expand_dims(a, axis) for a in arrays], axis
    ),
    np.take: lambda x, indices, axis=None: (
        x.ravel()[indices] if axis is None else x[(*[slice(None)] * (axis % x.ndim), indices)]
    ),
}
_OF_THE_SHAPE_ALONE = (np.shape, np.ndim, np.size, np.zeros_like, np.ones_like, np.empty_like)


def write(trace: Trace, function: Any, arguments: list[Any], options: dict[str, Any]) -> Any:
    """Notes the operators for a NumPy function, a hand-written layer or a rule."""
    if function in _OF_THE_SHAPE_ALONE:
        return function(*values_of(arguments), **{k: values_of(v) for k, v in options.items()})
    if made_of_others := _MADE_OF_OTHERS.get(function) or DERIVED.get(function):
        return made_of_others(*arguments, **options)
    if function is gradient_rules.index:
        return _index(trace, *arguments)
    if function is run_forward:
        return _hand_written(trace, *arguments)

    # Each of the writers gets the result, for its shape and its number type.
    function = getattr(function, "stands_for", function)
    rule = gradient_rules.RULES.get(function)
    writer = _WRITERS.get(function) or (
        _copies if hasattr(rule, "only_copies") or function is np.pad else None
    )
    if writer or function in _ELEMENTWISE | _COMPARISONS | _LOGIC:
        result = np.asarray(function(*values_of(arguments), **options))
        if writer is _copies:
            return _copies(trace, result, function, *arguments, **options)
        return (
            writer(trace, result, *arguments, **options)
            if writer
            else _simple(trace, result, function, arguments)
        )
    if hasattr(function, "formula"):  # a fast kernel
        return function.formula(*arguments, **options)
    if rule is None and hasattr(function, "__code__") and not hasattr(np, function.__name__):
        return function(*arguments, **options)[0]  # a rule of a reader's
    raise ValueError(
        f"ONNX has no operator for {function.__name__} of a value that depends on the input. Write "
        "that step with other functions, or leave it outside the model."
    )


def _hand_written(trace: Trace, layer: Any, x: Any, train_flg: bool) -> Any:
    """A reader's `forward` is NumPy, and so can be traced as it is."""
    if not is_built_in(layer):
        return run_forward(layer, x, train_flg, getattr(layer.forward, "original", None))
    own = copy.copy(layer)
    vars(own).update({name: values_of(value) for name, value in vars(own).items()})
    result = run_forward(own, values_of(x), train_flg)
    vars(own).update({name: getattr(layer, name) for name in getattr(layer, "param_names", ())})
    if type(own).replay in _LAYERS:
        return _LAYERS[type(own).replay](trace, result, own, trace.cast(x, "f"))
    return own.replay(x)


def _simple(trace: Trace, result: Any, function: Any, arguments: list[Any]) -> Any:
    kinds = {np.asarray(values_of(argument)).dtype.kind for argument in arguments}
    if function in _LOGIC:
        name, kind = _LOGIC[function], "b"
    elif function in _COMPARISONS:
        name, kind = _COMPARISONS[function], "f" if "f" in kinds else "i"
    else:
        name, kind = _ELEMENTWISE[function], "f" if result.dtype.kind == "f" else "i"
    inputs = [trace.cast(argument, kind) for argument in arguments]
    if function in _ELEMENTWISE and result.dtype.kind == "b":  # as for mask * mask
        return trace.cast(trace.node(name, inputs, result.astype(int)), "b")
    return trace.node(name, inputs, result)


def _remainder(trace: Trace, result: Any, a: Any, b: Any) -> Any:
    if result.dtype.kind == "f":
        return a - a // b * b
    return trace.node("Mod", [trace.cast(a, "i"), trace.cast(b, "i")], result)


def _floor_divide(trace: Trace, result: Any, a: Any, b: Any) -> Any:
    """float32 holds integers only up to 2**24, and ONNX's Div rounds them towards 0."""
    if result.dtype.kind == "f":
        return np.floor(a / b)
    return trace.node("Div", [a - a % b, trace.cast(b, "i")], result)


def _clipped(x: Any, *bounds: Any) -> Any:
    for bound, limit in zip(bounds, [np.maximum, np.minimum] * 2):
        x = x if bound is None else limit(x, bound)
    return x


def _axes_after(function: Any, x: Any, *axes: Any) -> tuple[int, ...]:
    """An array whose nth axis has length n shows where the function moves each axis."""
    return tuple(function(np.empty(range(x.ndim)), *axes).shape)


def _reduction(name: str) -> Callable[..., Any]:
    def reduce(
        trace: Trace,
        result: Any,
        x: Any,
        axis: Any = None,
        dtype: Any = None,
        *,
        keepdims: bool = False,
    ) -> Any:
        x, axes = (
            trace.cast(x, result.dtype.kind),
            np.arange(x.ndim) if axis is None else np.ravel(axis),
        )
        if name == "ReduceSum":
            return trace.node(name, [x, axes], result, keepdims=int(keepdims))
        return trace.node(name, [x], result, axes=axes.tolist(), keepdims=int(keepdims))

    return reduce


def _argmax(trace: Trace, result: Any, x: Any, axis: Any = None, keepdims: bool = False) -> Any:
    x = trace.cast(x.ravel() if axis is None else x, "f")
    return trace.node("ArgMax", [x], result, axis=axis or 0, keepdims=int(keepdims))


def _argsort(trace: Trace, result: Any, x: Any, axis: int = -1, kind: Any = None) -> Any:
    """TopK has two outputs, of which the places are the second."""
    return trace.node("TopK", [trace.cast(x, "f"), [x.shape[axis]]], result, axis=axis, largest=0)


def _reshape(trace: Trace, result: Any, x: Any, *_: Any, **__: Any) -> Any:
    return trace.node("Reshape", [x, np.array(result.shape, int)], result)


def _concatenate(trace: Trace, result: Any, arrays: Any, axis: Any = 0) -> Any:
    arrays = [np.ravel(array) for array in arrays] if axis is None else arrays
    parts = [trace.cast(array, result.dtype.kind) for array in arrays if np.size(array)]
    return trace.node("Concat", parts, result, axis=axis or 0)


def _where(trace: Trace, result: Any, condition: Any, *choices: Any) -> Any:
    choices = tuple(trace.cast(choice, result.dtype.kind) for choice in choices)
    return trace.node("Where", [trace.cast(condition, "b"), *choices], result)


def _copies(trace: Trace, result: Any, function: Any, x: Any, *more: Any, **options: Any) -> Any:
    """As its gradient rule does: run it on the places' numbers, to learn where each value is from.
    Place 0 stands for what it fills in."""
    filling = np.full(1, options.pop("constant_values", 0), x.dtype)
    sources = function(np.arange(1, x.size + 1).reshape(x.shape), *more, **options)
    return trace.node("Gather", [np.concatenate([filling, x.ravel()]), sources], result)


def _index(trace: Trace, x: Any, places: Any) -> Any:
    """First the slices and the new axes, and then the integers and arrays, all together."""
    result, places = values_of(x)[values_of(places)], places if type(places) is tuple else (places,)
    parts: list[Any] = []
    for part in places:
        is_mask = np.asarray(values_of(part)).dtype == bool
        if is_mask and isinstance(part, Traced):
            part.tolist()  # which refuses, since the result's shape would depend on the data
        parts += np.nonzero(part) if is_mask else [part]
    rest = [slice(None)] * (x.ndim - sum(part is not None and part is not ... for part in parts))
    at = next((n for n, part in enumerate(parts) if part is ...), len(parts))
    parts[at : at + 1] = rest
    if all(np.ndim(part) == 0 and not isinstance(part, Traced) for part in parts):
        parts = [slice(p, p + 1 or None) if isinstance(p, (int, np.integer)) else p for p in parts]

    slices = [
        part if isinstance(part, slice) else slice(None) for part in parts if part is not None
    ]
    for axis, (part, length) in enumerate(zip(slices, x.shape)):
        if part != slice(None):
            start, stop, step = part.indices(length)
            limits = [[start], [stop if stop >= 0 else -length - 1], [axis], [step]]
            x = trace.node("Slice", [x, *limits], values_of(x)[(*[slice(None)] * axis, part)])
    axes = [n for n, part in enumerate(parts) if not (part is None or isinstance(part, slice))]
    if not axes:
        return x if x.shape == result.shape else x.reshape(result.shape)
    x = np.expand_dims(x, [n for n, part in enumerate(parts) if part is None])
    shape = np.broadcast_shapes(*(np.shape(parts[n]) for n in axes))
    indices = np.stack([np.broadcast_to(parts[n], shape) for n in axes], axis=-1)
    x = x.transpose(axes + [n for n in range(x.ndim) if n not in axes])
    x = trace.node(
        "GatherND", [x, indices], values_of(x)[tuple(values_of([parts[n] for n in axes]))]
    )
    first = axes[0] if axes[-1] - axes[0] < len(axes) else 0  # where NumPy puts the new axes
    return np.moveaxis(x, range(len(shape)), range(first, first + len(shape)))


def _sliding(layer: Any) -> dict[str, Any]:
    return {"strides": [int(layer.stride)] * 2, "pads": [int(layer.pad)] * 4}


def _filtering(name: str, trace: Trace, result: Any, layer: Any, x: Any) -> Any:
    b = trace.cast(np.broadcast_to(np.ravel(layer.b), result.shape[1]), "f")
    return trace.node(name, [x, layer.W, b], result, **_sliding(layer))


def _pooling(name: str, trace: Trace, result: Any, layer: Any, x: Any, **attributes: Any) -> Any:
    window = [int(layer.pool_h), int(layer.pool_w)]
    return trace.node(name, [x], result, kernel_shape=window, **_sliding(layer), **attributes)


def _upsampling(trace: Trace, result: Any, layer: Any, x: Any) -> Any:
    scales = np.array([1, 1, layer.scale, layer.scale], float)
    return trace.node("Resize", [x, np.zeros(0), scales], result, mode="nearest")


_LAYERS: dict[Any, Callable[..., Any]] = {
    replays.convolution: functools.partial(_filtering, "Conv"),
    replays.transposed_convolution: functools.partial(_filtering, "ConvTranspose"),
    replays.pooling: functools.partial(_pooling, "MaxPool"),
    replays.average_pooling: functools.partial(_pooling, "AveragePool", count_include_pad=1),
    replays.upsampling: _upsampling,
}
_WRITERS: dict[Any, Callable[..., Any]] = {
    np.sum: _reduction("ReduceSum"),
    np.mean: _reduction("ReduceMean"),
    **dict.fromkeys([np.max, np.amax], _reduction("ReduceMax")),
    np.remainder: _remainder,
    np.floor_divide: _floor_divide,
    np.argmax: _argmax,
    np.argsort: _argsort,
    np.reshape: _reshape,
    np.concatenate: _concatenate,
    np.where: _where,
    np.transpose: lambda trace, y, x, axes=None: trace.node(
        "Transpose",
        [x],
        y,
        perm=[int(n) % x.ndim for n in (range(x.ndim)[::-1] if axes is None else axes)],
    ),
    np.broadcast_to: lambda trace, y, x, shape: trace.node("Expand", [x, list(y.shape)], y),
    np.cumsum: lambda trace, y, x, axis=None: trace.node(
        "CumSum", [trace.cast(x.ravel() if axis is None else x, y.dtype.kind), axis or 0], y
    ),
    np.take_along_axis: lambda trace, y, x, indices, axis: trace.node(
        "GatherElements", [x, np.broadcast_to(indices, y.shape)], y, axis=axis
    ),
    np.einsum: lambda trace, y, subscripts, *operands, optimize=True: trace.node(
        "Einsum", [trace.cast(operand, "f") for operand in operands], y, equation=subscripts
    ),
    functions.softmax: lambda trace, y, x, axis=-1: trace.node("Softmax", [x], y, axis=axis),
}
