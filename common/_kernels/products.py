"""Matrix products, cut up as suits the threads and NumPy's matrix library, BLAS."""

from __future__ import annotations

import functools
import math

import numpy as np

from common._arrays.types import Array
from common._kernels.layout import equal_parts
from common._kernels.parallel import (
    blas_may_choose,
    can_share,
    for_each,
    keep_memory,
    small_product_limit,
)
from common._kernels.thread_count import thread_count

_SHARED_PRODUCT = 2**24  # multiplications; fewer are not worth a second thread


def flatten(x: Array) -> Array:
    """(N, ...) to (N, size). Images that lie with the batch last stay so, which is far quicker."""
    if x.ndim == 2:
        return x
    size = math.prod(x.shape[1:])
    if x.ndim == 4 and isinstance(x, np.ndarray) and x.strides[0] < x.strides[1]:
        return x.transpose(1, 2, 3, 0).reshape(size, len(x)).T
    return x.reshape(len(x), size)


def matmul(a: Array, b: Array, batch: Array | None = None) -> Array:
    """a @ b for two matrices. `batch` is the layer's flattened input, which shows what is around.

    Among convolutions, where the batch lies last, the product uses the same threads as they do.
    Elsewhere it uses those of BLAS, which start faster.
    """
    keep_memory()
    is_among_images = type(batch) is np.ndarray and batch.flags.fnc
    if batch is not None and not is_among_images and blas_may_choose():
        return a @ b
    if not (isinstance(a, np.ndarray) and isinstance(b, np.ndarray)):
        return a @ b  # tensors, for a second derivative
    rows, columns, size = len(a), b.shape[1], a.size * b.shape[1]
    if batch is not None and is_among_images and (rows, columns) == batch.shape:
        return matmul(b.T, a.T).T  # the input's gradient should lie as the input does
    if not can_share(size):
        return a @ b
    out = np.empty((rows, columns), np.result_type(a, b))
    parts = equal_parts(max(rows, columns), thread_count() if size > _SHARED_PRODUCT else 1)
    if rows >= columns:
        for_each(lambda part: np.matmul(a[part], b, out=out[part]), parts, size)
    else:
        for_each(lambda part: np.matmul(a, b[:, part], out=out[:, part]), parts, size)
    return out


def times_columns(filters: Array, columns: Array, out: Array | None = None) -> Array:
    """filters @ columns, for columns of shape (..., K, length)."""
    *stack, _, length = columns.shape
    out = np.empty((*stack, filters.shape[-2], length), columns.dtype) if out is None else out
    count = _piece_count(length, math.prod(filters.shape[-2:]), shortest=64)
    np.matmul(filters[..., None, :, :], _pieces(columns, count), out=_pieces(out, count))
    return out


def summed_products(a: Array, b: Array) -> Array:
    """a @ b.T for each of the (rows, ..., K, length) in a and in b, summed over the rows."""
    count = _piece_count(a.shape[-1], a.shape[-2] * b.shape[-2], shortest=256)
    return (_pieces(a, count) @ _pieces(b, count).swapaxes(-1, -2)).sum(axis=(0, -3))


def _pieces(a: Array, count: int) -> Array:
    """A view: (..., K, length) as (..., count, K, length / count)."""
    return a.reshape(*a.shape[:-1], count, a.shape[-1] // count).swapaxes(-2, -3)


@functools.lru_cache
def _piece_count(length: int, multiplications_per_column: int, shortest: int) -> int:
    """The fewest equal pieces that each make a small product, or 1 if they would be too short."""
    fewest = math.ceil(length * multiplications_per_column / (small_product_limit() or math.inf))
    return next((n for n in range(max(fewest, 1), length // shortest + 1) if length % n == 0), 1)
