"""The changed versions of MNIST that papers use. Each is fixed by its arguments and its seed.

The classes are transforms of a batch, in any layout. dataset.subsets has the changed samplings.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from dataset._arrays import (
    Array,
    as_nchw,
    class_indices,
    generator_for,
    in_layout,
    layout_of,
    to_numpy,
)
from dataset._images.warp import affine_warp
from dataset.transforms import ToUnit


@dataclass(frozen=True)
class PermutePixels:
    """Permuted MNIST: the pixels of every image change places in the same random way."""

    seed: int

    def __call__(self, x: Array) -> Array:
        images = as_nchw(x)
        N, C, H, W = images.shape
        order = np.random.default_rng(self.seed).permutation(H * W)
        permuted = images.reshape(N, C, H * W)[:, :, order]
        return in_layout(permuted.reshape(N, C, H, W), layout_of(x))


@dataclass(frozen=True)
class Rotate:
    """Rotated MNIST: every image is turned anticlockwise by the same angle."""

    degrees: float

    def __call__(self, x: Array) -> Array:
        ones = np.ones((len(x), 1, 1))
        return affine_warp(x, np.radians(self.degrees) * ones, 0 * ones, 0 * ones, zoom=ones)


@dataclass(frozen=True)
class Binarize:
    """float32 1 where a pixel, on the [0, 1] scale, is above `threshold`, and 0 elsewhere."""

    threshold: float = 0.5

    def __post_init__(self) -> None:
        if not 0 <= self.threshold < 1:
            raise ValueError(f"Expected a threshold from 0 to below 1, but got {self.threshold}.")

    def __call__(self, x: Array) -> Array:
        return (ToUnit()(x) > self.threshold).astype(np.float32)


@dataclass(frozen=True)
class RandomBinarize:
    """float32 1 with the pixel's brightness as its probability, and 0 otherwise.

    In Batches it draws anew for every batch. For one fixed draw, call it as `transform(x, rng=0)`.
    """

    def __call__(self, x: Array, rng: np.random.Generator | int | None = None) -> Array:
        unit = ToUnit()(x)
        return (generator_for(rng).random(unit.shape, np.float32) < unit).astype(np.float32)


def add_label_noise(
    t: Array, share: float, *, class_count: int | None = None, seed: int = 0
) -> tuple[Array, Array]:
    """`noisy, changed`: the labels with `share` of them moved to another class, and which ones.

    The result has the form of t, labels or one-hot rows. `class_count` is by default t's own.
    """
    t, labels = to_numpy(t), class_indices(t)
    is_one_hot = t.ndim == 2 and t.shape[1] > 1
    needed = int(labels.max(initial=0)) + 1
    class_count = class_count or (t.shape[1] if is_one_hot else needed)
    if not 0 <= share <= 1:
        raise ValueError(f"Expected a share from 0 to 1, but got {share}.")
    if class_count < max(needed, 2) or labels.min(initial=0) < 0:
        raise ValueError(
            f"Expected labels from 0 up, and a class_count of at least {max(needed, 2)}, but got "
            f"{class_count}. Pass class_count=."
        )
    fits = class_count <= t.shape[1] if is_one_hot else _can_hold(t.dtype, class_count - 1)
    if not fits:
        raise ValueError(
            f"Labels of {t.dtype} {t.shape} cannot hold {class_count} classes. Give int64 labels."
        )
    rng = np.random.default_rng(seed)
    rows = rng.permutation(len(t))[: round(share * len(t))]
    others = (labels[rows] + rng.integers(1, class_count, len(rows))) % class_count
    noisy, changed = t.copy(), np.zeros(len(t), bool)
    noisy[rows] = np.eye(t.shape[1])[others] if is_one_hot else others.reshape(-1, *t.shape[1:])
    changed[rows] = True
    return noisy, changed


def _can_hold(dtype: np.dtype[Any], label: int) -> bool:
    return bool(np.array(label).astype(dtype) == label)
