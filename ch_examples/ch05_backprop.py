"""Chapter 5: backpropagation gets every slope in one pass backwards through the layers.

First it is checked against numerical gradients, and then it trains a 784-100-100-10 network.
Expect differences below 1e-6, and about 98%.

Exercises: 1. Write your own Tanh layer, put it in for Relu, and see that the check still passes.
2. Put a mistake into its backward. Which parameters fail the check, and why only those?

Write this chapter's code yourself: ch05_backpropagation.ipynb, in the workbook (docs/workbook.md).
"""

from typing import Any

import numpy as np

from ch_examples._lesson import Array, Lesson, run
from common.build import affine
from common.gradient import numerical_gradient
from common.layers import Relu, SoftmaxWithLoss
from common.network import Sequential
from common.util import smooth_curve
from dataset import plot
from dataset.batches import Batches


def make_layers(*sizes: int) -> list[Any]:
    layers: list[Any] = []
    for inputs, outputs in zip(sizes, sizes[1:]):
        layers += [affine(inputs, outputs), Relu()]  # chapter 6 explains the initial weights
    return layers[:-1]


def forward_and_back(layers: list[Any], x: Array, t: Array) -> float:
    """Return the loss, and leave its gradient in each Affine's dW and db."""
    for layer in layers:
        x = layer.forward(x)
    last_layer = SoftmaxWithLoss()
    loss = last_layer.forward(x, t)
    dout = last_layer.backward()
    for layer in reversed(layers):  # the chain rule, a layer at a time
        dout = layer.backward(dout)
    return float(loss)


def check_gradients(x: Array, t: Array) -> None:
    layers = make_layers(784, 5, 10)  # narrow, since numerical gradients are slow
    for number, layer in enumerate(layers[::2], 1):
        for name in ("W", "b"):
            numerical = numerical_gradient(
                lambda _: forward_and_back(layers, x, t), getattr(layer, name)
            )
            forward_and_back(layers, x, t)
            difference = np.abs(getattr(layer, "d" + name) - numerical).mean()
            print(f"gradient check, {name}{number}: mean difference {difference:.1e}")


def main(lesson: Lesson) -> None:
    (x_train, t_train), (x_test, t_test) = lesson.load()
    check_gradients(x_train[:3], t_train[:3])

    layers, losses = make_layers(784, 100, 100, 10), []
    batches, epochs = Batches(x_train, t_train, 64, seed=lesson.seed), 3 if lesson.quick else 12
    for epoch in range(epochs):
        learning_rate = 0.3 * (1 - epoch / epochs)  # smaller steps settle nearer the bottom
        for x, t in batches:
            losses.append(forward_and_back(layers, x, t))
            for layer in layers[::2]:
                layer.W -= learning_rate * layer.dW
                layer.b -= learning_rate * layer.db
        mean_loss = np.mean(losses[-len(batches) :])
        print(f"epoch {epoch + 1}/{epochs}  loss {mean_loss:.4f}", flush=True)

    figure = plot.learning_curves(
        {"training loss": smooth_curve(losses)}, xlabel="step", yscale="log"
    )
    lesson.save(figure, "ch05_backprop")
    network = Sequential(layers, dtype=np.float32)  # from now on, this runs the loops above for us
    if lesson.save_weights:
        network.save_params(lesson.save_weights)
    print(f"test accuracy: {network.accuracy(x_test, t_test):.2%}")


if __name__ == "__main__":
    run(main, __doc__, saves=True)
