"""The training loop: take a batch, find the gradient, update, and measure once an epoch."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from common._core.arrays import Array, Seed, own_generator
from common._storage.state import read_state, write_state
from common._training.arguments import make_optimizer, require_data, steps_in_an_epoch
from common._training.report import Report, loss_just_found
from common._training.run import Run, ctrl_c_held
from common._training.sources import Passes, Sampling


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
        require_data(x_train, t_train, x_test, t_test, record_loss)
        self.network, self.epochs, self.verbose = network, epochs, verbose
        self.x_train, self.t_train, self.x_test, self.t_test = x_train, t_train, x_test, t_test
        self.evaluate_sample_num_per_epoch = evaluate_sample_num_per_epoch
        self.optimizer = make_optimizer(optimizer, optimizer_param)
        self.batches, self.schedule, self.on_epoch = batches, schedule, on_epoch
        self.batch_size, self.record_loss = mini_batch_size, record_loss

        self.train_size = 0 if x_train is None else len(x_train)
        self.iter_per_epoch = steps_in_an_epoch(self)
        self.max_iter = int(epochs * self.iter_per_epoch)
        self.current_iter = self.current_epoch = 0

        self.train_loss_list: list[Any] = []  # one for each step; the others, for each epoch
        self.test_loss_list: list[float] = []
        self.train_acc_list: list[float] = []
        self.test_acc_list: list[float] = []
        self.final_test_acc: float | None = None
        self.final_test_loss: float | None = None

        self._run = Run(Sampling(own_generator(rng)) if batches is None else Passes())
        self._report = Report()

    def train(self) -> None:
        """Train for `epochs`, and then measure on the whole test set.

        After `stop` or `load_state`, this finishes the planned run instead. With batches= or a
        schedule, it also does so after Ctrl-C.
        """
        with self._run.begun_or_resumed(self, self._report):
            while not self._run.should_end(self):
                self.train_step()
            self._report.measure_at_the_end(self, self._run)

    def train_step(self) -> None:
        """Learn from one batch. A first Ctrl-C waits for this to end, so no step is half done."""
        with ctrl_c_held():
            batch = self._run.next_batch(self)
            if batch is not None:  # a source may end before its length says
                self.train_loss_list.append(self._learn(*batch))
                self.current_iter += 1
                self._run.source.advance()
            self._run.after_a_step(self, self._report)  # once an epoch: measure, and call on_epoch

    def _learn(self, x: Array, t: Array) -> Any:
        """Update the network, and return the loss to log."""
        if self.schedule is not None:  # at the middle of the step, so that no step has rate 0
            self.optimizer.lr = self.schedule(self._run.share_done(self, ahead=0.5))
        grads = self.network.gradient(x, t)
        loss_before = None if self.batches is None else loss_just_found(self.network, x, t)
        self.optimizer.update(self.network.params, grads)
        return self.network.loss(x, t) if loss_before is None else loss_before

    def stop(self) -> None:
        """End `train` after the current step. Call it from on_epoch, for early stopping."""
        self._run.is_stopping = True

    def save_state(self, path: str | os.PathLike[str]) -> None:
        """Write all that is needed to go on with this run, as one .npz file."""
        write_state(Path(path), self, self._run)

    def load_state(self, path: str | os.PathLike[str]) -> None:
        """Read what save_state wrote, so that `train` finishes that run. Build this one alike.

        The optimizer gets its saved settings back. To change one, assign it afterwards.
        """
        read_state(Path(path), self, self._run)
