"""Convolution and its two gradients, by rows of the result.

With few channels, the windows are copied into a matrix, as im2col does. With many, that copy
would cost as much as the product. Then each column j of the filters is multiplied with the image's
rows as they lie, and the FW products are added, each shifted by its j.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from common._core.arrays import Array, float_type
from common._kernels.layout import (
    Overlaps,
    Window,
    as_images,
    as_rows,
    column_overlaps,
    equal_parts,
    pad_rows,
)
from common._kernels.parallel import for_each
from common._kernels.thread_count import thread_count

_FEW_CHANNELS = 3


def convolve(x: Array, W: Array, b: Array, window: Window) -> Array:
    """Images (N, C, H, W) and filters (FN, C, FH, FW) to (N, FN, OH, OW)."""
    dtype = float_type(x, W, b)
    rows, (FN, C, FH, FW) = as_rows(x, dtype), W.shape
    H, _, width, N = rows.shape
    OH, OW = window.output_size(H, width)
    out = np.empty((OH, FN, OW, N), dtype)
    bias = np.broadcast_to(np.asarray(b, dtype).ravel(), FN)

    if C <= _FEW_CHANNELS:
        # Each filter row has one more weight, for the columns' ones. The first row's is the bias.
        filters = np.zeros((FN, FH, C * FW + 1), dtype)
        filters[:, :, :-1] = W.transpose(0, 2, 1, 3).reshape(FN, FH, C * FW)
        filters[:, 0, -1] = bias
        padded, products = pad_rows(rows, window.pad, 0), out.reshape(OH, FN, OW * N)

        def fill_band(band: slice) -> None:
            columns = _as_columns(padded, window, band, OW)
            np.matmul(filters.reshape(FN, -1), columns, out=products[band])

        for_each(fill_band, equal_parts(OH, thread_count()), out.nbytes)
        return as_images(out)

    filters = np.ascontiguousarray(W.transpose(3, 0, 2, 1), dtype)  # (FW, FN, FH, C)
    overlaps = column_overlaps(window, width)

    def fill_row(o: int) -> None:
        filter_rows, image_rows = _rows_under(o, window, H)
        products = _matrix(filters[:, :, filter_rows]) @ _matrix(rows[image_rows])
        _add_shifted(out[o], bias[:, None, None], products.reshape(FW, FN, width, N), overlaps)

    for_each(fill_row, range(OH), out.nbytes * max(C // 8, 1))
    return as_images(out)


def convolve_backward_filters(x: Array, dout: Array, window: Window) -> tuple[Array, Array]:
    """The gradients of the filters, (FN, C, FH, FW), and of the bias, (FN,)."""
    dtype = float_type(x, dout)
    rows, douts = as_rows(x, dtype), as_rows(dout, dtype)
    (H, C, width, N), (OH, FN, OW, _) = rows.shape, douts.shape
    FH, FW, size = window.height, window.width, douts.nbytes * max(C // 8, 1)

    if C <= _FEW_CHANNELS:
        padded = pad_rows(rows, window.pad, 0)

        def shares_of_band(band: slice) -> Array:
            columns = _as_columns(padded, window, band, OW)
            return douts.reshape(OH, FN, OW * N)[band] @ columns.transpose(0, 2, 1)

        shares = np.concatenate(for_each(shares_of_band, equal_parts(OH, thread_count()), size))
        total = shares.sum(axis=0).reshape(FN, FH, C * FW + 1)
        dW = total[:, :, :-1].reshape(FN, FH, C, FW).transpose(0, 2, 1, 3)
        return dW.copy(), total[:, 0, -1].copy()

    overlaps, ones = column_overlaps(window, width), np.ones(OW * N, dtype)

    def share_of_row(o: int) -> tuple[Array, Array]:
        shifted = np.zeros((FW, FN, width, N), dtype)
        for j, outputs, pixels in overlaps:
            shifted[j, :, pixels] = douts[o, :, outputs]
        image_rows = _rows_under(o, window, H)[1]
        db_share = douts[o].reshape(FN, OW * N) @ ones  # a product is quicker than sum()
        return _matrix(shifted) @ _matrix(rows[image_rows]).T, db_share

    dW, db = np.zeros((FW, FN, FH, C), dtype), np.zeros(FN, dtype)
    for o, (dW_share, db_share) in enumerate(for_each(share_of_row, range(OH), size)):
        under = dW[:, :, _rows_under(o, window, H)[0]]
        under += dW_share.reshape(under.shape)
        db += db_share
    return dW.transpose(1, 3, 2, 0).copy(), db


def convolve_backward_input(dout: Array, W: Array, window: Window, shape: tuple[int, ...]) -> Array:
    """The gradient of the images, whose shape is (N, C, H, W)."""
    dtype = float_type(dout, W)
    douts, (N, C, H, width) = as_rows(dout, dtype), shape
    (OH, FN, OW, _), (FH, FW, stride, pad) = douts.shape, window
    size = douts.nbytes * max(C // 8, 1)

    if C <= _FEW_CHANNELS:
        filters = W.transpose(3, 2, 1, 0).reshape(FW * FH * C, FN).astype(dtype)

        def spread_row(o: int) -> Array:
            products = (filters @ douts[o].reshape(FN, OW * N)).reshape(FW, FH, C, OW, N)
            under = np.zeros((FH, C, width, N), dtype)
            for j, outputs, pixels in column_overlaps(window, width):
                under[:, :, pixels] += products[j, :, :, outputs]
            return under

        dx = np.zeros((H, C, width, N), dtype)
        for o, under in enumerate(for_each(spread_row, range(OH), size)):
            filter_rows, image_rows = _rows_under(o, window, H)
            dx[image_rows] += under[filter_rows]
        return as_images(dx)

    # (FW, C, FH, FN), upside down: a later output row has a pixel under an earlier filter row.
    filters = np.ascontiguousarray(W[:, :, ::-1].transpose(3, 1, 2, 0), dtype)
    overlaps = [(j, pixels, outputs) for j, outputs, pixels in column_overlaps(window, width)]
    dx = np.empty((H, C, width, N), dtype)

    def collect_row(h: int) -> None:
        over = range(max((h + pad - FH) // stride + 1, 0), min((h + pad) // stride + 1, OH))
        first = FH - 1 - (h + pad - over.start * stride)
        weights = filters[:, :, first::stride][:, :, : len(over)]
        products = _matrix(weights) @ _matrix(douts[over.start : over.stop])
        _add_shifted(dx[h], 0, products.reshape(FW, C, OW, N), overlaps)

    for_each(collect_row, range(H), size)
    return as_images(dx)


def _add_shifted(row: Array, start: Any, products: Array, overlaps: Overlaps) -> None:
    # NumPy would first copy every run of values that is shorter than its buffer.
    buffer_size = np.setbufsize(512)
    try:
        row[...] = start
        for j, target, source in overlaps:
            row[:, target] += products[j, :, source]
    finally:
        np.setbufsize(buffer_size)


def _as_columns(padded: Array, window: Window, band: slice, OW: int) -> Array:
    """For each output row of the band, its windows as columns: (rows, FH * (C*FW + 1), OW*N).

    Each image row is copied once for each column of the window, and gets a row of ones for the
    bias. What the output rows get are overlapping views of those copies.
    """
    FH, FW, stride, _ = window
    under = padded[band.start * stride : (band.stop - 1) * stride + FH]
    H, C, _, N = under.shape
    copies = np.empty((H, C * FW + 1, OW, N), under.dtype)
    for j in range(FW):
        copies[:, j:-1:FW] = under[:, :, j : j + OW * stride : stride]  # each channel's j
    copies[:, -1] = 1
    shape = (band.stop - band.start, FH * (C * FW + 1), OW * N)
    to_next_image_row, to_next_copy = copies.strides[:2]  # in bytes
    return as_strided(copies, shape, (stride * to_next_image_row, to_next_copy, copies.itemsize))


def _rows_under(o: int, window: Window, H: int) -> tuple[slice, slice]:
    """For output row o: the filter's rows that are not over padding, and the image's under them."""
    top = o * window.stride - window.pad
    first = max(top, 0)
    end = max(min(top + window.height, H), first)
    return slice(first - top, end - top), slice(first, end)


def _matrix(block: Array) -> Array:
    """(A, B, C, D) as (A*B, C*D)."""
    A, B, C, D = block.shape
    return block.reshape(A * B, C * D)
