"""Checks Trainer's arguments, and works out what follows from them."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Mapping, Sized
from typing import Any

from common._training.sources import NO_BATCH
from common.optimizer import SGD, AdaGrad, Adam, Momentum, Muon, Nesterov, RMSprop

_OPTIMIZERS: dict[str, Any] = {
    kind.__name__.lower(): kind for kind in (SGD, Momentum, Nesterov, AdaGrad, RMSprop, Adam, Muon)
}


def require_data(x_train: Any, t_train: Any, x_test: Any, t_test: Any, record_loss: bool) -> None:
    for part, pair in (("train", (x_train, t_train)), ("test", (x_test, t_test))):
        counts = ["none" if array is None else len(array) for array in pair]
        if counts[0] != counts[1]:
            raise ValueError(
                f"Expected a label for each sample, but x_{part} has {counts[0]} and t_{part} has "
                f"{counts[1]}. Slice both alike."
            )
    if record_loss and x_test is None:
        raise ValueError("record_loss=True needs data to measure. Give x_test and t_test.")


def make_optimizer(choice: Any, param: Mapping[str, float] | None) -> Any:
    if not isinstance(choice, str):
        if param is not None:
            warnings.warn(
                f"optimizer_param is ignored, since the optimizer is an object already. Give the "
                f"settings to {type(choice).__name__}(...), or name the optimizer with a string.",
                stacklevel=3,
            )
        return choice
    if choice.lower() not in _OPTIMIZERS:
        raise ValueError(f"Expected an optimizer among {list(_OPTIMIZERS)}, but got {choice!r}.")
    return _OPTIMIZERS[choice.lower()](**({"lr": 0.01} if param is None else param))


def steps_in_an_epoch(trainer: Any) -> float:
    """0 if counting them would take a pass, and no schedule needs the count."""
    batches = trainer.batches
    if batches is None:
        if not (trainer.train_size and trainer.batch_size > 0):
            raise ValueError("Nothing to train on. Give x_train and t_train, or batches=.")
        return max(trainer.train_size / trainer.batch_size, 1)
    if isinstance(batches, Iterator):
        raise TypeError(
            "batches= is an iterator, which would be empty after one epoch. Give something that "
            "can be gone through again, such as a list or a Batches."
        )
    if not isinstance(batches, Sized) and trainer.schedule is None:
        return 0
    count = len(batches) if isinstance(batches, Sized) else sum(1 for _ in batches)
    if count == 0:
        raise ValueError(NO_BATCH)
    return count
