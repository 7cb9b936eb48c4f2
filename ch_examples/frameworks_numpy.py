"""One experiment, four ways. This file sets it up, and runs it in NumPy.

SmallConvNet's initial weights and the batches are handed to torch, Paddle and Keras in the files
beside this one. Expect 98% or more after 2 epochs, from each.

Exercises: 1. Add RandomAffine to the batches here. All four frameworks then get it.
2. Swap SGD for Adam in all four. Why do the losses no longer agree to the last digits?
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ch_examples._lesson import Lesson, run
from common.convnets import SmallConvNet
from common.trainer import Trainer
from common.util import smooth_curve
from dataset import plot
from dataset.batches import Batches
from dataset.transforms import ToUnit

Result = tuple[list[float], float]  # each step's loss, and the test accuracy


class Experiment:
    learning_rate = 0.1  # at the first step; it falls in a straight line to 0
    epochs = 2

    def __init__(self, lesson: Lesson) -> None:
        train, test = lesson.load(normalize=False, flatten=False)
        self.batches = Batches(*train, 32, seed=lesson.seed, transform=ToUnit())
        self.test_batches = Batches(*test, 500, shuffle=False, transform=ToUnit())
        self.network = SmallConvNet(dtype=np.float32, rng=lesson.seed)

    @property
    def steps(self) -> int:
        return self.epochs * len(self.batches)


def train(experiment: Experiment) -> Result:
    def schedule(done: float) -> float:
        # Trainer counts to a step's middle, and the frameworks to its start.
        return experiment.learning_rate * (1 - done + 0.5 / experiment.steps)

    network = experiment.network
    trainer = Trainer(
        network, epochs=experiment.epochs, batches=experiment.batches, schedule=schedule
    )
    trainer.train()
    right = sum(np.sum(network.predict(x).argmax(axis=1) == t) for x, t in experiment.test_batches)
    return trainer.train_loss_list, right / experiment.test_batches.sample_count


def report(lesson: Lesson, name: str, train: Callable[[Experiment], Result]) -> None:
    losses, accuracy = train(Experiment(lesson))
    figure = plot.learning_curves(
        {name: smooth_curve(losses)}, xlabel="step", ylabel="loss", yscale="log"
    )
    lesson.save(figure, f"frameworks_{name.lower()}")
    print(f"test accuracy: {accuracy:.2%}")


if __name__ == "__main__":
    run(lambda lesson: report(lesson, "NumPy", train), __doc__)
