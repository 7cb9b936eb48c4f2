"""Whether targets are classes, and if so the share of right answers."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np

from common._core.arrays import Array, as_targets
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


def warn_of_unsuited_loss(loss: Any, scores: Array, t: Array) -> None:
    """The default loss runs on a regression or an autoencoder too, and learns nothing."""
    if not isinstance(loss, SoftmaxWithLoss):
        return
    t, class_count = np.asarray(t), np.shape(scores)[-1]
    if class_count == 1:
        cause = "The softmax of a single output is always 1"
    elif t.size == np.size(scores) and (t.min() < 0 or abs(t.mean() * class_count - 1) > 0.5):
        cause = "These targets are not class probabilities, which add up to 1 for each sample"
    else:
        return
    warnings.warn(
        f"{cause}, so this loss means nothing. Build the network with loss=SquaredError() or "
        "loss=SigmoidWithLoss(), from common.layers.",
        stacklevel=3,
    )
