"""Pictures of the data. Each function takes any layout or scaling, and returns the figure.

figure = grid(x, t)
figure.savefig("digits.png")  # or matplotlib.pyplot.show()
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from dataset._arrays import require_pairs, to_numpy
from dataset._drawing import add_cells, draw_image, figure_for, fill_counts, fill_grid, for_display
from dataset._extras import needs
from dataset.transforms import Compose, Transform

with needs("matplotlib", "Plotting"):
    import matplotlib.pyplot as plt
    from matplotlib.figure import Figure


def image(x: Any, title: object = None) -> Figure:
    """One image: (784,), (28, 28), (1, 28, 28), (28, 28, 1), or a batch of one."""
    pixels = to_numpy(x)
    is_batch = pixels.ndim == 4 or (pixels.ndim == 2 and len(pixels) == 1)
    if not is_batch and pixels.ndim == 3 and not {1, 3} & {pixels.shape[0], pixels.shape[2]}:
        is_batch = True
    if is_batch and len(pixels) != 1:
        raise ValueError(f"Expected one image, but got shape {pixels.shape}. Use grid for a batch.")
    figure, axes = plt.subplots(figsize=(3, 3), layout="constrained")
    draw_image(
        axes,
        for_display(pixels if is_batch else pixels[None])[0],
        "" if title is None else str(title),
    )
    return figure


def grid(
    x: Any,
    t: Any = None,
    predictions: Any = None,
    *,
    classes: Sequence[str] | None = None,
    count: int = 40,
    columns: int = 10,
) -> Figure:
    """The first `count` images with their labels. A wrong prediction is red, as "7 (is 1)".

    predictions  labels, or the network's scores
    classes      the classes' names, such as DATASETS["fashion"].classes
    """
    for labels in (t, predictions):
        if labels is not None:
            require_pairs(x, labels)
    images = to_numpy(x[:count])
    long_names = classes is not None and max(map(len, classes)) > 3
    figure = figure_for(len(images), columns, size=1.2 if long_names else 0.85)
    fill_grid(figure, images, t, predictions, classes, columns)
    return figure


def class_counts(t: Any, *, classes: Sequence[str] | None = None) -> Figure:
    """A bar for each class."""
    figure, axes = plt.subplots(figsize=(7, 3.2), layout="constrained")
    fill_counts(axes, t, classes)
    return figure


def pixel_histogram(x: Any, *, bins: int = 64) -> Figure:
    """How often each pixel value occurs, on a log scale since the background dwarfs the rest."""
    counts, edges = np.histogram(to_numpy(x), bins)
    figure, axes = plt.subplots(figsize=(6, 3.2), layout="constrained")
    axes.stairs(counts, edges, fill=True)
    axes.set(xlabel="pixel value", ylabel="pixels", yscale="log")
    return figure


def augmentation(
    x: Any, transform: Transform, *, count: int = 8, draws: int = 3, seed: int = 0
) -> Figure:
    """The first `count` images, above `draws` rows of what the transform makes of them."""
    before, rng = to_numpy(x[:count]), np.random.default_rng(seed)
    rows = [before, *(Compose([transform])(before.copy(), rng) for _ in range(draws))]
    figure = figure_for(len(rows) * len(before), len(before), size=0.85)
    cells = add_cells(figure, len(rows) * len(before), len(before))
    for axes, pixels in zip(cells, (pixels for row in rows for pixels in for_display(row))):
        draw_image(axes, pixels, "")
    for n, axes in enumerate(cells[:: len(before)]):
        axes.set_ylabel("after" if n else "before")
    return figure
