"""The state with which a recurrent layer starts."""

from __future__ import annotations

from typing import Any

import numpy as np

from common._arrays import require
from common._arrays.types import Array, as_float


def first_state(layer: Any, x: Array, state: Any, parts: int = 1) -> Any:
    """Zeros, unless one is given: (N, hidden) or, with 2 parts, a tuple of two such arrays."""
    require.sequences(layer, x, size=len(layer.Wx))
    shape, dtype = (len(x), len(layer.Wh)), layer.Wh.dtype
    if state is None:
        arrays = [np.zeros(shape, dtype)] * parts
    else:
        arrays = list(state) if isinstance(state, (tuple, list)) else [state]
    if list(map(np.shape, arrays)) != [shape] * parts:
        raise ValueError(
            f"{type(layer).__name__} expected as its state {'h' if parts == 1 else '(h, c), each'} "
            f"of shape {shape}, but got {list(map(np.shape, arrays))}. Pass on the state that it "
            "gave with return_state=True."
        )
    arrays = [
        array if array.dtype == dtype else array.astype(dtype) for array in map(as_float, arrays)
    ]
    return arrays[0] if parts == 1 else tuple(arrays)
