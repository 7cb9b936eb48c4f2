"""Notices when an optimizer that remembers one network's gradients is given another network."""

from __future__ import annotations

import warnings
import weakref
from collections.abc import Mapping
from typing import Any

import numpy as np

from common._core.params import Params

# By each optimizer's id. Kept here, these stay out of its pickles and its saved state.
_latest_owners: dict[int, list[weakref.ref[Any]]] = {}


def warn_if_shared(optimizer: object, params: Mapping[str, Any], has_history: bool) -> None:
    """A network of ours is known by its `params`, and a plain dict by the arrays in it."""
    if id(optimizer) not in _latest_owners:
        weakref.finalize(optimizer, _latest_owners.pop, id(optimizer))
    earlier = [reference() for reference in _latest_owners.get(id(optimizer), [])]
    owners: list[Any] = [value for value in params.values() if isinstance(value, np.ndarray)]
    if isinstance(params, Params):
        owners.append(params)
    _latest_owners[id(optimizer)] = [weakref.ref(owner) for owner in owners]

    if not has_history or not earlier or set(map(id, earlier)) & set(map(id, owners)):
        return
    # Arrays that are gone were only replaced, as by `params[key] = np.clip(...)`.
    if isinstance(params, Params) or all(owner is not None for owner in earlier):
        name = type(optimizer).__name__
        warnings.warn(
            f"This {name} has updated another network, and mixes that one's past gradients into "
            f"this one's steps. Make a new {name} for each network.",
            stacklevel=4,
        )
