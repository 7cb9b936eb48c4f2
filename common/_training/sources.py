"""Where Trainer's batches come from. Each source knows when an epoch is over, and can resume."""

from __future__ import annotations

import collections
import itertools
from collections.abc import Iterable, Iterator, Sized
from typing import Any

import numpy as np

from common._core.arrays import Array, draws
from common._storage.snapshot import restore

Batch = tuple[Array, Array]
NO_BATCH = "batches= gave no batch. Give it at least one for each epoch."


class Sampling:
    """The book's way: each batch is drawn anew, with replacement. An epoch is a count of steps."""

    def __init__(self, rng: np.random.Generator | None) -> None:
        self.rng = rng

    def epoch_is_over(self, trainer: Any) -> bool:
        return trainer.current_iter >= int(trainer.current_epoch * trainer.iter_per_epoch)

    def begin_epoch(self) -> None:
        """One epoch is like another."""

    def current_batch(self, trainer: Any) -> Batch | None:
        chosen = draws(self.rng).choice(trainer.train_size, trainer.batch_size)
        return trainer.x_train[chosen], trainer.t_train[chosen]

    def advance(self) -> None:
        """There is no place to keep."""

    def place(self, trainer: Any) -> dict[str, Any]:
        return {"rng": self.rng and self.rng.bit_generator.state}

    def go_to(self, place: dict[str, Any], trainer: Any) -> None:
        if self.rng is not None and place["rng"] is not None:
            self.rng.bit_generator.state = place["rng"]


class Passes:
    """An epoch is one pass through `trainer.batches`.

    An iterator cannot be saved, and Ctrl-C inside it ends it. So to resume, the pass is started
    again as it was started before, and the batches that were used are skipped.
    """

    def __init__(self) -> None:
        self.used: int | None = None  # in this pass; None between passes
        self._start: dict[str, Any] = {}  # what decided this pass's order
        self._rest: Iterator[Batch] | None = None
        self._current: Batch | None = None

    def epoch_is_over(self, trainer: Any) -> bool:
        if self.used is None:
            return True
        if isinstance(trainer.batches, Sized) and self.used < len(trainer.batches):
            return False  # without fetching the next batch before its turn
        return self.current_batch(trainer) is None

    def begin_epoch(self) -> None:
        self.used, self._start, self._rest = 0, {}, None

    def current_batch(self, trainer: Any) -> Batch | None:
        """The same batch until `advance`, or None at the pass's end."""
        if self._current is None:
            rest, self._rest = self._rest, None  # which stays None after Ctrl-C in the next lines
            rest = self._open(trainer.batches) if rest is None else rest
            self._current, self._rest = next(rest, None), rest
        if self._current is None:
            if self.used == 0:
                raise ValueError(NO_BATCH)
            self.used = None
        elif isinstance(self._current, np.ndarray):
            raise ValueError(
                "batches= gave images without targets. For an autoencoder, the images are the "
                "targets: Batches(x, x, keep_targets=True)."
            )
        return self._current

    def advance(self) -> None:
        self._current, self.used = None, (self.used or 0) + 1

    def place(self, trainer: Any) -> dict[str, Any]:
        start_if_under_way = self.used is not None and self._start
        return {"used": self.used, "start": start_if_under_way or _order_of(trainer.batches)}

    def go_to(self, place: dict[str, Any], trainer: Any) -> None:
        self.used, self._rest, self._current = place["used"], None, None
        self._start = place["start"] if self.used else {}
        restore(trainer.batches, place["start"]["attributes"])

    def _open(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        if not self._start:
            self._start = _order_of(batches)
            return iter(batches)
        restore(batches, self._start["attributes"])
        now = np.random.get_state()
        np.random.set_state(self._start["global generator"])
        try:
            rest = iter(batches)
            collections.deque(itertools.islice(rest, self.used), maxlen=0)  # runs through them
        finally:
            np.random.set_state(now)
        return rest


def _order_of(batches: Any) -> dict[str, Any]:
    """What decides the order of the next pass: a Batches's seed and epoch, or NumPy's generator."""
    numbers = {
        name: getattr(batches, name)
        for name in ("seed", "epoch")
        if isinstance(getattr(batches, name, None), (int, np.integer))
    }
    return {"attributes": numbers, "global generator": np.random.get_state()}
