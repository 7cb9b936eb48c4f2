"""Chapter 6: a large network learns 300 images by heart. Weight decay and dropout hold it back.

Expect the plain network's training loss to reach 0 while its validation loss turns and climbs: it
grows sure of its mistakes. Both remedies lower the validation loss. They move the accuracy by
little, since 300 images are simply too few; see ch06_augmentation.

Exercises: 1. Raise the weight decay until the network underfits.
2. At which epoch should the plain network have stopped? Make on_epoch save its weights there.
"""

from typing import Any

import numpy as np

from ch_examples._lesson import Array, Lesson, panels, run
from common.functions import softmax_loss
from common.multi_layer_net_extend import MultiLayerNetExtend
from common.trainer import Trainer
from dataset import plot
from dataset.batches import Batches
from dataset.subsets import split_validation

REMEDIES: dict[str, dict[str, Any]] = {
    "plain": {},
    "weight decay": {"weight_decay_lambda": 0.02},
    "dropout": {"use_dropout": True, "dropout_ratio": 0.5},
}


def loss_curves(
    network: MultiLayerNetExtend, parts: dict[str, tuple[Array, Array]], epochs: int
) -> dict[str, list[float]]:
    curves: dict[str, list[float]] = {name: [] for name in parts}

    def measure(_: Trainer) -> None:
        for name, (x, t) in parts.items():
            curves[name].append(softmax_loss(network.predict(x), t))  # without the decay's term

    batches = Batches(*parts["training"], 50, seed=np.random.randint(2**31))
    Trainer(
        network,
        epochs=epochs,
        optimizer="momentum",
        batches=batches,
        on_epoch=measure,
        verbose=False,
    ).train()
    return curves


def main(lesson: Lesson) -> None:
    (x, t), few = split_validation(*lesson.load()[0], size=300, seed=lesson.seed)
    parts = {"training": few, "validation": (x[:2000], t[:2000])}
    figure, row = panels(3, height=3.2)
    for axes, (name, options) in zip(row, REMEDIES.items()):
        network = MultiLayerNetExtend(
            784, [200, 200], 10, dtype=np.float32, rng=lesson.seed, **options
        )
        curves = loss_curves(network, parts, epochs=60 if lesson.quick else 200)
        losses = ", ".join(f"{part} loss {curve[-1]:.3f}" for part, curve in curves.items())
        accuracy = network.accuracy(*parts["validation"])
        print(f"{name}: {losses}, accuracy {accuracy:.2%}", flush=True)
        plot.learning_curves(curves, axes=axes, title=name, xlabel="epoch", ylim=(0, 1.5))
    row[0].set(ylabel="cross entropy")
    lesson.save(figure, "ch06_overfitting")


if __name__ == "__main__":
    run(main, __doc__)
