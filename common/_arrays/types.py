"""The rules about number types that the whole package follows."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]


def float_type(first: Any, *others: Any) -> np.dtype[Any]:
    """The promoted type of the arrays, or float64 for integers. Later scalars do not count."""
    dtype: np.dtype[Any] = (first if hasattr(first, "tapes") else np.asarray(first)).dtype
    for other in others:
        other = other if hasattr(other, "tapes") else np.asarray(other)
        if other.ndim and other.dtype != dtype:
            dtype = np.promote_types(dtype, other.dtype)
    return dtype if dtype.kind == "f" else np.dtype(np.float64)


def as_float(x: Any, *others: Any) -> Any:
    """x as an array of floats, in the type that it has together with the others. A tensor stays."""
    x = x if hasattr(x, "tapes") else np.asarray(x)
    dtype = x.dtype if x.dtype.kind == "f" and not others else float_type(x, *others)
    return x if x.dtype == dtype else x.astype(dtype)


def widened(x: ArrayLike) -> Array:
    """Integers as int64. In uint8, 0 - 128 would wrap round to 128."""
    x = np.asarray(x)
    return x.astype(np.int64, copy=False) if x.dtype.kind in "iu" else x
