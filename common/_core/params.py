"""`network.params`: a dict that holds no array itself, but reads and writes the layers' own."""

from __future__ import annotations

from collections.abc import Iterator, MutableMapping
from typing import TYPE_CHECKING, Any

import numpy as np

from common._core.arrays import as_float
from common._core.declarations import all_layers, param_slots

if TYPE_CHECKING:
    _Dict = dict[str, Any]
else:

    class _Dict(MutableMapping, dict):
        """A dict to isinstance, whose methods all go through __getitem__ and its kin."""


class Params(_Dict):
    """Deleting a key freezes that parameter. A key that no layer has is kept as in any dict."""

    def __init__(self, added: dict[str, Any], frozen: set[str]) -> None:
        self.added, self.frozen = added, frozen
        self.follow([])

    def follow(self, layers: Any) -> Params:
        """Look at the layers again, since any of them may have been replaced."""
        self.layers, self.slots = layers, param_slots(all_layers(layers))
        return self

    def __getitem__(self, key: str) -> Any:
        if key in self.slots and key not in self.frozen:
            return self.slots[key].get()
        return self.added[key]

    def __setitem__(self, key: str, value: Any) -> None:
        self.frozen.discard(key)
        if key in self.slots and self.slots[key].get() is value:  # as after params[key] -= ...
            return
        if key in self.follow(self.layers).slots:
            is_float_array = isinstance(value, np.ndarray) and value.dtype.kind == "f"
            self.slots[key].set(value if is_float_array else as_float(value))
        else:
            self.added[key] = value

    def __delitem__(self, key: str) -> None:
        if key in self.slots and key not in self.frozen:
            self.frozen.add(key)
        else:
            del self.added[key]

    def __iter__(self) -> Iterator[str]:
        return iter([key for key in {**self.slots, **self.added} if key not in self.frozen])

    def __reversed__(self) -> Iterator[str]:
        return reversed(list(self))

    def __len__(self) -> int:
        return len({*self.slots, *self.added} - self.frozen)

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
