from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from ch_examples.workbook._course.checks._shared import (
    CHAIN_RULE,
    Array,
    layer_task,
    like,
    numbers,
    one_hot_rows,
    require_finite,
)
from ch_examples.workbook._course.checks._training import TRAINING_TASKS
from ch_examples.workbook._language import Text, say
from ch_examples.workbook.tasks import Mistake, Rng, Task, close
from common.functions import softmax
from common.layers import Affine, Relu, Sigmoid


def _node_inputs(rng: Rng, size: int) -> dict[str, Any]:
    return dict(zip(("x", "y", "dout"), numbers(rng, 3).tolist()))


def _run_node(kind: Any, x: float, y: float, dout: float) -> dict[str, Any]:
    node = kind()
    out = node.forward(x, y)
    dx, dy = node.backward(dout)
    return {"out": out, "dx": dx, "dy": dy}


def _loss_inputs(rng: Rng, size: int) -> dict[str, Any]:
    shift = 1000 * (size == 4)  # so that exp overflows, unless the largest is subtracted
    return {"x": numbers(rng, size, 3) / 2 + shift, "t": one_hot_rows(rng, size, 3)}


def _run_loss(kind: Any, x: Array, t: Array) -> dict[str, Any]:
    layer = kind()
    return {"loss": layer.forward(x, t), "dx": layer.backward(1)}


def _expected_loss(x: Array, t: Array) -> dict[str, Any]:
    y = softmax(x)
    return {"loss": -np.sum(t * np.log(y)) / len(x), "dx": (y - t) / len(x)}


def _check_loss(kind: Any, rng: Rng) -> None:
    layer = kind()
    for inputs in (_loss_inputs(rng, 3), _loss_inputs(rng, 2)):
        if not close(_run_loss(lambda: layer, **inputs), _expected_loss(**inputs)):
            raise Mistake(
                say("A second batch gets a wrong result.", "第二个批量的结果不对。"),
                say("keep nothing from an earlier call.", "不要保留上一次调用留下的值。"),
            )
    x, t = np.array([[0.0, 1000.0], [-1000.0, -2000.0]]), np.eye(2)
    hint = Text(
        "Subtract each row's largest score first, and add 1e-7 inside the logarithm.",
        "请先减去每一行的最大得分，并在对数里加上 1e-7。",
    )
    require_finite(kind().forward(x.copy(), t.copy()), hint, x=x, t=t)


class _Tanh:
    def forward(self, x: Array) -> Array:
        self.x = x
        return np.tanh(x)

    def backward(self, dout: Array) -> Array:
        return dout / np.cosh(self.x) ** 2


TASKS = [
    Task(
        "MulNode",
        _node_inputs,
        lambda x, y, dout: {"out": x * y, "dx": dout * y, "dy": dout * x},
        _run_node,
        {
            Text(
                "Each input's gradient uses the other input.", "每个输入的梯度用的是另一个输入。"
            ): lambda a: close([a.got["dy"], a.got["dx"]], [a.want["dx"], a.want["dy"]]),
            CHAIN_RULE: lambda a: close(a.got["dx"], a.y),
        },
    ),
    Task(
        "AddNode",
        _node_inputs,
        lambda x, y, dout: {"out": x + y, "dx": dout, "dy": dout},
        _run_node,
    ),
    Task(
        "branch",
        lambda rng, size: dict(zip("xy", numbers(rng, 2).tolist())),
        lambda x, y: (x * y + x, y + 1, x),
        slips={
            Text(
                "x is used twice. Add the gradients that come back along both paths.",
                "x 被用了两次，要把两条路径传回的梯度相加。",
            ): like(lambda x, y: (x * y + x, y, x), lambda x, y: (x * y + x, 1, x)),
        },
        edition=2,
    ),
    layer_task(
        "Relu",
        Relu,
        lambda rng, size: {"x": numbers(rng, size, size)},
        slips={
            Text(
                "The gradient stops where x was negative, whatever the sign of dout.",
                "x 为负的地方梯度被挡住，与 dout 的符号无关。",
            ): like(
                lambda dout: {"dx": dout * (dout > 0)},
                lambda dout: {"dx": dout},
                lambda x, dout: {"dx": dout * (x < 0)},
            ),
            CHAIN_RULE: like(lambda x: {"dx": x > 0}),
        },
    ),
    layer_task(
        "Sigmoid",
        Sigmoid,
        lambda rng, size: {"x": numbers(rng, size, size)},
        slips={
            Text(
                "The slope is y (1 - y), with the output y and not the input x.",
                "导数是 y (1 - y)，用的是输出 y，而不是输入 x。",
            ): (lambda a: close(a.got["dx"], a.dout * a.x * (1 - a.x))),
            CHAIN_RULE: (lambda a: close(a.got["dx"], a.want["dx"] / a.dout)),
        },
    ),
    replace(
        layer_task(
            "Tanh",
            _Tanh,
            lambda rng, size: {"x": numbers(rng, size, size)},
            slips={
                CHAIN_RULE: like(lambda x: {"dx": 1 - np.tanh(x) ** 2}),
                Text(
                    "That is the sigmoid's slope. tanh has another.",
                    "这是 sigmoid 的导数，tanh 的导数与它不同。",
                ): like(lambda x, dout: {"dx": dout * np.tanh(x) * (1 - np.tanh(x))}),
                Text(
                    "Right form, but with the output y and not the input x.",
                    "形式对了，但要用输出 y，而不是输入 x。",
                ): like(lambda x, dout: {"dx": dout * (1 - x**2)}),
            },
        ),
        edition=3,
        hints=[
            Text(
                "Call the numerator u and the denominator v. What is the slope of each?",
                "把分子记为 u，分母记为 v。它们各自的导数是什么？",
            ),
            Text(
                "Each is the other's slope. And the slope of u / v is (u' v - u v') / v².",
                "它们互为对方的导数。而 u / v 的导数是 (u' v - u v') / v²。",
            ),
            Text(
                "That makes (v² - u²) / v². Split it in two, and write it with y = u / v alone.",
                "于是得到 (v² - u²) / v²。把它拆成两项，再只用 y = u / v 来表示。",
            ),
        ],
    ),
    layer_task(
        "Affine",
        Affine,
        lambda rng, n: {"W": numbers(rng, n, 2), "b": numbers(rng, 2), "x": numbers(rng, n, n)},
        slips={
            Text(
                "Sum over the batch, and do not average: the loss has divided already.",
                "对批量求和，不要取平均：损失那里已经除过了。",
            ): lambda a: (
                len(a.x) > 1 and any(close(a.got[k], a.want[k] / len(a.x)) for k in ("dW", "db"))
            ),
            Text(
                "db must have the shape of b, (outputs,), and not (1, outputs). Leave out "
                "keepdims.",
                "db 的形状应与 b 相同，是 (输出数,) 而不是 (1, 输出数)。请去掉 keepdims。",
            ): (lambda a: np.shape(a.got["db"]) == (1, 2) and close(a.got["db"][0], a.want["db"])),
            Text(
                "db is dout summed over the batch: axis=0.", "db 是 dout 对批量求和的结果：axis=0。"
            ): lambda a: any(
                close(a.got["db"], db) for db in (a.dout, a.dout.sum(), a.dout.sum(axis=1))
            ),
        },
    ),
    Task(
        "SoftmaxWithLoss",
        _loss_inputs,
        _expected_loss,
        _run_loss,
        {
            Text(
                "exp overflowed. First subtract each row's largest score.",
                "exp 溢出了。请先减去每一行的最大得分。",
            ): lambda a: a.x.max() > 500 and not np.isfinite(a.got["loss"]),
            Text(
                "What you add inside the logarithm is too large. Add 1e-7.",
                "对数里加的数太大了，请加 1e-7。",
            ): lambda a: any(
                close(a.got["loss"], -np.sum(a.t * np.log(softmax(a.x) + 10.0**-n)) / len(a.x))
                for n in (1, 2, 3, 4)
            ),
            Text(
                "Divide by the batch size, in forward and in backward.",
                "forward 和 backward 中都要除以批量大小。",
            ): lambda a: (
                len(a.x) > 1 and any(close(a.got[k], a.want[k] * len(a.x)) for k in ("loss", "dx"))
            ),
            Text("The gradient is y - t, not t - y.", "梯度是 y - t，不是 t - y。"): lambda a: (
                close(a.got["dx"], -a.want["dx"])
            ),
        },
        _check_loss,
    ),
    *TRAINING_TASKS,
]
