"""Chapter 11: a small vision transformer, in which patches of the image attend to one another.

The image is cut into 16 patches of 7x7 pixels. Each becomes a token, and learns which others to
look at. The picture shows where each head looks. Expect over 97.5%, in under two minutes.

Exercises: 1. Leave out the positions. What can the network no longer tell? 2. Try one head.

Write this chapter's code yourself: ch11_attention.ipynb, in the workbook (docs/workbook.md).
"""

import numpy as np

from ch_examples._lesson import Array, Figure, Lesson, plt, run
from common.autograd import AutoLayer
from common.build import affine
from common.layers import Relu
from common.network import Sequential
from common.schedules import WarmupLinear
from common.sequence_layers import LayerNorm, Residual, SelfAttention, TimeAffine
from common.trainer import Trainer
from dataset.batches import Batches

WIDTH, HEADS, HIDDEN = 64, 4, 128


class PatchTokens(AutoLayer):
    """(N, 1, 28, 28) to (N, 16, WIDTH). Attention knows no order, so each place has a vector."""

    param_names = ("W", "positions")

    def __init__(self) -> None:
        self.W = np.random.randn(49, WIDTH) / 7
        self.positions = 0.3 * np.random.randn(16, WIDTH)

    def formula(self, x: Array) -> Array:
        patches = x.reshape(-1, 4, 7, 4, 7).swapaxes(2, 3)  # (N, down, across, 7, 7)
        return patches.reshape(-1, 16, 49) @ self.W + self.positions


class MeanToken(AutoLayer):
    def formula(self, x: Array) -> Array:
        return x.mean(axis=1)  # (N, WIDTH)


def block() -> list[Residual]:
    """The tokens exchange what they know, and then each works on what it has heard."""
    return [
        Residual(LayerNorm(WIDTH), SelfAttention(WIDTH, HEADS)),
        Residual(LayerNorm(WIDTH), TimeAffine(WIDTH, HIDDEN), Relu(), TimeAffine(HIDDEN, WIDTH)),
    ]


def make_network() -> Sequential:
    layers = [PatchTokens(), *block(), *block(), LayerNorm(WIDTH), MeanToken(), affine(WIDTH, 10)]
    return Sequential(layers, input_shape=(1, 28, 28), dtype=np.float32)


def train(x: Array, t: Array, epochs: int, seed: int) -> Sequential:
    network = make_network()
    Trainer(
        network,
        epochs=epochs,
        optimizer="adam",
        batches=Batches(x, t, 100, seed=seed),
        schedule=WarmupLinear(peak_lr=0.004),
    ).train()
    return network


def draw_attention(network: Sequential, x: Array) -> Figure:
    network.predict(x)
    attention = network.layers[3].body[1].attention  # the second block's: (N, HEADS, 16, 16)
    received = attention.mean(axis=2).reshape(len(x), HEADS, 4, 4)  # by each patch, from all
    figure, axes = plt.subplots(HEADS, len(x), figsize=(10, 5.6), layout="constrained")
    for (head, n), panel in np.ndenumerate(axes):
        panel.imshow(x[n, 0], cmap="gray_r")
        panel.imshow(np.kron(received[n, head], np.ones((7, 7))), cmap="Reds", vmin=0, alpha=0.6)
        panel.set(xticks=[], yticks=[], ylabel=f"head {head + 1}" if n == 0 else "")
    figure.suptitle("Where the second block looks: redder patches get more attention")
    return figure


def main(lesson: Lesson) -> None:
    (x_train, t_train), (x_test, t_test) = lesson.load(flatten=False)
    network = train(x_train, t_train, 2 if lesson.quick else 4, lesson.seed)
    lesson.save(draw_attention(network, x_test[:8]), "ch11_attention")
    print(f"test accuracy: {network.accuracy(x_test, t_test):.2%}")


if __name__ == "__main__":
    run(main, __doc__)
