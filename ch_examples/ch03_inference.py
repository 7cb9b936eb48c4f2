"""Chapter 3: activations, and a trained network's forward pass written out by hand.

The weights come from ch05_backprop. Expect about 98%, the same answers from one image at a
time as from batches, and batches to be several times faster.

Exercises: 1. Take out the softmax. Why does the accuracy not change?
2. Take out the ReLUs, and write what is left as a single x @ W + b.

Write this chapter's code yourself: ch03_forward_pass.ipynb, in the workbook (docs/workbook.md).
"""

import time

import numpy as np

from ch_examples._lesson import WEIGHTS, Array, Lesson, panels, run
from common.functions import relu, sigmoid, softmax, step_function


def predict(weights: dict[str, Array], x: Array) -> Array:
    """One image (784,) or a batch (N, 784), to the probability of each digit."""
    hidden1 = relu(x @ weights["W1"] + weights["b1"])  # (N, 100)
    hidden2 = relu(hidden1 @ weights["W2"] + weights["b2"])  # (N, 100)
    return softmax(hidden2 @ weights["W3"] + weights["b3"])  # (N, 10)


def main(lesson: Lesson) -> None:
    figure, (axes,) = panels()
    inputs = np.linspace(-4, 4, 801)
    for activation in (step_function, sigmoid, relu):
        axes.plot(inputs, activation(inputs), label=activation.__name__)
    axes.set(xlabel="input", ylabel="output", ylim=(-0.1, 2))
    axes.legend()
    lesson.save(figure, "ch03_activations")

    _, (x, t) = lesson.load()
    weights = dict(np.load(WEIGHTS / "mlp.npz"))
    first = predict(weights, x[0])
    print(f"the first image is a {t[0]}: the network says {first.argmax()}, at {first.max():.1%}")

    start = time.perf_counter()
    singly = np.array([predict(weights, image).argmax() for image in x])
    middle = time.perf_counter()
    batches = [predict(weights, x[at : at + 100]) for at in range(0, len(x), 100)]
    batched = np.concatenate(batches).argmax(axis=1)
    end = time.perf_counter()
    print(f"one at a time: {middle - start:.3f} s; in batches of 100: {end - middle:.3f} s")
    print(f"the two agree on {np.mean(singly == batched):.2%}")
    print(f"test accuracy: {np.mean(batched == t):.2%}")


if __name__ == "__main__":
    run(main, __doc__, fashion=False)
