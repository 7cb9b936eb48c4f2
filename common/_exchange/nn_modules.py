"""torch.nn and paddle.nn have nearly the same modules. This builds from either."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from common._exchange.steps import Step

_ACTIVATIONS = {"relu": "ReLU", "sigmoid": "Sigmoid", "tanh": "Tanh"}


def build_sequential(nn: Any, steps: list[Step], own: Callable[[Step], list[Any]]) -> Any:
    """`own` makes the modules that differ: dense, conv, pool, norm and dropout."""

    def modules() -> Iterator[Any]:
        for step in steps:
            needs_rows = step.kind == "dense" and (step is steps[0] or len(step.input_shape) > 1)
            reshapes = step.is_per_value or step.kind == "reshape"
            if needs_rows or reshapes:
                yield nn.Flatten()
            if step.kind in _ACTIVATIONS:
                yield getattr(nn, _ACTIVATIONS[step.kind])()
            elif step.kind == "leaky relu":
                yield nn.LeakyReLU(step.layer.slope)
            elif step.kind != "reshape":
                yield from own(step)
            if reshapes:
                yield nn.Unflatten(1, step.output_shape)

    model = nn.Sequential(*modules())
    model.eval()
    return model
