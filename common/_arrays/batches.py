"""A batch is one array, or a tuple of arrays that each have a row for every sample."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from common._arrays.types import Array

Batch = Any  # Array | tuple[Array, ...], which would make each caller tell the two apart


def parts_of(x: Batch) -> tuple[Any, ...]:
    return x if _has_parts(x) else (x,)


def for_each_part(function: Callable[[Any], Any], x: Batch) -> Batch:
    return tuple(map(function, x)) if _has_parts(x) else function(x)


def as_arrays(x: Batch) -> Batch:
    if isinstance(x, list) and len({a.shape for a in x if isinstance(a, np.ndarray)}) > 1:
        raise TypeError(
            "Expected an array, but got a list. Give several inputs as one tuple: (a, b)."
        )
    return for_each_part(lambda part: part if hasattr(part, "tapes") else np.asarray(part), x)


def sample_count(x: Batch) -> int:
    counts = [len(part) for part in parts_of(x)]
    if len(set(counts)) > 1:
        raise ValueError(
            f"Expected a row for each sample in every array of the tuple, but they have {counts} "
            "rows. Slice them alike."
        )
    return counts[0]


def rows_of(x: Batch, rows: slice | Array) -> Batch:
    return for_each_part(lambda part: part[rows], x)


def chunks_of(x: Batch, size: int) -> list[Batch]:
    if size < 1:
        raise ValueError(f"Expected a positive batch_size, but got {size}.")
    return [rows_of(x, slice(at, at + size)) for at in range(0, sample_count(x), size)]


def joined(chunks: list[Batch]) -> Batch:
    """The inverse of `chunks_of`."""
    if len(chunks) == 1:
        return chunks[0]
    if _has_parts(chunks[0]):
        return tuple(map(np.concatenate, zip(*chunks)))
    return np.concatenate(chunks)


def shapes_of(x: Batch) -> Any:
    return for_each_part(np.shape, x)


def _has_parts(x: Batch) -> bool:
    """A tuple of numbers, such as (0.5, 1), is one array that was typed in."""
    return isinstance(x, tuple) and not all(map(np.isscalar, x))
