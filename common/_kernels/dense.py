"""Matrix products and elementwise work. Each gives what NumPy's function of that name gives."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from common._arrays import Array
from common._kernels.layout import equal_parts
from common._kernels.parallel import blas_is_within_thread_count, can_share, for_each
from common._kernels.thread_count import thread_count

_SMALL_BYTES = 700_000  # NumPy alone is faster below this
_FORMULA_BYTES = 200_000  # a band of each array in a formula, and its temporaries, fit the cache
_SMALL_PRODUCT = 2**18  # multiplications; BLAS starts no threads below this
_SHARED_PRODUCT = 2**24


def flatten(x: Array) -> Array:
    """(N, ...) to (N, size). Images that lie with the batch last stay so, which is far quicker."""
    size = math.prod(x.shape[1:])
    if x.ndim == 4 and x.strides[0] < x.strides[1]:
        return x.transpose(1, 2, 3, 0).reshape(size, len(x)).T
    return x.reshape(len(x), size)


def matmul(a: Array, b: Array, batch: Array | None = None) -> Array:
    """a @ b for two matrices. `batch` is the layer's flattened input, which shows what is around.

    Among convolutions, where the batch lies last, the product uses the same threads as they do.
    Elsewhere it uses those of BLAS, which start faster.
    """
    (rows, inner), columns = a.shape, b.shape[1]
    size = rows * inner * columns
    is_among_images = batch is not None and np.isfortran(batch)
    if batch is not None and is_among_images and (rows, columns) == batch.shape:
        return matmul(b.T, a.T).T  # the input's gradient should lie as the input does
    if size <= _SMALL_PRODUCT or not can_share():
        return a @ b
    if batch is not None and not is_among_images and blas_is_within_thread_count():
        return a @ b

    # Each thread gets one part of the longest of the three axes.
    longest = max(rows, inner, columns)
    parts = equal_parts(longest, thread_count() if size > _SHARED_PRODUCT else 1)
    if longest == inner:
        first, *others = for_each(lambda part: a[:, part] @ b[part], parts, size)
        return sum(others, first)
    out = np.empty((rows, columns), np.result_type(a, b))
    if longest == rows:
        for_each(lambda part: np.matmul(a[part], b, out=out[part]), parts, size)
    else:
        for_each(lambda part: np.matmul(a, b[:, part], out=out[:, part]), parts, size)
    return out


def less_equal(x: Array, limit: int) -> Array:
    if not _is_large(x):
        return np.less_equal(x, limit)
    out = np.empty_like(x, bool)
    _in_parts(lambda out, x: np.less_equal(x, limit, out=out), out, x)
    return out


def maximum(x: Array, lowest: int) -> Array:
    if not _is_large(x) or x.dtype.kind != "f":
        return np.maximum(x, np.asarray(lowest, np.asarray(x).dtype))
    out = np.empty_like(x)
    _in_parts(lambda out, x: x.clip(lowest, np.inf, out=out), out, x)  # clip is the faster
    return out


def multiply(x: Array, y: Array) -> Array:
    if not _is_large(x) or np.shape(y) != x.shape:
        return np.multiply(x, y)
    out = np.empty_like(y, np.result_type(x, y))
    _in_parts(lambda out, x, y: np.multiply(x, y, out=out), out, x, y)
    return out


def update_in_place(formula: Callable[..., object], *arrays: Any) -> None:
    """formula(*arrays), for a formula that changes arrays of one shape, element by element."""
    first = arrays[0]
    if first.nbytes > 2 * _FORMULA_BYTES and all(np.shape(a) == first.shape for a in arrays):
        _in_parts(formula, *arrays, count=first.nbytes // _FORMULA_BYTES)
    else:
        formula(*arrays)


def _in_parts(formula: Callable[..., object], *arrays: Array, count: int | None = None) -> None:
    """By default in one part for each thread, since a single pass gains nothing from the cache."""
    as_in_memory = np.argsort(arrays[0].strides, kind="stable")[::-1]
    views = [array.transpose(as_in_memory) for array in arrays]
    parts = equal_parts(len(views[0]), count or thread_count())
    for_each(lambda part: formula(*(view[part] for view in views)), parts, arrays[-1].size * 2)


def _is_large(x: object) -> bool:
    return isinstance(x, np.ndarray) and x.nbytes > _SMALL_BYTES
