"""Pictures of data and of training. Each function returns its figure.

Example::

    from dataset.mnist import load_mnist
    from dataset.plot import grid

    _, (x_test, t_test) = load_mnist()
    figure = grid(x_test, t_test)
    figure.savefig("digits.png")  # or matplotlib.pyplot.show()
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, cast

import numpy as np

from dataset._arrays import Array, class_indices, require_pairs, to_numpy
from dataset._extras import needs
from dataset._images.drawing import (
    add_cells,
    draw_image,
    figure_for,
    fill_counts,
    fill_grid,
    for_display,
    label_names,
    new_figure,
    signed_maps,
)
from dataset.transforms import Compose, Transform

with needs("matplotlib", "Plotting"):
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MAX_CLASSES = 100


def image(x: Any, title: object = None) -> Figure:
    """One image: (784,), (28, 28), (1, 28, 28), (28, 28, 1), or a batch of one."""
    pixels = to_numpy(x)
    has_no_channels = pixels.ndim == 3 and not {1, 3} & {pixels.shape[0], pixels.shape[2]}
    is_batch = has_no_channels or pixels.ndim == 4 or (pixels.ndim == 2 and len(pixels) == 1)
    if is_batch and len(pixels) != 1:
        raise ValueError(f"Expected one image, but got shape {pixels.shape}. Use grid for a batch.")
    figure = new_figure(3, 3)
    (axes,) = add_cells(figure, 1, 1)
    batch = pixels if is_batch else pixels[None]
    draw_image(axes, for_display(batch)[0], "" if title is None else str(title))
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

    Args:
        predictions: Labels, or the network's scores.
        classes: The classes' names, such as DATASETS["fashion"].classes.
    """
    for labels in (t, predictions):
        if labels is not None:
            require_pairs(x, labels)
    images = to_numpy(x[:count])
    if images.ndim == 4 and len(images) == 1 and not {1, 3} & {images.shape[1], images.shape[3]}:
        return feature_maps(images, count=count, columns=columns)
    long_names = classes is not None and max(map(len, classes)) > 3
    figure = figure_for(len(images), columns, size=1.2 if long_names else 0.85)
    fill_grid(figure, images, t, predictions, classes, columns)
    return figure


def class_counts(t: Any, *, classes: Sequence[str] | None = None) -> Figure:
    """A bar for each class."""
    figure = new_figure(7, 3.2)
    fill_counts(figure.add_subplot(), t, classes)
    return figure


def pixel_histogram(x: Any, *, bins: int = 64) -> Figure:
    """How often each pixel value occurs, on a log scale since the background dwarfs the rest."""
    counts, edges = np.histogram(to_numpy(x), bins)
    figure = new_figure(6, 3.2)
    axes = figure.add_subplot()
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


def learning_curves(
    curves: Mapping[str, Any] | Any, *, axes: Axes | None = None, **settings: Any
) -> Figure:
    """Lines by name, such as {"SGD": losses, "Adam": losses}, or all that a Trainer recorded.

    For several runs of one method, give a list of their curves or an array (runs, epochs). The
    line is then their mean, in a band of one standard deviation to either side.

    Args:
        axes: Where to draw, in a figure of your own.
        settings: For matplotlib's Axes.set, such as xlabel="step" or yscale="log".
    """
    if not isinstance(curves, Mapping):
        return _history(curves, settings)
    if axes is None:
        axes = new_figure(6.4, 3.6).subplots()
    for name, values in curves.items():
        runs = _as_runs(name, values)
        mean = runs.mean(axis=0)
        (line,) = axes.plot(mean, label=name)
        if len(runs) > 1:
            spread, steps = runs.std(axis=0, ddof=1), np.arange(len(mean))
            axes.fill_between(steps, mean - spread, mean + spread, fc=line.get_color(), alpha=0.2)
    axes.set(**settings)
    # The names go in afterwards, because matplotlib drops a label that starts with "_".
    legend = axes.legend(axes.lines[-len(curves) :], ["name"] * len(curves))
    for text, name in zip(legend.get_texts(), curves):
        text.set(text=name, parse_math=False)
    return cast(Figure, axes.figure)


def _as_runs(name: str, values: Any) -> Array:
    """(runs, steps). A column of single values is one run."""
    if isinstance(values, (list, tuple)) and len({np.shape(run) for run in values}) > 1:
        raise ValueError(f"The runs of {name!r} differ in length. Cut them to the shortest.")
    runs = to_numpy(values)
    if runs.ndim > 2:
        raise ValueError(f"Expected {name!r} as (epochs,) or (runs, epochs), not {runs.shape}.")
    return runs if runs.ndim == 2 and runs.shape[1] > 1 else runs.reshape(1, -1)


def _history(trainer: Any, settings: Mapping[str, Any]) -> Figure:
    by_epoch = {
        "test loss": {"test": getattr(trainer, "test_loss_list", [])},
        "accuracy": {"train": trainer.train_acc_list, "test": trainer.test_acc_list},
    }
    by_epoch = {title: lines for title, lines in by_epoch.items() if any(lines.values())}
    figure = new_figure(4.2 * (1 + len(by_epoch)), 3.4)
    first, *others = figure.subplots(1, 1 + len(by_epoch), squeeze=False)[0]
    first.plot(range(1, len(trainer.train_loss_list) + 1), trainer.train_loss_list, linewidth=0.8)
    first.set(**{"xlabel": "step", "ylabel": "training loss", **settings})
    for axes, (title, lines) in zip(others, by_epoch.items()):
        for name, values in lines.items():
            if values:
                axes.plot(range(1, len(values) + 1), values, ".-", label=name)
        axes.set(xlabel="epoch", ylabel=title)
        axes.locator_params(axis="x", integer=True)
        axes.legend()
    return figure


def confusion_matrix(t: Any, predictions: Any, *, classes: Sequence[str] | None = None) -> Figure:
    """How often each label got each answer. Only mistakes are coloured, or they would not show."""
    require_pairs(predictions, t)
    truths, guesses = class_indices(t), class_indices(predictions)
    count = max(truths.max(initial=0) + 1, guesses.max(initial=0) + 1, len(classes or ()))
    if count > _MAX_CLASSES or min(truths.min(initial=0), guesses.min(initial=0)) < 0:
        raise ValueError(f"Expected labels from 0 up, of at most {_MAX_CLASSES} classes.")
    counts = np.zeros((count, count), int)
    np.add.at(counts, (truths, guesses), 1)
    mistakes = counts * (1 - np.eye(count))

    side = max(5.6, 0.3 * count)
    figure = new_figure(side + 0.4, side)
    axes = figure.add_subplot()
    axes.imshow(mistakes, "Reds", vmin=0, vmax=1.5 * mistakes.max() + 1)
    for truth, guess in np.argwhere(counts):
        axes.text(guess, truth, str(counts[truth, guess]), ha="center", va="center", size=9)
    names = label_names(np.arange(count), classes, count)
    rotation = 90 if max(map(len, names)) > 2 else 0
    axes.set_xticks(range(count), names, rotation=rotation, parse_math=False)
    axes.set_yticks(range(count), names, parse_math=False)
    axes.set(xlabel="the network's answer", ylabel="the label")
    return figure


def filters(W: Any, *, count: int = 64, columns: int = 10) -> Figure:
    """A convolution's filters, (FN, C, FH, FW), each on its own scale. Red is positive.

    Filters with several channels get a row each.
    """
    maps = to_numpy(W)
    if maps.ndim != 4:
        raise ValueError(f"Expected filters of shape (FN, C, FH, FW), but got {maps.shape}.")
    if maps.shape[1] > 1:
        maps = maps[: max(count // min(maps.shape[1], columns), 1), :columns]
        columns = maps.shape[1]
    largest = np.abs(maps).max(axis=(1, 2, 3), keepdims=True)
    scaled = maps / np.where(largest > 0, largest, 1)
    return signed_maps(scaled.reshape(-1, *maps.shape[2:])[:count], columns)


def feature_maps(maps: Any, *, count: int = 64, columns: int = 10) -> Figure:
    """A layer's output for one image, (1, C, H, W) or (C, H, W), on one scale. Red is positive."""
    maps = to_numpy(maps)
    if maps.ndim == 4 and len(maps) == 1:
        maps = maps[0]
    if maps.ndim != 3:
        raise ValueError(
            f"Expected one image's maps, as in shape (1, C, H, W), but got {maps.shape}. For the "
            "first image of a batch, pass maps[0]."
        )
    return signed_maps(maps[:count] / (np.abs(maps[:count]).max() or 1), columns)
