"""Preprocessing of whole batches: scale, layout and size.

Example::

    from dataset.mnist import load_mnist
    from dataset.transforms import Compose, Pad, Standardize, ToNCHW

    _, (x_test, t_test) = load_mnist()
    prepare = Compose([Pad(2), Standardize.of("mnist"), ToNCHW()])
    x_test = prepare(x_test)  # (10000, 1, 32, 32)

One rule keeps pixels from being divided by 255 twice: integers run from 0 to 255, and floats
are already on [0, 1]. A transform is any function of a batch. One that has an `rng` argument is
given a NumPy generator by Batches and Compose.
"""

from __future__ import annotations

import dataclasses
import inspect
import json
import math
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from dataset._arrays import (
    Array,
    as_nchw,
    in_chunks,
    in_layout,
    layout_of,
    like,
    pad_with_background,
)
from dataset._loader import loader
from dataset._saving import save

Transform = Callable[..., Array]


class Compose:
    """Applies transforms in order. `is_random` says whether any of them takes a generator."""

    def __init__(self, transforms: Iterable[Transform]) -> None:
        self.transforms = tuple(transforms)
        self._random = list(map(_takes_rng, self.transforms))
        self.is_random = any(self._random)

    def __call__(self, x: Array, rng: np.random.Generator | None = None) -> Array:
        for transform, random in zip(self.transforms, self._random):
            x = transform(x, rng=rng) if random else transform(x)
        return x

    def __repr__(self) -> str:
        return f"Compose({list(self.transforms)})"


def _takes_rng(transform: object) -> bool:
    if isinstance(transform, type) or not callable(transform):
        raise TypeError(
            f"Expected a transform such as ToUnit() or Compose([...]), but got {transform!r}."
        )
    if isinstance(transform, Compose):
        return transform.is_random
    try:
        return "rng" in inspect.signature(transform).parameters
    except ValueError:  # a built-in function may have no signature
        return False


@dataclass(frozen=True)
class ToUnit:
    """To float32 on [0, 1]. Floats are there already, and are only copied."""

    def __call__(self, x: Array) -> Array:
        x = np.asarray(x)
        if x.dtype != np.uint8 and x.size:
            _require_range(x)
        unit = x.astype(np.float32)
        if x.dtype.kind in "iu":
            unit /= 255
        return unit


def _require_range(x: Array) -> None:
    low, high = x.min(), x.max()
    if x.dtype.kind in "iu" and not 0 <= low <= high <= 255:
        raise ValueError(f"Integer pixels run from 0 to 255, but these run from {low} to {high}.")
    if x.dtype.kind == "f" and (low < -0.5 or high > 1.5):
        raise ValueError(
            f"Float pixels are taken to be on [0, 1], but these run from {low:.3g} to {high:.3g}. "
            "If they are 0 to 255, pass x.astype(np.uint8). If they are standardised already, "
            "leave this step out, or do it first."
        )


@dataclass(frozen=True)
class ToSigned:
    """To float32 on [-1, 1]."""

    def __call__(self, x: Array) -> Array:
        return Standardize(0.5, 0.5)(x)


@dataclass(frozen=True)
class Standardize:
    """(pixel - mean) / std, as float32. The mean and std are on the [0, 1] scale."""

    mean: float
    std: float

    def __post_init__(self) -> None:
        if not (0 <= self.mean <= 1 and 0 < self.std <= 1):
            raise ValueError(
                f"Expected a mean and a positive std on the [0, 1] scale, but got {self.mean} and "
                f"{self.std}. Divide figures for 0 to 255 by 255."
            )

    @classmethod
    def of(cls, name: str = "mnist") -> Standardize:
        """With the figures of a known data set's training images."""
        try:
            row = loader.DATASETS[loader.resolve_name(name)]
        except loader.MnistError as error:
            raise ValueError(str(error)) from None
        return cls(row.mean, row.std)

    @classmethod
    def fit(cls, x: Array) -> Standardize:
        """With the figures of x, which should be the training images alone."""
        total = squares = 0.0
        for start in range(0, len(x), 1000):  # in parts, so that x may be larger than memory
            part = ToUnit()(x[start : start + 1000]).astype(np.float64)
            total, squares = total + float(part.sum()), squares + float(np.square(part).sum())
        mean = total / max(x.size, 1)
        return cls(mean, math.sqrt(max(squares / max(x.size, 1) - mean**2, 0)))

    def __call__(self, x: Array) -> Array:
        out = ToUnit()(x)
        out -= np.float32(self.mean)
        out /= np.float32(self.std)
        return out

    def inverse(self, x: Array) -> Array:
        """Back to float32 on [0, 1], for display."""
        unit: Array = np.asarray(x, np.float32) * np.float32(self.std) + np.float32(self.mean)
        return unit.clip(0, 1)


@dataclass(frozen=True)
class Flatten:
    """To (N, H*W), for fully connected networks."""

    def __call__(self, x: Array) -> Array:
        return x if x.ndim == 2 else in_layout(as_nchw(x), "flat")


@dataclass(frozen=True)
class ToNCHW:
    """To (N, C, H, W), for common, torch and Paddle."""

    def __call__(self, x: Array) -> Array:
        return in_layout(as_nchw(x), "NCHW")


@dataclass(frozen=True)
class ToNHWC:
    """To (N, H, W, C), for Keras."""

    def __call__(self, x: Array) -> Array:
        return in_layout(as_nchw(x), "NHWC")


@dataclass(frozen=True)
class ToThreeChannels:
    """Repeats grey as red, green and blue. NHWC stays NHWC; anything else becomes NCHW."""

    def __call__(self, x: Array) -> Array:
        images = as_nchw(x)
        images = images.repeat(3 // images.shape[1], axis=1)
        return in_layout(images, "NHWC" if layout_of(x) == "NHWC" else "NCHW")


@dataclass(frozen=True)
class Pad:
    """Adds `width` pixels of background on every side: Pad(2) gives LeNet its 32x32."""

    width: int

    def __post_init__(self) -> None:
        if self.width < 0:
            raise ValueError(f"Expected a width of 0 or more, but got {self.width}.")

    def __call__(self, x: Array) -> Array:
        padded = pad_with_background(as_nchw(x), self.width, self.width, x.dtype)
        return in_layout(padded, layout_of(x))


@dataclass(frozen=True)
class Resize:
    """Bilinear, to `height` x `width` (by default square). Keeps the layout and the type."""

    height: int
    width: int | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.height, (int, np.integer)) or min(self.height, self.width or 1) < 1:
            raise ValueError(f"Expected Resize(32) or Resize(32, 24), but got {self}.")

    def __call__(self, x: Array) -> Array:
        images = as_nchw(x)
        down = _resampling(images.shape[2], self.height)
        across = _resampling(images.shape[3], self.width or self.height)
        return in_chunks(lambda part: like(down @ images[part].astype(np.float32) @ across.T, x), x)


def _resampling(old: int, new: int) -> Array:
    """(new, old) weights: a triangle about each new pixel, widened when shrinking."""
    centres = (np.arange(new) + 0.5) * old / new - 0.5
    weights = np.maximum(1 - np.abs(np.arange(old) - centres[:, None]) / max(old / new, 1), 0)
    return np.asarray(weights / weights.sum(axis=1, keepdims=True), np.float32)


_SAVABLE: dict[str, Any] = {
    kind.__name__: kind
    for kind in (
        ToUnit,
        ToSigned,
        Standardize,
        Flatten,
        ToNCHW,
        ToNHWC,
        ToThreeChannels,
        Pad,
        Resize,
    )
}


def save_transform(path: str | os.PathLike[str], transform: Transform) -> None:
    """Write preprocessing to a JSON file, to keep beside a model's weights."""
    content = {"format": 1, "steps": _describe(transform)}
    text = json.dumps(content, indent=2, default=lambda number: number.item())
    save(Path(path), text.encode())


def _describe(transform: Any) -> list[dict[str, Any]]:
    if isinstance(transform, Compose):
        return [step for part in transform.transforms for step in _describe(part)]
    if type(transform) not in _SAVABLE.values():
        raise ValueError(
            f"Only the transforms of dataset.transforms can be saved, and {transform!r} is not "
            "one. Leave out augmentation, which is not for prediction, and your own functions."
        )
    return [{"name": type(transform).__name__, **dataclasses.asdict(transform)}]


def load_transform(path: str | os.PathLike[str]) -> Compose:
    """Read what save_transform wrote."""
    try:
        content = json.loads(Path(path).read_bytes())
        if content["format"] != 1:
            raise ValueError("it is from a later version")
        return Compose(_SAVABLE[step.pop("name")](**step) for step in content["steps"])
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise ValueError(f"{path} is not a saved transform ({error!r}). Save it again.") from None
