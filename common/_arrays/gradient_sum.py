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


class GradientSums:
    """A sum for each tensor. For a second derivative, the shares are tensors too."""

    def __init__(self) -> None:
        self._totals: dict[Any, Any] = {}
        self._owned: set[Any] = set()  # those whose total is no share that others may hold too

    def add(self, tensor: Any, share: Any) -> None:
        total = self._totals.get(tensor)
        if type(share) is AtPlaces:
            if _is_plain(share.values) and _is_plain(total):
                return self._add_in_place(tensor, total, share)
            share = _scattered(share, tensor.shape)
        if total is not None:
            share = total + share
            self._owned.add(tensor)
        self._totals[tensor] = share

    def take(self, tensor: Any, dtype: np.dtype[Any]) -> Any:
        total = self._totals.pop(tensor)
        self._owned.discard(tensor)  # or its values would last to the end of the walk
        if _is_plain(total):
            return np.asarray(total, dtype)
        return total if total.dtype == dtype else total.astype(dtype)

    def _add_in_place(self, tensor: Any, total: Any, share: AtPlaces) -> None:
        if total is None:
            total = np.zeros(tensor.shape, tensor.dtype)
        elif tensor not in self._owned or np.ndim(total) == 0:
            total = np.array(total)
        if share.may_repeat and _are_rows(share.places) and share.values.size >= total.size:
            total += _summed_by_row(share.places, share.values, tensor.shape)
        elif share.may_repeat:  # unlike +=, this counts a repeated place each time
            np.add.at(total, share.places, share.values)
        else:
            total[share.places] += share.values
        self._totals[tensor] = total
        self._owned.add(tensor)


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
