"""Chapter 4: a loss says how wrong we are, and its gradient says which way is down.

Expect cross entropy to punish a confident mistake hardest, and descent to crawl, arrive or fly
off, depending on the learning rate.

Exercises: 1. Work out the bowl's gradient on paper, and compare.
2. Find the largest learning rate that still arrives. What in the formula sets it?

Write this chapter's code yourself: ch04_learning.ipynb, in the workbook (docs/workbook.md).
"""

import numpy as np

from ch_examples._lesson import Array, Lesson, panels, run
from common.functions import cross_entropy_error, sum_squared_error
from common.gradient import numerical_gradient


def bowl(point: Array) -> Array:
    return point[0] ** 2 + 3 * point[1] ** 2


def descend(learning_rate: float, steps: int = 20) -> Array:
    path = [np.array([-4.0, 2.0])]
    for _ in range(steps):
        path.append(path[-1] - learning_rate * numerical_gradient(bowl, path[-1]))
    return np.array(path)


def main(lesson: Lesson) -> None:
    truth = np.array([0, 1, 0])
    for name, y in [
        ("right", [0.05, 0.9, 0.05]),
        ("unsure", [0.3, 0.4, 0.3]),
        ("wrong", [0.98, 0.01, 0.01]),
    ]:
        squared, entropy = sum_squared_error(y, truth), cross_entropy_error(y, truth)
        print(f"{name:<6} {y}: squared error {squared:.2f}, cross entropy {entropy:.2f}")
    print(f"the bowl's gradient at (-4, 2): {numerical_gradient(bowl, np.array([-4.0, 2.0]))}")

    figure, row = panels(3, height=3.2)
    plane = np.array(np.meshgrid(np.linspace(-5, 5), np.linspace(-4, 4)))
    for axes, learning_rate in zip(row, (0.01, 0.1, 0.35)):
        path = descend(learning_rate)
        print(f"learning rate {learning_rate}: height {bowl(path[-1]):.4f} after 20 steps")
        axes.contour(*plane, bowl(plane), colors="lightgrey")
        axes.plot(*path.T, ".-")
        axes.set(title=f"learning rate {learning_rate}", xlim=(-5, 5), ylim=(-4, 4))
    lesson.save(figure, "ch04_descent")


if __name__ == "__main__":
    run(main, __doc__, fashion=False)
