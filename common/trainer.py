"""The training loop: take a batch, find the gradient, update, and measure once an epoch."""

from __future__ import annotations

import inspect
import os
import warnings
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from common._accuracy import NoAccuracy
from common._arrays import Array, Seed, own_generator
from common._batch_sources import Passes, Sampling, count_batches
from common._network_state import network_state, require_fit, restore_network
from common._progress import Progress
from common._snapshot import attributes_of, read_snapshot, restore, write_snapshot
from common.optimizer import SGD, AdaGrad, Adam, Momentum, Muon, Nesterov, RMSprop

_OPTIMIZERS: dict[str, Any] = {
    kind.__name__.lower(): kind for kind in (SGD, Momentum, Nesterov, AdaGrad, RMSprop, Adam, Muon)
}
_COUNTERS = ("current_iter", "current_epoch", "_run_start", "_measured_at", "_epoch_work_is_due")
_HISTORIES = ("train_loss_list", "test_loss_list", "train_acc_list", "test_acc_list")


class Trainer:
    """Trains any network that has `params`, `gradient`, `loss` and `accuracy`.

    By default it does as the book does: it samples batches from x_train with replacement, logs
    the loss after each update, and measures accuracy after each epoch's first step.

    batches      a source of (x, t) to go through once an epoch instead. The loss is then the one
                 that `gradient` found, and accuracy is measured at each epoch's end
    schedule     a function from the share of the run done to the learning rate
    on_epoch     called with this trainer at the end of each epoch
    record_loss  whether to keep each epoch's loss on x_test in `test_loss_list`. That is always
                 done for a network that has no accuracy, such as a regression
    rng          a seed or a Generator for sampling; by default NumPy's global generator
    """

    def __init__(
        self,
        network: Any,
        x_train: Array | None = None,
        t_train: Array | None = None,
        x_test: Array | None = None,
        t_test: Array | None = None,
        epochs: int = 20,
        mini_batch_size: int = 100,
        optimizer: Any = "SGD",
        optimizer_param: Mapping[str, float] | None = None,
        evaluate_sample_num_per_epoch: int | None = None,
        verbose: bool = True,
        *,
        batches: Iterable[tuple[Array, Array]] | None = None,
        schedule: Callable[[float], float] | None = None,
        on_epoch: Callable[[Trainer], object] | None = None,
        record_loss: bool = False,
        rng: Seed = None,
    ) -> None:
        _check_pair("train", x_train, t_train)
        _check_pair("test", x_test, t_test)
        if record_loss and x_test is None:
            raise ValueError("record_loss=True needs data to measure. Give x_test and t_test.")
        self.network, self.epochs, self.verbose = network, epochs, verbose
        self.x_train, self.t_train, self.x_test, self.t_test = x_train, t_train, x_test, t_test
        self.evaluate_sample_num_per_epoch = evaluate_sample_num_per_epoch
        self.optimizer = _make_optimizer(optimizer, optimizer_param)
        self.batches, self.schedule, self.on_epoch = batches, schedule, on_epoch
        self.record_loss = record_loss

        self.batch_size = mini_batch_size
        self.train_size = 0 if x_train is None else len(x_train)
        if batches is not None:
            self.iter_per_epoch: float = count_batches(batches, is_needed=schedule is not None)
        elif self.train_size and mini_batch_size > 0:
            self.iter_per_epoch = max(self.train_size / mini_batch_size, 1)
        else:
            raise ValueError("Nothing to train on. Give x_train and t_train, or batches=.")
        self.max_iter = int(epochs * self.iter_per_epoch)
        self.current_iter = self.current_epoch = 0

        self.train_loss_list: list[Any] = []  # one for each step; the others, for each epoch
        self.test_loss_list: list[float] = []
        self.train_acc_list: list[float] = []
        self.test_acc_list: list[float] = []
        self.final_test_acc: float | None = None
        self.final_test_loss: float | None = None

        self._source = Sampling(own_generator(rng)) if batches is None else Passes()
        self._progress = Progress()
        self._run_start = (0, 0)  # the step and the epoch at which the planned run began
        self._measured_at = (0, 0)  # the same, for the latest measurement
        self._has_accuracy = True
        self._must_finish_run = self._is_stopping = self._epoch_work_is_due = False
        self._has_warned = False

    def train(self) -> None:
        """Train for `epochs`, and then measure on the whole test set.

        After `stop` or `load_state`, this finishes the planned run instead. With batches= or a
        schedule, it also does so after Ctrl-C.
        """
        self._is_stopping = False
        is_as_in_the_book = self.batches is None and self.schedule is None
        if not self._must_finish_run and (is_as_in_the_book or self._run_is_over()):
            self._begin_run()
        if not is_as_in_the_book:
            self._must_finish_run = True
        self._progress = Progress(self._share_done() or 0)
        self._do_epoch_work()
        while not (self._is_stopping or self._run_is_over()):
            self.train_step()
        self._must_finish_run = not self._run_is_over()
        self._measure_at_the_end()

    def stop(self) -> None:
        """End `train` after the current step. Call it from on_epoch, for early stopping."""
        self._is_stopping = True

    def train_step(self) -> None:
        """Learn from one batch."""
        if self._run_is_over():
            self._begin_run()
        if self._source.epoch_is_over(self):
            self._source.begin_epoch()
            self.current_epoch += 1
        batch = self._source.current_batch(self)
        if batch is not None:  # a source may end before its length says
            loss = self._learn(*batch)
            self._source.advance()
            self.train_loss_list.append(loss)
            self.current_iter += 1
        self._epoch_work_is_due = True
        self._warn_if_diverged()
        self._do_epoch_work()
        if self.verbose:
            self._progress.update(self._status(), self._share_done())

    def save_state(self, path: str | os.PathLike[str]) -> None:
        """Write all that is needed to go on with this run, as one .npz file."""
        state = {
            "plan": self._plan(),
            "network": network_state(self.network),
            "optimizer": attributes_of(self.optimizer),
            "place": self._source.place(self),
            "global generator": np.random.get_state(),
            "counters": {name: getattr(self, name) for name in _COUNTERS},
            "histories": {name: np.array(getattr(self, name)) for name in _HISTORIES},
        }
        write_snapshot(Path(path), state)

    def load_state(self, path: str | os.PathLike[str]) -> None:
        """Read what save_state wrote, so that `train` finishes that run. Build this one alike."""
        state = read_snapshot(Path(path))
        for what, value in self._plan().items():
            saved = state["plan"][what]
            if value and saved and value != saved:  # an uncounted source has 0 steps in an epoch
                raise ValueError(
                    f"The {what} is {value} here, but {saved} in {path}. Build the Trainer as it "
                    "was when you saved."
                )
        require_fit(self.network, state["network"], path)

        restore_network(self.network, state["network"])
        restore(self.optimizer, state["optimizer"])
        self._source.go_to(state["place"], self)
        np.random.set_state(state["global generator"])
        vars(self).update(state["counters"])
        vars(self).update({name: list(values) for name, values in state["histories"].items()})
        self._must_finish_run = True

    def _plan(self) -> dict[str, Any]:
        return {
            "optimizer": type(self.optimizer).__name__,
            "source of batches": "x_train" if self.batches is None else "batches=",
            "number of steps in an epoch": self.iter_per_epoch,
        }

    def _begin_run(self) -> None:
        self._run_start = (self.current_iter, self.current_epoch)
        if self.batches is not None:
            self.max_iter = int(self.epochs * self.iter_per_epoch)

    def _run_is_over(self) -> bool:
        first_step, first_epoch = self._run_start
        if self.batches is None:
            return self.current_iter - first_step >= self.max_iter
        return self.current_epoch - first_epoch >= self.epochs and self._source.epoch_is_over(self)

    def _learn(self, x: Array, t: Array) -> Any:
        """Update the network, and return the loss to log."""
        if self.schedule is not None:  # at the middle of the step, so that no step has rate 0
            steps_done = self.current_iter - self._run_start[0]
            self.optimizer.lr = self.schedule(min((steps_done + 0.5) / self.max_iter, 1))
        grads = self.network.gradient(x, t)
        loss = None if self.batches is None else self._loss_just_found(x, t)
        self.optimizer.update(self.network.params, grads)
        return self.network.loss(x, t) if loss is None else loss

    def _loss_just_found(self, x: Array, t: Array) -> Any:
        """Sequential and the book's own networks keep it. Others need another forward pass."""
        last_layer = getattr(self.network, "last_layer", getattr(self.network, "lastLayer", None))
        loss = getattr(self.network, "last_loss", getattr(last_layer, "loss", None))
        return self.network.loss(x, t) if loss is None else loss

    def _warn_if_diverged(self) -> None:
        if not (self._has_warned or np.isfinite(self.train_loss_list[-1]).all()):
            self._has_warned = True
            warnings.warn(
                f"The loss became {self.train_loss_list[-1]} at step {self.current_iter}, and "
                "training cannot recover from that. The likely causes are a NaN in the data, "
                "pixels that are not scaled, or too high a learning rate. dataset.checks.check(x, "
                "t) finds the first two.",
                stacklevel=4,
            )

    def _share_done(self) -> float | None:
        return (self.current_iter - self._run_start[0]) / self.max_iter if self.max_iter else None

    def _do_epoch_work(self) -> None:
        """Measure, and call on_epoch, if it is time. After Ctrl-C, the next `train` does this."""
        if not self._epoch_work_is_due:
            return
        is_over = self._source.epoch_is_over(self)
        if is_over and not self.max_iter:  # the source has no length, but now it has been counted
            self.iter_per_epoch = self.current_iter / self.current_epoch
            self.max_iter = int(self.epochs * self.iter_per_epoch)
        if self._measured_at[1] != self.current_epoch and (is_over or self.batches is None):
            self._measure()
        self._epoch_work_is_due = False
        if is_over and self.on_epoch is not None:
            self.on_epoch(self)

    def _measure(self) -> None:
        count, line = self.evaluate_sample_num_per_epoch, self._status()
        train_acc = self._accuracy(self.x_train, self.t_train, count)
        test_acc = self._accuracy(self.x_test, self.t_test, count)
        for record, value, text in (
            (self.train_acc_list, train_acc, "  train {:.2%}"),
            (self.test_acc_list, test_acc, "  test {:.2%}"),
            (self.test_loss_list, self._test_loss(count), "  test loss {:.4f}"),
        ):
            if value is not None:
                record.append(value)
                line += text.format(value)
        self._measured_at = (self.current_iter, self.current_epoch)
        self._say(line)

    def _measure_at_the_end(self) -> None:
        is_whole = self.batches is not None and not self.evaluate_sample_num_per_epoch
        could_have_changed = self._measured_at[0] != self.current_iter or self.on_epoch is not None
        if is_whole and self.test_acc_list and not could_have_changed:
            self.final_test_acc = self.test_acc_list[-1]  # measured a moment ago
        else:
            self.final_test_acc = self._accuracy(self.x_test, self.t_test)
        self.final_test_loss = self._test_loss()
        if self.final_test_loss is not None:
            self._say(f"test loss: {self.final_test_loss:.4f}")
        if self.final_test_acc is not None:
            self._say(f"test accuracy: {self.final_test_acc:.2%}")

    def _accuracy(self, x: Array | None, t: Array | None, count: int | None = None) -> Any:
        if x is None or t is None or not self._has_accuracy:
            return None
        try:
            return self.network.accuracy(x[:count], t[:count])
        except NoAccuracy:
            self._has_accuracy = False
            return None

    def _test_loss(self, count: int | None = None) -> float | None:
        if (
            self.x_test is None
            or self.t_test is None
            or (self._has_accuracy and not self.record_loss)
        ):
            return None
        has_modes = "train_flg" in inspect.signature(self.network.loss).parameters
        mode = {"train_flg": False} if has_modes else {}
        return float(self.network.loss(self.x_test[:count], self.t_test[:count], **mode))

    def _status(self) -> str:
        last_epoch = self._run_start[1] + self.epochs
        loss = np.mean(self.train_loss_list[-20:])
        return f"epoch {self.current_epoch}/{last_epoch}  loss {loss:.4f}"

    def _say(self, line: str) -> None:
        if self.verbose:
            self._progress.say(line)


def _check_pair(part: str, x: Array | None, t: Array | None) -> None:
    counts = ["none" if array is None else len(array) for array in (x, t)]
    if counts[0] != counts[1]:
        raise ValueError(
            f"Expected a label for each sample, but x_{part} has {counts[0]} and t_{part} has "
            f"{counts[1]}. Slice both alike."
        )


def _make_optimizer(choice: Any, param: Mapping[str, float] | None) -> Any:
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
