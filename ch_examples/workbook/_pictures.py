"""The diagrams in the chapters' text."""

from __future__ import annotations

import io
from collections.abc import Mapping, Sequence

import numpy as np

from dataset._extras import needs

with needs("matplotlib", "The workbook"):
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_Point = tuple[float, float]
_BOX = {"boxstyle": "round,pad=0.5", "facecolor": "#e8f0fe", "edgecolor": "#5f6368"}


def picture(name: str) -> bytes:
    """A PNG file's content."""
    figure, file = Figure(figsize=(6.6, 2.7), layout="constrained"), io.BytesIO()
    draw = {"gates": _gates, "graph": _graph, "im2col": _im2col, "residual": _residual}[name]
    draw(figure)
    figure.savefig(file, format="png", dpi=100)
    return file.getvalue()


def _gates(figure: Figure) -> None:
    truths = {"AND": "0001", "OR": "0111", "XOR: no line will do": "0110"}
    for axes, (title, outputs), level in zip(figure.subplots(1, 3), truths.items(), (1.5, 0.5, 0)):
        for (x1, x2), output in zip(np.ndindex(2, 2), outputs):
            axes.text(x1, x2, output, ha="center", va="center", size=14)
        if level:
            axes.fill_between([-1, 2], [level + 1, level - 2], 3, color="#c6dafc")
        axes.set(title=title, xlabel="$x_1$", ylabel="$x_2$", xticks=[0, 1], yticks=[0, 1])
        axes.set(xlim=(-0.5, 1.5), ylim=(-0.5, 1.5), aspect=1)


def _graph(figure: Figure) -> None:
    boxes = {
        "x": (0, 2.2),
        "w": (0, 0.7),
        "b": (0, -0.2),
        "*": (3, 1.45),
        "+": (6, 0.7),
        "y": (9, 0.7),
    }
    arrows = ["x * 2 3", "w * 3 2", "* + 6 1", "b + 4 1", "+ y 10 1"]  # from, to, value, gradient
    axes = _diagram(figure, boxes, [arrow.split()[:2] for arrow in arrows])
    for start, end, value, gradient in map(str.split, arrows):
        x, y = np.mean([boxes[start], boxes[end]], axis=0)
        axes.text(x, y + 0.08, value, ha="center", va="bottom")
        axes.text(x, y - 0.08, gradient, ha="center", va="top", color="#d62728")


def _residual(figure: Figure) -> None:
    boxes = {"x": (0, 0.5), "body": (3, 1.8), "+": (6, 0.5), "x + body(x)": (8.5, 0.5)}
    axes = _diagram(figure, boxes, [("x", "body"), ("body", "+"), ("x", "+"), ("+", "x + body(x)")])
    axes.text(3, 0.35, "the shortcut", ha="center", va="top")


def _diagram(figure: Figure, boxes: Mapping[str, _Point], arrows: Sequence[Sequence[str]]) -> Axes:
    axes = figure.add_subplot(xlim=(-0.6, 9.8), ylim=(-0.4, 2.4))
    axes.set_axis_off()
    drawn = {
        name: axes.text(x, y, name, ha="center", va="center", size=12, bbox=_BOX)
        for name, (x, y) in boxes.items()
    }
    for start, end in arrows:
        style = {"arrowstyle": "->", "patchB": drawn[end].get_bbox_patch()}
        axes.annotate("", boxes[end], boxes[start], arrowprops=style, zorder=1)
    return axes


def _im2col(figure: Figure) -> None:
    image = np.arange(1, 10).reshape(3, 3)
    rows = np.array([image[i : i + 2, j : j + 2].ravel() for i, j in np.ndindex(2, 2)])
    titles = ("an image, and its first 2x2 window", "each window as a row")
    shaded = (np.isin(image, rows[0]), np.indices(rows.shape)[0] == 0)
    for axes, values, title, shade in zip(figure.subplots(1, 2), (image, rows), titles, shaded):
        axes.imshow(shade, "Blues", vmin=0, vmax=3)
        for (i, j), value in np.ndenumerate(values):
            axes.text(j, i, str(value), ha="center", va="center", size=12)
        axes.set(title=title, xticks=[], yticks=[])
