"""torch.nn and paddle.nn have nearly the same modules. This builds and runs either kind."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from common._exchange.steps import Step

_ACTIVATIONS = {"relu": "ReLU", "sigmoid": "Sigmoid", "tanh": "Tanh"}


def modules_for(
    steps: list[Step], nn: Any, conv: Any, fill: Callable[..., Any], own: Callable[[Step], Any]
) -> Iterator[Any]:
    """`fill` gives a module its weights. `own` makes pooling, normalisation and dropout."""
    for step in steps:
        layer, w, reshapes = step.layer, step.weights, step.is_per_value or step.kind == "reshape"
        if reshapes or (step.kind == "dense" and (step is steps[0] or len(step.input_shape) > 1)):
            yield nn.Flatten()
        if step.kind == "dense":
            yield fill(nn.Linear(*w["W"].shape), step)
        elif step.kind == "conv":
            FN, C, FH, FW = w["W"].shape
            yield fill(conv(C, FN, (FH, FW), layer.stride, layer.pad), step)
        elif step.kind == "leaky relu":
            yield nn.LeakyReLU(layer.slope)
        elif step.kind == "upsample":
            yield nn.Upsample(scale_factor=int(layer.scale), mode="nearest")
        elif step.kind in _ACTIVATIONS:
            yield getattr(nn, _ACTIVATIONS[step.kind])()
        elif step.kind != "reshape":
            yield from own(step)
        if reshapes:
            yield nn.Unflatten(1, step.output_shape)


@contextlib.contextmanager
def in_inference_mode(modules: Iterable[Any]) -> Iterator[None]:
    with contextlib.ExitStack() as afterwards:
        for module in modules:
            afterwards.callback(setattr, module, "training", module.training)
            module.training = False
        yield
