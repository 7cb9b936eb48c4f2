"""Measures the network for a Trainer, fills in its lists, and prints its lines."""

from __future__ import annotations

import inspect
import warnings
from typing import Any

import numpy as np

from common._core.accuracy import NoAccuracy
from common._core.arrays import Array
from common._training.progress import Progress


def loss_just_found(network: Any, x: Array, t: Array) -> Any:
    """Sequential and the book's own networks keep it. Others need another forward pass."""
    last_layer = getattr(network, "last_layer", getattr(network, "lastLayer", None))
    loss = getattr(network, "last_loss", getattr(last_layer, "loss", None))
    return network.loss(x, t) if loss is None else loss


class Report:
    def __init__(self) -> None:
        self.progress, self._has_accuracy, self._has_warned = Progress(), True, False

    def status(self, trainer: Any, run: Any) -> str:
        loss = np.mean(trainer.train_loss_list[-20:])
        return f"epoch {trainer.current_epoch}/{run.start[1] + trainer.epochs}  loss {loss:.4f}"

    def measure(self, trainer: Any, run: Any) -> None:
        count, line = trainer.evaluate_sample_num_per_epoch, self.status(trainer, run)
        train_acc = self._accuracy(trainer.network, trainer.x_train, trainer.t_train, count)
        test_acc = self._accuracy(trainer.network, trainer.x_test, trainer.t_test, count)
        for record, value, text in (
            (trainer.train_acc_list, train_acc, "  train {:.2%}"),
            (trainer.test_acc_list, test_acc, "  test {:.2%}"),
            (trainer.test_loss_list, self._test_loss(trainer, count), "  test loss {:.4f}"),
        ):
            if value is not None:
                record.append(value)
                line += text.format(value)
        if trainer.batches is None:
            line += "  (after the epoch's first step)"
        self._say(trainer, line)

    def measure_at_the_end(self, trainer: Any, run: Any) -> None:
        is_whole = trainer.batches is not None and not trainer.evaluate_sample_num_per_epoch
        is_fresh = run.measured_at[0] == trainer.current_iter and trainer.on_epoch is None
        if is_whole and is_fresh and trainer.test_acc_list:
            trainer.final_test_acc = trainer.test_acc_list[-1]
        else:
            trainer.final_test_acc = self._accuracy(trainer.network, trainer.x_test, trainer.t_test)
        trainer.final_test_loss = self._test_loss(trainer)
        if trainer.final_test_loss is not None:
            self._say(trainer, f"test loss: {trainer.final_test_loss:.4f}")
        if trainer.final_test_acc is not None:
            self._say(trainer, f"test accuracy: {trainer.final_test_acc:.2%}")

    def warn_if_diverged(self, trainer: Any) -> None:
        if not (self._has_warned or np.isfinite(trainer.train_loss_list[-1]).all()):
            self._has_warned = True
            warnings.warn(
                f"The loss became {trainer.train_loss_list[-1]} at step {trainer.current_iter}, "
                "and training cannot recover from that. The likely causes are a NaN in the data, "
                "pixels that are not scaled, or too high a learning rate. dataset.checks.check(x, "
                "t) finds the first two.",
                stacklevel=5,
            )

    def _accuracy(self, network: Any, x: Any, t: Any, count: int | None = None) -> Any:
        if x is not None and self._has_accuracy:
            try:
                return network.accuracy(x[:count], t[:count])
            except NoAccuracy:
                self._has_accuracy = False
        return None

    def _test_loss(self, trainer: Any, count: int | None = None) -> float | None:
        if trainer.x_test is None or (self._has_accuracy and not trainer.record_loss):
            return None
        has_modes = "train_flg" in inspect.signature(trainer.network.loss).parameters
        mode = {"train_flg": False} if has_modes else {}
        return float(trainer.network.loss(trainer.x_test[:count], trainer.t_test[:count], **mode))

    def _say(self, trainer: Any, line: str) -> None:
        if trainer.verbose:
            self.progress.say(line)
