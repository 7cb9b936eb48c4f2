"""Affine's matrix products."""

from __future__ import annotations

import math

import numpy as np

from common._core.arrays import Array
from common._kernels.layout import equal_parts
from common._kernels.parallel import blas_is_within_thread_count, can_share, for_each
from common._kernels.thread_count import thread_count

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
    b = np.asarray(b)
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
