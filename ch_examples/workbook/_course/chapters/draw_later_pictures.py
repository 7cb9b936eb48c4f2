"""Draws the pictures of chapters 12 to 16. Run it as a module, as draw_pictures is."""

from __future__ import annotations

import numpy as np
from matplotlib.axes import Axes

from ch_examples.workbook._course.chapters.draw_pictures import graph, save, signs, table
from dataset.augment import RandomAffine
from dataset.mnist import load_mnist


def suspects(axes: Axes) -> None:
    machinery, data = "scale, network, optimizer", "data, measuring"
    nodes: dict[str, tuple[float, float]] = {"overfit_batch": (0, 0.5)}
    nodes |= {"loss stays high": (2, 1), machinery: (4.8, 1), "loss → 0": (2, 0), data: (4.8, 0)}
    arrows = ["overfit_batch>loss stays high", "overfit_batch>loss → 0"]
    graph(axes, nodes, [*arrows, f"loss stays high>{machinery}", f"loss → 0>{data}"])
    axes.set_xlim(-0.6, 6.2)


def causal(axes: Axes) -> None:
    weights = [["1" if i == 0 else f"1/{i + 1}"] * (i + 1) + ["0"] * (3 - i) for i in range(4)]
    table(axes, 0, 4, np.ones((4, 4), int), "scores")
    table(axes, 7, 4, weights, "causal_weights(scores)", np.tril_indices(4))
    signs(axes, 2, {5.2: "→"})
    for place, token in enumerate("7+5="):
        for left in (0, 7):
            axes.text(left - 0.4, 3.5 - place, token, ha="center", va="center", weight="bold")
            axes.text(left + place + 0.5, -0.4, token, ha="center", va="center", weight="bold")


def noising(axes: Axes) -> None:
    (images, _), _ = load_mnist()
    clean, noise = 2 * images[7] - 1, np.random.default_rng(0).normal(size=784)
    for n, time in enumerate(np.linspace(0, 1, 6)):
        panel = axes.inset_axes((n / 6, 0, 0.155, 1), title=f"s = {time:g}", xticks=[], yticks=[])
        mix = time * clean + (1 - time) * noise
        panel.imshow(mix.reshape(28, 28), "gray_r", vmin=-1, vmax=1)


def linear(axes: Axes) -> None:
    W = np.arange(1, 7).reshape(3, 2)
    table(axes, 0, 3, W, "W: (3, 2)", np.s_[:, 0])
    table(axes, 5, 2.5, W.T, "nn.Linear(3, 2).weight: (2, 3)", np.s_[0, :])
    signs(axes, 1.5, {3.5: "→"})


def tilted(axes: Axes) -> None:
    (images, _), _ = load_mnist(flatten=False)
    change = RandomAffine(degrees=30, translate=0.15, scale=(0.8, 1.1))
    for row, digits in enumerate([images[:8], change(images[:8], np.random.default_rng(0))]):
        for n, digit in enumerate(digits):
            panel = axes.inset_axes((n / 8, 0.5 - row / 2, 0.115, 0.5), xticks=[], yticks=[])
            panel.imshow(digit[0], "gray_r")


def main() -> None:
    for draw in (suspects, causal, noising, linear, tilted):
        save(draw, (6.6, 2.1), left=0.03, right=0.97, bottom=0.12, top=0.86)


if __name__ == "__main__":
    main()
