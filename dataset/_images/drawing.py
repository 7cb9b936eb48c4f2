"""The pieces that dataset.plot and the `show` command build their figures from."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from dataset._arrays import Array, as_nchw, class_indices
from dataset._extras import needs

with needs("matplotlib", "Plotting"):
    import matplotlib.pyplot as plt
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure, FigureBase

_WRONG = "#d62728"
_FAINT = 0.25  # no ordinary image is dimmer than this


class _ShownOnce(Figure):
    """A notebook shows a cell's value, and then every open figure. So the first closes it."""

    def _repr_html_(self) -> Any:
        if "inline" in plt.get_backend():
            plt.close(self)
        return super()._repr_html_()


def new_figure(width: float, height: float) -> Figure:
    return plt.figure(figsize=(width, height), layout="constrained", FigureClass=_ShownOnce)


def fill_grid(
    figure: FigureBase,
    x: Array,
    t: Any,
    predictions: Any,
    classes: Sequence[str] | None,
    columns: int,
) -> None:
    truths, guesses = (label_names(labels, classes, len(x)) for labels in (t, predictions))
    for n, (axes, pixels) in enumerate(zip(add_cells(figure, len(x), columns), for_display(x))):
        if guesses and truths and guesses[n] != truths[n]:
            gap = "\n" if len(guesses[n] + truths[n]) > 4 else " "
            draw_image(axes, pixels, f"{guesses[n]}{gap}(is {truths[n]})", _WRONG)
        else:
            draw_image(axes, pixels, (guesses or truths or [""] * len(x))[n])


def fill_counts(axes: Axes, t: Any, classes: Sequence[str] | None) -> None:
    counts = np.bincount(class_indices(t), minlength=0 if classes is None else len(classes))
    names = label_names(np.arange(len(counts)), classes, len(counts))
    crowded = len(counts) > 15
    axes.bar_label(axes.bar(range(len(counts)), counts), fontsize=8, rotation=90 * crowded)
    long_names = max(map(len, names), default=0) > 3
    slant: dict[str, Any] = {"rotation": 35, "ha": "right"} if long_names else {}
    axes.set_xticks(
        range(len(counts)), names, parse_math=False, fontsize=6 if crowded else 10, **slant
    )
    axes.set(xlabel="class", ylabel="images", ymargin=0.15)


def for_display(x: Array) -> Array:
    """(N, H, W, C) on [0, 1]. Floats on another scale, or faint ones, are stretched to fill it."""
    images = as_nchw(x).transpose(0, 2, 3, 1).astype(float)
    low, high = np.nanmin(images), np.nanmax(images)
    if low >= 0 and 1 < high <= 255 and x.dtype.kind in "iu":
        low, high = 0, 255
    elif low >= 0 and _FAINT <= high <= 1:
        low, high = 0, 1
    scaled: Array = (images - low) / ((high - low) or 1)
    return scaled


def label_names(labels: Any, classes: Sequence[str] | None, count: int) -> list[str]:
    indices = [] if labels is None else class_indices(labels[:count]).tolist()
    return [
        str(classes[i] if classes is not None and 0 <= i < len(classes) else i) for i in indices
    ]


def _rows_and_columns(count: int, columns: int) -> tuple[int, int]:
    if count < 1:
        raise ValueError("There is no image to draw. Check that the selection is not empty.")
    columns = max(min(columns, count), 1)
    return math.ceil(count / columns), columns


def figure_for(count: int, columns: int, size: float) -> Figure:
    rows, columns = _rows_and_columns(count, columns)
    return new_figure(size * columns, (size + 0.2) * rows)


def add_cells(figure: FigureBase, count: int, columns: int) -> list[Axes]:
    places = figure.add_gridspec(*_rows_and_columns(count, columns))
    return [figure.add_subplot(places[n], xticks=[], yticks=[]) for n in range(count)]


def draw_image(axes: Axes, pixels: Array, title: str, colour: str = "black") -> None:
    axes.imshow(pixels, cmap="gray", vmin=0, vmax=1, interpolation="nearest")
    axes.set_title(title, color=colour, fontsize=9, parse_math=False)
    for spine in axes.spines.values():
        spine.set(color=colour, linewidth=2 if colour == _WRONG else 0)


def signed_maps(maps: Array, columns: int) -> Figure:
    """A grid of (count, H, W) values from -1, in blue, to 1, in red."""
    figure = figure_for(len(maps), columns, size=0.85)
    for axes, values in zip(add_cells(figure, len(maps), columns), maps):
        axes.imshow(values, cmap="RdBu_r", vmin=-1, vmax=1, interpolation="nearest")
    return figure
