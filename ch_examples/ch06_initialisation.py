"""Chapter 6: the first weights decide whether a signal gets through a deep network.

ReLU zeroes half of its inputs, so weights need a variance of 2 / fan-in (He) to keep the signal's
size. Expect Xavier's 1 / fan-in to lose some at each layer and learn more slowly, and a standard
deviation of 0.01 to lose it all and learn nothing.

Exercises: 1. Try a standard deviation of 1. What goes wrong, and in which layer first?
2. Switch to activation="sigmoid". Does any of the three still learn?

Write this chapter's code yourself: ch06_training.ipynb, in the workbook (docs/workbook.md).
"""

import numpy as np

from ch_examples._lesson import Lesson, panels, run
from common.multi_layer_net import MultiLayerNet
from common.trainer import Trainer
from common.util import smooth_curve
from dataset import plot
from dataset.batches import Batches


def main(lesson: Lesson) -> None:
    (x, t), _ = lesson.load()
    figure, (left, right) = panels(2)
    curves = {}
    for choice in (0.01, "Xavier", "He"):
        network = MultiLayerNet(784, [100] * 5, 10, weight_init_std=choice, rng=lesson.seed)
        signals = network.activations(x[:1000])
        sizes = [signal.std() for name, signal in signals.items() if name.startswith("Activation")]
        left.plot(range(1, 6), sizes, "o-")

        trainer = Trainer(network, epochs=3, batches=Batches(x, t, seed=lesson.seed), verbose=False)
        trainer.train()
        curves[str(choice)] = smooth_curve(trainer.train_loss_list)
        loss = np.mean(trainer.train_loss_list[-50:])
        print(f"{choice}: layer 5's first std {sizes[-1]:.1e}, final loss {loss:.3f}", flush=True)

    left.set(xlabel="layer", ylabel="std of the activations", yscale="log", xticks=range(1, 6))
    plot.learning_curves(curves, axes=right, xlabel="step", ylabel="training loss")
    lesson.save(figure, "ch06_initialisation")


if __name__ == "__main__":
    run(main, __doc__)
