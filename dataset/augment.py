"""Random changes that keep a digit what it is. There are no flips: they change digits.

Each takes a whole batch in any layout, draws anew for each image, and keeps the layout and type.
It draws from `rng`, or without one from np.random, so that np.random.seed repeats it.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from dataset._arrays import Array, as_nchw, generator_for, in_chunks, like
from dataset._images.warp import affine_warp, read_between_pixels, single
from dataset.transforms import ToUnit


@dataclass(frozen=True)
class RandomAffine:
    """Rotates, shifts and scales about the centre. What comes into view is background.

    Args:
        degrees: The largest rotation, either way.
        translate: The largest shift, as a fraction of the side.
        scale: The (smallest, largest) magnification.
    """

    degrees: float
    translate: float = 0
    scale: tuple[float, float] | None = None

    def __post_init__(self) -> None:
        numbers = np.ndim(self.degrees) == np.ndim(self.translate) == 0
        if not (numbers and self.degrees >= 0 and 0 <= self.translate <= 1):
            raise ValueError(
                "Expected a number of degrees, and translate as one fraction of the side, as in "
                f"RandomAffine(10, 0.1), but got {self.degrees} and {self.translate}."
            )
        if self.scale is not None and not (
            np.shape(self.scale) == (2,) and 0 < self.scale[0] <= self.scale[1]
        ):
            raise ValueError(f"Expected a scale such as (0.9, 1.1), but got {self.scale}.")

    def __call__(self, x: Array, rng: np.random.Generator | None = None) -> Array:
        rng, N = generator_for(rng), len(x)
        angle = np.radians(rng.uniform(-self.degrees, self.degrees, (N, 1, 1)))
        shift_y, shift_x = rng.uniform(-self.translate, self.translate, (2, N, 1, 1))
        smallest, largest = self.scale or (1, 1)
        zoom = rng.uniform(smallest, largest, (N, 1, 1))
        return affine_warp(x, angle, shift_y, shift_x, zoom)


@dataclass(frozen=True)
class ElasticDistortion:
    """Bends strokes as an unsteady hand does (Simard, Steinkraus and Platt, 2003).

    Each pixel's displacement is uniform noise, blurred over `sigma` pixels, times `alpha`.
    """

    alpha: float = 34
    sigma: float = 4

    def __post_init__(self) -> None:
        if self.alpha < 0 or self.sigma <= 0:
            raise ValueError(f"Expected alpha >= 0 and sigma > 0, but got {self}.")

    def __call__(self, x: Array, rng: np.random.Generator | None = None) -> Array:
        _, _, H, W = as_nchw(x).shape
        blur_down, blur_across = np.float32(self.alpha) * self._blur(H), self._blur(W).T
        generator = generator_for(rng)

        def bend(part: slice) -> Array:
            noise = 2 * generator.random((2, len(x[part]), H, W), np.float32) - 1
            down, across = blur_down @ noise @ blur_across
            rows, columns = down + single(np.arange(H))[:, None], across + single(np.arange(W))
            return read_between_pixels(x[part], rows, columns)

        return in_chunks(bend, x)

    def _blur(self, size: int) -> Array:
        """A Gaussian blur along one axis, as a matrix."""
        distance = np.arange(size) - np.arange(size)[:, None]
        weights = np.exp(-0.5 * (distance / self.sigma) ** 2)
        return single(weights / weights[size // 2].sum())


@dataclass(frozen=True)
class GaussianNoise:
    """Adds noise whose `std` is on the [0, 1] scale, and clips. Put it before Standardize."""

    std: float = 0.1

    def __post_init__(self) -> None:
        if not 0 <= self.std <= 1:
            raise ValueError(f"Expected a std on the [0, 1] scale, but got {self.std}.")

    def __call__(self, x: Array, rng: np.random.Generator | None = None) -> Array:
        generator, top = generator_for(rng), 255 if x.dtype.kind in "iu" else 1

        def add_noise(part: slice) -> Array:
            unit = ToUnit()(as_nchw(x[part]))
            unit += np.float32(self.std) * generator.standard_normal(unit.shape, np.float32)
            return like(unit.clip(0, 1) * top, x)

        return in_chunks(add_noise, x)
