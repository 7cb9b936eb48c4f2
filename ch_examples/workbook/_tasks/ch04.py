from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ch_examples.workbook._tasks._shared import Array, numbers, one_hot_rows, require_finite
from ch_examples.workbook.tasks import Attempt, Mistake, Rng, Task, close
from common.functions import softmax

_BATCH_SLIPS: dict[str, Callable[[Attempt], object]] = {
    "This is the sum over the batch. Divide by the batch size.": (
        lambda a: close(a.got, a.want * len(a.y))
    ),
    "Divide by the batch size only, and not by the number of values.": (
        lambda a: close(a.got, a.want / a.y.shape[1])
    ),
}


def _outputs_and_targets(rng: Rng, size: int) -> dict[str, Any]:
    return {"y": softmax(numbers(rng, size, 3) / 2).round(2), "t": one_hot_rows(rng, size, 3)}


def _check_zero_probability(answer: Any, rng: Rng) -> None:
    y, t = np.array([[0.0, 1.0], [0.0, 1.0]]), np.eye(2)
    hint = "The log of 0 is infinite. Add 1e-7 inside the logarithm."
    require_finite(answer(y.copy(), t.copy()), hint, y=y, t=t)


class _Bowl:
    def __init__(self, rng: Rng, *shape: int) -> None:
        self.centre = numbers(rng, *shape)

    def __call__(self, x: Array) -> float:
        return float(np.sum((x - self.centre) ** 2))

    def __repr__(self) -> str:
        return f"lambda x: np.sum((x - {self.centre.tolist()}) ** 2)"


def _bowl_and_point(rng: Rng, size: int) -> dict[str, Any]:
    shape = (size,) if size < 3 else (2, size - 1)
    return {"f": _Bowl(rng, *shape), "x": numbers(rng, *shape)}


def _descend(f: _Bowl, x: Array, lr: float, steps: int) -> Array:
    return np.array([f.centre + (x - f.centre) * (1 - 2 * lr) ** n for n in range(steps + 1)])


def _check_batches(answer: Any, rng: Rng) -> None:
    for count, size in [(2, 1), (3, 2), (int(rng.integers(40, 60)), int(rng.integers(3, 9)))]:
        t = rng.permutation(count)
        x = np.stack([t, -t], axis=1)
        call = f"mini_batches of {count} samples, with batch_size {size},"
        batches = [(np.array(a), np.array(b)) for a, b in answer(x, t, size)]
        lengths = [len(b) for _, b in batches]
        want = [min(size, count - start) for start in range(0, count, size)]
        if lengths != want:
            raise Mistake(f"{call} should give batches of {want}, but yours have {lengths}.")
        images, labels = map(np.concatenate, zip(*batches))
        if not np.array_equal(images[:, 0], labels):
            raise Mistake(f"{call} parted images from labels.\nHint: use one order for x and t.")
        if len(set(labels)) < count:
            raise Mistake(f"{call} repeated a sample.\nHint: use np.random.permutation.")
    again = np.concatenate([b for _, b in answer(x, t, size)])
    if np.array_equal(labels, again) or np.array_equal(labels, t) or np.array_equal(again, t):
        raise Mistake(f"{call} should shuffle anew at each call, and leave x and t as they are.")


TASKS = [
    Task(
        "squared_error",
        _outputs_and_targets,
        lambda y, t: 0.5 * np.sum((y - t) ** 2) / len(y),
        slips={
            "The factor 1/2 is missing.": lambda a: len(a.y) == 1 and close(a.got, 2 * a.want),
            **_BATCH_SLIPS,
        },
    ),
    Task(
        "cross_entropy",
        _outputs_and_targets,
        lambda y, t: -np.sum(t * np.log(y + 1e-7)) / len(y),
        slips={"The minus sign is missing.": lambda a: close(a.got, -a.want), **_BATCH_SLIPS},
        also=_check_zero_probability,
    ),
    Task(
        "numerical_gradient",
        _bowl_and_point,
        lambda f, x: 2 * (x - f.centre),
        slips={"The two points are 2h apart. Divide by 2h.": lambda a: close(a.got, 2 * a.want)},
    ),
    Task(
        "gradient_descent",
        lambda rng, size: {**_bowl_and_point(rng, min(size, 2)), "lr": 0.05 * size, "steps": size},
        _descend,
        slips={
            "You go uphill. Subtract the gradient.": (
                lambda a: close(a.got, _descend(a.f, a.x, -a.lr, a.steps))
            ),
            "All the points are one array, which changed. Use `x = x - ...`, and not `x -= ...`.": (
                lambda a: len(a.got) > 1 and close(a.got[0], a.want[-1])
            ),
        },
    ),
    Task("mini_batches", also=_check_batches),
]
