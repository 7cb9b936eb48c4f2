"""Chapter 6: search for hyperparameters at random, and judge them on a validation split.

A choice made on the test set would be fitted to it, so that set is used once, at the end.
Expect the learning rate to matter far more than the weight decay.

Exercises: 1. Narrow both ranges about the best trials, and search again.
2. Add the hidden layer's size to the search.

Write this chapter's code yourself: ch06_training.ipynb, in the workbook (docs/workbook.md).
"""

import numpy as np

from ch_examples._lesson import Array, Lesson, panels, run
from common.multi_layer_net import MultiLayerNet
from common.trainer import Trainer
from dataset.batches import Batches
from dataset.subsets import split_validation


def train(x: Array, t: Array, learning_rate: float, decay: float, seed: int) -> MultiLayerNet:
    network = MultiLayerNet(784, [100], 10, weight_decay_lambda=decay, dtype=np.float32, rng=seed)
    batches = Batches(x, t, 100, seed=seed)
    Trainer(
        network, epochs=3, optimizer_param={"lr": learning_rate}, batches=batches, verbose=False
    ).train()
    return network


def main(lesson: Lesson) -> None:
    everything, test = lesson.load()
    training, validation = split_validation(*everything, size=0.2, seed=lesson.seed)
    trials = []
    for _ in range(8 if lesson.quick else 25):
        # Draw the exponents: what matters is the order of magnitude.
        learning_rate, decay = 10 ** np.random.uniform(-4, 0), 10 ** np.random.uniform(-7, -3)
        accuracy = train(*training, learning_rate, decay, lesson.seed).accuracy(*validation)
        trials.append((accuracy, learning_rate, decay))
        print(f"rate {learning_rate:.1e}, decay {decay:.1e}: validation {accuracy:.2%}", flush=True)

    figure, row = panels(2)
    accuracies, *choices = zip(*trials)
    for axes, values, name in zip(row, choices, ("learning rate", "weight decay")):
        axes.plot(values, accuracies, "o")
        axes.set(xlabel=name, xscale="log", ylabel="validation accuracy")
    lesson.save(figure, "ch06_hyperparameters")

    _, learning_rate, decay = max(trials)
    print(f"best: rate {learning_rate:.1e}, decay {decay:.1e}; now training on all the data")
    network = train(*everything, learning_rate, decay, lesson.seed)
    print(f"test accuracy: {network.accuracy(*test):.2%}")


if __name__ == "__main__":
    run(main, __doc__)
