from __future__ import annotations

import io
import struct
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ch_examples.workbook._course.checks._shared import Array, like, numbers
from ch_examples.workbook._language import Text
from ch_examples.workbook.tasks import Attempt, Rng, Task, close
from common.functions import log_softmax, relu, sigmoid, softmax
from dataset._loader import loader


def _scores(rng: Rng, size: int) -> dict[str, Any]:
    x = numbers(rng, min(size, 3), 2 + size // 3)
    if size == 4:  # rows so far apart that one shift for all of them does not do
        x += np.array([[1000], [0], [-1000]])
        x[1, 0] -= 1000 * rng.integers(2)  # and sometimes scores far apart within a row
    return {"x": x}


def _softmax_with(
    top: Callable[[Array], Any], total: Callable[[Array], Any]
) -> Callable[[Array], Array]:
    return lambda x: np.exp(x - top(x)) / total(np.exp(x - top(x)))


def _softmax_like(tops: list[Any], totals: list[Any]) -> Callable[[Attempt], bool]:
    """Softmax that subtracts one of these, and divides by one of those."""
    return like(*(_softmax_with(top, total) for top in tops for total in totals))


_ROW_MAX, _ROW_SUM = (partial(f, axis=-1, keepdims=True) for f in (np.max, np.sum))
_FLAT_MAX, _FLAT_SUM = (partial(f, axis=-1) for f in (np.max, np.sum))
_ANY_TOP = [_ROW_MAX, np.zeros_like, np.max, partial(np.max, axis=0)]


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
        lambda rng, size: {"x": numbers(rng, size, 2)},  # an older NumPy lets math.exp take one
        sigmoid,
        slips={
            Text("The exponent is -x, not x.", "指数是 -x，不是 x。"): lambda a: close(
                a.got, 1 - a.want
            ),
            Text(
                "Division comes before addition. Put the whole denominator in brackets.",
                "除法先于加法，请把整个分母放进括号里。",
            ): like(lambda x: 1 + np.exp(-x)),
        },
    ),
    Task(
        "relu",
        lambda rng, size: {"x": numbers(rng, size, size)},
        relu,
        error_slips={
            Text(
                "np.max searches one array. To compare each value with 0, use np.maximum.",
                "np.max 是在一个数组里找最大值。要让每个值与 0 比较，请用 np.maximum。",
            ): like(lambda x: np.max(x, 0), lambda x: np.max(0, x)),
            Text(
                "Python's max and `if` take one value at a time. For an array, use np.maximum.",
                "Python 的 max 和 `if` 一次只能处理一个值，对数组请用 np.maximum。",
            ): lambda a: (
                "truth value" in str(a.error) or (a.x.size == 1 and close(a.got, a.want.item()))
            ),
        },
    ),
    Task(
        "softmax",
        _scores,
        softmax,
        slips={
            Text(
                "exp overflowed, or gave only zeros. First subtract each row's largest score.",
                "exp 溢出了，或者全都变成了零。请先减去每一行的最大得分。",
            ): lambda a: np.abs(a.x).max() > 500 and not np.isfinite(a.got).all(),
            Text(
                "Your sum runs over the wrong axis. Each row must add up to 1: use axis=-1.",
                "求和的轴不对。每一行之和应为 1，请用 axis=-1。",
            ): _softmax_like(_ANY_TOP, [partial(np.sum, axis=0)]),
            Text(
                "Your sum runs over the whole batch. Each row must add up to 1: use axis=-1.",
                "你对整个批量求了和。每一行之和应为 1，请用 axis=-1。",
            ): _softmax_like(_ANY_TOP, [np.sum]),
            Text(
                "Take the exp of the scores before you divide.", "相除之前，要先对得分取指数。"
            ): like(
                lambda x: x / _ROW_SUM(x), lambda x: (x - _ROW_MAX(x)) / _ROW_SUM(x - _ROW_MAX(x))
            ),
        },
        error_slips={
            Text(
                "The rows' sums or maxima lost an axis. Pass keepdims=True.",
                "每行的和或最大值少了一个轴，请加上 keepdims=True。",
            ): lambda a: (
                _softmax_like([_FLAT_MAX], [_ROW_SUM, _FLAT_SUM])(a)
                or _softmax_like(_ANY_TOP, [_FLAT_SUM])(a)
            ),
        },
    ),
    Task(
        "log_softmax",
        _scores,
        log_softmax,
        slips={
            Text(
                "A tiny probability was rounded before its logarithm. Never compute the softmax.",
                "很小的概率在取对数之前就被舍入了。请不要先把概率算出来。",
            ): like(lambda x: np.log(softmax(x)), lambda x: np.log(softmax(x) + 1e-7)),
        },
        edition=3,
        hints=[
            Text(
                "Softmax is a quotient. What is the logarithm of a quotient?",
                "softmax 是一个商。商的对数等于什么？",
            ),
            Text(
                "log(a / b) is log(a) - log(b), and the logarithm undoes the exp in a.",
                "log(a / b) 等于 log(a) - log(b)，而对数正好抵消 a 中的指数。",
            ),
            Text(
                "Subtract each row's largest score, and then the log of the sum of the powers.",
                "先减去每行的最大得分；再从结果中减去它各项指数之和的对数。",
            ),
        ],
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
        slips={
            Text(
                "Pixels are unsigned. Use np.uint8.", "像素是无符号数，请用 np.uint8。"
            ): lambda a: close(a.got, a.want.view(np.int8))
        },
    ),
    Task(
        "predict",
        _network,
        lambda weights, x: softmax(_last_scores(weights, x)),
        slips={
            Text("The softmax at the end is missing.", "最后漏了 softmax。"): lambda a: close(
                a.got, _last_scores(a.weights, a.x)
            ),
            Text("The last layer has no ReLU.", "最后一层不加 ReLU。"): (
                lambda a: close(a.got, softmax(relu(_last_scores(a.weights, a.x))))
            ),
        },
    ),
]
