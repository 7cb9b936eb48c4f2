from __future__ import annotations

from typing import Any

import numpy as np

from ch_examples.workbook._tasks._shared import (
    Array,
    layer_task,
    numbers,
    one_hot_rows,
    require_finite,
    require_right_gradients,
)
from ch_examples.workbook.tasks import Rng, Task, close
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


def _check_loss_gradients(kind: Any, rng: Rng) -> None:
    require_right_gradients(kind(), **_loss_inputs(rng, 3))
    x, t = np.array([[0.0, 1000.0], [-1000.0, -2000.0]]), np.eye(2)
    hint = "Subtract each row's largest score first, and add 1e-7 inside the logarithm."
    require_finite(kind().forward(x.copy(), t.copy()), hint, x=x, t=t)


TASKS = [
    Task(
        "MulNode",
        _node_inputs,
        lambda x, y, dout: {"out": x * y, "dx": dout * y, "dy": dout * x},
        _run_node,
        {
            "Each input's gradient uses the other input.": lambda a: close(
                a.got["dx"], a.want["dy"]
            ),
            "Multiply by dout, as the chain rule says.": lambda a: close(a.got["dx"], a.y),
        },
    ),
    Task(
        "AddNode",
        _node_inputs,
        lambda x, y, dout: {"out": x + y, "dx": dout, "dy": dout},
        _run_node,
    ),
    layer_task(
        "Relu",
        Relu,
        lambda rng, size: {"x": numbers(rng, size, size)},
        {
            "The gradient stops where x was negative, whatever the sign of dout.": (
                lambda a: close(a.got["out"], a.want["out"])
            )
        },
    ),
    layer_task(
        "Sigmoid",
        Sigmoid,
        lambda rng, size: {"x": numbers(rng, size, size)},
        {
            "The slope is y (1 - y), with the output y and not the input x.": (
                lambda a: close(a.got["dx"], a.dout * a.x * (1 - a.x))
            ),
            "Multiply by dout, as the chain rule says.": (
                lambda a: close(a.got["dx"], a.want["dx"] / a.dout)
            ),
        },
    ),
    layer_task(
        "Affine",
        Affine,
        lambda rng, n: {"W": numbers(rng, n, 2), "b": numbers(rng, 2), "x": numbers(rng, n, n)},
        {
            "Sum over the batch, and do not average: the loss has divided already.": lambda a: (
                len(a.x) > 1 and any(close(a.got[k], a.want[k] / len(a.x)) for k in ("dW", "db"))
            ),
            "db must have the shape of b, (outputs,), and not (1, outputs). Leave out keepdims.": (
                lambda a: np.shape(a.got["db"]) == (1, 2) and close(a.got["db"][0], a.want["db"])
            ),
            "db is dout summed over the batch: axis=0.": lambda a: np.shape(a.got["db"]) != (2,),
        },
    ),
    Task(
        "SoftmaxWithLoss",
        _loss_inputs,
        _expected_loss,
        _run_loss,
        {
            "exp overflowed. First subtract each row's largest score.": (
                lambda a: not np.isfinite(a.got["loss"])
            ),
            "Divide by the batch size, in forward and in backward.": lambda a: (
                len(a.x) > 1 and any(close(a.got[k], a.want[k] * len(a.x)) for k in ("loss", "dx"))
            ),
            "The gradient is y - t, not t - y.": lambda a: close(a.got["dx"], -a.want["dx"]),
        },
        _check_loss_gradients,
    ),
]
