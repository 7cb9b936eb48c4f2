"""Keras: drop-ins for keras.datasets, and a PyDataset over Batches.

Example::

    from dataset.adapters.keras import mnist  # in place of keras.datasets
    (x_train, y_train), (x_test, y_test) = mnist.load_data()
"""

from __future__ import annotations

import inspect
import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from types import SimpleNamespace

from dataset._arrays import Array
from dataset._extras import needs
from dataset._loader import loader as _loader
from dataset.adapters._shared import EpochKeys, framework_batch, load_parts
from dataset.batches import Batches
from dataset.transforms import ToNHWC

with needs("keras", "dataset.adapters.keras (with a backend, such as KERAS_BACKEND=torch)"):
    from keras.utils import PyDataset


def load_data(
    path: str | os.PathLike[str] = "mnist.npz",
    *,
    name: str = "mnist",
    data_dir: str | os.PathLike[str] | None = None,
    verify: bool = True,
) -> tuple[tuple[Array, Array], tuple[Array, Array]]:
    """As keras.datasets.mnist.load_data: uint8, with images (N, 28, 28).

    As in Keras, `path` is read if it is the full path of an .npz file that exists.
    """
    file = Path(path)
    if file.is_absolute() and file.suffix == ".npz" and file.is_file():
        x_train, y_train, x_test, y_test = _loader.read_arrays(file).values()
        return (x_train, y_train), (x_test, y_test)
    return load_parts(name, data_dir, download=True, verify=verify)


#: In place of keras.datasets.mnist: call `mnist.load_data()`.
mnist = SimpleNamespace(load_data=load_data)
#: In place of keras.datasets.fashion_mnist: call `fashion_mnist.load_data()`.
fashion_mnist = SimpleNamespace(load_data=partial(load_data, name="fashion"))


def loader(batches: Batches) -> PyDataset:
    """A PyDataset whose every pass is the next epoch of `batches`.

    Flat images stay flat, and others are NHWC. `fit` reorders an epoch's batches unless it is given
    `shuffle=False`.
    """
    return _EpochDataset(batches)


class _EpochDataset(PyDataset):  # type: ignore[misc]  # Keras ships no types
    # Keras's workers carry prefetched batches over into the next pass, which mixes two epochs.
    # A batch takes well under a millisecond, so they are never used.
    workers = property(lambda self: 1, lambda self, value: None)
    use_multiprocessing = property(lambda self: False, lambda self, value: None)

    def __init__(self, batches: Batches) -> None:
        super().__init__()
        self.batches = batches
        self._served: set[int] = set()

    def __len__(self) -> int:
        return len(self.batches)

    def __getitem__(self, index: int) -> tuple[Array, ...]:
        self._served.add(index)
        return self._batch(self.batches.epoch, index)

    def __iter__(self) -> Iterator[tuple[Array, ...]]:
        self._served.clear()
        return (self._batch(*key) for key in EpochKeys(self.batches))

    def _batch(self, epoch: int, index: int) -> tuple[Array, ...]:
        x, *t = framework_batch(self.batches, epoch, index)
        return x if x.ndim < 3 else ToNHWC()(x), *t

    def on_epoch_end(self) -> None:
        # Before it starts, Keras peeks at a batch and calls this from `reset`. That is no epoch,
        # even if it is the only batch.
        if any(caller.function == "reset" for caller in inspect.stack(context=0)[1:3]):
            self._served.clear()
        elif len(self._served) == len(self):
            self.batches.epoch += 1
            self._served.clear()
