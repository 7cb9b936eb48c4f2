"""Which weights belong to which of an optimizer's groups."""

from __future__ import annotations

import fnmatch
from collections.abc import Sequence
from typing import Any

from common._layers.names import names_by_key
from common._layers.params import Params
from common._layers.structure import is_layer, members
from common._layers.survey import Survey


class Members:
    """It is part of how the optimizer was built, so a saved run does not hold it."""

    def __init__(self, rest: Any, groups: Sequence[tuple[Any, Any]]) -> None:
        are_pairs = all(isinstance(group, tuple) and len(group) == 2 for group in groups)
        optimizers = [rest, *(group[1] for group in groups if are_pairs)]
        if not are_pairs or not all(
            hasattr(one, "update") and hasattr(one, "lr") for one in optimizers
        ):
            raise TypeError(
                "Groups takes an optimizer, and then pairs of members and an optimizer, as in "
                'Groups(Adam(0.01), (trunk, Adam(0.001)), ("*.b", SGD(0.1))).'
            )
        if len(set(map(id, optimizers))) < len(optimizers):
            raise ValueError("Two groups share an optimizer. Give each an object of its own.")
        if not rest.lr > 0:
            raise ValueError(
                "The first optimizer needs a rate above 0. To stop a layer, freeze it."
            )
        self.groups = [members(chosen) for chosen, _ in groups]

    def __call__(self, params: dict[str, Any]) -> list[list[str]]:
        """The keys of each group, and last those of the rest."""
        arrays = (
            {key: slots[0].get() for key, slots in params.holders.items()}
            if isinstance(params, Params)
            else params
        )
        has_patterns = any(isinstance(member, str) for group in self.groups for member in group)
        names = names_by_key(params) if has_patterns and isinstance(params, Params) else {}
        left, keys = list(params), []
        for group in self.groups:
            chosen = {key for member in group for key in _keys_of(member, arrays, names)}
            keys.append([key for key in left if key in chosen])
            left = [key for key in left if key not in chosen]
        return [*keys, left]


def _keys_of(member: Any, arrays: dict[str, Any], names: dict[str, list[str]]) -> list[str]:
    """Frozen ones too, so that a group may wait for its turn."""
    if isinstance(member, str):
        keys = [key for key in arrays if _fits(member, [key, *names.get(key, ())])]
    else:
        held = (
            [slot.get() for slot in Survey([member]).slots.values()]
            if is_layer(member)
            else [member]
        )
        keys = [key for key, array in arrays.items() if any(array is one for one in held)]
    if not keys:
        raise ValueError(
            f"The group {member!r} has no weight of this model. Give one of its layers, or a "
            "pattern that fits a name in model.named_weights() or a key of model.params."
        )
    return keys


def _fits(pattern: str, names: list[str]) -> bool:
    """Each name is also tried after a dot, so that "*.b" fits the model's own b."""
    spellings = [*names, *(f".{name}" for name in names)]
    return any(fnmatch.fnmatchcase(spelling, pattern) for spelling in spellings)


def part_of(params: dict[str, Any], keys: list[str]) -> dict[str, Any]:
    if isinstance(params, Params):
        return Params(params.network, params.added, only=set(keys))
    return {key: params[key] for key in keys}
