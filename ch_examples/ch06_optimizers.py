"""Chapter 6: seven ways to use a gradient, on the same network and the same batches.

Each optimizer has its default learning rate, but RMSprop a tenth of it. Expect plain SGD to be
the slowest by far, and Muon, which is newer than the book, to start the fastest.

Exercises: 1. Give SGD a rate of 0.1. How much of the gap was the optimizer, and how much the rate?
2. Print Adam's first update. How large is it, whatever the gradient?

Write this chapter's code yourself: ch06_training.ipynb, in the workbook (docs/workbook.md).
"""

from typing import Any

import numpy as np

from ch_examples._lesson import Lesson, mean_and_spread, run
from common.multi_layer_net import MultiLayerNet
from common.optimizer import SGD, AdaGrad, Adam, Momentum, Muon, Nesterov, RMSprop
from common.trainer import Trainer
from common.util import smooth_curve
from dataset import plot
from dataset.batches import Batches


def main(lesson: Lesson) -> None:
    (x, t), _ = lesson.load()
    curves = {}
    kinds: list[Any] = [SGD, Momentum, Nesterov, AdaGrad, RMSprop, Adam, Muon]
    for kind in kinds:
        name, runs = kind.__name__, []
        for seed in lesson.each_seed():
            network = MultiLayerNet(784, [100] * 4, 10, dtype=np.float32, rng=seed)
            optimizer = RMSprop(lr=0.001) if kind is RMSprop else kind()
            batches = Batches(x, t, 128, seed=seed)
            trainer = Trainer(
                network, epochs=3, optimizer=optimizer, batches=batches, verbose=False
            )
            trainer.train()
            runs.append(trainer.train_loss_list)
        curves[name] = [smooth_curve(losses) for losses in runs]
        finals = [np.mean(losses[-30:]) for losses in runs]
        print(f"{name}: final loss {mean_and_spread(finals, '.3f')}", flush=True)

    figure = plot.learning_curves(curves, xlabel="step", ylabel="training loss", yscale="log")
    lesson.save(figure, "ch06_optimizers")


if __name__ == "__main__":
    run(main, __doc__, compares=True)
