"""Chapter 2: a perceptron draws one straight line, and XOR needs two.

A perceptron fires when w1 x1 + w2 x2 + b > 0. Expect it to learn AND, NAND and OR, to fail on
XOR, and to give XOR once perceptrons are stacked in two layers.

Exercises: 1. Find weights for NOR by hand, and test them.
2. Build XOR out of NAND alone. How many does it take?

Write this chapter's code yourself: ch02_perceptrons.ipynb, in the workbook (docs/workbook.md).
"""

from collections.abc import Callable

import numpy as np

from ch_examples._lesson import Array, Lesson, panels, run
from common.functions import step_function

INPUTS = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
TRUTH = {"AND": [0, 0, 0, 1], "NAND": [1, 1, 1, 0], "OR": [0, 1, 1, 1], "XOR": [0, 1, 1, 0]}


def learn(targets: list[int]) -> Callable[[Array], Array]:
    """The perceptron rule: while a point is on the wrong side, or too near, move the line."""
    w, b = np.random.randn(2), 0.0
    for _ in range(200):
        for x, target in zip(INPUTS, targets):
            side = 1 if target else -1
            if side * (x @ w + b) < 0.5:
                w, b = w + 0.1 * side * x, b + 0.1 * side
    return lambda x: step_function(x @ w + b)


def main(lesson: Lesson) -> None:
    gates = {name: learn(targets) for name, targets in TRUTH.items()}

    def two_layers(x: Array) -> Array:
        hidden = np.stack([gates["NAND"](x), gates["OR"](x)], axis=-1)
        return gates["AND"](hidden)

    gates["XOR in two layers"] = two_layers
    figure, row = panels(len(gates), height=3.3)
    plane = np.stack(np.meshgrid(*[np.linspace(-0.5, 1.5, 200)] * 2), axis=-1)  # (200, 200, 2)
    for axes, (name, gate) in zip(row, gates.items()):
        targets = TRUTH[name.split()[0]]
        print(f"{name}: {gate(INPUTS)}, {np.sum(gate(INPUTS) == targets)} of 4 right")
        axes.imshow(
            gate(plane), "Blues", vmin=0, vmax=3, origin="lower", extent=(-0.5, 1.5, -0.5, 1.5)
        )
        for (x1, x2), target in zip(INPUTS, targets):
            axes.text(x1, x2, str(target), ha="center", va="center", size=14)
        axes.set(title=name, xticks=[0, 1], yticks=[0, 1])
    figure.supxlabel("Digits are the right answers. Blue is where the gate fires.", size=10)
    lesson.save(figure, "ch02_gates")


if __name__ == "__main__":
    run(main, __doc__, fashion=False)
