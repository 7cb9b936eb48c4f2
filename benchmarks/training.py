"""One Adam step at batch 100, beside torch and plain im2col: python -m benchmarks.training"""

from __future__ import annotations

import importlib
import itertools
import tempfile
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from threadpoolctl import threadpool_limits
from torch import nn

from benchmarks.measure import median_seconds, peak_bytes, report
from common import layers
from common.convnets import DeepConvNet, SimpleConvNet
from common.multi_layer_net import MultiLayerNet
from common.network import Sequential
from common.optimizer import Adam
from mnist import load_mnist

reference: Any = importlib.import_module("tests.common.reference")
Batch = tuple[Any, Any]


def in_torch(network: Sequential, pool_first: bool) -> nn.Module:
    """The same network: with ReLU before pooling, as the book defines it, or in our order."""
    modules: list[nn.Module] = []
    for layer in network._stack():
        if isinstance(layer, layers.Convolution):
            count, channels, size, _ = layer.W.shape
            modules.append(nn.Conv2d(channels, count, size, layer.stride, layer.pad))
        elif isinstance(layer, layers.Affine):
            modules += [nn.Flatten(), nn.Linear(layer.W.shape[0], layer.W.shape[1])]
        elif isinstance(layer, layers.Pooling):
            modules.append(nn.MaxPool2d(2))
        elif isinstance(layer, layers.Dropout):
            modules.append(nn.Dropout(0.5))
        else:
            after_pool = isinstance(modules[-1], nn.MaxPool2d)
            modules.insert(len(modules) - (after_pool and not pool_first), nn.ReLU())
    return nn.Sequential(*modules)


def numpy_steps(
    network: Any, optimizer: Any, batches: list[Batch], count: int
) -> Callable[[], None]:
    source = itertools.cycle(batches)

    def run() -> None:
        for x, t in itertools.islice(source, count):
            optimizer.update(network.params, network.gradient(x, t))

    return run


def torch_steps(model: Any, layout: Any, batches: list[Batch], count: int) -> Callable[[], None]:
    model = model.to(memory_format=layout)
    optimizer = torch.optim.Adam(model.parameters())
    source = itertools.cycle(
        [(torch.tensor(x).to(memory_format=layout), torch.tensor(t).long()) for x, t in batches]
    )

    def run() -> None:
        for x, t in itertools.islice(source, count):
            optimizer.zero_grad()
            torch.autograd.backward(nn.functional.cross_entropy(model(x), t))
            optimizer.step()

    return run


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        (x, t), test = load_mnist(flatten=False, data_dir=folder)
    batches = [(x[at : at + 100], t[at : at + 100]) for at in range(0, 20_000, 100)]
    threadpool_limits(torch.get_num_threads())
    print(f"NumPy {np.__version__}, torch {torch.__version__}, {torch.get_num_threads()} threads")

    for network, count, target in (
        (MultiLayerNet(784, [100, 100], 10, dtype=np.float32), 100, 1),
        (SimpleConvNet(dtype=np.float32), 20, 1),
        (DeepConvNet(dtype=np.float32), 8, 2),
    ):
        jobs = [numpy_steps(network, Adam(), batches, count)]
        layouts = (torch.contiguous_format, torch.channels_last)
        for pool_first, layout in itertools.product((False, True), layouts):
            jobs.append(torch_steps(in_torch(network, pool_first), layout, batches, count))
        ours, *peers = (time / count for time in median_seconds(*jobs, rounds=9, pause=0.2))
        work = f"{type(network).__name__}, float32, to torch"
        report(work, ours, min(peers[:2]), "ms", at_most=target)
        if not isinstance(network, MultiLayerNet):
            report("  to torch pooling before ReLU too", ours, min(peers[2:]), "ms", at_most=target)

    for kind, count in (("simple", 5), ("deep", 2)):
        ours, plain = median_seconds(
            numpy_steps(reference.BookStyleNet(kind, layers), Adam(), batches, count),
            numpy_steps(reference.BookStyleNet(kind, reference), reference.Adam(), batches, count),
            rounds=9,
        )
        work = f"{kind} CNN, bare layers, float64, to im2col"
        report(work, ours / count, plain / count, "ms", speedup=3.5)

    for network in (SimpleConvNet(), DeepConvNet()):
        peak = peak_bytes(partial(network.accuracy, *test))
        report(f"{type(network).__name__}, float64, accuracy's peak", peak, 300e6, "MB", at_most=1)


if __name__ == "__main__":
    main()
