"""Draws the results of chapters 10 and 11, so that their cells hold only the network."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dataset._extras import needs

with needs("matplotlib", "The workbook"):
    import matplotlib.pyplot as plt

Array = NDArray[Any]


def cell_after_each_row(image: Array, cells: Sequence[Array]) -> None:
    """A digit, and beside each of its 28 rows the LSTM's cell, (H,), once it has read that row."""
    ratios = {"width_ratios": [28, len(cells[0])]}
    _, (left, right) = plt.subplots(1, 2, figsize=(8, 3), gridspec_kw=ratios, layout="constrained")
    left.imshow(image.reshape(28, 28), "gray_r")
    right.imshow(cells, "RdBu_r", vmin=-4, vmax=4)
    left.set(ylabel="row")
    right.set(title="The cell after each row")
    plt.show()


def attention_on_patches(images: Array, weights: Array) -> None:
    """How much attention each of a digit's 16 patches gets, from weights (N, heads, 16, 16)."""
    count, heads = weights.shape[:2]
    _, grid = plt.subplots(heads, count, figsize=(9, 4.8), layout="constrained", squeeze=False)
    for (head, n), axes in np.ndenumerate(grid):
        received = weights[n, head].mean(axis=0).reshape(4, 4)
        axes.imshow(images[n].reshape(28, 28), "gray_r", extent=(0, 4, 4, 0))
        axes.imshow(received, "Reds", vmin=0, alpha=0.6, extent=(0, 4, 4, 0))
        axes.set(xticks=[], yticks=[], ylabel=f"head {head + 1}" if n == 0 else "")
    plt.show()
