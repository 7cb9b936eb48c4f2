"""What our layers share, apart from their mathematics: calling, freezing, saving and copying."""

from __future__ import annotations

import copy
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar, TypeVar

from common._arrays.accuracy import accuracy_if_classes
from common._layers.context import lock
from common._layers.declarations import param_slots, state_slots
from common._layers.names import NamedWeights
from common._layers.params import Params, ParamsOfALayer
from common._layers.references import point_functions_at_copies
from common._layers.structure import Bookkeeping, all_layers
from common._layers.summary import describe
from common._storage.weights import assign_weights, load_weights, save_weights, weights_of
from common._tape.calls import call
from common.tensor import values_of

_Self = TypeVar("_Self")


class Layer:
    """A reader's layer need not inherit from this."""

    pass_names: ClassVar[tuple[str, ...]] = ()
    params: Any = ParamsOfALayer()

    def __init_subclass__(cls: Any) -> None:
        for name in set(cls.pass_names) - set(dir(cls)):
            setattr(cls, name, None)
        if "replay" in vars(cls):  # which holds for just these, and not for a subclass's own
            cls.built_in_methods = cls.forward, cls.backward

    def __call__(self, *inputs: Any, train_flg: bool | None = None, **options: Any) -> Any:
        """Run this layer, anywhere and any number of times. Under `grad`, its gradients add up.

        It is in training mode if it is part of the model that is differentiated, and otherwise in
        inference mode. `train_flg` chooses the mode yourself.
        """
        return call(self, *inputs, train_flg=train_flg, **options)

    def freeze(self: _Self) -> _Self:
        """Stop training this and all inside it, and hold running statistics still. Returns it."""
        _set_frozen(self, True)
        return self

    def unfreeze(self: _Self) -> _Self:
        """Train this and all inside it again. Returns it."""
        _set_frozen(self, False)
        return self

    def named_weights(self) -> dict[str, Any]:
        """Every array under the path that leads to it, such as "layers.0.query.W".

        Frozen weights and running statistics are among them, and a shared array comes once. They
        are the model's own arrays, so a change in place changes the model.
        """
        with lock:
            return NamedWeights(_params_of(self))

    def snapshot(self) -> dict[str, Any]:
        """An independent copy of every weight, frozen ones and running statistics included."""
        with lock:
            weights = weights_of(_params_of(self))
            return copy.deepcopy({key: values_of(value) for key, value in weights.items()})

    def restore(self, snapshot: Mapping[str, Any]) -> None:
        """Copy a snapshot's values back in. The snapshot stays as it is, and can be used again."""
        with lock:
            assign_weights(_params_of(self), snapshot, source="the snapshot")

    def save_params(self, file_name: str | os.PathLike[str] = "params.pkl") -> None:
        """Save the parameters and the state: as .npz, or the book's pickle for a .pkl name."""
        with lock:
            save_weights(_params_of(self), Path(file_name))

    def load_params(
        self, file_name: str | os.PathLike[str] = "params.pkl", *, partial: bool = False
    ) -> Any:
        """Load what save_params or the book wrote. After an error, nothing has changed.

        With `partial`, it loads only the weights whose names and shapes fit, and returns the names
        of the others: `not_loaded` for the model's, and `not_used` for the file's.
        """
        with lock:
            return load_weights(_params_of(self), Path(file_name), partial)

    def __repr__(self) -> str:
        return describe(self)

    def __getstate__(self) -> dict[str, Any]:
        kept = {name: value for name, value in vars(self).items() if name not in self.pass_names}
        return {name: value for name, value in kept.items() if not isinstance(value, Bookkeeping)}

    def __deepcopy__(self, copies: dict[int, Any]) -> Any:
        layer = copies[id(self)] = object.__new__(type(self))
        state = copy.deepcopy(self.__getstate__(), copies)
        point_functions_at_copies(state, copies)
        getattr(layer, "__setstate__", vars(layer).update)(state)
        return layer


class Loss(Layer):
    """The last layer of a network. It also says which answers count as right."""

    def accuracy(self, scores: Any, t: Any) -> float:
        """The share of right answers. It raises NoAccuracy if the targets are not classes."""
        return accuracy_if_classes(scores, t)


def _params_of(layer: Any) -> Params:
    """A reader's layer may have an attribute `params` of its own."""
    return Params(layer, getattr(layer, "added_params", {}))


def _set_frozen(layer: Any, is_frozen: bool) -> None:
    layers = all_layers([layer])
    for slot in [*param_slots(layers).values(), *state_slots(layers).values()]:
        slot.set_frozen(is_frozen)
