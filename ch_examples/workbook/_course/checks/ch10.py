from __future__ import annotations

import itertools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ch_examples.workbook._course.checks._shared import (
    Array,
    formula_task,
    like,
    numbers,
    require_finite,
)
from ch_examples.workbook._language import Text
from ch_examples.workbook.tasks import Attempt, Rng, Slips, Task, close
from common.functions import sigmoid
from common.optimizer import clip_grads
from common.sequence_layers import LSTM, RNN


def _weights(rng: Rng, size: int, parts: int) -> dict[str, Any]:
    D, H = min(size, 3), min(size, 2)
    shapes = {"Wx": (D, parts * H), "Wh": (H, parts * H), "b": (parts * H,)}
    return {name: numbers(rng, *shape) / 2 for name, shape in shapes.items()}


def _step(rng: Rng, size: int, states: str, parts: int) -> dict[str, Any]:
    N, weights = min(size, 2), _weights(rng, size, parts)
    before = {name: numbers(rng, N, len(weights["Wh"])) / 2 for name in states}
    return {"x": numbers(rng, N, len(weights["Wx"])) / 2, **before, **weights}


def _sequences(rng: Rng, size: int, parts: int) -> dict[str, Any]:
    weights = _weights(rng, size, parts)
    return {"x": numbers(rng, min(size, 2), size, len(weights["Wx"])) / 2, **weights}


def _last_state(kind: Any, x: Array, Wx: Array, Wh: Array, b: Array) -> Array:
    layer = kind(len(Wx), len(Wh), last_only=True, rng=0)
    layer.Wx, layer.Wh, layer.b = Wx, Wh, b
    return layer.forward(x)


def _padded_sequences(rng: Rng, size: int) -> dict[str, Any]:
    values = _sequences(rng, size, 1)
    x = values.pop("x")
    return {"x": x, "lengths": rng.integers(1, size + 1, len(x)), **values}


def _each_by_itself(x: Array, lengths: Array, **weights: Array) -> Array:
    return np.array([_last_state(RNN, row[None, :n], **weights)[0] for row, n in zip(x, lengths)])


def _lstm_step(x: Array, h: Array, c: Array, Wx: Array, Wh: Array, b: Array) -> tuple[Array, Array]:
    i, f, g, o = np.split(x @ Wx + h @ Wh + b, 4, axis=1)
    new_c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
    return sigmoid(o) * np.tanh(new_c), new_c


def _gradients(rng: Rng, size: int) -> dict[str, Any]:
    grads = {"W": numbers(rng, *[(1,), (2,), (2,), (3, 2)][size - 1])}
    grads |= {"b": numbers(rng, 2)} if size > 2 else {}
    return {"grads": grads, "max_norm": int(rng.integers(1, 5))}


def _clipped(grads: dict[str, Array], max_norm: float) -> dict[str, Array]:
    clip_grads(grads, max_norm)
    return grads


def _scaled_to(grads: dict[str, Array], norm: float) -> dict[str, Array]:
    factor = norm / np.linalg.norm(np.concatenate(list(grads.values()), axis=None))
    return {key: factor * grad for key, grad in grads.items()}


def _check_zero_gradient(answer: Any, rng: Rng) -> None:
    hint = Text("Divide by the norm only if it is above the limit.", "只有范数超过上限时才除以它。")
    require_finite(answer({"W": np.zeros(1)}, 1)["W"], hint, grads={"W": np.zeros(1)})


def _loop_slips(kind: Any) -> Slips:
    def over(steps: Callable[[Array], Any]) -> Callable[..., Array]:
        return lambda x, Wx, Wh, b: _last_state(kind, x[:, steps(x)], Wx, Wh, b)

    return {
        Text(
            "Only the last step counts. Give each step the state that the step before returned.",
            "只有最后一步起了作用。每一步都要接着上一步返回的状态算。",
        ): like(over(lambda x: [-1])),
        Text(
            "len(x) is the number of samples. The number of steps is x.shape[1].",
            "len(x) 是样本的个数，步数是 x.shape[1]。",
        ): like(over(lambda x: range(len(x)))),
    }


def _lstm_in_another_order(a: Attempt) -> bool:
    def step(order: tuple[int, ...]) -> tuple[Array, Array]:
        columns = np.arange(len(a.b)).reshape(4, -1)[list(order)].ravel()
        return _lstm_step(a.x, a.h, a.c, a.Wx[:, columns], a.Wh[:, columns], a.b[columns])

    return any(close(a.got, step(order)) for order in itertools.permutations(range(4)))


TASKS = [
    formula_task(
        "rnn_step",
        lambda rng, size: _step(rng, size, "h", 1),
        lambda x, h, Wx, Wh, b: np.tanh(x @ Wx + h @ Wh + b),
        {Text("The tanh is missing.", "漏了 tanh。"): lambda a: close(np.tanh(a.got), a.want)},
    ),
    formula_task(
        "run_rnn",
        lambda rng, size: _sequences(rng, size, 1),
        lambda **values: _last_state(RNN, **values),
        _loop_slips(RNN),
    ),
    Task(
        "clip_gradients",
        _gradients,
        _clipped,
        slips={
            Text("A gradient within the limit stays as it is.", "没有超过上限的梯度应保持不变。"): (
                lambda a: close(a.got, _scaled_to(a.grads, a.max_norm))
            ),
            Text(
                "Take one norm of all the gradients together, and one factor for all.",
                "要对所有梯度求一个总的范数，并乘以同一个系数。",
            ): like(
                lambda grads, max_norm: {k: _clipped({k: g}, max_norm)[k] for k, g in grads.items()}
            ),
        },
        also=_check_zero_gradient,
    ),
    formula_task(
        "lstm_step",
        lambda rng, size: _step(rng, size, "hc", 4),
        _lstm_step,
        {
            Text("Return h first, and then c.", "先返回 h，再返回 c。"): (
                lambda a: close(a.got[::-1], a.want)
            ),
            Text("The order is i, f, g, o.", "顺序应为 i、f、g、o。"): _lstm_in_another_order,
            Text(
                "The cell is right. h is the sigmoid of o, times the tanh of the new cell.",
                "记忆单元算对了。h 等于 o 的 sigmoid 乘以新记忆单元的 tanh。",
            ): lambda a: close(a.got[1], a.want[1]),
        },
    ),
    formula_task(
        "run_lstm",
        lambda rng, size: _sequences(rng, size, 4),
        lambda **values: _last_state(LSTM, **values),
        {
            Text("Return only h.", "只返回 h。"): lambda a: close(a.got[0], a.want),
            **_loop_slips(LSTM),
        },
    ),
    replace(
        formula_task(
            "run_padded",
            _padded_sequences,
            _each_by_itself,
            {
                Text(
                    "The padding changes the state too. A finished sequence must keep its own.",
                    "填充的部分也改变了状态。已经结束的序列应当保持原来的状态。",
                ): like(lambda x, Wx, Wh, b: _last_state(RNN, x, Wx, Wh, b)),
                Text(
                    "Steps count from 0, so step t is real only if t < length.",
                    "步从 0 数起，所以只有 t < length 时，第 t 步才是真实的。",
                ): lambda a: close(
                    a.got, _each_by_itself(a.x, a.lengths + 1, Wx=a.Wx, Wh=a.Wh, b=a.b)
                ),
            },
        ),
        edition=3,
        hints=[
            Text(
                "Compute every sample's new state. Then choose, for each, the new or the old.",
                "先为所有样本算出新状态，再为每个样本在新旧状态之间做选择。",
            ),
            Text(
                "A gate of exactly 1 or 0 can choose. `t < lengths` is such a gate, of shape (N,).",
                "取值恰为 1 或 0 的门就能做选择。`t < lengths` 正是这样的门，形状为 (N,)。",
            ),
            Text(
                "Make it (N, 1). Add gate times the new state to (1 - gate) times the old.",
                "把它变成 (N, 1)，再把“门乘以新状态”与“(1 - 门) 乘以旧状态”相加。",
            ),
        ],
    ),
]
