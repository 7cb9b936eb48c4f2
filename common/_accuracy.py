"""The share of right answers, where that has a meaning."""

from __future__ import annotations

from typing import Any

import numpy as np

from common._arrays import Array, as_targets
from common.layers import SigmoidWithLoss, SoftmaxWithLoss


class NoAccuracy(ValueError):
    """The targets are not classes, as in a regression or an autoencoder."""


def share_right(scores: Array, t: Array, loss: Any) -> float:
    t = np.asarray(t)
    if scores.size == len(scores):  # one output
        if isinstance(loss, SigmoidWithLoss) and np.isin(t, (0, 1)).all():
            return float(np.mean((scores.ravel() > 0) == t.ravel()))
    elif isinstance(loss, SoftmaxWithLoss) or _are_classes(t, scores):
        return float(np.mean(scores.argmax(axis=-1) == as_targets(t, scores).argmax(axis=-1)))
    raise NoAccuracy(
        "Accuracy needs an output for each class, and labels or one-hot rows as targets. For a "
        "regression or an autoencoder, look at loss(x, t)."
    )


def _are_classes(t: Array, scores: Array) -> bool:
    if scores.ndim != 2:
        return False
    are_probabilities = t.shape == scores.shape and t.min() >= 0 and np.allclose(t.sum(axis=1), 1)
    return t.size == len(scores) or bool(are_probabilities)
