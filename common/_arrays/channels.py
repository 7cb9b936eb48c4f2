"""Lets one formula of batch normalisation serve both vectors and images."""

from __future__ import annotations

from typing import Any

import numpy as np

from common._arrays.types import Array


def gammas_last(x: Array, gamma: Array) -> Array:
    """A view, (N, H, W, C) or (N, size), whose last axis runs over a normalisation's gammas."""
    if x.ndim == 4 and np.shape(gamma) == x.shape[1:2]:
        return x.transpose(0, 2, 3, 1)
    if np.size(gamma) not in (1, x.size // len(x)):
        raise ValueError(
            f"BatchNormalization expected {np.size(gamma)} values or channels for each sample, but "
            f"got shape {x.shape}. Give it a gamma and a beta for each."
        )
    return x.reshape(len(x), -1)


def gammas_back(x: Array, shape: tuple[int, ...]) -> Array:
    """The inverse of `gammas_last`."""
    return x.transpose(0, 3, 1, 2) if x.ndim == 4 else x.reshape(shape)


def running_variance(norm: Any) -> Any:
    """The running values start at 0, as in the book. Until a batch has moved them, take 1."""
    values = [np.any(0 if a is None else a) for a in (norm.running_mean, norm.running_var)]
    return norm.running_var if any(values) else np.ones_like(norm.gamma)
