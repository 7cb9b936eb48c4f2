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


def sample_per_class(x: Array, t: Array, count: int, *, seed: int = 0) -> _Pair:
    """Exactly `count` random samples of each class."""
    members = _shuffled_classes(x, t, np.random.default_rng(seed))
    if not 1 <= count <= min(map(len, members)):
        raise ValueError(
            f"Expected a count from 1 to {min(map(len, members))}, the size of the smallest class, "
            f"but got {count}."
        )
    return _take(x, t, [rows[:count] for rows in members])


def long_tailed(x: Array, t: Array, ratio: float = 100, *, seed: int = 0) -> _Pair:
    """Classes that shrink by one factor from the first to the last, which is `ratio` times smaller.

    The first is as large as the data allows.
    """
    members = _shuffled_classes(x, t, np.random.default_rng(seed))
    if not ratio >= 1:
        raise ValueError(f"Expected a ratio of 1 or more, such as 100, but got {ratio}.")
    shares = float(ratio) ** -np.linspace(0, 1, len(members))
    largest = min(len(rows) / share for rows, share in zip(members, shares))
    counts = np.rint(largest * shares).astype(int)
    if counts[-1] < 1:
        raise ValueError(f"A ratio of {ratio} leaves the last class empty. Use a smaller one.")
    return _take(x, t, [rows[:count] for rows, count in zip(members, counts)])


def partition(
    x: Array, t: Array, client_count: int, *, alpha: float | None = None, seed: int = 0
) -> list[_Pair]:
    """`(x, t)` for each client, as in federated learning. Every sample goes to exactly one.

    By default the clients get even shares of every class. With `alpha`, each class's shares are
    drawn from a Dirichlet distribution: 0.1 is very skewed, and 100 nearly even. None is empty.
    """
    rng = np.random.default_rng(seed)
    members = _shuffled_classes(x, t, rng)
    if not 1 <= client_count <= len(x) or not (alpha is None or alpha > 0):
        raise ValueError(
            f"Expected 1 to {len(x)} clients and a positive alpha, but got {client_count} and "
            f"{alpha}."
        )
    owners = np.empty(len(x), int)
    if alpha is None:
        owners[np.concatenate(members)] = np.arange(len(x)) % client_count  # dealt like cards
    else:
        for rows in members:
            counts = rng.multinomial(len(rows), rng.dirichlet(np.full(client_count, alpha)))
            owners[rows] = np.repeat(np.arange(client_count), counts)
        for empty in np.setdiff1d(np.arange(client_count), owners):
            owners[np.argmax(owners == np.bincount(owners).argmax())] = empty  # from the largest
    return [(x[owners == client], t[owners == client]) for client in range(client_count)]


def _shuffled_classes(x: Array, t: Array, rng: np.random.Generator) -> list[Array]:
    """The rows of each class, in a random order."""
    require_pairs(x, t)
    if len(x) == 0:
        raise ValueError("Expected at least one sample, but x is empty. Check how it was sliced.")
    labels = class_indices(t)
    return [rng.permutation(np.flatnonzero(labels == label)) for label in np.unique(labels)]


def _take(x: Array, t: Array, rows: list[Array]) -> _Pair:
    chosen = np.sort(np.concatenate(rows))
    return x[chosen], t[chosen]


def _choose(x: Array, t: Array, size: float, seed: int) -> Array:
    """A mask over the samples."""
    require_pairs(x, t)
    count = int(size) if isinstance(size, (int, np.integer)) else round(size * len(x))
    if not 0 < count <= len(x):
        raise ValueError(
            f"Expected a share up to 1.0 or a count up to {len(x)}, which comes to at least one "
            f"sample, but got {size}."
        )
    members = _shuffled_classes(x, t, np.random.default_rng(seed))
    quotas, remainders = np.divmod(np.array([len(rows) for rows in members]) * count, len(x))
    quotas[np.argsort(-remainders, kind="stable")[: count - quotas.sum()]] += 1  # to fill `count`
    chosen = np.zeros(len(x), bool)
    for rows, quota in zip(members, quotas):
        chosen[rows[:quota]] = True
    return chosen
