"""Chapter 4: a two-layer network that learns by numerical gradients alone.

Each weight's slope costs two forward passes, so the images are shrunk to 7x7 and the network to
970 weights. Expect about 88% after 300 slow steps. Chapter 5 gets the same slopes all at once.

Exercises: 1. How many forward passes would one step take at 28x28, with 100 hidden units?
2. Start every weight at 0. Why does the network then learn nothing?

Write this chapter's code yourself: ch04_learning.ipynb, in the workbook (docs/workbook.md).
"""

import numpy as np

from ch_examples._lesson import Array, Lesson, run
from common.functions import cross_entropy_error, relu, softmax
from common.gradient import numerical_gradient
from dataset import plot
from dataset.transforms import Compose, Resize, Standardize


def predict(params: dict[str, Array], x: Array) -> Array:
    hidden = relu(x @ params["W1"] + params["b1"])  # (N, 16)
    return softmax(hidden @ params["W2"] + params["b2"])  # (N, 10)


def step(params: dict[str, Array], x: Array, t: Array, learning_rate: float) -> float:
    def loss(_: object = None) -> float:
        return float(cross_entropy_error(predict(params, x), t))

    grads = {key: numerical_gradient(loss, value) for key, value in params.items()}
    for key in params:
        params[key] -= learning_rate * grads[key]
    return loss()


def main(lesson: Lesson) -> None:
    (x_train, t_train), (x_test, t_test) = lesson.load()
    prepare = Compose([Resize(7), Standardize.of(lesson.name)])
    x_train, x_test = prepare(x_train), prepare(x_test)  # (N, 49)
    params = {
        "W1": 0.3 * np.random.randn(49, 16),
        "b1": np.zeros(16),
        "W2": 0.3 * np.random.randn(16, 10),
        "b2": np.zeros(10),
    }
    steps, losses = 30 if lesson.quick else 300, []
    for done in range(1, steps + 1):
        batch = np.random.choice(len(x_train), 100)
        losses.append(step(params, x_train[batch], t_train[batch], learning_rate=0.5))
        if done % 30 == 0:
            print(f"step {done}/{steps}  loss {losses[-1]:.3f}", flush=True)

    figure = plot.learning_curves(
        {"loss on the batch": losses}, xlabel="step", ylabel="cross entropy"
    )
    lesson.save(figure, "ch04_two_layer_net")
    print(f"test accuracy: {np.mean(predict(params, x_test).argmax(axis=1) == t_test):.2%}")


if __name__ == "__main__":
    run(main, __doc__)
