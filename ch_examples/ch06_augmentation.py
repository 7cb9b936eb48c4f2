"""Chapter 6: when images are few, make more of them.

A digit that is shifted, turned or bent a little is still that digit. Expect augmentation to add
several points to a network that has only 500 images to learn from.

Exercises: 1. Allow rotations of 180 degrees. Which digits suffer?
2. Repeat with 5,000 images. Does augmentation still gain as much?

Write this chapter's code yourself: ch06_training.ipynb, in the workbook (docs/workbook.md).
"""

import numpy as np

from ch_examples._lesson import Lesson, mean_and_spread, run
from common.multi_layer_net import MultiLayerNet
from common.schedules import WarmupLinear
from common.trainer import Trainer
from dataset import plot
from dataset.augment import ElasticDistortion, RandomAffine
from dataset.batches import Batches
from dataset.subsets import split_validation
from dataset.transforms import Compose


def main(lesson: Lesson) -> None:
    (x_val, t_val), (x, t) = split_validation(*lesson.load()[0], size=500, seed=lesson.seed)
    affine = RandomAffine(degrees=10, translate=0.08, scale=(0.9, 1.1))
    both = Compose([affine, ElasticDistortion()])
    curves = {}
    for name, transform in [("none", None), ("affine", affine), ("affine and elastic", both)]:
        runs = []
        for seed in lesson.each_seed():
            trainer = Trainer(
                MultiLayerNet(784, [200, 100], 10, dtype=np.float32, rng=seed),
                x_test=x_val[:3000],
                t_test=t_val[:3000],
                epochs=30 if lesson.quick else 200,
                optimizer="adam",
                batches=Batches(x, t, 50, seed=seed, transform=transform),
                schedule=WarmupLinear(0.003),
                verbose=False,
            )
            trainer.train()
            runs.append(trainer.test_acc_list)
        curves[name] = runs
        final = mean_and_spread([accuracies[-1] for accuracies in runs], ".2%")
        print(f"{name}: validation accuracy {final}", flush=True)

    figure = plot.learning_curves(
        curves, xlabel="epoch", ylabel="validation accuracy", ylim=(0.6, 1)
    )
    lesson.save(figure, "ch06_augmentation")
    lesson.save(plot.augmentation(x, both, seed=lesson.seed), "ch06_augmented_images")


if __name__ == "__main__":
    run(main, __doc__, compares=True)
