"""Where a Trainer is in its planned run, so that it can stop at any step and go on later."""

from __future__ import annotations

import contextlib
import signal
import threading
from collections.abc import Iterator
from typing import Any

from common._training.progress import Progress
from common._training.report import Report
from common._training.sources import Batch, Passes, Sampling


class Run:
    def __init__(self, source: Sampling | Passes) -> None:
        self.source = source
        self.start = self.measured_at = (0, 0)  # a step and an epoch
        self.epoch_work_is_due = self.is_unfinished = self.is_stopping = False

    @contextlib.contextmanager
    def begun_or_resumed(self, trainer: Any, report: Report) -> Iterator[None]:
        is_as_in_the_book = trainer.batches is None and trainer.schedule is None
        if not self.is_unfinished and (is_as_in_the_book or self._is_over(trainer)):
            self._begin(trainer)
        self.is_unfinished, self.is_stopping = self.is_unfinished or not is_as_in_the_book, False
        report.progress = Progress(self.share_done(trainer))
        with ctrl_c_held():
            self._do_epoch_work(trainer, report)  # if Ctrl-C cut it short
        yield
        self.is_unfinished = not self._is_over(trainer)

    def should_end(self, trainer: Any) -> bool:
        return self.is_stopping or self._is_over(trainer)

    def share_done(self, trainer: Any, ahead: float = 0) -> float:
        """0 while a source without a length has not been counted."""
        steps = trainer.current_iter - self.start[0] + ahead
        return trainer.max_iter and min(steps / trainer.max_iter, 1)

    def next_batch(self, trainer: Any) -> Batch | None:
        if self._is_over(trainer):
            self._begin(trainer)
        if self.source.epoch_is_over(trainer):
            self.source.begin_epoch()
            trainer.current_epoch += 1
        return self.source.current_batch(trainer)

    def after_a_step(self, trainer: Any, report: Report) -> None:
        self.epoch_work_is_due = True
        report.warn_if_diverged(trainer)
        self._do_epoch_work(trainer, report)
        if trainer.verbose:
            report.progress.update(report.status(trainer, self), self.share_done(trainer))

    def _begin(self, trainer: Any) -> None:
        self.start = (trainer.current_iter, trainer.current_epoch)
        if trainer.batches is not None:
            trainer.max_iter = int(trainer.epochs * trainer.iter_per_epoch)

    def _is_over(self, trainer: Any) -> bool:
        first_step, first_epoch = self.start
        if trainer.batches is None:
            return trainer.current_iter - first_step >= trainer.max_iter
        is_last_epoch = trainer.current_epoch - first_epoch >= trainer.epochs
        return is_last_epoch and self.source.epoch_is_over(trainer)

    def _do_epoch_work(self, trainer: Any, report: Report) -> None:
        """Measure, and call on_epoch, if it is time."""
        if not self.epoch_work_is_due:
            return
        is_over = self.source.epoch_is_over(trainer)
        if is_over and not trainer.max_iter:  # the source has no length, but now it is counted
            trainer.iter_per_epoch = trainer.current_iter / trainer.current_epoch
            trainer.max_iter = int(trainer.epochs * trainer.iter_per_epoch)
        if self.measured_at[1] != trainer.current_epoch and (is_over or trainer.batches is None):
            report.measure(trainer, self)
            self.measured_at = (trainer.current_iter, trainer.current_epoch)
        self.epoch_work_is_due = False  # already here, since on_epoch may save the state
        if is_over and trainer.on_epoch is not None:
            try:
                trainer.on_epoch(trainer)
            except KeyboardInterrupt:
                self.epoch_work_is_due = True
                raise


@contextlib.contextmanager
def ctrl_c_held() -> Iterator[None]:
    """A first Ctrl-C is raised at the block's end, and a second one at once."""
    usual = signal.default_int_handler
    pressed = []

    def hold(*_: object) -> None:
        pressed.append(signal.signal(signal.SIGINT, usual))

    is_main = threading.current_thread() is threading.main_thread()  # only that one gets Ctrl-C
    try:
        if is_main and signal.getsignal(signal.SIGINT) is usual:
            signal.signal(signal.SIGINT, hold)
        yield
    finally:
        if signal.getsignal(signal.SIGINT) is hold:  # on_epoch may have set a handler of its own
            signal.signal(signal.SIGINT, usual)
    if pressed:
        raise KeyboardInterrupt
