"""`network.params`: a dict that holds no array itself, but reads and writes the layers' own."""

from __future__ import annotations

from collections.abc import Iterator, MutableMapping
from typing import TYPE_CHECKING, Any

import numpy as np

from common._arrays.types import as_float
from common._layers.context import lock
from common._layers.references import replace_arrays
from common._layers.structure import Bookkeeping
from common._layers.survey import Survey, survey_of

if TYPE_CHECKING:
    _Dict = dict[str, Any]
else:

    class _Dict(MutableMapping, dict):
        """A dict to isinstance, whose methods all go through __getitem__ and its kin."""


class FrozenKey(KeyError):
    __str__ = Exception.__str__  # a KeyError would put its sentence in quotes


class LiveDict(_Dict, Bookkeeping):
    """What a dict needs beside reading, writing and going through its keys."""

    def __contains__(self, key: object) -> bool:
        return key in list(self)

    def __reversed__(self) -> Iterator[str]:
        return reversed(list(self))

    def __len__(self) -> int:
        return len(list(iter(self)))

    def __repr__(self) -> str:
        return repr(self.copy())

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        """Pickled or copied, it is the book's plain dict."""
        return dict, (), None, None, iter(self.items())

    def __or__(self, other: Any) -> Any:
        return self.copy() | other

    def __ror__(self, other: Any) -> Any:
        return other | self.copy()

    def __ior__(self, other: Any) -> Any:
        self.update(other)
        return self

    def copy(self) -> dict[str, Any]:
        return dict(self.items())


class Params(LiveDict):
    """One parameter is one array. If several layers hold it, it has the first one's key.

    Deleting a key freezes that parameter, and assigning to it does not thaw it. A key that no layer
    has is kept as in any dict. With `only`, it has just those keys.
    """

    def __init__(self, network: Any, added: dict[str, Any], only: Any = None) -> None:
        self.network, self.added, self.only = network, added, only
        self._refresh()

    def _refresh(self) -> None:
        """A program may hold on to this dict, and change the layers meanwhile."""
        with lock:
            self.survey: Survey = survey_of(self.network, vars(self).get("survey"))
        survey = self.survey
        self.layers, self.slots, self.holders = survey.layers, survey.slots, survey.holders

    def is_frozen(self, key: str) -> bool:
        return key not in self.survey.learning

    def __getitem__(self, key: str) -> Any:
        if key not in self.survey.learning:
            self._refresh()
        slot = self.survey.learning.get(key)
        if slot is None and key in self.holders:
            raise FrozenKey(
                f"{key} is frozen, so it is not in params. Read it from its layer or from "
                "named_weights(), or call the layer's unfreeze()."
            )
        with lock:  # while another thread finds a gradient, the layer holds a tensor
            return self.added[key] if slot is None else slot.get()

    def __setitem__(self, key: str, value: Any) -> None:
        with lock:
            slot = self.survey.learning.get(key)
            if slot is None or slot.get() is not value:  # unlike after -=
                self._assign(key, value)

    def _assign(self, key: str, value: Any) -> None:
        self._refresh()
        if key not in self.slots:
            self.added[key] = value
            return
        is_float_array = isinstance(value, np.ndarray) and value.dtype.kind == "f"
        array = value if is_float_array else as_float(value)
        if key in self.holders:
            replace_arrays(self.layers, {id(self.slots[key].get()): array})
        for slot in self.holders.get(key, [self.slots[key]]):
            slot.set(array)
        self._refresh()

    def __delitem__(self, key: str) -> None:
        self._refresh()
        if key not in self.survey.learning:
            del self.added[key]
        for slot in self.holders.get(key, ()):
            slot.set_frozen(True)
        self._refresh()

    def __iter__(self) -> Iterator[str]:
        self._refresh()
        keys = [*self.survey.learning, *(key for key in self.added if key not in self.slots)]
        return iter(keys if self.only is None else [key for key in keys if key in self.only])


class ParamsOfALayer:
    """Gives any layer `params`. Unlike a property, it gives way to a layer's own attribute."""

    def __get__(self, layer: Any, _: Any) -> Any:
        return self if layer is None else Params(layer, {})


def in_layer_order(params: MutableMapping[str, Any]) -> dict[str, Any]:
    """From the input to the output, with the frozen ones. A plain dict is taken as it is."""
    if not isinstance(params, Params):
        return dict(params)
    places = {id(layer): n for n, layer in enumerate(params.layers)}
    keys = sorted(params.holders, key=lambda key: places[id(params.holders[key][-1].layer)])
    with lock:
        return {key: params.slots[key].get() for key in keys} | params.added
