"""The gradient of each NumPy function, beside its forward pass.

A rule takes plain arrays. It returns the function's result and then, for each argument, a function
from the result's gradient `dout` to that argument's. The engine sums over broadcast axes.
For a second derivative the engine runs the rule on tensors, so it uses only what tensors know.
Functions that are made of these, such as np.var, need no rule: see _derived_functions.py.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from common import _kernels as fast
from common._arrays.einsum import einsum_gradient
from common._arrays.gradient_sum import AtPlaces
from common._arrays.types import Array
from common._derived_functions import log_abs_det

__all__ = ["rule"]  # the rest is for the engine, and for reading

Back = Callable[[Array], Any]
Rule = Callable[..., tuple[Any, ...]]
Parts = tuple[Any, ...]  # the result, and a Back for each argument

RULES: dict[Any, Rule] = {}


def rule(*functions: Any) -> Callable[[Rule], Rule]:
    """A decorator that makes the function below it the gradient rule of these NumPy functions."""

    def register(new_rule: Rule) -> Rule:
        RULES.update(dict.fromkeys(functions, new_rule))
        return new_rule

    return register


def unbroadcast(grad: Array, shape: tuple[int, ...]) -> Array:
    """Broadcasting used each value many times, so the gradients of those uses add up."""
    if grad.shape == shape:
        return grad
    added = grad.ndim - len(shape)
    # The two usual sums are quicker as products with ones: over all rows, and within each row.
    if shape == grad.shape[-1:] and grad.size:
        rows = grad.reshape(-1, shape[0])
        return np.ones(len(rows), grad.dtype) @ rows
    if shape == (*grad.shape[:-1], 1) and grad.size:
        rows = grad.reshape(-1, grad.shape[-1])
        return (rows @ np.ones(grad.shape[-1], grad.dtype)).reshape(shape)
    stretched = [added + axis for axis, length in enumerate(shape) if length == 1]
    return grad.sum(axis=(*range(added), *stretched)).reshape(shape)


# ------------------------------------------ Arithmetic ------------------------------------------


@rule(np.add)
def add(a: Array, b: Array) -> Parts:
    return np.add(*fast.in_one_layout(a, b)), lambda dout: dout, lambda dout: dout


@rule(np.subtract)
def subtract(a: Array, b: Array) -> Parts:
    return np.subtract(*fast.in_one_layout(a, b)), lambda dout: dout, lambda dout: -dout


@rule(np.multiply)
def multiply(a: Array, b: Array) -> Parts:
    a, b = fast.in_one_layout(a, b)
    return np.multiply(a, b), lambda dout: dout * b, lambda dout: dout * a


@rule(np.true_divide)
def divide(a: Array, b: Array) -> Parts:
    y = np.true_divide(a, b)
    return y, lambda dout: dout / b, lambda dout: dout * y * (-1 / b)


@rule(np.negative)
def negative(x: Array) -> Parts:
    return -x, lambda dout: -dout


@rule(np.positive)
def copy(x: Array, dtype: Any = None) -> Parts:
    return np.positive(x, dtype=dtype), lambda dout: dout


@rule(np.power)
def power(x: Array, n: Array) -> Parts:
    if isinstance(n, np.ndarray) and n.ndim == 0 and n == 2:  # the usual case, and np.power is slow
        return x * x, lambda dout: dout * (2 * x), lambda dout: dout * x * x * _log_or_0(x)
    y, one_less = x**n, n - 1
    if np.any(n == 0):
        one_less = one_less + ((n == 0) & (x == 0))  # so that the slope of 0 ** 0 is not 0 / 0
    return y, lambda dout: dout * n * x**one_less, lambda dout: dout * y * _log_or_0(x)


def _log_or_0(x: Array) -> Array:
    return np.log(np.where(x == 0, 1, x))


@rule(np.matmul)
def matmul(a: Array, b: Array) -> Parts:
    if b.ndim == 1:  # each row of a meets the vector
        return a @ b, lambda dout: dout[..., None] * b, lambda dout: dout[..., None] * a
    if a.ndim == b.ndim == 2:  # as Affine. `fast.matmul` is @, on the threads that suit
        return (
            fast.matmul(a, b, batch=a),
            lambda dout: fast.matmul(dout, b.T, batch=a),
            lambda dout: fast.matmul(a.T, dout, batch=a),
        )
    if b.ndim == 2:  # one large product of all the rows is quicker than many small ones
        y, to_a, to_b = matmul(a.reshape(-1, a.shape[-1]), b)
        return (
            y.reshape(*a.shape[:-1], b.shape[1]),
            lambda dout: to_a(dout.reshape(y.shape)).reshape(a.shape),
            lambda dout: to_b(dout.reshape(y.shape)),
        )
    if a.ndim == 1:
        return (
            a @ b,
            lambda dout: (b * dout[..., None, :]).sum(axis=-1),
            lambda dout: a[:, None] * dout[..., None, :],
        )
    return a @ b, lambda dout: dout @ b.swapaxes(-1, -2), lambda dout: a.swapaxes(-1, -2) @ dout


@rule(np.einsum)
def einsum(subscripts: str, *operands: Array, optimize: Any = True) -> Parts:
    """An operand's gradient is the einsum in which it and the result have changed places."""
    if not isinstance(subscripts, str):
        raise TypeError('For tensors, give einsum its subscripts as text, such as "ij,jk->ik".')
    backs = [
        functools.partial(einsum_gradient, subscripts, operands, n) for n in range(len(operands))
    ]
    return np.einsum(subscripts, *operands, optimize=optimize), None, *backs


@rule(np.linalg.inv)
def inv(a: Array) -> Parts:
    y = np.linalg.inv(a)
    return y, lambda dout: -_turned(y) @ dout @ _turned(y)


@rule(np.linalg.solve)
def solve(a: Array, b: Array) -> Parts:
    """y = inv(a) @ b."""
    y = np.linalg.solve(a, b)
    as_matrix = (..., None) if y.ndim < np.ndim(a) else ...  # a vector is one column

    def back_to_b(dout: Array) -> Array:
        return np.linalg.solve(_turned(a), dout[as_matrix]).reshape(y.shape)

    return y, lambda dout: -back_to_b(dout)[as_matrix] @ _turned(y[as_matrix]), back_to_b


@rule(log_abs_det)
def slogdet(a: Array) -> Parts:
    return log_abs_det(a), lambda dout: dout[..., None, None] * _turned(np.linalg.inv(a))


def _turned(matrices: Array) -> Array:
    return np.swapaxes(matrices, -1, -2)


# ------------------------------------- Elementwise functions -------------------------------------


def _elementwise(function: Any, slope: Callable[[Array, Array], Any]) -> None:
    """`slope` gives dy/dx from x and y."""

    def elementwise_rule(x: Array) -> Parts:
        y = function(x)
        return y, lambda dout: dout * slope(x, y)

    elementwise_rule.__name__ = function.__name__
    RULES[function] = elementwise_rule


_elementwise(np.exp, lambda x, y: y)
_elementwise(np.exp2, lambda x, y: y * np.log(2))
_elementwise(np.expm1, lambda x, y: y + 1)
_elementwise(np.log, lambda x, y: 1 / x)
_elementwise(np.log1p, lambda x, y: 1 / (1 + x))
_elementwise(np.log2, lambda x, y: 1 / (x * np.log(2)))
_elementwise(np.log10, lambda x, y: 1 / (x * np.log(10)))
_elementwise(np.sqrt, lambda x, y: 0.5 / y)
_elementwise(np.square, lambda x, y: 2 * x)
_elementwise(np.reciprocal, lambda x, y: -y * y)
_elementwise(np.absolute, lambda x, y: np.sign(x))
_elementwise(np.sin, lambda x, y: np.cos(x))
_elementwise(np.cos, lambda x, y: -np.sin(x))
_elementwise(np.tan, lambda x, y: 1 + y * y)
_elementwise(np.arcsin, lambda x, y: 1 / np.sqrt(1 - x * x))
_elementwise(np.arccos, lambda x, y: -1 / np.sqrt(1 - x * x))
_elementwise(np.arctan, lambda x, y: 1 / (1 + x * x))
_elementwise(np.sinh, lambda x, y: np.cosh(x))
_elementwise(np.cosh, lambda x, y: np.sinh(x))
_elementwise(np.tanh, lambda x, y: 1 - y * y)
_elementwise(np.arcsinh, lambda x, y: 1 / np.sqrt(x * x + 1))
_elementwise(np.arccosh, lambda x, y: 1 / np.sqrt(x * x - 1))
_elementwise(np.arctanh, lambda x, y: 1 / (1 - x * x))


@rule(np.arctan2)
def arctan2(a: Array, b: Array) -> Parts:
    squares = np.square(a) + np.square(b)
    return np.arctan2(a, b), lambda dout: dout * b / squares, lambda dout: -dout * a / squares


@rule(np.logaddexp)
def logaddexp(a: Array, b: Array) -> Parts:
    y = np.logaddexp(a, b)
    return y, lambda dout: dout * np.exp(a - y), lambda dout: dout * np.exp(b - y)


# ------------------------------------------- Choosing -------------------------------------------


@rule(np.maximum)
def maximum(a: Array, b: Array) -> Parts:
    return (
        np.maximum(a, b),
        lambda dout: _if_larger(dout, a, b),
        lambda dout: _if_larger(dout, b, a),
    )


@rule(np.minimum)
def minimum(a: Array, b: Array) -> Parts:
    return (
        np.minimum(a, b),
        lambda dout: _if_larger(dout, b, a),
        lambda dout: _if_larger(dout, a, b),
    )


def _if_larger(dout: Array, a: Array, b: Array) -> Array:
    """dout where a > b. In a tie, each side gets half."""
    passed, is_tie = dout * np.greater(a, b), np.equal(a, b)
    return passed + 0.5 * dout * is_tie if is_tie.any() else passed


@rule(np.where)
def where(condition: Array, a: Array, b: Array) -> Parts:
    y = np.where(condition, a, b)
    return y, None, lambda d: np.where(condition, d, 0), lambda d: np.where(condition, 0, d)


@rule(np.clip)
def clip(
    x: Array, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None
) -> Parts:
    low, high = a_min if min is None else min, a_max if max is None else max
    y = np.clip(x, low, high)
    return (
        y,
        lambda dout: dout * (y == x),
        lambda dout: dout * ((y != x) & (y != high)),
        lambda dout: dout * ((y != x) & (y == high)),
    )


# ------------------------------------------ Reductions ------------------------------------------


def _spread(reduced: Array, x: Array, axis: Any, keepdims: bool) -> Array:
    """Repeats a reduction's result along the axes that it removed, to the shape of x."""
    if axis is not None and x.ndim and not keepdims:
        reduced = np.expand_dims(reduced, axis)
    return np.broadcast_to(reduced, x.shape)


@rule(np.sum)
def sum(x: Array, axis: Any = None, *, keepdims: bool = False) -> Parts:
    return x.sum(axis, keepdims=keepdims), lambda dout: _spread(dout, x, axis, keepdims)


@rule(np.mean)
def mean(x: Array, axis: Any = None, *, keepdims: bool = False) -> Parts:
    y = x.mean(axis, keepdims=keepdims)
    return y, lambda dout: _spread(dout * (y.size / (x.size or 1)), x, axis, keepdims)


@rule(np.max, np.amax)
def max(x: Array, axis: Any = None, *, keepdims: bool = False) -> Parts:
    y = x.max(axis, keepdims=keepdims)

    def back(dout: Array) -> Array:
        has_won = x == _spread(y, x, axis, keepdims)  # tied winners share the gradient
        return has_won * _spread(dout / has_won.sum(axis, keepdims=keepdims), x, axis, keepdims)

    return y, back


@rule(np.cumsum)
def cumsum(x: Array, axis: int | None = None) -> Parts:
    return x.cumsum(axis), lambda d: np.flip(np.flip(d, axis).cumsum(axis), axis).reshape(x.shape)


# -------------------------------------- Shapes and indexing --------------------------------------


@rule(np.reshape)
def reshape(x: Array, shape: Any = None, *, newshape: Any = None) -> Parts:
    return x.reshape(newshape if shape is None else shape), lambda dout: dout.reshape(x.shape)


@rule(np.transpose)
def transpose(x: Array, axes: Sequence[int] | None = None) -> Parts:
    undo = None if axes is None else np.argsort([axis % x.ndim for axis in axes])
    return x.transpose(axes), lambda dout: np.transpose(dout, undo)


@rule(np.swapaxes)
def swapaxes(x: Array, axis1: int, axis2: int) -> Parts:
    return x.swapaxes(axis1, axis2), lambda dout: dout.swapaxes(axis1, axis2)


@rule(np.broadcast_to)
def broadcast_to(x: Array, shape: Any) -> Parts:
    return np.broadcast_to(x, shape), lambda dout: dout


@rule(operator.getitem)
def index(x: Array, places: Any) -> Parts:
    parts = places if isinstance(places, tuple) else (places,)
    may_repeat = any(np.ndim(part) and np.asarray(part).dtype != bool for part in parts)
    return x[places], lambda dout: AtPlaces(places, dout, may_repeat)


@rule(np.bincount)
def bincount(places: Array, weights: Array, minlength: int = 0) -> Parts:
    """It adds each weight at its place. So it is the gradient of indexing, and the reverse."""
    y = np.bincount(places, weights, minlength).astype(weights.dtype)
    return y, None, lambda dout: dout[places]


@rule(np.concatenate)
def concatenate(arrays: Sequence[Array], axis: int | None = 0) -> Parts:
    if axis is None:
        y, backs = concatenate([np.ravel(array) for array in arrays])
        return y, [lambda d, b=b, a=a: b(d).reshape(np.shape(a)) for b, a in zip(backs, arrays)]
    ends = np.cumsum([np.shape(array)[axis] for array in arrays])
    parts = [slice(start, end) for start, end in zip([0, *ends], ends)]
    backs = [lambda d, p=part: d.swapaxes(0, axis)[p].swapaxes(0, axis) for part in parts]
    return np.concatenate(arrays, axis), backs


@rule(np.stack)
def stack(arrays: Sequence[Array], axis: int = 0) -> Parts:
    y = np.stack(arrays, axis)
    before = (slice(None),) * (axis % y.ndim)
    return y, [lambda dout, n=n: dout[(*before, n)] for n in range(len(arrays))]


def _copied_back(sources: Array, x: Array) -> Back:
    """For a result of copies: `sources` has the number of each one's original, or 0 for none."""
    return lambda dout: np.bincount(sources.ravel(), dout.ravel(), x.size + 1)[1:].reshape(x.shape)


def _numbered(x: Array) -> Array:
    return np.arange(1, x.size + 1).reshape(x.shape)


@rule(np.pad)
def pad(x: Array, pad_width: Any, mode: Any = "constant", *, constant_values: Any = 0) -> Parts:
    if mode not in ("constant", "edge", "reflect", "symmetric", "wrap"):
        raise TypeError(f"pad has no gradient rule for mode {mode!r}. Use 'constant' or 'reflect'.")
    options = {"constant_values": constant_values} if mode == "constant" else {}
    sources = np.pad(_numbered(x), pad_width, mode)
    return np.pad(x, pad_width, mode, **options), _copied_back(sources, x)


def _copying_rule(function: Any) -> Rule:
    """To learn where a function takes each value from, run it on the places' numbers."""

    def copying_rule(x: Array, *arguments: Any, **options: Any) -> Parts:
        sources = function(_numbered(x), *arguments, **options)
        return function(x, *arguments, **options), _copied_back(sources, x)

    copying_rule.__name__, vars(copying_rule)["only_copies"] = function.__name__, True
    return copying_rule


def _copying(*functions: Any) -> None:
    RULES.update({function: _copying_rule(function) for function in functions})


_copying(np.repeat, np.tile, np.roll, np.flip, np.moveaxis, np.take, np.take_along_axis)
_copying(np.tril, np.triu, np.diag, np.diagonal, sliding_window_view)
_copying(np.flipud, np.fliplr, np.rot90)
