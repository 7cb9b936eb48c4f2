"""Chapter 6: the input's scale is a hyperparameter too, and the usual settings assume about 1.

The same network, batches and learning rate meet four versions of the pixels. Expect raw pixels to
wreck the training, pixels divided by 255 twice to stall it, and standardised ones to learn a
little faster than scaled ones.

Exercises: 1. Find a learning rate at which raw pixels do learn.
2. Call dataset.checks.check on each version. Which ones does it catch?

Write this chapter's code yourself: ch06_training.ipynb, in the workbook (docs/workbook.md).
"""

import numpy as np

from ch_examples._lesson import Array, Lesson, mean_and_spread, run
from common.multi_layer_net import MultiLayerNet
from common.trainer import Trainer
from common.util import smooth_curve
from dataset import plot
from dataset.batches import Batches
from dataset.subsets import split_validation
from dataset.transforms import Standardize, ToUnit, Transform


def main(lesson: Lesson) -> None:
    (x, t), (x_val, t_val) = split_validation(*lesson.load(normalize=False)[0], seed=lesson.seed)
    versions: dict[str, Transform] = {
        "raw": lambda x: x.astype(np.float32),
        "scaled twice": lambda x: ToUnit()(x) / 255,
        "scaled": ToUnit(),
        "standardised": Standardize.fit(x),  # the validation images play no part in the figures
    }
    curves: dict[str, list[Array]] = {name: [] for name in versions}
    for name, prepare in versions.items():
        accuracies = []
        for seed in lesson.each_seed():
            network = MultiLayerNet(784, [100, 100], 10, rng=seed)
            batches = Batches(x, t, seed=seed, transform=prepare)
            trainer = Trainer(
                network, epochs=2, optimizer_param={"lr": 0.05}, batches=batches, verbose=False
            )
            with np.errstate(all="ignore"):  # raw pixels may overflow
                trainer.train()
                accuracies.append(network.accuracy(prepare(x_val), t_val))
            curves[name].append(smooth_curve(trainer.train_loss_list))
        print(f"{name}: validation accuracy {mean_and_spread(accuracies, '.2%')}", flush=True)

    figure = plot.learning_curves(curves, xlabel="step", ylabel="training loss", yscale="log")
    lesson.save(figure, "ch06_input_scaling")


if __name__ == "__main__":
    run(main, __doc__, compares=True)
