"""Convolution and its two gradients, one row of the result at a time.

With few channels, a row's windows are copied into a matrix, as im2col does. With many, that copy
would cost as much as the product. Then each column j of the filters is multiplied with the image's
rows as they lie, and the FW products are added, each shifted by its j.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from common._arrays import Array, float_type
from common._kernels.layout import Overlaps, Window, as_images, as_rows, column_overlaps, pad_rows
from common._kernels.parallel import for_each

_FEW_CHANNELS = 3


def convolve(x: Array, W: Array, b: Array, window: Window) -> Array:
    """Images (N, C, H, W) and filters (FN, C, FH, FW) to (N, FN, OH, OW)."""
    dtype = float_type(x, W, b)
    rows, (FN, C, _, FW) = as_rows(x, dtype), W.shape
    H, _, width, N = rows.shape
    OH, OW = window.output_size(H, width)
    out = np.empty((OH, FN, OW, N), dtype)
    bias = np.broadcast_to(np.asarray(b, dtype).reshape(-1, 1), (FN, 1))

    if C <= _FEW_CHANNELS:
        windows = _windows(rows, window)
        filters = np.concatenate([W.reshape(FN, -1), bias], axis=1).astype(dtype)

        def fill_row(o: int) -> None:
            np.matmul(filters, _as_columns(windows[o]), out=out[o].reshape(FN, OW * N))
    else:
        filters = np.ascontiguousarray(W.transpose(3, 0, 2, 1), dtype)  # (FW, FN, FH, C)
        overlaps = column_overlaps(window, width)

        def fill_row(o: int) -> None:
            filter_rows, image_rows = _rows_under(o, window, H)
            products = _matrix(filters[:, :, filter_rows]) @ _matrix(rows[image_rows])
            _add_shifted(out[o], bias[:, :, None], products.reshape(FW, FN, width, N), overlaps)

    for_each(fill_row, range(OH), out.nbytes * max(C // 8, 1))
    return as_images(out)


def convolve_backward_filters(x: Array, dout: Array, window: Window) -> tuple[Array, Array]:
    """The gradients of the filters, (FN, C, FH, FW), and of the bias, (FN,)."""
    dtype = float_type(x, dout)
    rows, douts = as_rows(x, dtype), as_rows(dout, dtype)
    (H, C, width, N), (OH, FN, OW, _) = rows.shape, douts.shape
    FH, FW, size = window.height, window.width, douts.nbytes * max(C // 8, 1)

    if C <= _FEW_CHANNELS:
        windows = _windows(rows, window)
        shares = for_each(
            lambda o: douts[o].reshape(FN, OW * N) @ _as_columns(windows[o]).T, range(OH), size
        )
        total = np.sum(shares, axis=0)  # (FN, C*FH*FW + 1)
        return total[:, :-1].reshape(FN, C, FH, FW).copy(), total[:, -1].copy()

    overlaps = column_overlaps(window, width)

    def share_of_row(o: int) -> tuple[Array, Array]:
        shifted = np.zeros((FW, FN, width, N), dtype)
        for j, outputs, pixels in overlaps:
            shifted[j, :, pixels] = douts[o, :, outputs]
        image_rows = _rows_under(o, window, H)[1]
        return _matrix(shifted) @ _matrix(rows[image_rows]).T, np.einsum("fwn->f", douts[o])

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
    row[...] = start
    for j, target, source in overlaps:
        row[:, target] += products[j, :, source]


def _windows(rows: Array, window: Window) -> Array:
    """A view of every window: (OH, C, FH, FW, OW, N)."""
    padded = pad_rows(rows, window.pad, 0)
    views = sliding_window_view(padded, (window.height, 1, window.width, 1))
    return views[:: window.stride, :, :: window.stride, :, :, 0, :, 0].transpose(0, 1, 4, 5, 2, 3)


def _as_columns(windows: Array) -> Array:
    """One row's windows as columns, each ending in a 1 for the bias: (C*FH*FW + 1, OW*N)."""
    C, FH, FW, OW, N = windows.shape
    columns = np.empty((C * FH * FW + 1, OW * N), windows.dtype)
    columns[:-1].reshape(windows.shape)[...] = windows
    columns[-1] = 1
    return columns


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
