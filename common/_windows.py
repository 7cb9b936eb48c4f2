"""The fast forms of im2col, col2im and the sliding maximum, for Convolution and Pooling.

Callers see (N, C, H, W), but in memory the images lie as "rows": (H, C, W, N). With the batch
last, every copy moves long runs of values. With H first, the FH rows under a filter are one
block, so the windows of neighbouring output rows can share their memory: gathering copies each
pixel FW times, where im2col copies it FH * FW times.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from common._arrays import Array, bands
from common.util import conv_output_size


def as_rows(images: Array, dtype: np.dtype[Any]) -> Array:
    """(N, C, H, W) to contiguous (H, C, W, N). Free when a layer of ours made the images."""
    return np.ascontiguousarray(images.transpose(2, 1, 3, 0), dtype)


def as_images(rows: Array) -> Array:
    """(H, C, W, N) seen as (N, C, H, W)."""
    return rows.transpose(3, 1, 0, 2)


def _stacked(rows: Array, count: int, stride: int) -> Array:
    """(R, A, B) seen as overlapping stacks of `count` rows: (places, count * A, B)."""
    R, A, B = rows.shape
    shape = ((R - count) // stride + 1, count * A, B)
    strides = tuple(step * rows.itemsize for step in (stride * A * B, B, 1))
    return as_strided(rows, shape, strides, writeable=False)


class Windows:
    """The FH x FW windows over images of one shape. It keeps its buffers from call to call."""

    def __init__(
        self, shape: tuple[int, ...], FH: int, FW: int, stride: int, pad: int, dtype: np.dtype[Any]
    ) -> None:
        self.layout = (shape, FH, FW, stride, pad, dtype)
        N, C, H, W = shape
        self.OH = conv_output_size(H, FH, stride, pad)
        self.OW = conv_output_size(W, FW, stride, pad)
        self._lines = np.zeros((H + 2 * pad, FW * C + 1, self.OW * N), dtype)  # the padding stays 0
        self._lines[:, -1] = 1

        # For filter column j: the output columns at which it is over the image, and those pixels.
        self._overlaps = []
        for j in range(FW):
            inside = [o for o in range(self.OW) if 0 <= o * stride + j - pad < W]
            if inside:
                first, last = (o * stride + j - pad for o in (inside[0], inside[-1]))
                outputs = slice(inside[0], inside[-1] + 1)
                self._overlaps.append((j, outputs, slice(first, last + 1, stride)))

    def gather(self, images: Array) -> None:
        """Fill `columns` from (N, C, H, W) images."""
        (N, C, H, _), _, FW, _, pad, dtype = self.layout
        rows = as_rows(images, dtype)
        shifted = self._lines[pad : pad + H, :-1].reshape(H, FW, C, self.OW, N)  # a view
        for j, outputs, pixels in self._overlaps:
            shifted[:, j, :, outputs] = rows[:, :, pixels]

    @property
    def columns(self) -> Array:
        """For each output row, a matrix with a window in each column: (OH, FH*(FW*C+1), OW*N).

        A 1 follows each of a window's rows, for the bias to multiply.
        """
        _, FH, _, stride, _, _ = self.layout
        return _stacked(self._lines, FH, stride)

    def scatter(self, filters: Array, dout: Array) -> Array:
        """col2im(filters.T @ dout): (FN, FH*FW*C) and (OH, FN, OW*N) to (N, C, H, W)."""
        (N, C, H, W), _, FW, _, _, dtype = self.layout
        FN, window_size = filters.shape
        by_row = self._rows_by_spreading if window_size <= FN else self._rows_by_collecting
        dx = np.zeros((H, C, W, N), dtype)
        for dx_row, dshifted in zip(dx, by_row(filters, dout)):
            for j, outputs, pixels in self._overlaps:
                dx_row[:, pixels] += dshifted.reshape(FW, C, self.OW, N)[j, :, outputs]
        return as_images(dx)

    # Two ways to the gradient of each input row of `_lines`, which give the same numbers.

    def _rows_by_spreading(self, filters: Array, dout: Array) -> Iterable[Array]:
        """Each output row adds onto the FH rows under it. Best for small windows."""
        _, FH, _, stride, pad, _ = self.layout
        dshifted = np.zeros_like(self._lines[:, :-1])
        for o in range(self.OH):
            under = dshifted[o * stride : o * stride + FH]
            under += (filters.T @ dout[o]).reshape(under.shape)
        return dshifted[pad:]

    def _rows_by_collecting(self, filters: Array, dout: Array) -> Iterable[Array]:
        """Each row is one product with the output rows over it. Best for many channels."""
        (_, C, H, _), FH, FW, stride, pad, _ = self.layout
        filter_rows = filters.reshape(-1, FH, FW * C).transpose(1, 0, 2)  # (FH, FN, FW*C)
        for h in range(pad, pad + H):
            over = range(max((h - FH) // stride + 1, 0), min(h // stride + 1, self.OH))
            weights = filter_rows[[h - o * stride for o in over]].reshape(-1, FW * C)
            yield weights.T @ dout[over.start : over.stop].reshape(-1, dout.shape[2])


class PoolWindows:
    """The pooling windows over images of one shape. A window's places count in row order."""

    def __init__(self, shape: tuple[int, ...], FH: int, FW: int, stride: int, pad: int) -> None:
        self.layout = (shape, FH, FW, stride, pad)
        N, C, H, W = shape
        OH, OW = conv_output_size(H, FH, stride, pad), conv_output_size(W, FW, stride, pad)
        self._padded_shape = (H + 2 * pad, C, W + 2 * pad, N)
        self._places = [
            np.s_[i : i + OH * stride : stride, :, j : j + OW * stride : stride]
            for i, j in np.ndindex(FH, FW)
        ]

    def gather(self, images: Array, dtype: np.dtype[Any]) -> list[Array]:
        """For each place, its value in every window: views of shape (OH, C, OW, N)."""
        rows, pad = as_rows(images, dtype), self.layout[4]
        if pad:  # -inf, so that the padding never wins
            rows = np.pad(rows, [(pad, pad), (0, 0), (pad, pad), (0, 0)], constant_values=-np.inf)
        return [rows[place] for place in self._places]

    def scatter(self, dout: Array, winner: Array) -> Array:
        """Add each window's gradient onto the pixel at its winning place. Gives (N, C, H, W)."""
        (_, _, H, W), FH, FW, stride, pad = self.layout
        padded_H, _, padded_W, _ = self._padded_shape
        tiled = FH == FW == stride and padded_H % stride == padded_W % stride == 0
        dx = (np.empty if tiled else np.zeros)(self._padded_shape, dout.dtype)
        for rows in bands(dout):
            for place, pixels in enumerate(self._places):
                if tiled:  # each pixel is in just one window, so there is nothing to add to
                    np.multiply(dout[rows], winner[rows] == place, out=dx[pixels][rows])
                else:
                    dx[pixels][rows] += dout[rows] * (winner[rows] == place)
        return as_images(dx[pad : pad + H, :, pad : pad + W])
