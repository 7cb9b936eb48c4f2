"""How many samples inference takes at once. Chunks save memory, and must not change a result."""

from __future__ import annotations

from typing import Any

import numpy as np

from common._layers.structure import attributes, is_built_in, is_formula

KEPT_WHOLE = 512  # a batch up to this size is never cut, so that a backward pass can follow


def chunk_size(layers: list[Any], count: int, light_limit: float) -> int:
    """For `count` samples. Small layers take up to `light_limit` whole."""
    if count <= min(KEPT_WHOLE, light_limit) or not all(map(keeps_samples_apart, layers)):
        return count
    if any(is_formula(layer) or np.ndim(getattr(layer, "W", 0)) == 4 for layer in layers):
        return 100  # their steps are large
    return count if count <= light_limit else 1000


def keeps_samples_apart(layer: Any) -> bool:
    """Whether it says that no output depends on another sample. A parent class cannot speak for a
    subclass that computes something else."""
    for names in [attributes(layer), *map(vars, type(layer).__mro__)]:
        if "keeps_samples_apart" in names:
            return bool(names["keeps_samples_apart"])
        if any(hasattr(names.get(method), "__code__") for method in ("forward", "formula")):
            break
    return is_built_in(layer)
