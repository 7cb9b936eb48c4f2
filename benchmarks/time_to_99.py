"""Seconds of training until 99% test accuracy: python -m benchmarks.time_to_99

Both train the quickstart's network. torch does so as its tutorials do: with Adam's defaults, fed
by torchvision's DataLoader. It is tested after each epoch. Testing is not timed.
"""

from __future__ import annotations

import tempfile
import time

import numpy as np
import torch
from torchvision import datasets, transforms

from ch_examples import quickstart
from common.exchange import to_torch
from dataset.adapters import patch
from dataset.transforms import Standardize
from mnist import load_mnist

MOST_EPOCHS = 10


def main(folder: str, seed: int) -> None:
    (x, t), (x_test, t_test) = load_mnist(False, False, data_dir=folder, cache=False)
    standardize = Standardize.of("mnist")
    np.random.seed(seed)
    torch.manual_seed(seed)
    network = quickstart.make_network()
    model = to_torch(network)

    start = time.perf_counter()
    quickstart.train(network, x, t, standardize, seed)
    ours = time.perf_counter() - start
    print(f"ours:  {network.accuracy(standardize(x_test), t_test):.2%} in {ours:.1f} s", flush=True)

    steps = [transforms.ToTensor(), transforms.Normalize(standardize.mean, standardize.std)]
    with patch():
        data = datasets.MNIST(folder, transform=transforms.Compose(steps))
    batches = torch.utils.data.DataLoader(data, batch_size=64, shuffle=True)
    optimizer, theirs = torch.optim.Adam(model.parameters()), 0.0
    for epoch in range(1, MOST_EPOCHS + 1):
        start = time.perf_counter()
        model.train()
        for images, labels in batches:
            optimizer.zero_grad()
            torch.autograd.backward(torch.nn.functional.cross_entropy(model(images), labels))
            optimizer.step()
        theirs += time.perf_counter() - start
        with torch.no_grad():
            guesses = model.eval()(torch.tensor(standardize(x_test))).argmax(1).numpy()
        accuracy = np.mean(guesses == t_test)
        print(f"torch: {accuracy:.2%} in {theirs:.1f} s, after epoch {epoch}", flush=True)
        if accuracy >= 0.99:
            break
    print(f"ours took {ours / theirs:.2f} of torch's time")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(temporary, seed=0)
