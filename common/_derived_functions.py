"""NumPy functions that need no gradient rule: those made of others, and those with no slope."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

# ------------------------------------------- Products -------------------------------------------


def _dot(a: Any, b: Any) -> Any:
    if 0 in (np.ndim(a), np.ndim(b)):
        return np.multiply(a, b)
    return np.matmul(a, b) if np.ndim(b) <= 2 else _tensordot(a, b, axes=(-1, -2))


def _tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    """With the summed axes last in a and first in b, it is a product of two matrices."""
    if isinstance(axes, (int, np.integer)):
        axes = (range(-axes, 0), range(axes))
    in_a, in_b = ([int(n) % np.ndim(x) for n in np.ravel(ns)] for x, ns in zip((a, b), axes))
    a = np.transpose(a, [*(n for n in range(np.ndim(a)) if n not in in_a), *in_a])
    b = np.transpose(b, [*in_b, *(n for n in range(np.ndim(b)) if n not in in_b)])
    rows, summed = a.shape[: a.ndim - len(in_a)], a.shape[a.ndim - len(in_a) :]
    if summed != b.shape[: len(in_b)]:
        raise ValueError(
            f"tensordot sums over axes of lengths {summed} and {b.shape[: len(in_b)]}."
        )
    product = a.reshape(-1, math.prod(summed)) @ b.reshape(math.prod(summed), -1)
    return product.reshape((*rows, *b.shape[len(in_b) :]))


def log_abs_det(a: Any) -> Any:
    """The part of np.linalg.slogdet that has a slope. A rule can have only one result."""
    if isinstance(a, np.ndarray):
        return np.linalg.slogdet(a)[1]
    return a.__array_function__(log_abs_det, (), [a], {})


class _SignAndLog(NamedTuple):
    sign: Any
    logabsdet: Any


# ------------------------------------------ Reductions ------------------------------------------


def _var(x: Any, axis: Any = None, *, ddof: int = 0, keepdims: bool = False) -> Any:
    squares = np.sum((x - x.mean(axis, keepdims=True)) ** 2, axis, keepdims=keepdims)
    return squares / max(x.size // squares.size - ddof, 0) if squares.size else squares


def _std(x: Any, axis: Any = None, *, ddof: int = 0, keepdims: bool = False) -> Any:
    return _root(_var(x, axis, ddof=ddof, keepdims=keepdims), 2)


def _root(x: Any, n: float) -> Any:
    """Its slope at 0 is infinite, and would make every gradient NaN. As torch does, take 0."""
    is_zero = x == 0
    return (x + is_zero) ** x.dtype.type(1 / n) * ~is_zero


def _prod(x: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    """Half times half, until one is left. With no division, every slope is right at a 0 too."""
    axes = range(x.ndim) if axis is None else np.ravel(axis).tolist()
    for one in axes:
        if x.shape[one] == 0:
            x = x.sum(one, keepdims=True) + 1
        while (half := x.shape[one] // 2) > 0:
            first, second, odd_one = np.split(x, [half, 2 * half], one)
            x = np.concatenate([first * second, odd_one], one)
    return x if keepdims else x.squeeze(tuple(axes))


def _cumprod(x: Any, axis: int | None = None) -> Any:
    """Each place takes in the product before it: of 1 value, then of 2, then of 4, and so on."""
    if axis is None:
        x, axis = x.ravel(), 0
    reach = 1
    while reach < x.shape[axis]:
        done, rest = np.split(x, [reach], axis)
        x = np.concatenate([done, rest * _cut(x, slice(-reach), axis)], axis)
        reach *= 2
    return x


def _min(x: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return -np.max(-x, axis, keepdims=keepdims)


def _norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    axes = tuple(range(x.ndim)) if axis is None else tuple(np.ravel(axis).tolist())
    if ord is None or (ord == "fro" and len(axes) == 2):
        ord = 2
    elif len(axes) == 2 and ord in (1, -1, np.inf, -np.inf):  # of the columns' or the rows' sums
        x = np.sum(abs(x), axes[0] if abs(ord) == 1 else axes[1], keepdims=True)
        ord = math.copysign(np.inf, ord)
    elif len(axes) != 1 or isinstance(ord, str):
        raise TypeError(
            f"norm has no gradient rule for ord={ord!r} over {len(axes)} axes. For the length of "
            "each row, pass axis=-1. For that of all the values, leave out ord."
        )
    if ord == 0:
        return np.sum(x != 0, axes, x.dtype, keepdims=keepdims)
    if abs(ord) == np.inf:
        return (np.max if ord > 0 else np.min)(abs(x), axes, keepdims=keepdims)
    return _root(np.sum(x**2 if ord == 2 else abs(x) ** ord, axes, keepdims=keepdims), ord)


def _average(x: Any, axis: Any = None, weights: Any = None, *, keepdims: bool = False) -> Any:
    if weights is None:
        return np.mean(x, axis, keepdims=keepdims)
    if np.shape(weights) != np.shape(x):
        axes = [] if axis is None else [int(n) % np.ndim(x) for n in np.ravel(axis)]
        if np.shape(weights) != tuple(np.shape(x)[n] for n in axes):
            raise ValueError("average needs a weight for each value, or for each along the axes.")
        weights = np.transpose(weights, np.argsort(axes))
        weights = np.expand_dims(weights, [n for n in range(np.ndim(x)) if n not in axes])
    if isinstance(weights, (list, np.ndarray)):
        weights = np.asarray(weights, x.dtype)
    weights = np.broadcast_to(weights, np.shape(x))
    return np.sum(x * weights, axis, keepdims=keepdims) / np.sum(weights, axis, keepdims=keepdims)


def _trace(x: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Any:
    return np.diagonal(x, offset, axis1, axis2).sum(axis=-1)


# ------------------------------------- Cutting and joining -------------------------------------


def _cut(x: Any, part: slice, axis: int) -> Any:
    return x[(*[slice(None)] * (axis % x.ndim), part)]


def _split(splitter: Any, x: Any, indices_or_sections: Any, axis: int = 0) -> list[Any]:
    parts = splitter(np.arange(x.shape[axis]), indices_or_sections)
    return [
        _cut(x, slice(part[0], part[-1] + 1) if part.size else slice(0), axis) for part in parts
    ]


def _diff(x: Any, n: int = 1, axis: int = -1) -> Any:
    for _ in range(n):
        x = _cut(x, slice(1, None), axis) - _cut(x, slice(-1), axis)
    return x


def _sort(x: Any, axis: int | None = -1, kind: Any = "stable") -> Any:
    if axis is None:
        x, axis = x.ravel(), 0
    return np.take_along_axis(x, np.argsort(x, axis, kind), axis)


def _hstack(arrays: Any) -> Any:
    return np.concatenate([np.atleast_1d(a) for a in arrays], axis=int(np.ndim(arrays[0]) > 1))


def _column_stack(arrays: Any) -> Any:
    return np.concatenate([a if np.ndim(a) > 1 else np.reshape(a, (-1, 1)) for a in arrays], 1)


def _reshaped_by(function: Any) -> Callable[..., Any]:
    """For a function that only adds or drops axes of length 1."""
    return lambda x, *axis, **named: x.reshape(function(_blank(x), *axis, **named).shape)


def _at_least(function: Any, *arrays: Any) -> Any:
    return _reshaped_by(function)(*arrays) if len(arrays) == 1 else tuple(map(function, arrays))


def _full_like(x: Any, fill_value: Any, *more: Any, **options: Any) -> Any:
    ones = np.ones_like(x, *more, **options)
    return (ones * fill_value).astype(ones.dtype)


def _blank(x: Any) -> Any:
    """An array of x's shape and type that takes no memory."""
    return np.broadcast_to(np.zeros((), x.dtype), x.shape)


DERIVED: dict[Any, Callable[..., Any]] = {
    np.dot: _dot,
    np.tensordot: _tensordot,
    np.outer: lambda a, b: np.ravel(a)[:, None] * np.ravel(b),
    np.hypot: lambda a, b: _root(np.square(a) + np.square(b), 2),
    np.linalg.slogdet: lambda a: _SignAndLog(np.linalg.slogdet(a.data)[0], log_abs_det(a)),
    np.prod: _prod,
    np.cumprod: _cumprod,
    np.var: _var,
    np.std: _std,
    np.min: _min,
    np.amin: _min,
    np.linalg.norm: _norm,
    np.average: _average,
    np.trace: _trace,
    np.split: functools.partial(_split, np.split),
    np.array_split: functools.partial(_split, np.array_split),
    np.diff: _diff,
    np.sort: _sort,
    np.append: lambda x, values, axis=None: np.concatenate([x, values], axis),
    np.column_stack: _column_stack,
    np.hstack: _hstack,
    np.vstack: lambda arrays: np.concatenate([np.atleast_2d(array) for array in arrays]),
    np.ravel: lambda x: x.reshape(-1),
    np.squeeze: _reshaped_by(np.squeeze),
    np.expand_dims: _reshaped_by(np.expand_dims),
    np.atleast_1d: functools.partial(_at_least, np.atleast_1d),
    np.atleast_2d: functools.partial(_at_least, np.atleast_2d),
    np.copy: lambda x: np.positive(x),
    np.full_like: _full_like,
}

# A small nudge to the input does not change these, so they give plain results.
STEPLIKE = {
    *(np.greater, np.greater_equal, np.less, np.less_equal, np.equal, np.not_equal),
    *(np.sign, np.floor, np.ceil, np.round, np.around, np.rint, np.trunc, np.floor_divide),
    *(np.isnan, np.isinf, np.isfinite, np.isclose, np.allclose, np.array_equal),
    *(np.any, np.all, np.logical_and, np.logical_or, np.logical_not, np.logical_xor),
    *(np.argmax, np.argmin, np.argsort, np.nonzero, np.argwhere, np.count_nonzero),
    *(np.shape, np.ndim, np.size, np.zeros_like, np.ones_like, np.empty_like),
}


def _astype(x: Any, dtype: Any, copy: bool = True) -> Any:
    return np.positive(x, dtype=dtype) if np.dtype(dtype).kind == "f" else x.data.astype(dtype)


def _axes_given(axes: tuple[Any, ...]) -> Any:
    """To x.transpose(): nothing, None, a sequence, or the axes one by one."""
    return None if not axes or axes[0] is None else np.ravel(axes).tolist()


METHODS: dict[str, Callable[..., Any]] = {
    "reshape": lambda x, *shape, **options: np.reshape(
        x, shape[0] if len(shape) == 1 else shape, **options
    ),
    "transpose": lambda x, *axes: np.transpose(x, _axes_given(axes)),
    "clip": lambda x, min=None, max=None, **options: np.clip(x, min, max, **options),
    "flatten": np.ravel,
    "astype": _astype,
}
for _name in (
    *(
        "sum",
        "mean",
        "max",
        "min",
        "prod",
        "var",
        "std",
        "cumsum",
        "cumprod",
        "trace",
        "dot",
        "round",
    ),
    *("argmax", "argmin", "argsort", "any", "all", "nonzero"),
    *("swapaxes", "ravel", "squeeze", "repeat", "take", "diagonal", "copy"),
):
    METHODS[_name] = getattr(np, _name)
