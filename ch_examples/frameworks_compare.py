"""The loss curves of torch, Paddle and Keras over NumPy's, for whichever are installed.

With the same weights and batches they do the same mathematics. Expect the first 20 losses to
agree within 1e-4. Later the runs drift apart, as rounding differences grow, but learn equally well.

Exercises: 1. At which step does a difference first pass 0.01?
2. Change one of NumPy's initial weights by 1e-6. Does it drift from itself as fast?
"""

import importlib

import numpy as np

from ch_examples import frameworks_numpy
from ch_examples._lesson import Lesson, panels, run
from ch_examples.frameworks_numpy import Experiment
from common.util import smooth_curve
from dataset import plot


def main(lesson: Lesson) -> None:
    results = {"NumPy": frameworks_numpy.train(Experiment(lesson))}
    for name in ("torch", "Paddle", "Keras"):
        try:
            module = importlib.import_module(f"ch_examples.frameworks_{name.lower()}")
        except ModuleNotFoundError as error:
            print(f"skipped {name}: {error}")
            continue
        results[name] = module.train(Experiment(lesson))

    figure, (left, right) = panels(2)
    curves = {name: smooth_curve(losses) for name, (losses, _) in results.items()}
    plot.learning_curves(curves, axes=left, xlabel="step", ylabel="loss", yscale="log")
    for number, (name, (losses, accuracy)) in enumerate(results.items()):
        gaps = np.abs(np.subtract(losses, results["NumPy"][0]))
        print(f"{name}: test accuracy {accuracy:.2%}, first 20 losses within {gaps[:20].max():.1e}")
        if number:
            right.plot(gaps[:150], ".", color=f"C{number}", markersize=3)
    right.set(xlabel="step", ylabel="difference from NumPy's loss", yscale="log", ylim=(1e-8, 1))
    lesson.save(figure, "frameworks_compare")


if __name__ == "__main__":
    run(main, __doc__)
