"""Chapter 6: seven ways to use a gradient, on the same network and the same batches.

Each optimizer has its default learning rate, but RMSprop a tenth of it. Expect plain SGD to be
the slowest by far, and Muon, which is newer than the book, to start the fastest.

Exercises: 1. Give SGD a rate of 0.1. How much of the gap was the optimizer, and how much the rate?
2. Print Adam's first update. How large is it, whatever the gradient?

Write this chapter's code yourself: ch06_training.ipynb, in the workbook (docs/workbook.md).
"""

from typing import Any

import numpy as np

from ch_examples._lesson import Lesson, run
from common.multi_layer_net import MultiLayerNet
from common.optimizer import SGD, AdaGrad, Adam, Momentum, Muon, Nesterov, RMSprop
from common.trainer import Trainer
from common.util import smooth_curve
from dataset import plot
from dataset.batches import Batches


def main(lesson: Lesson) -> None:
    (x, t), _ = lesson.load()
    curves = {}
    optimizers: list[Any] = [SGD(), Momentum(), Nesterov(), AdaGrad()]
    optimizers += [RMSprop(lr=0.001), Adam(), Muon()]
    for optimizer in optimizers:
        network = MultiLayerNet(784, [100] * 4, 10, dtype=np.float32, rng=lesson.seed)
        batches = Batches(x, t, 128, seed=lesson.seed)
        trainer = Trainer(network, epochs=3, optimizer=optimizer, batches=batches, verbose=False)
        trainer.train()
        name = type(optimizer).__name__
        curves[name] = smooth_curve(trainer.train_loss_list)
        print(f"{name}: final loss {np.mean(trainer.train_loss_list[-30:]):.3f}", flush=True)

    figure = plot.learning_curves(curves, xlabel="step", ylabel="training loss", yscale="log")
    lesson.save(figure, "ch06_optimizers")


if __name__ == "__main__":
    run(main, __doc__)
