"""Whether a transform is random, which is whether it has an `rng` argument."""

from __future__ import annotations

import inspect


def takes_rng(transform: object) -> bool:
    if isinstance(transform, type) or not callable(transform):
        raise TypeError(
            f"Expected a transform such as ToUnit() or Compose([...]), but got {transform!r}."
        )
    try:
        return "rng" in inspect.signature(transform).parameters
    except ValueError:  # a built-in function may have no signature
        return False
