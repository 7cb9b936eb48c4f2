"""Whether targets are classes, and if so the share of right answers."""

from __future__ import annotations

import warnings

import numpy as np

from common._core.arrays import Array, as_targets


class NoAccuracy(ValueError):
    """The targets are not classes, as in a regression or an autoencoder."""


def share_right(scores: Array, t: Array, is_softmax: bool, is_sigmoid: bool) -> float:
    """The flags say what the network's loss makes of the scores."""
    t = np.asarray(t)
    if scores.size == len(scores):  # one output
        if is_sigmoid and np.isin(t, (0, 1)).all():
            return float(np.mean((scores.ravel() > 0) == t.ravel()))
    elif is_softmax or _are_classes(t, scores):
        return float(np.mean(scores.argmax(axis=-1) == as_targets(t, scores).argmax(axis=-1)))
    raise NoAccuracy(
        "Accuracy needs an output for each class, and labels or one-hot rows as targets. For a "
        "regression or an autoencoder, look at loss(x, t)."
    )


def _are_classes(t: Array, scores: Array) -> bool:
    are_rows = t.shape == scores.shape and t.min() >= 0 and np.allclose(t.sum(axis=-1), 1)
    return scores.ndim == 2 and (t.size == len(scores) or bool(are_rows))


def warn_if_not_probabilities(scores: Array, t: Array) -> None:
    """The default loss runs on a regression or an autoencoder too, and learns nothing."""
    if np.size(t) == np.size(scores):
        class_count = np.shape(scores)[-1]
        if class_count == 1 or np.min(t) < 0 or abs(np.mean(t) * class_count - 1) > 0.5:
            warnings.warn(
                "These targets are not class probabilities, which add up to 1 over two or more "
                "outputs, so the softmax's loss means nothing. For an autoencoder, a regression or "
                "a single output, pass loss=SigmoidWithLoss() or loss=SquaredError().",
                stacklevel=3,
            )
