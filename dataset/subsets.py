"""Parts of a data set. Each function gives copies, in the samples' original order."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from dataset._arrays import Array, class_indices, require_pairs

_Pair = tuple[Array, Array]


def split_validation(
    x: Array, t: Array, size: float = 0.1, *, seed: int = 0
) -> tuple[_Pair, _Pair]:
    """`(x_train, t_train), (x_val, t_val)`, each with the classes in the whole's proportions.

    `size` is the validation part's: a float is a share, and an int a count.
    """
    chosen = _choose(x, t, size, seed)
    return (x[~chosen], t[~chosen]), (x[chosen], t[chosen])


def stratified_sample(x: Array, t: Array, size: float, *, seed: int = 0) -> _Pair:
    """A random share (float) or count (int) of the samples, with the classes in proportion."""
    chosen = _choose(x, t, size, seed)
    return x[chosen], t[chosen]


def select_classes(x: Array, t: Array, classes: Sequence[int], *, relabel: bool = False) -> _Pair:
    """Only the given classes. With `relabel`, the first becomes 0, the second 1, and so on."""
    require_pairs(x, t)
    labels, classes = class_indices(t), list(classes)
    present = np.unique(labels).tolist()
    if not classes or len(set(classes)) < len(classes) or not set(classes) <= set(present):
        raise ValueError(f"Expected different classes among {present}, but got {classes}.")
    chosen = np.isin(labels, classes)
    x, t = x[chosen], t[chosen]
    if relabel and t.ndim == 2 and t.shape[1] > 1:
        t = t[:, classes]
    elif relabel:
        t = (t.reshape(-1, 1) == classes).argmax(axis=1).astype(t.dtype).reshape(t.shape)
    return x, t


def _choose(x: Array, t: Array, size: float, seed: int) -> Array:
    """A mask over the samples."""
    require_pairs(x, t)
    count = int(size) if isinstance(size, (int, np.integer)) else round(size * len(x))
    if not 0 < count <= len(x):
        raise ValueError(
            f"Expected a share up to 1.0 or a count up to {len(x)}, which comes to at least one "
            f"sample, but got {size}."
        )
    labels = class_indices(t)
    classes, totals = np.unique(labels, return_counts=True)
    quotas, remainders = np.divmod(totals * count, len(x))
    quotas[np.argsort(-remainders, kind="stable")[: count - quotas.sum()]] += 1  # to fill `count`

    rng, chosen = np.random.default_rng(seed), np.zeros(len(x), bool)
    for label, quota in zip(classes, quotas):
        chosen[rng.permutation(np.flatnonzero(labels == label))[:quota]] = True
    return chosen
