"""Adds up the gradients that reach one tensor along its several paths."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from common._arrays.types import Array


class AtPlaces(NamedTuple):
    """A gradient that is 0 except at x[places]. T slices of x then cost one x, and not T."""

    places: Any
    values: Array
    may_repeat: bool


class GradientSum:
    """For a tensor with these values. For a second derivative, the shares are tensors."""

    __slots__ = ("_dtype", "_owns_total", "_shape", "_total")

    def __init__(self, values: Array) -> None:
        self._shape, self._dtype = values.shape, values.dtype
        self._total: Any = None
        self._owns_total = False  # at first it is a share itself, which others may hold too

    def add(self, share: Any) -> None:
        if isinstance(share, AtPlaces):
            if _is_plain(share.values) and _is_plain(self._total):
                return self._add_in_place(share)
            share = _scattered(share, self._shape)
        self._owns_total = self._total is not None and self._shape != ()
        self._total = share if self._total is None else self._total + share

    def total(self) -> Any:
        if not hasattr(self._total, "tapes"):
            return np.asarray(self._total, self._dtype)
        return self._total if self._total.dtype == self._dtype else self._total.astype(self._dtype)

    def _add_in_place(self, share: AtPlaces) -> None:
        if self._total is None:
            self._total = np.zeros(self._shape, self._dtype)
        elif not self._owns_total:
            self._total = np.array(self._total)
        self._owns_total = True
        if share.may_repeat and _are_rows(share.places) and share.values.size >= self._total.size:
            self._total += _summed_by_row(share.places, share.values, self._shape)
        elif share.may_repeat:  # unlike +=, this counts a repeated place each time
            np.add.at(self._total, share.places, share.values)
        else:
            self._total[share.places] += share.values


def _is_plain(value: Any) -> bool:
    return not hasattr(value, "tapes")


def _scattered(share: AtPlaces, shape: tuple[int, ...]) -> Array:
    """The whole gradient, by a function that tensors know."""
    size = math.prod(shape)
    numbers = np.arange(size).reshape(shape)[share.places]
    return np.bincount(numbers.ravel(), share.values.ravel(), size).reshape(shape)


def _are_rows(places: Any) -> bool:
    return isinstance(places, np.ndarray) and places.dtype.kind == "i" and places.size > 0


def _summed_by_row(rows: Array, values: Array, shape: tuple[int, ...]) -> Array:
    """For an embedding's many look-ups, this is several times as quick as np.add.at."""
    size = values.size // rows.size
    places = (rows.reshape(-1, 1).astype(np.intp) % shape[0]) * size + np.arange(size)
    return np.bincount(places.ravel(), values.ravel(), shape[0] * size).reshape(shape)
