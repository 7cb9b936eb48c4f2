"""Chapter 9: write only the forward pass, and let a record of it find the gradients.

First a small formula's graph is drawn, with each value and its gradient. Then chapter 5's network
is written as one formula. Its gradients equal those of the hand-written layers, and it trains as
they do. Expect differences below 1e-12, and about 98%.

Exercises: 1. Put np.tanh in for relu. What else must change? 2. Add a learned scale to the output.

Write this chapter's code yourself: ch09_autograd.ipynb, in the workbook (docs/workbook.md).
"""

import numpy as np

from ch_examples._lesson import Array, Figure, Lesson, panels, run
from common.autograd import AutoLayer, Tensor, graph_of
from common.build import affine
from common.functions import relu, softmax_loss
from common.layers import Relu
from common.network import Sequential
from common.schedules import WarmupLinear
from common.trainer import Trainer
from dataset.batches import Batches


class TwoLayers(AutoLayer):
    param_names = ("W1", "b1", "W2", "b2")

    def __init__(self) -> None:
        first, second = affine(784, 256), affine(256, 10)
        self.W1, self.b1, self.W2, self.b2 = first.W, first.b, second.W, second.b

    def formula(self, x: Array) -> Array:
        return relu(x @ self.W1 + self.b1) @ self.W2 + self.b2


def draw_a_graph() -> Figure:
    x, w, b = Tensor(3.0), Tensor(2.0), Tensor(-7.0)
    loss = (x * w + b + x) ** 2  # x is used twice
    tensors = graph_of(loss)
    arrows = [(source, tensor) for tensor in tensors for source, _ in tensor.inputs or []]
    loss.backward()  # this frees the graph, so the arrows were noted first

    names = {id(x): "x", id(w): "w", id(b): "b"}
    places = {id(x): (1.0, 1.2), id(w): (0.0, -1.0), id(b): (1.0, -1.0)}
    for column, tensor in enumerate((tensor for tensor in tensors if tensor.operation), 1):
        places[id(tensor)] = (column, 0)
    figure, (axes,) = panels()
    for source, tensor in arrows:
        style = {"arrowstyle": "->", "shrinkA": 30, "shrinkB": 34}
        axes.annotate("", places[id(tensor)], places[id(source)], arrowprops=style)
    for tensor in tensors:
        text = f"{names.get(id(tensor), tensor.operation)}\n{tensor:g}\ngrad {tensor.grad:g}"
        box = {"boxstyle": "round", "facecolor": "lightblue" if tensor.operation else "wheat"}
        axes.text(*places[id(tensor)], text, ha="center", va="center", bbox=box)
    axes.set(xlim=(-0.4, 4.4), ylim=(-1.5, 1.5), title="(x * w + b + x) ** 2")
    axes.axis("off")
    return figure


def compare_with_chapter_5(x: Array, t: Array) -> None:
    by_hand = Sequential([affine(784, 50), Relu(), affine(50, 10)])
    grads = by_hand.gradient(x, t)

    tensors = {key: Tensor(value) for key, value in by_hand.params.items()}
    W1, b1, W2, b2 = tensors.values()
    softmax_loss(relu(x @ W1 + b1) @ W2 + b2, t).backward()
    for key, tensor in tensors.items():
        print(f"{key}: largest difference {np.abs(tensor.grad - grads[key]).max():.1e}")


def main(lesson: Lesson) -> None:
    (x_train, t_train), (x_test, t_test) = lesson.load()
    lesson.save(draw_a_graph(), "ch09_graph")
    compare_with_chapter_5(x_train[:100], t_train[:100])

    Trainer(
        Sequential([TwoLayers()], dtype=np.float32),
        x_test=x_test,
        t_test=t_test,
        epochs=5,
        optimizer="adam",
        batches=Batches(x_train, t_train, 100, seed=lesson.seed),
        schedule=WarmupLinear(peak_lr=0.005),
    ).train()


if __name__ == "__main__":
    run(main, __doc__)
