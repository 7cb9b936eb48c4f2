"""Random inputs, and the tasks whose answer is a layer."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ch_examples.workbook.tasks import Attempt, Mistake, Rng, Task, show
from common.checks import check_layer

Array = NDArray[Any]


def numbers(rng: Rng, *shape: int) -> Array:
    """From -3 to 3 with one decimal, so that they are easy to read. None is 0, where ReLU bends."""
    return rng.integers(1, 31, shape) * rng.choice([-1, 1], shape) / 10


def one_hot_rows(rng: Rng, count: int, class_count: int) -> Array:
    return np.eye(class_count)[rng.integers(class_count, size=count)]


def require_right_gradients(layer: Any, x: Array, t: Array | None = None) -> None:
    problems = [text for text in check_layer(layer, x, t).problems if "input dout" not in text]
    if problems:  # a changed dout gets only a remark
        raise Mistake("\n".join([f"For x of shape {x.shape}:", *problems]))


def require_finite(result: Any, hint: str, **inputs: Any) -> None:
    """For inputs at which the right value depends on the size of an epsilon."""
    if not np.isfinite(result).all():
        lines = ["For this input:", *map(show, inputs, inputs.values()), show("yours", result)]
        raise Mistake("\n".join([*lines, f"Hint: {hint}"]))


def layer_task(
    name: str,
    reference: type,
    arguments: Callable[[Rng, int], dict[str, Any]],
    slips: Mapping[str, Callable[[Attempt], object]],
    special_case: Callable[[Any], None] | None = None,
) -> Task:
    """`arguments` gives the constructor's arguments in order, and then x."""

    def build(kind: Any, values: Mapping[str, Any]) -> Any:
        return kind(*(value for key, value in values.items() if key not in ("x", "dout")))

    def inputs(rng: Rng, size: int) -> dict[str, Any]:
        values = arguments(rng, size)
        out = build(reference, values).forward(values["x"])
        return {**values, "dout": numbers(rng, *out.shape)}

    def run(kind: Any, **values: Any) -> dict[str, Any]:
        layer = build(kind, values)
        results = {
            "out": copy.copy(layer.forward(values["x"])),
            "dx": layer.backward(values["dout"]),
        }
        learned = getattr(reference, "param_names", ())
        return results | {f"d{key}": getattr(layer, f"d{key}", None) for key in learned}

    def also(kind: Any, rng: Rng) -> None:
        values = arguments(rng, 3)
        require_right_gradients(build(kind, values), values["x"])
        if special_case:
            special_case(kind)

    return Task(name, inputs, lambda **values: run(reference, **values), run, slips, also)
