"""torch: drop-ins for torchvision's MNIST, and a DataLoader over Batches.

from dataset.adapters.torch import MNIST  # in place of torchvision.datasets
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import Any

from dataset._arrays import to_numpy
from dataset._extras import needs
from dataset.adapters._shared import (
    Samples,
    SampleTransform,
    framework_batch,
    load_parts,
    next_epoch_keys,
    to_picture,
)
from dataset.batches import Batches
from dataset.mnist import DATASETS

with needs("torch", "dataset.adapters.torch"):
    import torch
    from torch.utils.data import DataLoader, Dataset, Sampler

_WORDS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")


class MNIST(Dataset[tuple[Any, Any]]):
    """As torchvision.datasets.MNIST: samples are (PIL image, int), after the transforms.

    `root` is load_mnist's `data_dir`. Assign to `.data` and `.targets` to filter the samples.
    """

    _name = "mnist"
    classes = [f"{digit} - {word}" for digit, word in enumerate(_WORDS)]  # noqa: RUF012

    def __init__(
        self,
        root: str | os.PathLike[str] | None = None,
        train: bool = True,
        transform: SampleTransform | None = None,
        target_transform: SampleTransform | None = None,
        download: bool = False,
    ) -> None:
        self.root, self.train = root, train
        self.transform, self.target_transform = transform, target_transform
        x, t = load_parts(self._name, root, download)[0 if train else 1]
        self.data, self.targets = torch.tensor(x), torch.tensor(t, dtype=torch.int64)

    def __len__(self) -> int:
        return len(self.data)

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        image, target = to_picture(to_numpy(self.data[index])), int(self.targets[index])
        if self.transform is not None:
            image = self.transform(image)
        return image, target if self.target_transform is None else self.target_transform(target)

    @property
    def class_to_idx(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self.classes)}

    # Older tutorials use these names, which torchvision still has.
    train_data = test_data = property(lambda self: self.data)
    train_labels = test_labels = property(lambda self: self.targets)


class FashionMNIST(MNIST):
    """As torchvision.datasets.FashionMNIST."""

    _name = "fashion"
    classes = list(DATASETS["fashion"].classes)  # noqa: RUF012


class ArrayDataset(Samples, Dataset[tuple[Any, Any]]):
    """A Dataset over any images and labels.

    A transform gets each image as an (H, W) array, which suits ToTensor and ToPILImage.
    Without one, an image keeps its layout, and uint8 becomes float32 on [0, 1].
    """


def loader(
    batches: Batches,
    *,
    num_workers: int = 0,
    persistent_workers: bool = False,
    pin_memory: bool = False,
) -> DataLoader[Any]:
    """A DataLoader whose every pass is the next epoch of `batches`, as tensors.

    Workers are spawned, on every system, so guard the script with `if __name__ == "__main__"`.
    """
    return DataLoader(
        _WholeBatches(batches),
        sampler=_EpochKeys(batches),
        batch_size=None,
        collate_fn=tuple,
        num_workers=num_workers,
        multiprocessing_context="spawn" if num_workers else None,
        persistent_workers=persistent_workers,
        pin_memory=pin_memory,
    )


class _EpochKeys(Sampler[tuple[int, int]]):
    """Runs in the main process. Each key carries its epoch, so workers need keep no count."""

    def __init__(self, batches: Batches) -> None:
        self.batches = batches

    def __len__(self) -> int:
        return len(self.batches)

    def __iter__(self) -> Iterator[tuple[int, int]]:
        return next_epoch_keys(self.batches)


class _WholeBatches(Dataset[tuple[torch.Tensor, torch.Tensor]]):
    def __init__(self, batches: Batches) -> None:
        self.batches = batches

    def __len__(self) -> int:
        return self.batches.sample_count  # training loops divide by len(loader.dataset)

    def __getitem__(self, key: tuple[int, int]) -> tuple[torch.Tensor, torch.Tensor]:
        if not isinstance(key, tuple):
            raise TypeError("This dataset holds whole batches. For samples, use ArrayDataset.")
        x, t = framework_batch(self.batches, *key)
        return torch.from_numpy(x), torch.from_numpy(t)
