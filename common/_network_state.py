"""All that training changes in a network, whether it is a Sequential or written as in the book."""

from __future__ import annotations

from typing import Any

import numpy as np

from common._declarations import all_layers, state_slots
from common._snapshot import Attributes, restore
from common._weight_files import assign_param, require_same_shapes

GENERATORS = (np.random.Generator, np.random.RandomState)


def network_state(network: Any) -> dict[str, Any]:
    layers = _layers_of(network)
    return {
        "params": dict(network.params),
        "state": {key: slot.get() for key, slot in state_slots(layers).items()},
        "generators": [_generators_of(item) for item in (network, *layers)],
    }


def require_fit(network: Any, saved: dict[str, Any], path: object) -> None:
    now = network_state(network)
    shapes = {key: np.shape(value) for key, value in now["params"].items()}
    require_same_shapes(saved["params"], shapes, path)
    outlines = [(list(s["state"]), list(map(list, s["generators"]))) for s in (now, saved)]
    if outlines[0] != outlines[1]:
        raise ValueError(f"{path} is from other layers, or another rng=. Build the network alike.")


def restore_network(network: Any, saved: dict[str, Any]) -> None:
    layers = _layers_of(network)
    for key, value in saved["params"].items():
        assign_param(network.params, key, np.asarray(value))
    for key, slot in state_slots(layers).items():
        slot.set(saved["state"][key])
    for item, generators in zip((network, *layers), saved["generators"]):
        restore(item, generators)


def _layers_of(network: Any) -> list[Any]:
    return all_layers(getattr(network, "layers", None))


def _generators_of(item: Any) -> Attributes:
    attributes = getattr(item, "__dict__", {})
    return Attributes({name: v for name, v in attributes.items() if isinstance(v, GENERATORS)})
