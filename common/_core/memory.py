"""What a hand-written layer remembers of a forward pass, so that it can be called again."""

from __future__ import annotations

import copy
from typing import Any

from common._core.declarations import declared, held_layers, members


class LayerMemory:
    """The attributes of a layer and of those inside it, apart from what they declare as lasting."""

    def __init__(self, layer: Any) -> None:
        self._saved = [(one, _passing_values(one)) for one in [layer, *held_layers(layer)]]

    def put_back(self) -> None:
        for layer, values in self._saved:
            vars(layer).update(values)


def _passing_values(layer: Any) -> dict[str, Any]:
    lasting = set(members(getattr(layer, "layer_names", None)))
    lasting.update(*declared(layer, "param_names"), *declared(layer, "state_names"))
    return {
        name: copy.copy(value) if type(value) in (list, dict) else value  # such as a cache
        for name, value in vars(layer).items()
        if name not in lasting
    }
