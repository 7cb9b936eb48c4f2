"""Chapter 7: a convolutional network learns its own filters.

SimpleConvNet has one layer of 30 filters. Expect over 99% in about a minute, and filters that
start as noise and end as detectors of edges and strokes.

Exercises: 1. Count the parameters. Which layer has nearly all of them?
2. Shuffle the pixels of every image in one fixed way. Which loses more, this or chapter 5's MLP?

Write this chapter's code yourself: ch07_convolution.ipynb, in the workbook (docs/workbook.md).
"""

import numpy as np

from ch_examples._lesson import Lesson, run
from common.convnets import SimpleConvNet
from common.schedules import WarmupLinear
from common.trainer import Trainer
from dataset import plot
from dataset.augment import RandomAffine
from dataset.batches import Batches
from dataset.transforms import Compose, Standardize


def main(lesson: Lesson) -> None:
    (x_train, t_train), (x_test, t_test) = lesson.load(normalize=False, flatten=False)
    standardize = Standardize.of(lesson.name)
    prepare = Compose([RandomAffine(degrees=8, translate=0.05), standardize])

    network = SimpleConvNet(dtype=np.float32)
    before = network.params["W1"].copy()  # (30, 1, 5, 5)
    print(network.summary())
    Trainer(
        network,
        x_test=standardize(x_test),
        t_test=t_test,
        epochs=2 if lesson.quick else 8,
        optimizer="adam",
        batches=Batches(x_train, t_train, 100, seed=lesson.seed, transform=prepare),
        schedule=WarmupLinear(peak_lr=0.005),
    ).train()

    for name, filters in [("before", before), ("after", network.params["W1"])]:
        figure = plot.filters(filters)
        figure.suptitle(f"The filters {name} training, each on its own scale")
        lesson.save(figure, f"ch07_filters_{name}")
    figure = plot.feature_maps(network.activations(standardize(x_test[:1]))["Conv1"])
    figure.suptitle("What each filter makes of the first test image")
    lesson.save(figure, "ch07_feature_maps")


if __name__ == "__main__":
    run(main, __doc__)
