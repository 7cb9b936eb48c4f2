from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ch_examples.workbook._tasks._shared import Array, layer_task, numbers, require_finite
from ch_examples.workbook.tasks import Attempt, Mistake, Rng, Task, close
from common.layers import BatchNormalization
from common.optimizer import AdaGrad, Adam, Momentum

_LOST_STATE = "The first update is right, but not a later one. Keep the state from call to call."


def _optimizer_task(reference: type, slips: dict[str, Callable[[Attempt], object]]) -> Task:
    def inputs(rng: Rng, size: int) -> dict[str, Any]:
        keys = ["W", "b"] if size > 2 else ["W"]
        return {
            "lr": int(rng.integers(1, 10)) / 10,
            "params": {key: numbers(rng, 1) for key in keys},
            "grads_of_each_step": [{key: numbers(rng, 1) for key in keys} for _ in range(size)],
        }

    def run(kind: Any, lr: float, params: dict[str, Array], grads_of_each_step: Any) -> Any:
        optimizer = kind(lr)
        for grads in grads_of_each_step:
            optimizer.update(params, grads)
        return params

    def with_zero_gradient(kind: Any, rng: Rng) -> None:
        gradient = np.array([0, 1e-9, 1])
        W = run(kind, 0.1, {"W": np.zeros(3)}, [{"W": gradient}])["W"]
        require_finite(W, "You divide by 0. Add 1e-7 to the root.", gradient=gradient)
        if W[1] > 0:
            raise Mistake("A gradient of 1e-9 took W uphill.\nHint: add 1e-7; do not subtract it.")

    slips = slips | {
        "Keep separate state for each key, and count a step once, not once for each key.": (
            lambda a: len(a.params) > 1
        ),
        _LOST_STATE: lambda a: len(a.grads_of_each_step) > 1,
    }
    return Task(
        reference.__name__, inputs, lambda **v: run(reference, **v), run, slips, with_zero_gradient
    )


def _is_adam_without_correction(a: Attempt) -> bool:
    """Without it, the first step is (1 - beta1) / sqrt(1 - beta2) times as long."""
    ratio = (a.got["W"] - a.params["W"]) / (a.want["W"] - a.params["W"])
    return bool(np.isclose(ratio, [0.1 / 0.001**0.5, 0.1, 0.001**-0.5], rtol=1e-2).any())


def _check_he_weights(answer: Any, rng: Rng) -> None:
    inputs, outputs = int(rng.integers(50, 100)), int(rng.integers(400, 500))
    W, call = np.asarray(answer(inputs, outputs)), f"he_weights({inputs}, {outputs})"
    if W.shape != (inputs, outputs):
        raise Mistake(f"{call} should have shape {(inputs, outputs)}, but yours has {W.shape}.")
    want = math.sqrt(2 / inputs)
    if abs(W.mean()) > want / 20:
        raise Mistake(f"{call} has a mean of {W.mean():.3g}.\nHint: use randn, and not rand.")
    if not math.isclose(W.std(), want, rel_tol=0.04):
        hints = {
            want**2: "2 / inputs is the variance. Take its square root.",
            math.sqrt(1 / inputs): "That is Xavier's scale. He's variance is twice as large.",
            math.sqrt(2 / outputs): "The scale depends on the inputs, not on the outputs.",
        }
        hint = "".join(f"\nHint: {h}" for std, h in hints.items() if abs(W.std() / std - 1) < 0.04)
        raise Mistake(f"{call} should have a std of {want:.3g}, but has {W.std():.3g}.{hint}")
    if np.array_equal(W, answer(inputs, outputs)):
        raise Mistake(f"{call} gave the same weights twice. Draw new ones at each call.")


def _check_dropout(kind: Any, rng: Rng) -> None:
    ratio, x = int(rng.integers(1, 4)) / 10, numbers(rng, 100, 100)
    layer, call = kind(ratio), f"Dropout({ratio})"
    out = np.array(layer.forward(x.copy(), True))
    if not close(out, x * (out != 0)):
        raise Mistake(f"In training, {call} should give either x or 0 at each place.")
    if abs(np.mean(out == 0) - ratio) > 0.04:
        hint = "\nHint: keep a value where its random number is above the ratio."
        raise Mistake(f"{call} should drop {ratio:.0%}, but dropped {np.mean(out == 0):.0%}.{hint}")
    dout = numbers(rng, *x.shape)
    if not close(layer.backward(dout.copy()), dout * (out != 0)):
        raise Mistake("backward should give dout where forward kept the value, and 0 elsewhere.")
    if close(layer.forward(x.copy(), True), out):
        raise Mistake("Two passes dropped the same values. Draw a new mask in each.")
    if not close(layer.forward(x.copy(), False), x * (1 - ratio)):
        raise Mistake(f"At inference, {call} should give x * {1 - ratio:.1f}, and drop nothing.")


def _loss_history(rng: Rng, size: int) -> dict[str, Any]:
    losses = rng.integers(1, 6, rng.integers(size, 2 * size + 1)) / 10
    return {"losses": losses.tolist(), "patience": int(rng.integers(1, size + 1))}


def _norm_inputs(rng: Rng, size: int) -> dict[str, Any]:
    columns = min(size, 2)
    x = numbers(rng, size + 2, columns) / 10 + rng.permutation(size + 2)[:, None]  # no two alike
    return {"gamma": numbers(rng, columns), "beta": numbers(rng, columns), "x": x}


def _check_constant_column(kind: Any) -> None:
    x, hint = np.array([[2.0], [2.0]]), "A constant column has variance 0. Add 1e-6 under the root."
    require_finite(kind(np.ones(1), np.zeros(1)).forward(x.copy()), hint, x=x)


TASKS = [
    _optimizer_task(Momentum, {}),
    _optimizer_task(AdaGrad, {}),
    _optimizer_task(
        Adam,
        {
            "The bias correction is missing. Divide m by 1 - beta1**step, v by 1 - beta2**step.": (
                _is_adam_without_correction
            ),
            "Count the first step as 1, or the correction divides by 0.": (
                lambda a: not np.isfinite(a.got["W"]).all()
            ),
        },
    ),
    Task("he_weights", also=_check_he_weights),
    layer_task(
        "BatchNorm",
        BatchNormalization,
        _norm_inputs,
        {
            "Take the mean and the variance of each column, with axis=0, and then the root.": (
                lambda a: not close(a.got["out"], a.want["out"])
            ),
            "Each x also moves the batch's mean and variance. dx needs all three terms.": (
                lambda a: not close(a.got["dx"], a.want["dx"])
            ),
        },
        _check_constant_column,
    ),
    Task("Dropout", also=_check_dropout),
    Task(
        "should_stop",
        _loss_history,
        lambda losses, patience: len(losses) - 1 - np.argmin(losses) >= patience,
        slips={"Count the epochs after the first of the lowest losses.": lambda a: True},
    ),
]
