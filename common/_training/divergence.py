"""Lets Trainer take back a step whose loss or gradient is NaN."""

from __future__ import annotations

import copy
from collections.abc import Iterable
from typing import Any

import numpy as np

from common._layers.declarations import Slot, state_slots
from common._layers.structure import all_layers, is_network
from common._layers.survey import survey_of


def is_finite(values: Iterable[Any]) -> bool:
    return all(np.isfinite(value).all() for value in values if value is not None)


class StateBefore:
    """What a training pass changes by itself, such as batch normalisation's statistics."""

    def __init__(self, network: Any) -> None:
        slots = survey_of(network).states if is_network(network) else _slots_of_any(network)
        self._values = [(slot, copy.copy(slot.get())) for slot in slots]

    def put_back(self) -> None:
        for slot, value in self._values:
            slot.set(value)


def _slots_of_any(network: Any) -> list[Slot]:
    return list(state_slots(all_layers(getattr(network, "layers", None))).values())
