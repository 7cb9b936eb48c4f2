"""Epochs of mini-batches that are the same in every framework.

for epoch in range(3):
    for x, t in batches:  # each pass is the next epoch
        ...
"""

from __future__ import annotations

import math
import mmap
from collections.abc import Iterator
from typing import Any

import numpy as np

from dataset._arrays import Array, labels_and_type, require_pairs, to_numpy
from dataset.transforms import Compose, Transform


class Batches:
    """Mini-batches of (x, t). Each depends on the seed, its epoch and its index, and nothing else.

    Args:
        x: Images, left as they are: only a batch is copied and transformed.
        t: Labels, which come out as int64 (N,), or one-hot rows, which come out as float32. Without
            t, a batch is just x.
        drop_last: Leave out a last batch that is not full.
        seed: None draws one, which is kept in `.seed`. Shards need the same one, so they get 0.
        transform: A function of a batch of images; see dataset.transforms and dataset.augment.
        shard: (rank, world): this process's part of each epoch. Parts are disjoint and equally
            long, so each epoch leaves out up to world - 1 samples.
        keep_targets: True hands out t in its own shape and type, as a regression needs.

    `.epoch` is the epoch that the next pass gives. Assign to it to resume a run.
    """

    def __init__(
        self,
        x: Array,
        t: Array | None = None,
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
        if t is not None:
            require_pairs(x, t)
        rank, world = shard or (0, 1)
        if batch_size < 1:
            raise ValueError(f"Expected a batch_size of 1 or more, but got {batch_size}.")
        if not 0 <= rank < world:
            raise ValueError(
                f"Expected shard=(rank, world) with 0 <= rank < world, but got {shard}."
            )
        if seed is None:
            seed = 0 if world > 1 else int(np.random.default_rng().integers(2**63))
        self.x = x if isinstance(x, np.ndarray) else to_numpy(x)
        self.t: Any = None if t is None else to_numpy(t)
        self._label_type = getattr(self.t, "dtype", None)
        if t is not None and not keep_targets:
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
        count = len(self.x) // self.shard[1]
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
            rows = np.arange(*places.indices(len(self.x)))

        x = np.asarray(self.x)[rows]
        if self.transform is not None and self._is_random():
            x = self.transform(x, rng=self._generator(epoch, rank, index))
        elif self.transform is not None:
            x = self.transform(x)
        return x if self.t is None else (x, self.t[rows].astype(self._label_type, copy=False))

    def _generator(self, *key: int) -> np.random.Generator:
        return np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=key))

    def _shuffled(self, epoch: int) -> Array:
        order = self._order  # read once, since a framework's threads may share this object
        if order is None or order[0] != (self.seed, epoch):
            order = self._order = None  # so that two orders are never held at once
            rows = self._generator(epoch).permutation(len(self.x))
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
            order = "F" if np.isfortran(x) else "C"
            state["x"] = (x.filename, x.dtype, "r", x.offset, x.shape, order)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if isinstance(state["x"], tuple):
            self.x = np.memmap(*state["x"])
