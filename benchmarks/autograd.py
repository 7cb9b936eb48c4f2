"""Models with automatic gradients beside torch: python -m benchmarks.autograd"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from threadpoolctl import threadpool_limits
from torch import nn

from benchmarks import torch_models
from benchmarks.measure import median_seconds, report
from ch_examples import ch10_recurrent, ch11_attention
from ch_examples.ch13_language_model import GPT, PATCH_KINDS, PATCHES
from ch_examples.ch14_diffusion import UNet, add_noise, mean_square
from common.build import affine, transposed_convolution
from common.network import Sequential
from common.optimizer import Adam
from common.sequence_layers import GRU
from common.threads import set_thread_count
from mnist import load_mnist

STEPS = 5  # in each timing
Batches = list[tuple[Any, Any]]


def our_steps(network: Sequential, batches: Batches) -> Callable[[], None]:
    optimizer = Adam()

    def steps() -> None:
        for x, t in batches:
            optimizer.update(network.params, network.gradient(x, t))

    return steps


def on_one_thread(steps: Callable[[], None]) -> Callable[[], None]:
    def limited() -> None:
        set_thread_count(1)
        with threadpool_limits(1, user_api="blas"):
            steps()
        set_thread_count(None)

    return limited


def torch_steps(model: nn.Module, batches: Batches) -> Callable[[], None]:
    optimizer = torch.optim.Adam(model.parameters())
    tensors = [[as_tensor(a) for a in (*(x if type(x) is tuple else [x]), t)] for x, t in batches]

    def steps() -> None:
        for *x, t in tensors:
            optimizer.zero_grad()
            y = model(*x)
            if t.is_floating_point():
                loss = nn.functional.mse_loss(y, t)
            else:
                loss = nn.functional.cross_entropy(y.flatten(0, -2), t.flatten())
            torch.autograd.backward(loss)
            optimizer.step()

    return steps


def as_tensor(array: Any) -> torch.Tensor:
    return torch.tensor(array.astype(np.float32 if array.dtype.kind == "f" else np.int64))


def compare(name: str, ours: Sequential, peer: nn.Module, batches: Batches, target: float) -> None:
    our_count = sum(value.size for value in ours.params.values())
    their_count = sum(p.numel() for p in peer.parameters() if p.requires_grad)
    assert our_count == their_count - getattr(peer, "spare_biases", 0)
    steps = our_steps(ours, batches)
    jobs = [steps, torch_steps(peer, batches), on_one_thread(steps)]
    both, torchs, alone = (time / STEPS for time in median_seconds(*jobs, rounds=41, pause=0.2))
    report(f"{name}, against torch", both, torchs, "ms", at_most=target)
    report(f"{name}, against one thread", both, alone, "ms", at_most=1)


def main() -> None:
    (x, t), _ = load_mnist(flatten=False, cache=False)
    images = list(zip(np.split(x[: 100 * STEPS], STEPS), np.split(t[: 100 * STEPS], STEPS)))

    network = Sequential([UNet()], loss=mean_square, dtype=np.float32)
    noisy = [(add_noise(x, t), x) for x, t in images]
    compare("The U-Net", network, torch_models.UNet(), noisy, target=1.9)

    network = Sequential([GPT(PATCH_KINDS + 10, PATCHES)], dtype=np.float32)
    texts = np.random.randint(PATCH_KINDS + 10, size=(STEPS, 100, PATCHES + 1))
    pairs = [(text[:, :-1], text[:, 1:]) for text in texts]
    compare("The GPT", network, torch_models.GPT(), pairs, target=1.3)

    network = ch11_attention.make_network()
    compare("The transformer", network, torch_models.Transformer(), images, target=1.2)

    rows = [(x[:, 0], t) for x, t in images]
    compare("The LSTM", ch10_recurrent.make_network(), torch_models.LSTM(), rows, target=2.2)

    network = Sequential([GRU(28, 64, last_only=True), affine(64, 10)], dtype=np.float32)
    compare("The GRU", network, torch_models.GRU(), rows, target=2)

    doubling = [transposed_convolution(*channels, 4, 2, 1) for channels in [(32, 16), (16, 1)]]
    peer = nn.Sequential(nn.ConvTranspose2d(32, 16, 4, 2, 1), nn.ConvTranspose2d(16, 1, 4, 2, 1))
    codes = [(np.random.randn(100, 32, 7, 7).astype(np.float32), x) for x, _ in images]
    network = Sequential(doubling, loss=mean_square, dtype=np.float32)
    compare("Transposed convolutions", network, peer, codes, target=2)


if __name__ == "__main__":
    main()
