"""Pictures for the demonstrations of the later chapters. Each function shows its figure."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from dataset._extras import needs

with needs("matplotlib", "Plotting"):
    import matplotlib.pyplot as plt


def show_cells(image: Any, cells: Sequence[Any]) -> None:
    """A digit, and beside each of its 28 rows the LSTM's cell, (H,), once it has read that row."""
    ratios = {"width_ratios": [28, len(cells[0])]}
    _, (left, right) = plt.subplots(1, 2, figsize=(8, 3), gridspec_kw=ratios, layout="constrained")
    left.imshow(image.reshape(28, 28), "gray_r")
    right.imshow(cells, "RdBu_r", vmin=-4, vmax=4)
    left.set(ylabel="row")
    right.set(title="The cell after each row")
    plt.show()


def show_attention(images: Any, weights: Any) -> None:
    """How much attention each of a digit's 16 patches gets, from weights (N, heads, 16, 16)."""
    count, heads = weights.shape[:2]
    _, grid = plt.subplots(heads, count, figsize=(9, 4.8), layout="constrained", squeeze=False)
    for (head, n), axes in np.ndenumerate(grid):
        received = weights[n, head].mean(axis=0).reshape(4, 4)
        axes.imshow(images[n].reshape(28, 28), "gray_r", extent=(0, 4, 4, 0))
        axes.imshow(received, "Reds", vmin=0, alpha=0.6, extent=(0, 4, 4, 0))
        axes.set(xticks=[], yticks=[], ylabel=f"head {head + 1}" if n == 0 else "")
    plt.show()


def show_rows(rows: Mapping[str, Any], columns: int = 10) -> None:
    """Flattened square images (N, D) with pixels from -1 to 1, beside their name.

    Each name has the same number of images, and they fill as many lines as they need.
    """
    images = np.array(list(rows.values()))  # (names, N, D)
    side = math.isqrt(images.shape[-1])
    lines = images.reshape(-1, columns, side, side).swapaxes(1, 2)  # (lines, side, columns, side)
    sheet = lines.reshape(-1, columns * side)
    edges = np.linspace(0, len(sheet), len(rows) + 1) - 0.5
    _, axes = plt.subplots(figsize=(1.5 + 0.6 * columns, 0.62 * len(lines)), layout="constrained")
    axes.imshow(sheet, "gray_r", vmin=-1, vmax=1)
    axes.hlines(edges[1:-1], -0.5, sheet.shape[1] - 0.5, color="lightgrey", linewidth=1)
    axes.vlines(np.arange(1, columns) * side - 0.5, edges[0], edges[-1], color="white", linewidth=2)
    axes.set(xticks=[], yticks=(edges[:-1] + edges[1:]) / 2, yticklabels=list(rows))
    plt.show()


def show_losses(curves: Mapping[str, Any], **settings: Any) -> None:
    """Each step's loss, by name. Earlier curves are wider, so they show even under an equal one."""
    _, axes = plt.subplots(figsize=(7, 3.2), layout="constrained")
    for number, (name, losses) in enumerate(curves.items(), start=1):
        above = len(curves) - number
        axes.plot(losses, label=name, linewidth=1 + 4 * above, alpha=0.4 if above else 1)
    axes.set(xlabel="step", ylabel="loss", **settings)
    axes.legend()
    plt.show()
