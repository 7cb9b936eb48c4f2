"""Chapter 9's second half: from the reader's own engine to `grad` and `AutoLayer`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from ch_examples.workbook._course.checks._shared import Array, like, numbers, returned
from ch_examples.workbook._judge.hints import NOTHING_CAME_BACK
from ch_examples.workbook._language import Text, say
from ch_examples.workbook.tasks import Mistake, Rng, Task, close
from common.autograd import AutoLayer, grad
from common.functions import sigmoid, softmax, softmax_loss
from common.optimizer import SGD


def auto_layer_from(kind: Any, *arguments: Any) -> Any:
    layer = kind(*arguments)
    if not isinstance(layer, AutoLayer):
        raise Mistake(say("The class must inherit from AutoLayer.", "这个类必须继承 AutoLayer。"))
    if not hasattr(layer, "formula"):
        raise Mistake(
            say("It has no method `formula`.", "它没有 `formula` 方法。"),
            say("Name your method formula, and not forward.", "方法名应是 formula，不是 forward。"),
        )
    return layer


@dataclass
class _Bowl:
    """A function with one lowest point, which is no parabola."""

    a: float

    def __call__(self, x: Any) -> Any:
        return x**4 + self.a * x**2

    def slope(self, x: float) -> float:
        return 4 * x**3 + 2 * self.a * x

    def curvature(self, x: float) -> float:
        return 12 * x**2 + 2 * self.a

    def __repr__(self) -> str:
        return f"lambda x: x**4 + {self.a} * x**2"


def _gate_inputs(rng: Rng, size: int) -> dict[str, Any]:
    W, U = numbers(rng, 2, size, min(size + 1, 3)) / 2
    return {"W": W, "U": U, "x": numbers(rng, min(size, 2), size)}


def _check_gate_learns(kind: Any, rng: Rng) -> None:
    W, U, x = _gate_inputs(rng, 3).values()
    layer = auto_layer_from(kind, W.copy(), U.copy())
    if len(layer.params) != 2:
        raise Mistake(
            say(
                f"It should learn 2 arrays, but it learns {len(layer.params)}.",
                f"它应当学习 2 个数组，实际却是 {len(layer.params)} 个。",
            ),
            say(
                "List the names of both attributes in param_names.",
                "请把两个属性的名字都列入 param_names。",
            ),
        )
    got = grad(lambda layer: np.sum(layer(x)))(layer).values()
    for want in grad(lambda pair: np.sum(x @ pair[0] * sigmoid(x @ pair[1])))([W, U]):
        if not any(close(gradient, want) for gradient in got):
            raise Mistake(
                say("The result is right, but not a gradient.", "结果正确，梯度却不对。"),
                say(
                    "Taking .data cuts the graph. Compute with the weights themselves.",
                    "取 .data 会切断计算图，请直接用权重本身来计算。",
                ),
            )


def _weights_and_batch(rng: Rng, size: int) -> dict[str, Any]:
    W, x = numbers(rng, 2, 3) / 2 + [0.001, 0.002, 0.004], numbers(rng, size, 2) / 2 + [0.01, 0]
    return {"W": W, "x": x, "t": np.eye(3)[rng.integers(3, size=size)]}


class _Linear(AutoLayer):
    def __init__(self, W: Array) -> None:
        self.W = W.copy()

    def formula(self, x: Array) -> Array:
        return x @ self.W


def _run_step(answer: Any, W: Array, x: Array, t: Array) -> dict[str, Any]:
    model = _Linear(W)
    return {"loss": answer(model, SGD(0.5), x, t), "W": model.W}


def _stepped(W: Array, x: Array, t: Array) -> Array:
    return W - 0.5 * x.T @ (softmax(x @ W) - t) / len(x)


LIBRARY_TASKS = [
    Task(
        "newton_step",
        lambda rng, size: {"f": _Bowl(size + 1), "x": float(numbers(rng))},
        lambda f, x: x - f.slope(x) / f.curvature(x),
        slips={
            Text("That goes uphill. Subtract the step.", "这是在往上走，应当减去这一步。"): like(
                lambda f, x: x + f.slope(x) / f.curvature(x)
            ),
            Text(
                "That looks for a zero of f. We want a zero of its slope, so both need one more "
                "grad.",
                "这样找的是 f 的零点。我们要找的是导数的零点，所以分子和分母都要再求一次 grad。",
            ): like(lambda f, x: x - f(x) / f.slope(x)),
        },
        edition=4,
    ),
    Task(
        "Gated",
        _gate_inputs,
        lambda W, U, x: x @ W * sigmoid(x @ U),
        lambda kind, W, U, x: returned(auto_layer_from(kind, W, U).formula(x)),
        {
            Text("W gives the values, and U the gate.", "W 给出数值，U 给出门。"): like(
                lambda W, U, x: x @ U * sigmoid(x @ W)
            )
        },
        _check_gate_learns,
        edition=4,
    ),
    Task(
        "autograd_step",
        _weights_and_batch,
        lambda W, x, t: {"loss": softmax_loss(x @ W, t), "W": _stepped(W, x, t)},
        _run_step,
        {
            Text(
                "The weights did not move. Call optimizer.update(model.params, grads).",
                "权重没有变化。请调用 optimizer.update(model.params, grads)。",
            ): like(lambda W: {"W": W}),
            Text("Return the loss from before the update.", "请返回更新之前的损失。"): like(
                lambda W, x, t: {"loss": softmax_loss(x @ _stepped(W, x, t), t)}
            ),
            Text(
                "softmax_loss takes the scores, and takes their softmax itself.",
                "softmax_loss 接收的是得分，softmax 由它自己来做。",
            ): like(lambda W, x, t: {"loss": softmax_loss(softmax(x @ W), t)}),
        },
        error_slips={
            Text(
                "The optimizer takes the dict model.params, and not the model.",
                "优化器接收的是字典 model.params，而不是模型本身。",
            ): like(lambda W: SGD().update(cast(Any, _Linear(W)), {"W1": W})),
            Text(
                "value_and_grad gives the loss first, and then the gradients.",
                "value_and_grad 先给出损失，再给出梯度。",
            ): like(lambda W: SGD().update(_Linear(W).params, W.sum())),
            NOTHING_CAME_BACK: like(lambda W: grad(lambda model: None)(_Linear(W))),
            Text(
                "No gradient reaches the model. Call it inside the function that you give to "
                "value_and_grad.",
                "梯度传不到模型。请在传给 value_and_grad 的那个函数内部调用模型。",
            ): like(lambda W: grad(lambda model: 1.0)(_Linear(W))),
        },
        edition=4,
    ),
]
