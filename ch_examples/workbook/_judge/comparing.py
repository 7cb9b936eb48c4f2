"""Whether a result is the right one, for tasks whose tolerance follows the size of the results."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

_ROUNDING = 1e-12  # what is left of a sum that should be 0
_FLOAT32 = 1e-5  # no finer tolerance makes sense for its seven digits


def matches(got: Any, want: Any, tolerance: float | None, usual_size: float = 0) -> bool:
    """The same structure and shapes, and values within the tolerance. None is the course's."""
    if isinstance(want, dict):
        return isinstance(got, Mapping) and all(
            matches(got.get(name), value, tolerance, usual_size) for name, value in want.items()
        )
    if isinstance(want, (str, bytes)):
        return isinstance(got, type(want)) and got == want
    if got is None or want is None:
        return got is want
    if isinstance(want, (list, tuple)):  # its parts may differ in shape
        is_sequence = isinstance(got, (list, tuple)) or np.ndim(got) > 0
        return (
            is_sequence
            and len(got) == len(want)
            and all(matches(a, b, tolerance, usual_size) for a, b in zip(got, want))
        )
    try:
        values = np.asarray(got, float)
    except (TypeError, ValueError, OverflowError):
        return False
    if values.shape != np.shape(want):
        return False
    if tolerance is None:
        return np.allclose(values, want, rtol=1e-4, atol=5e-4)
    if any(getattr(value, "dtype", None) == np.float32 for value in (got, want)):
        tolerance = max(tolerance, _FLOAT32)
    allowed = max(tolerance * max(_size_of(want), usual_size), _ROUNDING)
    if np.asarray(want).dtype.kind in "biu":  # a count is never nearly right
        allowed = min(allowed, 0.01)
    return np.allclose(values, want, rtol=0, atol=allowed, equal_nan=True)


def usual_size_of(results: list[Any]) -> float:
    """The scale for a result that happens to be 0. Of a result's parts, the smallest sets it."""
    by_part: dict[tuple[Any, ...], list[float]] = {}
    waiting: list[tuple[tuple[Any, ...], Any]] = [((), result) for result in results]
    while waiting:
        place, value = waiting.pop()
        if isinstance(value, (dict, list, tuple)):
            parts = value.items() if isinstance(value, dict) else enumerate(value)
            waiting += [((*place, key), part) for key, part in parts]
        elif not isinstance(value, (str, bytes, type(None))) and _size_of(value) > _ROUNDING:
            by_part.setdefault(place, []).append(_size_of(value))
    return min((float(np.median(sizes)) for sizes in by_part.values()), default=0)


def _size_of(value: Any) -> float:
    sizes = np.abs(np.asarray(value, float))
    return float(np.max(sizes, initial=0, where=np.isfinite(sizes)))
