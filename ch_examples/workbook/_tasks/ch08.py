from __future__ import annotations

from typing import Any

import numpy as np

from ch_examples.workbook._tasks._shared import Array, numbers, require_right_gradients
from ch_examples.workbook.tasks import Mistake, Rng, Task, close
from common.layers import Affine, Dropout, SigmoidWithLoss
from common.network import Sequential
from common.optimizer import Adam


def _block_inputs(rng: Rng, size: int) -> dict[str, Any]:
    W, x, dout = numbers(rng, 3, size, size)
    return {"body": Affine(W, numbers(rng, size)), "x": x, "dout": dout}


def _run_block(kind: Any, body: Affine, x: Array, dout: Array) -> dict[str, Any]:
    block = kind(Sequential([body]))
    return {"out": block.forward(x, True), "dx": block.backward(dout)}


def _check_block(kind: Any, rng: Rng) -> None:
    body, x, _ = _block_inputs(rng, 4).values()
    if not close(kind(Sequential([Dropout(0.5)])).forward(x, False), 1.5 * x):
        raise Mistake("At inference, the body ran in training mode.\nHint: pass train_flg on.")
    require_right_gradients(kind(Sequential([body])), x)


def _check_autoencoder(answer: Any, rng: Rng) -> None:
    size, code_size = int(rng.integers(20, 30)), int(rng.integers(4, 8))
    network, call = answer(size, code_size), f"make_autoencoder({size}, {code_size})"
    if not (isinstance(network, Sequential) and isinstance(network.last_layer, SigmoidWithLoss)):
        raise Mistake(f"{call} should give Sequential([...], loss=SigmoidWithLoss()).")
    x = (rng.random((3, size)) > 0.5).astype(float)
    widths = [out.shape[1] for out in network.activations(x).values()]
    if min(widths) != code_size or widths[-1] != size:
        raise Mistake(f"{call} should narrow to {code_size}, and end at {size}, but has {widths}.")
    if network.predict(x).min() >= 0:
        raise Mistake("No output is negative.\nHint: end with an Affine. The loss has the sigmoid.")
    optimizer, first_loss = Adam(0.01), network.loss(x, x)
    for _ in range(200):
        optimizer.update(network.params, network.gradient(x, x))
    if not network.loss(x, x) < 0.9 * first_loss:
        raise Mistake(f"{call} does not learn.\nHint: start from small random weights.")


def _attack_inputs(rng: Rng, size: int) -> dict[str, Any]:
    W = numbers(rng, size, 1) * [0.2, -0.2]
    W[3:] = 0  # a pixel with no gradient, which must stay as it is
    return {
        "network": Sequential([Affine(W, np.zeros(2))]),
        "x": rng.integers(0, 11, (size, size)) / 10,
        "t": rng.integers(2, size=size),
        "epsilon": int(rng.integers(1, 4)) / 10,
    }


def _nudged(network: Sequential, x: Array, t: Array, epsilon: float) -> Array:
    return x + epsilon * np.sign(network.input_gradient(x, t))


TASKS = [
    Task(
        "Residual",
        _block_inputs,
        lambda body, x, dout: {"out": x + body.forward(x), "dx": dout + body.backward(dout)},
        _run_block,
        {
            "The gradient also flows along the shortcut. Add dout.": (
                lambda a: close(a.got["dx"], a.want["dx"] - a.dout)
            )
        },
        _check_block,
    ),
    Task("make_autoencoder", also=_check_autoencoder),
    Task(
        "adversarial_example",
        _attack_inputs,
        lambda **inputs: _nudged(**inputs).clip(0, 1),
        slips={
            "Clip the pixels to 0 and 1.": lambda a: close(np.clip(a.got, 0, 1), a.want),
            "You lower the loss. To raise it, add the step.": (
                lambda a: close(a.got, _nudged(a.network, a.x, a.t, -a.epsilon).clip(0, 1))
            ),
            "Use only the gradient's sign.": lambda a: np.abs(a.got - a.x).max() < a.epsilon,
        },
    ),
]
