from __future__ import annotations

import io
import struct
from typing import Any

import numpy as np

from ch_examples.workbook._tasks._shared import Array, numbers
from ch_examples.workbook.tasks import Rng, Task, close
from common.functions import relu, sigmoid, softmax
from dataset._loader import loader


def _scores(rng: Rng, size: int) -> dict[str, Any]:
    x = numbers(rng, min(size, 3), 2 + size // 3)
    if size == 4:  # rows so far apart that one shift for all of them does not do
        x += np.array([[1000], [0], [-1000]])
        x[1, 0] -= 1000 * rng.integers(2)  # and sometimes scores far apart within a row
    return {"x": x}


def _idx_file(rng: Rng, size: int) -> dict[str, Any]:
    shape = rng.integers(1, 5, min(size, 3)) if size < 4 else [rng.integers(257, 300)]
    values = rng.integers(0, 256, shape, np.uint8)
    return {
        "content": struct.pack(f">HBB{len(shape)}I", 0, 8, len(shape), *shape) + values.tobytes()
    }


def _network(rng: Rng, size: int) -> dict[str, Any]:
    sizes, weights = [size, 2, size, 2], {}
    for n in (1, 2, 3):
        weights[f"W{n}"] = numbers(rng, sizes[n - 1], sizes[n]) / 2
        weights[f"b{n}"] = numbers(rng, sizes[n]) / 2
    return {"weights": weights, "x": numbers(rng, size, size)}


def _last_scores(weights: dict[str, Array], x: Array) -> Array:
    for n in (1, 2):
        x = relu(x @ weights[f"W{n}"] + weights[f"b{n}"])
    return x @ weights["W3"] + weights["b3"]


TASKS = [
    Task(
        "sigmoid",
        lambda rng, size: {"x": numbers(rng, size, size)},
        sigmoid,
        slips={"The exponent is -x, not x.": lambda a: close(a.got, 1 - a.want)},
    ),
    Task("relu", lambda rng, size: {"x": numbers(rng, size, size)}, relu),
    Task(
        "softmax",
        _scores,
        softmax,
        slips={
            "exp overflowed, or gave only zeros. First subtract each row's largest score.": (
                lambda a: np.abs(a.x).max() > 500 and not np.isfinite(a.got).all()
            ),
            "Your sum runs over the wrong axis. Each row must add up to 1: use axis=-1.": (
                lambda a: close(np.sum(a.got, axis=0), np.ones(a.x.shape[1]))
            ),
            "Your sum runs over the whole batch. Each row must add up to 1: use axis=-1.": (
                lambda a: close(np.sum(a.got), 1)
            ),
            "Did the rows' sums or maxima lose an axis? Pass keepdims=True.": lambda a: (
                len(a.x) > 1
            ),
        },
    ),
    Task(
        "one_hot",
        lambda rng, size: {"labels": rng.integers(size + 1, size=size), "class_count": size + 1},
        lambda labels, class_count: np.eye(class_count)[labels],
    ),
    Task(
        "parse_idx",
        _idx_file,
        lambda content: loader.parse_idx(io.BufferedReader(io.BytesIO(content))),
        slips={"Pixels are unsigned. Use np.uint8.": lambda a: np.min(a.got) < 0},
    ),
    Task(
        "predict",
        _network,
        lambda weights, x: softmax(_last_scores(weights, x)),
        slips={
            "The softmax at the end is missing.": lambda a: close(
                a.got, _last_scores(a.weights, a.x)
            ),
            "The last layer has no ReLU.": (
                lambda a: close(a.got, softmax(relu(_last_scores(a.weights, a.x))))
            ),
        },
    ),
]
