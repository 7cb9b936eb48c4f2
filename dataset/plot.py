"""Pictures of the data. Each function takes any layout or scaling, and returns the figure.

figure = grid(x, t)
figure.savefig("digits.png")  # or matplotlib.pyplot.show()
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from dataset._arrays import Array, as_nchw, class_indices, require_pairs, to_numpy
from dataset._extras import needs
from dataset.transforms import Compose, Transform

with needs("matplotlib", "Plotting"):
    import matplotlib.pyplot as plt
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure, FigureBase

_WRONG = "#d62728"


def image(x: Any, title: object = None) -> Figure:
    """One image: (784,), (28, 28), (1, 28, 28), (28, 28, 1), or a batch of one."""
    pixels = to_numpy(x)
    is_batch = pixels.ndim == 4 or (pixels.ndim == 2 and len(pixels) == 1)
    if not is_batch and pixels.ndim == 3 and not {1, 3} & {pixels.shape[0], pixels.shape[2]}:
        is_batch = True
    if is_batch and len(pixels) != 1:
        raise ValueError(f"Expected one image, but got shape {pixels.shape}. Use grid for a batch.")
    figure, axes = plt.subplots(figsize=(3, 3), layout="constrained")
    _draw(
        axes,
        _for_display(pixels if is_batch else pixels[None])[0],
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
    figure = _figure_for(len(images), columns, size=1.2 if long_names else 0.85)
    _fill_grid(figure, images, t, predictions, classes, columns)
    return figure


def _fill_grid(
    figure: FigureBase,
    x: Array,
    t: Any,
    predictions: Any,
    classes: Sequence[str] | None,
    columns: int,
) -> None:
    truths, guesses = (_names(labels, classes, len(x)) for labels in (t, predictions))
    for n, (axes, pixels) in enumerate(zip(_cells(figure, len(x), columns), _for_display(x))):
        if guesses and truths and guesses[n] != truths[n]:
            gap = "\n" if len(guesses[n] + truths[n]) > 4 else " "
            _draw(axes, pixels, f"{guesses[n]}{gap}(is {truths[n]})", _WRONG)
        else:
            _draw(axes, pixels, (guesses or truths or [""] * len(x))[n])


def class_counts(t: Any, *, classes: Sequence[str] | None = None) -> Figure:
    """A bar for each class."""
    figure, axes = plt.subplots(figsize=(7, 3.2), layout="constrained")
    _fill_counts(axes, t, classes)
    return figure


def _fill_counts(axes: Axes, t: Any, classes: Sequence[str] | None) -> None:
    counts = np.bincount(class_indices(t), minlength=0 if classes is None else len(classes))
    names = _names(np.arange(len(counts)), classes, len(counts))
    crowded = len(counts) > 15
    axes.bar_label(axes.bar(range(len(counts)), counts), fontsize=8, rotation=90 * crowded)
    long_names = max(map(len, names), default=0) > 3
    slant: dict[str, Any] = {"rotation": 35, "ha": "right"} if long_names else {}
    axes.set_xticks(
        range(len(counts)), names, parse_math=False, fontsize=6 if crowded else 10, **slant
    )
    axes.set(xlabel="class", ylabel="images", ymargin=0.15)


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
    figure = _figure_for(len(rows) * len(before), len(before), size=0.85)
    cells = _cells(figure, len(rows) * len(before), len(before))
    for axes, pixels in zip(cells, (pixels for row in rows for pixels in _for_display(row))):
        _draw(axes, pixels, "")
    for n, axes in enumerate(cells[:: len(before)]):
        axes.set_ylabel("after" if n else "before")
    return figure


def _for_display(x: Array) -> Array:
    """(N, H, W, C) on [0, 1]. Floats on another scale are stretched to fill it."""
    images = as_nchw(x).transpose(0, 2, 3, 1).astype(float)
    low, high = np.nanmin(images), np.nanmax(images)
    if low >= 0 and high <= (255 if x.dtype.kind in "iu" else 1):
        low, high = 0, 255 if x.dtype.kind in "iu" and high > 1 else 1
    scaled: Array = (images - low) / ((high - low) or 1)
    return scaled


def _names(labels: Any, classes: Sequence[str] | None, count: int) -> list[str]:
    indices = [] if labels is None else class_indices(labels[:count]).tolist()
    return [
        str(classes[i] if classes is not None and 0 <= i < len(classes) else i) for i in indices
    ]


def _rows_and_columns(count: int, columns: int) -> tuple[int, int]:
    if count < 1:
        raise ValueError("There is no image to draw. Check that the selection is not empty.")
    columns = max(min(columns, count), 1)
    return math.ceil(count / columns), columns


def _figure_for(count: int, columns: int, size: float) -> Figure:
    rows, columns = _rows_and_columns(count, columns)
    return plt.figure(figsize=(size * columns, (size + 0.2) * rows), layout="constrained")


def _cells(figure: FigureBase, count: int, columns: int) -> list[Axes]:
    return [figure.add_subplot(*_rows_and_columns(count, columns), n + 1) for n in range(count)]


def _draw(axes: Axes, pixels: Array, title: str, colour: str = "black") -> None:
    axes.imshow(pixels, cmap="gray", vmin=0, vmax=1, interpolation="nearest")
    axes.set_title(title, color=colour, fontsize=9, parse_math=False)
    axes.set(xticks=[], yticks=[])
    axes.spines[:].set(color=colour, linewidth=2 if colour == _WRONG else 0)
