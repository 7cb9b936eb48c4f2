"""Chapter 6: a large network learns its mistakes by heart. Weight decay and dropout hold it back.

It gets 2,000 images, and 30% of their labels are wrong. Expect the plain network to learn the right
labels first, and then the wrong ones too: its validation loss turns and climbs, and its accuracy
falls. With either remedy, the loss does not climb, and the accuracy is about ten points higher.

Exercises: 1. Raise the weight decay until the network underfits.
2. At which epoch should the plain network have stopped? Make on_epoch call trainer.stop() there.

Write this chapter's code yourself: ch06_training.ipynb, in the workbook (docs/workbook.md).
"""

from collections import defaultdict
from typing import Any

import numpy as np

from ch_examples._lesson import Array, Lesson, mean_and_spread, panels, run
from common.functions import softmax_loss
from common.multi_layer_net_extend import MultiLayerNetExtend
from common.optimizer import Momentum
from common.trainer import Trainer
from dataset import plot
from dataset.batches import Batches
from dataset.subsets import split_validation
from dataset.variants import add_label_noise

REMEDIES: dict[str, dict[str, Any]] = {
    "plain": {},
    "weight decay": {"weight_decay_lambda": 0.03},
    "dropout": {"use_dropout": True, "dropout_ratio": 0.75},
}


def train(
    network: MultiLayerNetExtend, batches: Batches, x_val: Array, t_val: Array, epochs: int
) -> dict[str, list[float]]:
    """Each epoch's cross entropies, without the decay's term, and its accuracy."""
    history: dict[str, list[float]] = defaultdict(list)

    def measure(_: Trainer) -> None:
        training_scores, scores = network.predict(batches.x), network.predict(x_val)
        history["training loss"].append(softmax_loss(training_scores, batches.t))
        history["validation loss"].append(softmax_loss(scores, t_val))
        history["validation accuracy"].append(np.mean(scores.argmax(axis=1) == t_val))

    Trainer(
        network,
        epochs=epochs,
        optimizer=Momentum(lr=0.025),
        batches=batches,
        on_epoch=measure,
        verbose=False,
    ).train()
    return history


def main(lesson: Lesson) -> None:
    (x_rest, t_rest), (x, t) = split_validation(*lesson.load()[0], size=2000, seed=lesson.seed)
    x_val, t_val = x_rest[:2000], t_rest[:2000]
    noisy_t, _ = add_label_noise(t, 0.3, seed=lesson.seed)
    results = {}
    for name, options in REMEDIES.items():
        runs = []
        for seed in lesson.each_seed():
            network = MultiLayerNetExtend(
                784, [200, 200], 10, dtype=np.float32, rng=seed, **options
            )
            runs.append(train(network, Batches(x, noisy_t, 50, seed=seed), x_val, t_val, epochs=50))
        results[name] = {measure: [history[measure] for history in runs] for measure in runs[0]}
        finals = [
            f"{measure} {mean_and_spread([curve[-1] for curve in curves], '.3f')}"
            for measure, curves in results[name].items()
        ]
        print(f"{name}: {', '.join(finals)}", flush=True)

    figure, row = panels(3, height=3.2)
    for axes, measure in zip(row, results["plain"]):
        curves = {name: result[measure] for name, result in results.items()}
        plot.learning_curves(curves, axes=axes, title=measure, xlabel="epoch")
    lesson.save(figure, "ch06_overfitting")


if __name__ == "__main__":
    run(main, __doc__, compares=True)
