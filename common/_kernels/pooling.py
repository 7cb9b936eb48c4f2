"""Max pooling and its gradient, a band at a time. Places count in row order."""

from __future__ import annotations

import numpy as np

from common._core.arrays import Array, float_type
from common._kernels.layout import BAND_BYTES, Window, as_images, as_rows, equal_parts, pad_rows
from common._kernels.parallel import for_each
from common._kernels.thread_count import thread_count


def max_pool(x: Array, window: Window) -> tuple[Array, Array]:
    """Each window's maximum, and the first place in the window that has it: (N, C, OH, OW)."""
    N, C, H, W = x.shape
    OH, OW = window.output_size(H, W)
    rows = pad_rows(as_rows(x, float_type(x)), window.pad, -np.inf)  # the padding never wins
    first, *others = _at_each_place(rows, window, OH, OW)
    out = np.empty((OH, C, OW, N), rows.dtype)
    arg_max = np.empty(out.shape, np.min_scalar_type(len(others)))

    def pool(band: slice) -> None:
        best = first[band].copy()
        winner = np.zeros(best.shape, arg_max.dtype)
        for place, values in enumerate(others, 1):
            value = values[band].copy()  # contiguous, since it is read twice
            np.maximum(winner, (value > best).view(np.uint8) * winner.dtype.type(place), out=winner)
            np.maximum(best, value, out=best)
        out[band], arg_max[band] = best, winner

    for_each(pool, _row_bands(out), rows.nbytes)
    return as_images(out), as_images(arg_max)


def send_to_max(dout: Array, arg_max: Array, window: Window, shape: tuple[int, ...]) -> Array:
    """Add each window's gradient onto the pixel that won it. `shape` is the input's."""
    (N, C, H, W), (FH, FW, stride, pad) = shape, window
    douts, winners = dout.transpose(2, 1, 3, 0), as_rows(arg_max, arg_max.dtype)
    OH, OW = dout.shape[2:]
    padded_shape = (H + 2 * pad, C, W + 2 * pad, N)

    if FH == FW == stride and (H + 2 * pad, W + 2 * pad) == (OH * stride, OW * stride):
        # The windows tile the image, so each pixel is written once, and all places at a time.
        dx = np.empty(padded_shape, float_type(dout))
        by_place = dx.reshape(OH, FH, C, OW, FW, N).transpose(1, 4, 0, 2, 3, 5)
        places = np.arange(FH * FW, dtype=winners.dtype).reshape(FH, FW, 1, 1, 1, 1)

        def send(band: slice) -> None:
            has_won = winners[band] == places
            by_place[:, :, band] = np.ascontiguousarray(douts[band]) * has_won

        bands = _row_bands(douts)
    else:
        dx = np.zeros(padded_shape, float_type(dout))

        def send(band: slice) -> None:
            for place, pixels in enumerate(_at_each_place(dx, window, OH, OW)):
                pixels[:, band] += douts[:, band] * (winners[:, band] == place)

        bands = equal_parts(C, douts.nbytes // BAND_BYTES)  # of channels, since rows may overlap

    for_each(send, bands, dx.nbytes)
    return as_images(dx[pad : pad + H, :, pad : pad + W])


def _row_bands(rows: Array) -> list[slice]:
    return equal_parts(len(rows), max(rows.nbytes // BAND_BYTES, thread_count()))


def _at_each_place(rows: Array, window: Window, OH: int, OW: int) -> list[Array]:
    """For each place, a view of its value in every window: (OH, C, OW, N)."""
    step = window.stride
    return [
        rows[i : i + OH * step : step, :, j : j + OW * step : step]
        for i in range(window.height)
        for j in range(window.width)
    ]
