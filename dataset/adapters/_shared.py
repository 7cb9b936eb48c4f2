"""What the adapters have in common. No framework is imported here."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from dataset._arrays import Array, as_nchw, labels_and_type, require_pairs, to_numpy
from dataset._extras import needs
from dataset._loader import loader
from dataset.adapters._serving import Files
from dataset.batches import Batches
from dataset.transforms import ToUnit

SampleTransform = Callable[[Any], Any]
FILES = Files(lambda: loader)


def load_parts(
    name: str, data_dir: str | os.PathLike[str] | None, download: bool, verify: bool = True
) -> tuple[tuple[Array, Array], tuple[Array, Array]]:
    """The data as the frameworks keep it: uint8, with images (N, 28, 28).

    Each tutorial names a folder of its own, so none gets a 55 MB cache.
    """
    train, test = loader.load_mnist(
        False,
        False,
        name=name,
        data_dir=data_dir,
        download=download,
        verify=verify,
        cache=data_dir is None,
    )
    return (train[0][:, 0], train[1]), (test[0][:, 0], test[1])


class EpochKeys:
    """A sampler of (epoch, index). Each key carries its epoch, so workers need keep no count."""

    def __init__(self, batches: Batches) -> None:
        self.batches = batches

    def __len__(self) -> int:
        return len(self.batches)

    def __iter__(self) -> Iterator[tuple[int, int]]:
        epoch = self.batches.epoch
        self.batches.epoch += 1
        yield from ((epoch, index) for index in range(len(self)))

    def set_epoch(self, epoch: int) -> None:
        """Lightning and other trainers call this before each pass, also when they resume."""
        self.batches.epoch = epoch


class WholeBatches:
    """Each batch as one "sample" under its key, for a framework's Dataset to inherit."""

    def __init__(self, batches: Batches) -> None:
        self.batches = batches

    def __len__(self) -> int:
        return self.batches.sample_count  # training loops divide by len(loader.dataset)

    def __getitem__(self, key: Any) -> tuple[Any, ...]:
        if not isinstance(key, tuple):
            raise TypeError("This dataset holds whole batches. For samples, use ArrayDataset.")
        return framework_batch(self.batches, *key)


def framework_batch(batches: Batches, epoch: int, index: int) -> tuple[Array, ...]:
    """(x, t) or just (x,), as a framework can take them over: contiguous, and never float64."""
    batch = batches.batch(epoch, index)
    arrays = (batch,) if batches.t is None else batch
    return tuple(
        np.ascontiguousarray(a, np.float32 if a.dtype.kind == "f" else None) for a in arrays
    )


def to_picture(pixels: Array) -> Any:
    with needs("pillow", "Giving samples as pictures"):
        from PIL import Image
    return Image.fromarray(pixels)


class Samples:
    """Arrays as (image, label) samples, for a framework's Dataset to inherit."""

    def __init__(
        self,
        x: Array,
        t: Array,
        transform: SampleTransform | None = None,
        target_transform: SampleTransform | None = None,
    ) -> None:
        require_pairs(x, t)
        self.x, (self.t, self._label_type) = to_numpy(x), labels_and_type(to_numpy(t))
        self.transform, self.target_transform = transform, target_transform

    def __len__(self) -> int:
        return len(self.x)

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        image = np.array(self.x[index], np.float32 if self.x.dtype.kind == "f" else None)
        label = self.t[index].astype(self._label_type)
        if self.transform is None:
            image = ToUnit()(image) if image.dtype == np.uint8 else image
        else:  # ToTensor would silently turn (1, 28, 28) into (28, 1, 28)
            pixels = as_nchw(image[None])[0].transpose(1, 2, 0)  # (H, W, C)
            image = self.transform(pixels[:, :, 0] if pixels.shape[2] == 1 else pixels)
        return image, label if self.target_transform is None else self.target_transform(label)
