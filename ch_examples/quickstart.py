"""Load, check, train, draw: the whole job in one page.

A small CNN in pure NumPy passes 99% test accuracy in seconds, seeing 30,000 images once each.

Exercises: 1. Put optimizer="adam" and peak_lr=0.005 in Muon's place. How much accuracy is lost?
2. Train on all 60,000 images. How much do they add?
"""

import numpy as np

from ch_examples._lesson import Array, Lesson, run
from common.build import affine, batch_norm, convolution
from common.layers import Pooling, Relu
from common.network import Sequential
from common.optimizer import Muon
from common.schedules import WarmupLinear
from common.trainer import Trainer
from dataset import plot
from dataset.batches import Batches
from dataset.checks import check
from dataset.transforms import Standardize


def make_network() -> Sequential:
    layers = [
        convolution(1, 16, 5), Pooling(2, 2), Relu(),  # (16, 12, 12)
        convolution(16, 32, 3), Pooling(2, 2), batch_norm(32), Relu(),  # (32, 5, 5)
        convolution(32, 64, 3), batch_norm(64), Relu(),  # (64, 3, 3)
        affine(576, 64), batch_norm(64), Relu(),
        affine(64, 10),
    ]  # fmt: skip
    return Sequential(layers, input_shape=(1, 28, 28), dtype=np.float32)


def train(network: Sequential, x: Array, t: Array, standardize: Standardize, seed: int) -> None:
    x, t = x[:30_000], t[:30_000]  # half of the images are enough
    # Label smoothing: the right class gets a target of 0.91, so odd digits count for less.
    targets = 0.9 * np.eye(10)[t] + 0.01
    Trainer(
        network,
        epochs=1,
        optimizer=Muon(steps=3),
        batches=Batches(x, targets, 100, seed=seed, transform=standardize),
        schedule=WarmupLinear(peak_lr=0.1, warmup=0.05),
    ).train()


def main(lesson: Lesson) -> None:
    (x_train, t_train), (x_test, t_test) = lesson.load(normalize=False, flatten=False)
    standardize = Standardize.of(lesson.name)
    x_test = standardize(x_test)
    check(x_test, t_test, layout="NCHW")

    network = make_network()
    train(network, x_train, t_train, standardize, lesson.seed)
    guesses = network.predict(x_test).argmax(axis=1)
    print(f"test accuracy: {np.mean(guesses == t_test):.2%}")

    # Draw the first 20 test images, and under them the first 10 mistakes.
    shown = [*range(20), *np.flatnonzero(guesses != t_test)[:10]]
    figure = plot.grid(x_test[shown], t_test[shown], guesses[shown], classes=lesson.classes)
    lesson.save(figure, "quickstart")


if __name__ == "__main__":
    run(main, __doc__)
