"""Chapter 8: depth, with all that chapter 6 taught.

Six 3x3 convolutions as in the book, with batch normalisation, dropout, augmentation, Muon and a
learning-rate schedule. Expect about 99.7% in 12 minutes on two cores, or 99.6% in 3 minutes with
--short. Look at the mistakes: how many would you have got right?

Exercises: 1. Take out one ingredient at a time. Judge on a validation split which matters most.
2. Train with three seeds and average their probabilities.

Write this chapter's code yourself: ch08_going_further.ipynb, in the workbook (docs/workbook.md).
"""

import numpy as np

from ch_examples._lesson import Array, Lesson, run
from common.build import affine, batch_norm, convolution
from common.layers import Dropout, Pooling, Relu
from common.network import Sequential
from common.optimizer import Muon
from common.schedules import WarmupLinear
from common.trainer import Trainer
from dataset import plot
from dataset.augment import RandomAffine
from dataset.batches import Batches
from dataset.transforms import Compose, Standardize

Data = tuple[Array, Array]


def make_network() -> Sequential:
    layers = [
        convolution(1, 16, 3, pad=1), Relu(),
        convolution(16, 16, 3, pad=1), Pooling(2, 2), batch_norm(16), Relu(),  # (16, 14, 14)
        convolution(16, 32, 3, pad=1), Relu(),
        convolution(32, 32, 3, pad=2), Pooling(2, 2), batch_norm(32), Relu(),  # (32, 8, 8)
        convolution(32, 64, 3, pad=1), Relu(),
        convolution(64, 64, 3, pad=1), Pooling(2, 2), batch_norm(64), Relu(),  # (64, 4, 4)
        affine(1024, 128), batch_norm(128), Relu(), Dropout(0.2),
        affine(128, 10),
    ]  # fmt: skip
    return Sequential(layers, input_shape=(1, 28, 28), dtype=np.float32)


def train(network: Sequential, training: Data, test: Data, epochs: int, lesson: Lesson) -> None:
    standardize = Standardize.of(lesson.name)
    prepare = Compose([RandomAffine(degrees=10, translate=0.08, scale=(0.9, 1.1)), standardize])
    # Label smoothing: the right class gets a target of 0.91, so odd digits count for less.
    targets = 0.9 * np.eye(10)[training[1]] + 0.01
    Trainer(
        network,
        x_test=standardize(test[0]),
        t_test=test[1],
        epochs=epochs,
        optimizer=Muon(weight_decay=0.03, steps=3),
        batches=Batches(training[0], targets, 100, seed=lesson.seed, transform=prepare),
        schedule=WarmupLinear(peak_lr=0.03, warmup=0.05),
    ).train()


def renew_running_values(network: Sequential, x: Array) -> None:
    """Batch normalisation has seen only distorted images. Passes in training mode correct that."""
    for start in range(0, len(x), 200):
        network.predict(x[start : start + 200], train_flg=True)


def main(lesson: Lesson) -> None:
    training, (x_test, t_test) = lesson.load(normalize=False, flatten=False)
    network, epochs = make_network(), 3 if lesson.short else 12
    train(network, training, (x_test, t_test), 1 if lesson.quick else epochs, lesson)
    standardize = Standardize.of(lesson.name)
    x_train, _ = training
    renew_running_values(network, standardize(x_train[: len(x_train) // 8]))  # a part is enough
    if lesson.save_weights:
        network.save_params(lesson.save_weights)

    guesses = network.predict(standardize(x_test)).argmax(axis=1)
    print("With the running values renewed on undistorted training images:")
    print(f"test accuracy: {np.mean(guesses == t_test):.2%}")
    lesson.save(plot.confusion_matrix(t_test, guesses, classes=lesson.classes), "ch08_confusion")
    wrong = guesses != t_test
    figure = plot.grid(
        x_test[wrong], t_test[wrong], guesses[wrong], classes=lesson.classes, count=60
    )
    lesson.save(figure, "ch08_mistakes")


if __name__ == "__main__":
    run(main, __doc__, saves=True, has_short_run=True)
