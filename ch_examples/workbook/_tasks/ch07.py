from __future__ import annotations

from typing import Any

import numpy as np

from ch_examples.workbook._tasks._shared import Array, layer_task, numbers
from ch_examples.workbook.tasks import Attempt, Rng, Task, close
from common import plain
from common.util import col2im, im2col


def _windows(rng: Rng, size: int) -> dict[str, Any]:
    """From one window over a 2x2 image, up to strides, padding and sides that differ."""
    shape = [(1, 1, 2, 2), (1, 1, 2, 3), (2, 2, 3, 3), (2, 2, 4, 5)][size - 1]
    stride, pad = (int(rng.integers(1, 3)), int(rng.integers(3))) if size > 2 else (1, 0)
    x = rng.integers(1, 10, shape).astype(float)
    return {"x": x, "FH": 2, "FW": max(size - 1, 2), "stride": stride, "pad": pad}


def _columns(rng: Rng, size: int) -> dict[str, Any]:
    x, *window = (values := _windows(rng, size)).values()
    col = rng.integers(1, 10, im2col(x, *window).shape).astype(float)
    return {"col": col, "shape": values.pop("x").shape, **values}


def _overwrites_overlaps(a: Attempt) -> bool:
    counts = col2im(np.ones_like(a.col), a.shape, a.FH, a.FW, a.stride, a.pad)
    return counts.max() > 1 and close(a.got[counts == 1], a.want[counts == 1])


def _convolution(rng: Rng, size: int) -> dict[str, Any]:
    x, FH, FW, stride, pad = _windows(rng, size).values()
    W = numbers(rng, min(size, 3), x.shape[1], FH, FW)
    return {"W": W, "b": numbers(rng, len(W)), "stride": stride, "pad": pad, "x": x}


def _pooling(rng: Rng, size: int) -> dict[str, Any]:
    shape = [(1, 1, 2, 2), (1, 1, 2, 4), (2, 2, 4, 4), (2, 2, 5, 6)][size - 1]
    side, stride = (3, int(rng.integers(1, 4))) if size == 4 else (2, 2)
    x = rng.integers(-2, 2, shape).astype(float)  # with many ties, as in a blank background
    return {"pool_h": side, "pool_w": 2, "stride": stride, "x": x}


def _to_every_tied_maximum(a: Attempt, is_shared: bool) -> Array:
    window = (a.pool_h, a.pool_w, a.stride)
    rows = im2col(a.x, *window).reshape(-1, a.pool_h * a.pool_w)
    tied = rows == rows.max(axis=1, keepdims=True)
    shares = tied / tied.sum(axis=1, keepdims=True) if is_shared else tied
    return col2im(shares * a.dout.transpose(0, 2, 3, 1).reshape(-1, 1), a.x.shape, *window)


TASKS = [
    Task(
        "im2col",
        _windows,
        lambda x, FH, FW, stride, pad: im2col(x, FH, FW, stride, pad),
        slips={
            "Right values in the wrong order: it is (N, OH, OW) down, and (C, FH, FW) across.": (
                lambda a: close(np.sort(a.got, None), np.sort(a.want, None))
            )
        },
    ),
    Task(
        "col2im",
        _columns,
        lambda col, shape, FH, FW, stride, pad: col2im(col, shape, FH, FW, stride, pad),
        slips={
            "Where windows overlap, their values must add up. Use `+=`, and not `=`.": (
                _overwrites_overlaps
            )
        },
    ),
    layer_task(
        "Convolution",
        plain.Convolution,
        _convolution,
        {
            "The product comes as (N, OH, OW, FN). Reshape to that first, and then transpose.": (
                lambda a: (
                    not close(a.got["out"], a.want["out"])
                    and close(np.sort(a.got["out"], None), np.sort(a.want["out"], None))
                )
            ),
            "Transpose dout to (N, OH, OW, FN) before you reshape it.": (
                lambda a: len(a.W) > 1 and close(a.got["out"], a.want["out"])
            ),
        },
    ),
    layer_task(
        "Pooling",
        plain.Pooling,
        _pooling,
        {
            "You send a gradient to every tied maximum. Only the first gets it: use argmax.": (
                lambda a: (
                    close(a.got["out"], a.want["out"])
                    and any(close(a.got["dx"], _to_every_tied_maximum(a, s)) for s in (False, True))
                )
            )
        },
    ),
]
