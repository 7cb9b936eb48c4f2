"""Checks Trainer's arguments, and works out what follows from them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from common._arrays.batches import sample_count
from common._layers.structure import is_network
from common._training.protocols import Optimizer
from common.optimizer import SGD, AdaGrad, Adam, AdamW, Groups, Momentum, Muon, Nesterov, RMSprop

_OPTIMIZERS: dict[str, Callable[..., Optimizer]] = {
    kind.__name__.lower(): kind
    for kind in (SGD, Momentum, Nesterov, AdaGrad, RMSprop, Adam, AdamW, Muon)
}


def require_network(network: Any) -> None:
    if hasattr(network, "forward") and not hasattr(network, "gradient"):
        raise TypeError("Expected a network, but got a layer. Give it a loss: Sequential([layer]).")
    if is_network(network) and not (network.params.slots or network.params):
        raise ValueError(
            "This network has nothing to learn. In a layer of your own, list the arrays that it "
            'should learn, as in param_names = ("W1", "b1").'
        )


def require_data(x_train: Any, t_train: Any, x_test: Any, t_test: Any, record_loss: bool) -> None:
    for part, pair in (("train", (x_train, t_train)), ("test", (x_test, t_test))):
        counts = ["none" if array is None else sample_count(array) for array in pair]
        if counts[0] != counts[1]:
            raise ValueError(
                f"Expected a label for each sample, but x_{part} has {counts[0]} and t_{part} has "
                f"{counts[1]}. Slice both alike. If you have a Batches, pass it as batches=."
            )
    if record_loss and x_test is None:
        raise ValueError("record_loss=True needs data to measure. Give x_test and t_test.")


def make_optimizer(choice: str | Optimizer, param: Mapping[str, float] | None) -> Optimizer:
    if not isinstance(choice, str):
        if param is not None:
            raise TypeError(
                "optimizer_param goes with an optimizer's name, but this one is an object. Give "
                f"the settings to {type(choice).__name__}(...), or name it with a string."
            )
        return choice
    if choice.lower() not in _OPTIMIZERS:
        raise ValueError(f"Expected an optimizer among {list(_OPTIMIZERS)}, but got {choice!r}.")
    return _OPTIMIZERS[choice.lower()](**({"lr": 0.01} if param is None else param))


def optimizer_name(optimizer: Optimizer) -> str:
    """Such as "Adam", or "Groups of SGD, Adam"."""
    if not isinstance(optimizer, Groups):
        return type(optimizer).__name__
    return "Groups of " + ", ".join(map(optimizer_name, vars(optimizer.optimizers).values()))
