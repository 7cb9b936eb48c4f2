"""Epochs of mini-batches that are the same in every framework.

Example::

    from dataset.batches import Batches
    from dataset.mnist import load_mnist

    (x_train, t_train), _ = load_mnist()
    batches = Batches(x_train, t_train, 64)
    for epoch in range(3):
        for x, t in batches:  # each pass is the next epoch
            ...  # one step of training
"""

from __future__ import annotations

import math
import mmap
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from dataset._arrays import Array, drawn_seed, labels_and_type, require_pairs, to_numpy
from dataset.transforms import Compose, Transform


class Batches:
    """Mini-batches of (x, t). Each depends on the seed, its epoch and its index, and nothing else.

    Args:
        x: Images, left as they are: only a batch is copied and transformed. For several inputs, a
            tuple of arrays; a batch's x is then a tuple too, and `transform` gets the first.
        t: Labels, which come out as int64 (N,), or one-hot rows, which come out as float32. Without
            t, a batch is just x.
        shuffle: Pass False to predict, or the answers come in another order than the images.
        drop_last: Leave out a last batch that is not full.
        seed: None takes one from np.random, so np.random.seed repeats it. It is kept in `.seed`.
            With `shard`, None means 0, since all the processes must shuffle alike.
        transform: A function of a batch of images; see dataset.transforms and dataset.augment.
        shard: (rank, world): this process's part of each epoch. Parts are disjoint and equally
            long, so each epoch leaves out up to world - 1 samples.
        keep_targets: True hands out t in its own shape and type, as a regression needs. It may
            then be a tuple of arrays too.

    `.epoch` is the epoch that the next pass gives. Assign to it to resume a run.
    """

    def __init__(
        self,
        x: Array | tuple[Array, ...],
        t: Array | tuple[Array, ...] | None = None,
        batch_size: int = 64,
        *,
        shuffle: bool = True,
        drop_last: bool = False,
        seed: int | None = None,
        transform: Transform | None = None,
        shard: tuple[int, int] | None = None,
        keep_targets: bool = False,
    ) -> None:
        if isinstance(t, int):
            raise TypeError(f"Expected labels second. Without any, write batch_size={t}.")
        inputs, targets = _parts(x), () if t is None else _parts(t)
        for other in (*inputs[1:], *targets):
            require_pairs(inputs[0], other)
        rank, world = shard or (0, 1)
        if batch_size < 1:
            raise ValueError(f"Expected a batch_size of 1 or more, but got {batch_size}.")
        if not 0 <= rank < world:
            raise ValueError(
                f"Expected shard=(rank, world) with 0 <= rank < world, but got {shard}."
            )
        if seed is None:
            seed = 0 if world > 1 else drawn_seed()
        self.x = _for_each(_as_array, x)
        self.t: Any = None if t is None else _for_each(to_numpy, t)
        self._label_type = getattr(self.t, "dtype", None)
        if len(targets) == 1 and not keep_targets:
            self.t, self._label_type = labels_and_type(to_numpy(t))
        self.batch_size, self.shuffle, self.drop_last = batch_size, shuffle, drop_last
        self.seed, self.transform, self.shard = seed, transform, (rank, world)
        self.epoch = 0
        self._order: tuple[object, Array] | None = None  # the latest shuffle, and what it was for
        self._inspected: tuple[Transform | None, bool] = (None, False)
        self._is_random()  # a transform that is none fails here, not in a worker

    @property
    def sample_count(self) -> int:
        """How many samples an epoch has."""
        count = self._row_count() // self.shard[1]
        return count - count % self.batch_size if self.drop_last else count

    def __len__(self) -> int:
        return math.ceil(self.sample_count / self.batch_size)

    def __iter__(self) -> Iterator[Any]:
        epoch = self.epoch
        self.epoch += 1
        for index in range(len(self)):
            yield self.batch(epoch, index)

    def batch(self, epoch: int, index: int) -> Any:
        """Any batch of any epoch, as new arrays."""
        if not 0 <= index < len(self):
            raise IndexError(f"An epoch has batches 0 to {len(self) - 1}, so none is {index}.")
        rank, world = self.shard
        first, end = index * self.batch_size, min((index + 1) * self.batch_size, self.sample_count)
        places = slice(first * world + rank, end * world, world)
        if self.shuffle:
            rows = self._shuffled(epoch)[places]
        else:
            rows = np.arange(*places.indices(self._row_count()))

        x, *others = (np.asarray(part)[rows] for part in _parts(self.x))
        if self.transform is not None and self._is_random():
            x = self.transform(x, rng=self._generator(epoch, rank, index))
        elif self.transform is not None:
            x = self.transform(x)
        inputs = (x, *others) if isinstance(self.x, tuple) else x
        if self.t is None:
            return inputs
        t = _for_each(lambda part: part[rows], self.t)
        return inputs, t if isinstance(t, tuple) else t.astype(self._label_type, copy=False)

    def _row_count(self) -> int:
        return len(_parts(self.x)[0])

    def _generator(self, *key: int) -> np.random.Generator:
        return np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=key))

    def _shuffled(self, epoch: int) -> Array:
        order = self._order  # read once, since a framework's threads may share this object
        if order is None or order[0] != (self.seed, epoch):
            order = self._order = None  # so that two orders are never held at once
            rows = self._generator(epoch).permutation(self._row_count())
            order = self._order = (self.seed, epoch), rows
        return order[1]

    def _is_random(self) -> bool:
        """Making a generator takes as long as a small batch, so only random transforms get one."""
        if self.transform is not None and self._inspected[0] is not self.transform:
            self._inspected = self.transform, Compose([self.transform]).is_random
        return self._inspected[1]

    def __getstate__(self) -> dict[str, Any]:
        """A worker gets a mapped file's name, not a copy of its content."""
        state, x = {**vars(self), "_order": None}, self.x
        if isinstance(x, np.memmap) and isinstance(x.base, mmap.mmap) and x.mode == "r":
            order = "F" if x.flags.fnc else "C"
            state["x"] = (x.filename, x.dtype, "r", x.offset, x.shape, order)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if isinstance(state["x"], tuple) and not isinstance(state["x"][0], np.ndarray):
            self.x = np.memmap(*state["x"])


def _parts(x: Any) -> tuple[Any, ...]:
    """A tuple of numbers is one array that was typed in."""
    return x if isinstance(x, tuple) and not all(map(np.isscalar, x)) else (x,)


def _for_each(function: Callable[[Any], Array], x: Any) -> Any:
    return tuple(map(function, x)) if _parts(x) is x else function(x)


def _as_array(x: Any) -> Array:
    return x if isinstance(x, np.ndarray) else to_numpy(x)  # a mapped file stays one
