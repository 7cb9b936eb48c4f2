"""Chapter 6: the initial weights decide whether a signal gets through a deep network.

ReLU zeroes half of its inputs, so weights need a variance of 2 / fan-in (He) to keep the signal's
size. Expect Xavier's 1 / fan-in to lose some at each layer and learn more slowly, and a standard
deviation of 0.01 to lose it all and learn nothing.

Exercises: 1. Try a standard deviation of 1. What goes wrong, and in which layer first?
2. Switch to activation="sigmoid". Does any of the three still learn?

Write this chapter's code yourself: ch06_training.ipynb, in the workbook (docs/workbook.md).
"""

import numpy as np

from ch_examples._lesson import Lesson, mean_and_spread, panels, run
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
        sizes, runs = [], []
        for seed in lesson.each_seed():
            network = MultiLayerNet(784, [100] * 5, 10, weight_init_std=choice, rng=seed)
            signals = network.activations(x[:1000])
            sizes.append([signals[f"Activation_function{n}"].std() for n in range(1, 6)])
            trainer = Trainer(network, epochs=3, batches=Batches(x, t, seed=seed), verbose=False)
            trainer.train()
            runs.append(trainer.train_loss_list)

        mean_sizes = np.mean(sizes, axis=0)
        left.plot(range(1, 6), mean_sizes, "o-")
        curves[str(choice)] = [smooth_curve(losses) for losses in runs]
        loss = mean_and_spread([np.mean(losses[-50:]) for losses in runs], ".3f")
        print(
            f"{choice}: layer 5's initial std {mean_sizes[-1]:.1e}, final loss {loss}", flush=True
        )

    left.set(xlabel="layer", ylabel="std of the activations", yscale="log", xticks=range(1, 6))
    plot.learning_curves(curves, axes=right, xlabel="step", ylabel="training loss")
    lesson.save(figure, "ch06_initialisation")


if __name__ == "__main__":
    run(main, __doc__, compares=True)
