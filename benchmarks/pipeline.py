"""An epoch of 60,000 at batch 64, beside torchvision: python -m benchmarks.pipeline"""

from __future__ import annotations

import tempfile
from collections import deque
from collections.abc import Iterable
from functools import partial
from pathlib import Path

import numpy as np
import torchvision
from torch.utils.data import DataLoader
from torchvision import transforms as vision

from benchmarks.measure import median_seconds, peak_bytes, report
from dataset import formats
from dataset.adapters.torch import loader
from dataset.augment import RandomAffine
from dataset.batches import Batches
from dataset.transforms import Compose, Standardize, ToNCHW
from mnist import key_file, load_mnist


def epoch(source: Iterable[object]) -> None:
    deque(source, maxlen=0)


def main(folder: Path) -> None:
    (x, t), test = load_mnist(normalize=False, flatten=False, data_dir=folder)
    for name, array in zip(key_file.values(), (x[:, 0], t, test[0][:, 0], test[1])):
        formats.write_idx(folder / "MNIST" / "raw" / name[:-3], array)
    standardize = Standardize.of("mnist")

    def peer(*first: object) -> DataLoader[object]:
        steps = [*first, vision.ToTensor(), vision.Normalize(standardize.mean, standardize.std)]
        data = torchvision.datasets.MNIST(folder, transform=vision.Compose(steps))
        return DataLoader(data, batch_size=64, shuffle=True)

    plain = Batches(x, t, transform=standardize)
    moved = Batches(x, t, transform=Compose([RandomAffine(10, 0.1), standardize]))
    sources: list[Iterable[object]] = [
        plain,
        loader(plain),
        peer(),
        loader(moved),
        peer(vision.RandomAffine(10, (0.1, 0.1))),
    ]
    times = median_seconds(*(partial(epoch, source) for source in sources), rounds=5)
    report("Batches", times[0], times[2], "ms", speedup=100)
    report("our torch loader", times[1], times[2], "ms", speedup=25)
    report("our torch loader, rotating and shifting", times[3], times[4], "ms", speedup=15)

    formats.write_idx(folder / "large", np.tile(x[:, 0], (10, 1, 1)))
    mapped = formats.map_idx(folder / "large")
    large = Batches(mapped, np.tile(t, 10), transform=Compose([standardize, ToNCHW()]))
    allowance = 8 * len(mapped) + 4 * (64 * 784 * 4)
    peak = peak_bytes(partial(epoch, large))
    report("600,000 mapped, to the index and 4 batches", peak, allowance, "MB", at_most=1)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
