"""Chapter 6: batch normalisation makes the initial weights matter much less.

It resets each layer's signal to mean 0 and variance 1. Expect the plain network to learn at only
one of these scales of weights, and the normalised one to learn at all three.

Exercises: 1. Try a batch size of 2. Why does batch normalisation suffer?
2. Compare predict(x) with predict(x, train_flg=True) after one step. Why do they differ?

Write this chapter's code yourself: ch06_training.ipynb, in the workbook (docs/workbook.md).
"""

import numpy as np

from ch_examples._lesson import Lesson, mean_and_spread, panels, run
from common.multi_layer_net_extend import MultiLayerNetExtend
from common.trainer import Trainer
from dataset import plot
from dataset.batches import Batches
from dataset.subsets import split_validation


def main(lesson: Lesson) -> None:
    (x, t), (x_val, t_val) = split_validation(*lesson.load()[0], size=0.2, seed=lesson.seed)

    def accuracies(std: float, use_batchnorm: bool, seed: int) -> list[float]:
        """On the validation set, before training and after each epoch."""
        network = MultiLayerNetExtend(
            784, [100] * 5, 10, weight_init_std=std, use_batchnorm=use_batchnorm, dtype=np.float32
        )
        untrained = network.accuracy(x_val, t_val)
        trainer = Trainer(
            network,
            x_test=x_val,
            t_test=t_val,
            epochs=3 if lesson.quick else 15,
            batches=Batches(x[:4000], t[:4000], 50, seed=seed),
            verbose=False,
        )
        trainer.train()
        return [untrained, *trainer.test_acc_list]

    figure, row = panels(3, height=3.2)
    for axes, std in zip(row, (0.1, 0.03, 0.01)):
        curves = {}
        for name, use_batchnorm in [("plain", False), ("batch norm", True)]:
            curves[name] = [accuracies(std, use_batchnorm, seed) for seed in lesson.each_seed()]
            final = mean_and_spread([curve[-1] for curve in curves[name]], ".2%")
            print(f"std {std}, {name}: validation accuracy {final}", flush=True)
        plot.learning_curves(
            curves, axes=axes, title=f"weights' std {std}", xlabel="epoch", ylim=(0, 1)
        )
    row[0].set(ylabel="validation accuracy")
    lesson.save(figure, "ch06_batch_norm")


if __name__ == "__main__":
    run(main, __doc__, compares=True)
