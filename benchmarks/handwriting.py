"""Accuracy on synthetic drawings and photos, by to_mnist: python -m benchmarks.handwriting"""

from __future__ import annotations

import contextlib
import importlib
import sys
import tempfile
from typing import Any

import numpy as np

from ch_examples._lesson import WEIGHTS
from ch_examples.ch08_deep_convnet import make_network
from dataset.handwriting import to_mnist
from dataset.transforms import Standardize
from mnist import load_mnist

synthetic: Any = importlib.import_module("tests.synthetic")


def accuracies(count: int, seed: int) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        _, (x, t) = load_mnist(normalize=False, flatten=False, data_dir=folder)
    network, standardize, rng = make_network(), Standardize.of("mnist"), np.random.default_rng(seed)
    network.load_params(WEIGHTS / "deep_convnet.npz")
    x, t = x[:count], t[:count]
    scores = {"clean test digits": network.accuracy(standardize(x), t)}
    for name, make, sources in [
        ("enlarged test digits", synthetic.enlarged, x[:, 0]),
        ("thin lines", synthetic.thin_line, t),
        ("fonts", synthetic.typed, t),
    ]:
        for kind in ("drawing", "photo"):
            images, labels = [], []
            for source, label in zip(sources, t):
                picture = make(source, rng, kind == "photo")
                with contextlib.suppress(ValueError):  # a refused picture counts as a mistake
                    images.append(to_mnist(picture))
                    labels.append(label)
            guesses = network.predict(standardize(np.array(images)[:, None])).argmax(axis=1)
            scores[f"{name}, {kind}"] = float(np.sum(guesses == labels) / len(t))
    return scores


if __name__ == "__main__":
    for title, score in accuracies(int(sys.argv[1]) if sys.argv[1:] else 1000, seed=0).items():
        print(f"{title:<32}{score:.1%}")
