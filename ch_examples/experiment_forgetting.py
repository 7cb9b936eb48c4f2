"""An experiment: a network that learns a new task forgets the old one.

Each task is MNIST with its pixels permuted in another fixed way. One network learns five of them in
turn. Expect its accuracy on the first to fall with each later task. This is called catastrophic
forgetting. Replaying 20 old images of each class prevents much of it. One run could be luck, so we
repeat with several seeds, and draw their mean and their spread.

Exercises: 1. Replay one image of each class. Is the gain still larger than the spread of the seeds?
2. Use Rotate(30 * task) in place of the permutations. Is there more forgetting, or less?
"""

import math

import numpy as np

from ch_examples._lesson import Array, Lesson, mean_and_spread, run
from common.multi_layer_net import MultiLayerNet
from common.trainer import Trainer
from dataset import plot
from dataset.batches import Batches
from dataset.subsets import sample_per_class, split_validation
from dataset.variants import PermutePixels

TASK_COUNT = 5
KEPT_PER_CLASS = 20
REPLAY_SHARE = 0.05  # an old task is repeated until it is about this part of the new one
Data = tuple[Array, Array]


def learn_in_turn(training: Data, validation: Data, replays: bool, seed: int) -> list[float]:
    """The accuracy on the first task, after each task."""
    tasks = [PermutePixels(TASK_COUNT * seed + number) for number in range(TASK_COUNT)]
    network = MultiLayerNet(784, [100, 100], 10, dtype=np.float32, rng=seed)
    memory: list[Data] = []
    accuracies = []
    for permute in tasks:
        x, t = permute(training[0]), training[1]
        copies = math.ceil(REPLAY_SHARE * len(x) / (10 * KEPT_PER_CLASS))
        all_x = np.concatenate([x] + [old_x for old_x, _ in memory] * copies)
        all_t = np.concatenate([t] + [old_t for _, old_t in memory] * copies)
        batches = Batches(all_x, all_t, 100, seed=seed)
        Trainer(network, epochs=1, optimizer="adam", batches=batches, verbose=False).train()
        if replays:
            memory.append(sample_per_class(x, t, KEPT_PER_CLASS, seed=seed))
        accuracies.append(network.accuracy(tasks[0](validation[0]), validation[1]))
    return accuracies


def main(lesson: Lesson) -> None:
    training, validation = split_validation(*lesson.load()[0], size=0.1, seed=lesson.seed)
    seeds, curves = lesson.each_seed(usual_count=3 if lesson.quick else 5), {}
    for name, replays in [("no replay", False), ("replay", True)]:
        curves[name] = [learn_in_turn(training, validation, replays, seed) for seed in seeds]
        first, last = (
            mean_and_spread([curve[n] for curve in curves[name]], ".1%") for n in (0, -1)
        )
        print(f"{name}: at first {first}, at last {last}", flush=True)

    figure = plot.learning_curves(
        curves,
        xlabel="later tasks learned",
        ylabel="validation accuracy on the first task",
        xticks=range(TASK_COUNT),
    )
    lesson.save(figure, "experiment_forgetting")


if __name__ == "__main__":
    run(main, __doc__, compares=True)
