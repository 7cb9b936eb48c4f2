"""Whether targets are classes, and if so the share of right answers."""

from __future__ import annotations

from typing import Any

import numpy as np

from common._arrays.batches import Batch, joined, parts_of
from common._arrays.targets import as_targets
from common._arrays.types import Array


class NoAccuracy(ValueError):
    """The targets are not classes, as in a regression or an autoencoder."""

    def __str__(self) -> str:
        return (
            "Accuracy needs an output for each class, and labels or one-hot rows as targets. For a "
            "regression or an autoencoder, look at loss(x, t)."
        )


def joined_scores(chunks: list[Batch]) -> Batch:
    """As `joined`. Of a part that is one number, such as a penalty, the first chunk's will do."""
    if not isinstance(chunks[0], tuple):
        return joined(chunks)
    return tuple(joined(list(parts)) if np.ndim(parts[0]) else parts[0] for parts in zip(*chunks))


def top_score_accuracy(scores: Array, t: Array) -> float:
    """The share of samples whose top score is their label."""
    if scores.size == len(scores):  # a single output always has the top score
        raise NoAccuracy
    return float(np.mean(scores.argmax(axis=-1) == as_targets(t, scores).argmax(axis=-1)))


def accuracy_if_classes(scores: Any, t: Any) -> float:
    """For a loss that serves regression as well as classification."""
    scores = parts_of(scores)[0]
    if isinstance(t, tuple) or np.ndim(scores) < 2:
        raise NoAccuracy
    try:
        targets = as_targets(t, scores)
    except ValueError:
        raise NoAccuracy from None
    if targets.min() < 0 or not np.allclose(targets.sum(axis=-1), 1):
        raise NoAccuracy
    return top_score_accuracy(scores, targets)
