"""Chapter 8: depth, with all that chapter 6 taught.

Six 3x3 convolutions as in the book, with batch normalisation, dropout, augmentation and a
learning-rate schedule. Expect 99.5% or more within 15 minutes on two cores. Look at the mistakes:
how many would you have got right?

Exercises: 1. Take out one ingredient at a time. Judge on a validation split which matters most.
2. Train with three seeds and average their probabilities.
"""

from typing import Any

import numpy as np

from ch_examples._lesson import Array, Figure, Lesson, panels, run
from common.layers import Affine, BatchNormalization, Convolution, Dropout, Pooling, Relu
from common.network import Sequential
from common.schedules import WarmupLinear
from common.trainer import Trainer
from dataset import plot
from dataset.augment import RandomAffine
from dataset.batches import Batches
from dataset.transforms import Compose, Standardize


def make_network() -> Sequential:
    def conv(inputs: int, outputs: int, pad: int = 1) -> Convolution:
        W = np.sqrt(2 / (9 * inputs)) * np.random.randn(outputs, inputs, 3, 3)
        return Convolution(W, np.zeros(outputs), pad=pad)

    def affine(inputs: int, outputs: int) -> Affine:
        return Affine(np.sqrt(2 / inputs) * np.random.randn(inputs, outputs), np.zeros(outputs))

    def norm(size: int) -> BatchNormalization:
        return BatchNormalization(np.ones(size), np.zeros(size))

    layers: list[Any] = [
        *(conv(1, 16), Relu(), conv(16, 16), Pooling(2, 2), norm(16), Relu()),  # (16, 14, 14)
        *(conv(16, 32), Relu(), conv(32, 32, 2), Pooling(2, 2), norm(32), Relu()),  # (32, 8, 8)
        *(conv(32, 64), Relu(), conv(64, 64), Pooling(2, 2), norm(64), Relu()),  # (64, 4, 4)
        *(affine(1024, 128), norm(128), Relu(), Dropout(0.2), affine(128, 10)),
    ]
    return Sequential(layers, input_shape=(1, 28, 28), dtype=np.float32)


def confusion_matrix(t: Array, guesses: Array, classes: tuple[str, ...]) -> Figure:
    counts = np.zeros((10, 10), int)
    np.add.at(counts, (t, guesses), 1)
    mistakes = counts * (1 - np.eye(10))  # only these are coloured, or they would not show
    figure, (axes,) = panels(height=5.6)
    axes.imshow(mistakes, "Reds", vmax=1.5 * mistakes.max() + 1)
    for truth, guess in np.argwhere(counts):
        axes.text(guess, truth, str(counts[truth, guess]), ha="center", va="center", size=9)
    axes.set_xticks(range(10), classes, rotation=90 if len(classes[0]) > 1 else 0)
    axes.set_yticks(range(10), classes)
    axes.set(xlabel="the network's answer", ylabel="the label")
    return figure


def main(lesson: Lesson) -> None:
    (x_train, t_train), (x_test, t_test) = lesson.load(normalize=False, flatten=False)
    standardize = Standardize.of(lesson.name)
    prepare = Compose([RandomAffine(degrees=10, translate=0.08, scale=(0.9, 1.1)), standardize])
    # Label smoothing: asking for 91% rather than certainty keeps odd digits from dominating.
    targets = 0.9 * np.eye(10)[t_train] + 0.01

    network, x_test = make_network(), standardize(x_test)
    Trainer(
        network,
        x_test=x_test,
        t_test=t_test,
        epochs=1 if lesson.quick else 12,
        optimizer="adam",
        batches=Batches(x_train, targets, 100, seed=lesson.seed, transform=prepare),
        schedule=WarmupLinear(peak_lr=0.005),
    ).train()
    if lesson.save_weights:
        network.save_params(lesson.save_weights)

    guesses = network.predict(x_test).argmax(axis=1)
    lesson.save(confusion_matrix(t_test, guesses, lesson.classes), "ch08_confusion")
    wrong = guesses != t_test
    figure = plot.grid(
        x_test[wrong], t_test[wrong], guesses[wrong], classes=lesson.classes, count=60
    )
    lesson.save(figure, "ch08_mistakes")


if __name__ == "__main__":
    run(main, __doc__, saves=True)
