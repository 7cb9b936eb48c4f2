"""Load, check, train, draw: the whole job in one page.

A small CNN in pure NumPy passes 99% test accuracy in under half a minute on two cores.

Exercises: 1. Take out RandomAffine. What happens to the loss, and what to the accuracy?
2. Run with --name fashion. Which classes get confused?
"""

import numpy as np

from ch_examples._lesson import Lesson, run
from common.convnets import SmallConvNet
from common.schedules import WarmupLinear
from common.trainer import Trainer
from dataset import plot
from dataset.augment import RandomAffine
from dataset.batches import Batches
from dataset.checks import check
from dataset.transforms import Compose, Standardize


def main(lesson: Lesson) -> None:
    (x_train, t_train), (x_test, t_test) = lesson.load(normalize=False, flatten=False)
    standardize = Standardize.of(lesson.name)
    x_test = standardize(x_test)
    check(x_test, t_test, layout="NCHW")

    # Training images are moved a little at random, so the network never sees one twice.
    prepare = Compose([RandomAffine(degrees=8, translate=0.05), standardize])
    targets = 0.9 * np.eye(10)[t_train] + 0.01  # aiming at 91%, not certainty, generalises better
    network = SmallConvNet(dtype=np.float32)
    Trainer(
        network,
        x_test=x_test,
        t_test=t_test,
        epochs=2,
        optimizer="adam",
        batches=Batches(x_train, targets, 64, seed=lesson.seed, transform=prepare),
        schedule=WarmupLinear(peak_lr=0.005),
    ).train()

    # Draw the first 20 test images, and under them the first 10 mistakes.
    guesses = network.predict(x_test).argmax(axis=1)
    shown = [*range(20), *np.flatnonzero(guesses != t_test)[:10]]
    figure = plot.grid(x_test[shown], t_test[shown], guesses[shown], classes=lesson.classes)
    lesson.save(figure, "quickstart")


if __name__ == "__main__":
    run(main, __doc__)
