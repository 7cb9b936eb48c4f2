"""Any convolution, as im2col does it: the windows are copied into the columns of a matrix."""

from __future__ import annotations

import numpy as np

from common._arrays.types import Array
from common._kernels.layout import Window, as_images, bands, pad_rows, sliding, view
from common._kernels.parallel import for_each
from common._kernels.products import summed_products, times_columns


def forward(rows: Array, W: Array, b: Array, window: Window) -> Array:
    (H, C, width, N), (FN, _, FH, FW) = rows.shape, W.shape
    OH, OW = window.output_size(H, width)
    # Each filter row has one more weight, for the columns' ones. The first row's is the bias.
    filters = np.zeros((FN, FH, FW * C + 1), W.dtype)
    filters[:, :, :-1] = W.transpose(0, 2, 3, 1).reshape(FN, FH, FW * C)
    filters[:, 0, -1] = b
    padded, out = pad_rows(rows, window.pad, 0), np.empty((OH, FN, OW * N), W.dtype)

    def fill(band: slice) -> None:
        times_columns(filters.reshape(FN, -1), _as_columns(padded, window, band), out=out[band])

    for_each(fill, bands(OH, out.nbytes + FW * rows.nbytes), out.nbytes * C)
    return out.reshape(OH, FN, OW, N)


def to_filters(rows: Array, douts: Array, window: Window) -> tuple[Array, Array]:
    """dW and db."""
    C, (OH, FN, OW, N), (FH, FW, _, pad) = rows.shape[1], douts.shape, window
    padded, douts = pad_rows(rows, pad, 0), douts.reshape(OH, FN, OW * N)

    def share(band: slice) -> Array:
        return summed_products(_as_columns(padded, window, band), douts[band])

    shares = for_each(share, bands(OH, douts.nbytes + FW * rows.nbytes), douts.nbytes * C)
    total = np.add.reduce(shares).reshape(FH, FW * C + 1, FN)
    return total[:, :-1].reshape(FH, FW, C, FN).transpose(3, 2, 0, 1).copy(), total[0, -1].copy()


def to_images(douts: Array, W: Array, window: Window, H: int, width: int) -> Array:
    """dx, for images of H x width: each window gets back the filters times its douts."""
    C, (OH, FN, OW, N), (FH, FW, _, pad) = W.shape[1], douts.shape, window
    filters, douts = W.transpose(2, 3, 1, 0).reshape(FH * FW * C, FN), douts.reshape(OH, FN, OW * N)
    dx = np.zeros((H + 2 * pad, C, width + 2 * pad, N), W.dtype)
    bands_overlap = window.stride < FH  # then two threads must not add onto the same rows

    def share(band: slice) -> Array:
        dwindows = times_columns(filters, douts[band]).reshape(-1, FH, FW, C, OW, N)
        under = dx[window.rows_under(band)]
        under = np.zeros_like(under) if bands_overlap else under
        pixels = sliding(under, window)
        for i, j in np.ndindex(FH, FW):
            pixels[i, j] += dwindows[:, i, j]
        return under

    parts = bands(OH, douts.nbytes + FW * dx.nbytes)
    for band, under in zip(parts, for_each(share, parts, douts.nbytes * C)):
        if bands_overlap:
            dx[window.rows_under(band)] += under
    return as_images(dx[pad : pad + H, :, pad : pad + width])


def _as_columns(padded: Array, window: Window, band: slice) -> Array:
    """For each output row of the band, its windows as columns: (rows, FH * (FW*C + 1), OW*N).

    Each image row is copied once for each column of the window, and gets a row of ones for the
    bias. What the output rows get are overlapping views of those copies.
    """
    under, (FH, FW, stride, _) = padded[window.rows_under(band)], window
    H, C, W, N = under.shape
    OW = (W - FW) // stride + 1
    copies = np.empty((H, FW * C + 1, OW, N), under.dtype)
    shifted = view(under, (H, FW, C, OW, N), steps=(C * W * N, N, W * N, stride * N, 1))
    copies[:, :-1].reshape(shifted.shape)[...] = shifted
    copies[:, -1] = 1
    shape = (band.stop - band.start, FH * (FW * C + 1), OW * N)
    return view(copies, shape, steps=(stride * copies[0].size, OW * N, 1))
