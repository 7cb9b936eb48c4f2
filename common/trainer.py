"""The training loop: take a batch, find the gradient, update, and measure once an epoch."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from typing import Any

import numpy as np

from common._arrays import Array, Seed, draws, own_generator
from common._progress import Progress
from common.optimizer import SGD, AdaGrad, Adam, Momentum, Nesterov, RMSprop

_OPTIMIZERS: dict[str, Any] = {
    kind.__name__.lower(): kind for kind in (SGD, Momentum, Nesterov, AdaGrad, RMSprop, Adam)
}


class Trainer:
    """Trains any network that has `params`, `gradient`, `loss` and `accuracy`.

    By default it does as the book does: it samples batches from x_train with replacement, logs
    the loss after each update, and measures accuracy after each epoch's first step.

    batches   a source of (x, t) to go through once an epoch instead. The loss is then the one
              that `gradient` found, and accuracy is measured at each epoch's end
    schedule  a function from the share of the training done to the learning rate
    on_epoch  called with this trainer at the end of each epoch
    rng       a seed or a Generator for sampling; by default NumPy's global generator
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
        rng: Seed = None,
    ) -> None:
        _check_pair("train", x_train, t_train)
        _check_pair("test", x_test, t_test)
        self.network, self.epochs, self.verbose = network, epochs, verbose
        self.x_train, self.t_train, self.x_test, self.t_test = x_train, t_train, x_test, t_test
        self.evaluate_sample_num_per_epoch = evaluate_sample_num_per_epoch
        self.optimizer = _make_optimizer(optimizer, optimizer_param)
        self.batches, self.schedule, self.on_epoch = batches, schedule, on_epoch

        self.batch_size = mini_batch_size
        self.train_size = 0 if x_train is None else len(x_train)
        if batches is not None:
            self.iter_per_epoch: float = _count_batches(batches, needed=schedule is not None)
        elif self.train_size and mini_batch_size > 0:
            self.iter_per_epoch = max(self.train_size / mini_batch_size, 1)
        else:
            raise ValueError("Nothing to train on. Give x_train and t_train, or batches=.")
        self.max_iter = int(epochs * self.iter_per_epoch)
        self.current_iter = self.current_epoch = self._first_iter = 0

        self.train_loss_list: list[Any] = []
        self.train_acc_list: list[float] = []
        self.test_acc_list: list[float] = []
        self.final_test_acc: float | None = None
        self._rng, self._progress = own_generator(rng), Progress()
        self._rest_of_epoch: Iterator[tuple[Array, Array]] = iter(())
        self._next_batch: tuple[Array, Array] | None = None

    def train(self) -> None:
        """Train for `epochs`, and keep the accuracy on the whole test set in `final_test_acc`."""
        self._progress, self._first_iter = Progress(), self.current_iter
        if self.batches is None:
            for _ in range(self.max_iter):
                self.train_step()
        else:
            last_epoch = self.current_epoch + self.epochs - (self._next_batch is not None)
            while self.current_epoch < last_epoch or self._next_batch is not None:
                self.train_step()
        if self.x_test is None:
            return
        if (
            self.batches is not None
            and self.test_acc_list
            and not self.evaluate_sample_num_per_epoch
        ):
            self.final_test_acc = self.test_acc_list[-1]  # measured a moment ago
        else:
            self.final_test_acc = self.network.accuracy(self.x_test, self.t_test)
        self._say(f"test accuracy: {self.final_test_acc:.2%}")

    def train_step(self) -> None:
        """Learn from one batch."""
        if self.schedule is not None:  # at the middle of the step, so that no step has rate 0
            self.optimizer.lr = self.schedule((self.current_iter + 0.5) / self.max_iter)
        if self.batches is None:
            ends_epoch = self._step_on_a_sample()
        else:
            ends_epoch = self._step_on_the_next_batch(self.batches)
        self.current_iter += 1
        if self.verbose:
            loss = np.mean(self.train_loss_list[-20:])
            done = (self.current_iter - self._first_iter) / self.max_iter if self.max_iter else None
            self._progress.update(
                f"epoch {self.current_epoch}/{self.epochs}  loss {loss:.4f}", done
            )
        if ends_epoch and self.on_epoch is not None:
            self.on_epoch(self)

    def _step_on_a_sample(self) -> bool:
        assert self.x_train is not None and self.t_train is not None
        chosen = draws(self._rng).choice(self.train_size, self.batch_size)
        x, t = self.x_train[chosen], self.t_train[chosen]
        self.optimizer.update(self.network.params, self.network.gradient(x, t))
        self.train_loss_list.append(self.network.loss(x, t))
        if self.current_iter >= int(self.current_epoch * self.iter_per_epoch):
            self.current_epoch += 1
            self._measure()
        return self.current_iter + 1 == int(self.current_epoch * self.iter_per_epoch)

    def _step_on_the_next_batch(self, batches: Iterable[tuple[Array, Array]]) -> bool:
        if self._next_batch is None:
            self.current_epoch += 1
            self._rest_of_epoch = iter(batches)
            self._next_batch = next(self._rest_of_epoch, None)
            if self._next_batch is None:
                raise ValueError("batches= gave no batch. Give it at least one for each epoch.")
        x, t = self._next_batch
        grads = self.network.gradient(x, t)
        self.train_loss_list.append(self._loss_just_found(x, t))
        self.optimizer.update(self.network.params, grads)
        self._next_batch = next(self._rest_of_epoch, None)
        if self._next_batch is not None:
            return False
        if not self.max_iter:  # the source has no length, but now it has been counted
            self.iter_per_epoch = self.current_iter + 1
            self.max_iter = int(self.epochs * self.iter_per_epoch)
        self._measure()
        return True

    def _loss_just_found(self, x: Array, t: Array) -> Any:
        """Sequential and the book's own networks keep it. Others need another forward pass."""
        last_layer = getattr(self.network, "last_layer", getattr(self.network, "lastLayer", None))
        loss = getattr(self.network, "last_loss", getattr(last_layer, "loss", None))
        return self.network.loss(x, t) if loss is None else loss

    def _measure(self) -> None:
        count = self.evaluate_sample_num_per_epoch
        recent = self.train_loss_list[-20:]
        line = f"epoch {self.current_epoch}/{self.epochs}  loss {np.mean(recent):.4f}"
        for name, x, t, record in (
            ("train", self.x_train, self.t_train, self.train_acc_list),
            ("test", self.x_test, self.t_test, self.test_acc_list),
        ):
            if x is not None and t is not None:
                record.append(self.network.accuracy(x[:count], t[:count]))
                line += f"  {name} {record[-1]:.2%}"
        self._say(line)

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
        return choice
    if choice.lower() not in _OPTIMIZERS:
        raise ValueError(f"Expected an optimizer among {list(_OPTIMIZERS)}, but got {choice!r}.")
    return _OPTIMIZERS[choice.lower()](**({"lr": 0.01} if param is None else param))


def _count_batches(batches: Iterable[object], needed: bool) -> int:
    """How many batches an epoch has; 0 if that would take a pass and is not needed."""
    if isinstance(batches, Iterator):
        raise TypeError(
            "batches= is an iterator, which would be empty after one epoch. Give something that "
            "can be gone through again, such as a list or a Batches."
        )
    count = (
        len(batches) if isinstance(batches, Sized) else sum(1 for _ in batches) if needed else -1
    )
    if count == 0:
        raise ValueError("batches= gave no batch. Give it at least one for each epoch.")
    return max(count, 0)
