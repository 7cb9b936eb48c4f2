"""The training loop: take a batch, find the gradient, update, and measure once an epoch."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from common._arrays.batches import Batch, rows_of, sample_count
from common._arrays.randomness import Seed, own_generator
from common._storage.old_pickles import upgraded_trainer
from common._storage.state import Position, RunState, network_state, restore_network
from common._storage.values import attributes_of, restore
from common._training.arguments import make_optimizer, optimizer_name, require_data, require_network
from common._training.batch_sources import Epochs, Sampling
from common._training.divergence import StateBefore, is_finite
from common._training.interrupts import ctrl_c_held
from common._training.measures import accuracy_if_any, inference_loss, logged_loss
from common._training.progress import Progress
from common._training.protocols import Network, Optimizer
from common.optimizer import clip_grads


class Trainer:
    """Trains any network that has `params`, `gradient`, `loss` and `accuracy`.

    By default it does as the book does: it samples batches from x_train with replacement, logs
    the loss after each update, and measures accuracy after each epoch's first step.

    Args:
        network: The network to train, in place.
        x_train: The training inputs, or a tuple of them. With `batches` they are only measured.
        t_train: Their labels or targets.
        x_test: Inputs to measure on once an epoch. While you tune, give validation data here.
        t_test: Their labels or targets.
        epochs: How many times one call of `train` goes through the data.
        mini_batch_size: The samples in a step. Not used with `batches`.
        optimizer: An optimizer, such as `Adam()`, or its name, such as "adam".
        optimizer_param: The settings of a named optimizer. The default is the book's,
            `{"lr": 0.01}`, for every name, although `Adam()` itself has 0.001.
        evaluate_sample_num_per_epoch: Measure each epoch on only this many leading samples.
        verbose: Whether to print the progress: a line that rewrites itself on a screen, and one
            every 15 seconds in a log file.
        batches: A source of (x, t) to go through once an epoch, in place of sampling. The logged
            loss is then the one before the update, and accuracy is measured at each epoch's end.
        schedule: A function from the share of the run done, 0 to 1, to the learning rate. If
            `batches` has no length, it is gone through once first, to count the steps.
        on_epoch: Called with this trainer at the end of each epoch.
        record_loss: Whether to keep each epoch's loss on x_test in `test_loss_list`. That is
            always done for a network that has no accuracy, such as a regression.
        max_grad_norm: If given, a longer gradient is shortened to this length by `clip_grads`.
        rng: A seed or a Generator for sampling; by default NumPy's global generator.
    """

    def __init__(
        self,
        network: Network,
        x_train: Batch = None,
        t_train: Batch = None,
        x_test: Batch = None,
        t_test: Batch = None,
        epochs: int = 20,
        mini_batch_size: int = 100,
        optimizer: str | Optimizer = "SGD",
        optimizer_param: Mapping[str, float] | None = None,
        evaluate_sample_num_per_epoch: int | None = None,
        verbose: bool = True,
        *,
        batches: Iterable[tuple[Batch, Batch]] | None = None,
        schedule: Callable[[float], float] | None = None,
        on_epoch: Callable[[Trainer], object] | None = None,
        record_loss: bool = False,
        max_grad_norm: float | None = None,
        rng: Seed = None,
    ) -> None:
        require_network(network)
        if x_test is not None and t_test is not None and not sample_count(x_test):
            x_test = t_test = None  # as load_mnist gives an imported set that has no test part
        require_data(x_train, t_train, x_test, t_test, record_loss)
        self.network, self.epochs, self.verbose = network, epochs, verbose
        self.x_train, self.t_train, self.x_test, self.t_test = x_train, t_train, x_test, t_test
        self.evaluate_sample_num_per_epoch = evaluate_sample_num_per_epoch
        self.optimizer = make_optimizer(optimizer, optimizer_param)
        self.batches: Any = batches
        self.schedule: Any = schedule
        self.on_epoch = on_epoch
        self.batch_size, self.record_loss = mini_batch_size, record_loss
        self.max_grad_norm = max_grad_norm

        self.train_size = 0 if x_train is None else sample_count(x_train)
        self._source = Sampling(own_generator(rng)) if batches is None else Epochs()
        self.iter_per_epoch = self._source.steps_per_epoch(self)
        self.max_iter = int(epochs * self.iter_per_epoch)
        self.current_iter = self.current_epoch = 0

        self.train_loss_list: list[Any] = []  # one for each step; the others, for each epoch
        self.test_loss_list: list[float] = []
        self.train_acc_list: list[float] = []
        self.test_acc_list: list[float] = []
        self.final_test_acc: float | None = None
        self.final_test_loss: float | None = None

        self._progress = Progress()
        self._run_start = Position(step=0, epoch=0)
        self._measured_at = Position(step=0, epoch=0)
        self._must_finish_run = self._is_stopping = self._epoch_work_is_due = False
        self._has_accuracy, self._has_diverged = True, False

    # ----------------------------------------- The loop -----------------------------------------

    def train(self) -> None:
        """Train for `epochs`, and then measure on the whole test set.

        After `stop` or `load_state`, this finishes the planned run instead. With batches= or a
        schedule, it also does so after Ctrl-C. It ends early if the loss becomes NaN.
        """
        self._begin_or_resume()
        while not (self._is_stopping or self._has_diverged or self._run_is_over()):
            self.train_step()
        if self._has_diverged and self._source.is_the_books:
            self._measure_the_remaining_epochs()
        self._measure_at_the_end()
        self._must_finish_run = not self._run_is_over()

    def train_step(self) -> None:
        """Learn from one batch. A first Ctrl-C waits for this to end, so no step is half done."""
        with ctrl_c_held():
            if self._run_is_over():
                self._begin_run()
            if self._source.epoch_is_over(self):
                self.current_epoch += 1
                self._source.begin_epoch()

            batch = self._source.current_batch(self)
            if batch is not None:  # a source may end before its length says
                self.train_loss_list.append(self._learn(*batch))
                self.current_iter += 1
                self._source.advance()

            self._epoch_work_is_due = True
            self._do_epoch_work()
            if self.verbose:
                self._progress.update(self._status(), self._share_done())

    def _learn(self, x: Batch, t: Batch) -> Any:
        """Update the network, and return the loss to log."""
        if self.schedule is not None:  # at the middle of the step, so that no step has rate 0
            self.optimizer.lr = self.schedule(self._share_done(ahead=0.5))
        state_before = StateBefore(self.network)
        grads = self.network.gradient(x, t)
        loss = self._source.loss_before_update(self.network, x, t)
        params = self.network.params
        if not is_finite([loss, getattr(self.network, "last_loss", None), *grads.values()]):
            state_before.put_back()  # the running statistics have seen the NaN too
            return self._diverge("That step was not applied")
        if self.max_grad_norm is not None:
            grads = {key: grads[key] for key in params}  # frozen ones do not count
            clip_grads(grads, self.max_grad_norm)
        self.optimizer.update(params, grads)
        if loss is None:  # the book logs the loss after the update
            loss = logged_loss(self.network, x, t)
        if not is_finite([loss]):
            return self._diverge("That step's update was too large")
        self._has_diverged = False
        return loss

    def _diverge(self, outcome: str) -> float:
        """No error, since a search over learning rates goes on to its next run."""
        if not self._has_diverged:
            warnings.warn(
                f"The loss or its gradient became inf or nan at step {self.current_iter + 1}. "
                f"{outcome}, and training ends here. The likely causes are a NaN in the data, "
                "pixels that are not scaled, or too high a learning rate. "
                "dataset.checks.check(x, t) finds the first two.",
                stacklevel=5,
            )
        self._has_diverged = True
        return np.nan

    def _do_epoch_work(self) -> None:
        """Measure once in each epoch, and call on_epoch at its end."""
        epoch_is_over = self._source.epoch_is_over(self)
        if epoch_is_over and not self.max_iter:  # `batches` has no length, but now it is counted
            self.iter_per_epoch = self.current_iter / self.current_epoch
            self.max_iter = int(self.epochs * self.iter_per_epoch)

        if self._measured_at.epoch != self.current_epoch and self._source.may_measure(self):
            self._measure()
            self._measured_at = Position(self.current_iter, self.current_epoch)

        self._epoch_work_is_due = False  # already here, since on_epoch may save the state
        if epoch_is_over and self.on_epoch is not None and not self._has_diverged:
            try:
                self.on_epoch(self)
            except KeyboardInterrupt:
                self._epoch_work_is_due = True
                raise

    def stop(self) -> None:
        """End `train` after the current step. Call it from on_epoch, for early stopping."""
        self._is_stopping = True

    # ------------------------------------- Where the run is -------------------------------------

    def _begin_or_resume(self) -> None:
        is_as_in_the_book = self._source.is_the_books and self.schedule is None
        if not self._must_finish_run and (is_as_in_the_book or self._run_is_over()):
            self._begin_run()
        if not is_as_in_the_book:
            self._must_finish_run = True
        self._is_stopping = self._has_diverged = False
        self._progress = Progress(self._share_done())
        if self._epoch_work_is_due:  # Ctrl-C cut it short
            with ctrl_c_held():
                self._do_epoch_work()

    def _begin_run(self) -> None:
        self._run_start = Position(self.current_iter, self.current_epoch)
        self.max_iter = self._source.steps_in_run(self)

    def _run_is_over(self) -> bool:
        return self._source.run_is_over(self, self._run_start)

    def _share_done(self, ahead: float = 0) -> float:
        if self.max_iter == 0:  # `batches` has no length, and is not counted yet
            return 0
        return min((self.current_iter - self._run_start.step + ahead) / self.max_iter, 1)

    # ---------------------------------- Measuring and reporting ----------------------------------

    def _measure(self) -> None:
        count, line = self.evaluate_sample_num_per_epoch, self._status()
        train_acc = self._accuracy(self.x_train, self.t_train, count)
        test_acc = self._accuracy(self.x_test, self.t_test, count)
        test_loss = self._test_loss(count)
        if train_acc is not None:
            self.train_acc_list.append(train_acc)
            line += f"  train {train_acc:.2%}"
        if test_acc is not None:
            self.test_acc_list.append(test_acc)
            line += f"  test {test_acc:.2%}"
        if test_loss is not None:
            self.test_loss_list.append(test_loss)
            line += f"  test loss {test_loss:.4f}"
        self._say(line + self._source.note_on_measures)

    def _measure_the_remaining_epochs(self) -> None:
        """The book's programs plot a value for each epoch. The weights stay as they now are."""
        count = self._run_start.epoch + self.epochs - self.current_epoch
        if count > 0:
            self._measure()
            for history in (self.train_acc_list, self.test_acc_list, self.test_loss_list):
                history += history[-1:] * (count - 1)
        self.current_iter = self._run_start.step + self.max_iter
        self.current_epoch += max(count, 0)

    def _measure_at_the_end(self) -> None:
        is_current = self._measured_at.step == self.current_iter and self.on_epoch is None
        if self.test_acc_list and is_current and not self.evaluate_sample_num_per_epoch:
            self.final_test_acc = self.test_acc_list[-1]
        else:
            self.final_test_acc = self._accuracy(self.x_test, self.t_test)
        self.final_test_loss = self._test_loss()
        if self.final_test_loss is not None:
            self._say(f"test loss: {self.final_test_loss:.4f}")
        if self.final_test_acc is not None:
            self._say(f"test accuracy: {self.final_test_acc:.2%}")

    def _accuracy(self, x: Batch, t: Batch, count: int | None = None) -> float | None:
        if x is None or t is None or not self._has_accuracy:
            return None
        accuracy = accuracy_if_any(self.network, rows_of(x, slice(count)), rows_of(t, slice(count)))
        self._has_accuracy = accuracy is not None
        return accuracy

    def _test_loss(self, count: int | None = None) -> float | None:
        is_wanted = self.record_loss or not self._has_accuracy
        if self.x_test is None or self.t_test is None or not is_wanted:
            return None
        x, t = rows_of(self.x_test, slice(count)), rows_of(self.t_test, slice(count))
        return inference_loss(self.network, x, t)

    def _status(self) -> str:
        line = f"epoch {self.current_epoch}/{self._run_start.epoch + self.epochs}"
        if isinstance(getattr(self.optimizer, "lr", None), (int, float, np.number)):
            line += f"  lr {self.optimizer.lr:.3g}"
        return f"{line}  loss {np.mean(self.train_loss_list[-20:]):.4f}"

    def _say(self, line: str) -> None:
        if self.verbose:
            self._progress.say(line)

    # ------------------------------------ Saving and resuming ------------------------------------

    def save_state(self, path: str | os.PathLike[str]) -> None:
        """Write the weights, the optimizer, the place in the epoch, the random state and the
        history, as one .npz file."""
        state = RunState(
            plan=self._plan(),
            network=network_state(self.network),
            optimizer=attributes_of(self.optimizer),
            place=self._source.place(self),
            global_generator=np.random.get_state(),
            now=Position(self.current_iter, self.current_epoch),
            run_start=self._run_start,
            measured_at=self._measured_at,
            epoch_work_is_due=self._epoch_work_is_due,
            losses=(self.train_loss_list, self.test_loss_list),
            accuracies=(self.train_acc_list, self.test_acc_list),
        )
        state.write(Path(path))

    def load_state(self, path: str | os.PathLike[str]) -> None:
        """Read what save_state wrote, so that `train` finishes that run. Build this one alike.

        The optimizer gets its saved settings back. To change one, assign it afterwards, as in
        `trainer.optimizer.lr = 0.001`. After an error, nothing has changed.
        """
        state = RunState.read(Path(path), expected_plan=self._plan())
        restore_network(self.network, state.network, Path(path))
        restore(self.optimizer, state.optimizer)
        self._source.go_to(state.place, self)
        np.random.set_state(state.global_generator)
        self.current_iter, self.current_epoch = state.now
        self._run_start, self._measured_at = state.run_start, state.measured_at
        self._epoch_work_is_due, self._must_finish_run = state.epoch_work_is_due, True
        self.train_loss_list, self.test_loss_list = state.losses
        self.train_acc_list, self.test_acc_list = state.accuracies

    def _plan(self) -> dict[str, Any]:
        """What must be the same in a saved run and here."""
        return {
            "optimizer": optimizer_name(self.optimizer),
            "source of batches": self._source.name,
            "number of steps in an epoch": self.iter_per_epoch,
        }

    def __getstate__(self) -> dict[str, Any]:
        """For pickle: plain values in place of private classes, which a later release may move."""
        state = {name: value for name, value in vars(self).items() if name != "_source"}
        positions = {"_run_start": tuple(self._run_start), "_measured_at": tuple(self._measured_at)}
        return state | positions | {"_progress": None} | self._source.plain_values()

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(upgraded_trainer(state))
        rng, place = state.pop("_rng"), state.pop("_passes")
        vars(self).update(state)
        self._source = Sampling(rng) if self.batches is None else Epochs(*place)
        self._progress = Progress()
        self._run_start = Position(*state["_run_start"])
        self._measured_at = Position(*state["_measured_at"])
