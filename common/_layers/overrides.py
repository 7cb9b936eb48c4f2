"""A subclass of a network may change what is computed. Backpropagation must not miss that."""

from __future__ import annotations

import contextlib
import copy
import functools
import inspect
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np

from common._arrays.batches import Batch, parts_of
from common._layers.context import current_scope
from common._layers.structure import attributes, is_network, members

_REMEDY = "Write that step as a layer, such as an AutoLayer, and put it in the list of layers."


_Method = TypeVar("_Method", bound=Callable[..., Any])
_METHODS = ("forward", "backward", "predict", "loss", "gradient")
_standard_methods: set[object] = set()


def standard(method: _Method) -> _Method:
    """A decorator for our own versions of those methods. Any other version is an override."""
    _standard_methods.add(method)
    return method


def changed_methods(layer: Any) -> set[str]:
    """Those of a network or a formula that a subclass, or the object itself, has overridden."""
    names = _METHODS if is_network(layer) else _METHODS[:2]
    ours = _standard_methods
    return {name for name in names if getattr(getattr(layer, name), "__func__", None) not in ours}


def has_own_backward(network: Any) -> bool:
    """Whether a subclass finds the gradient of its own steps itself."""
    changed = changed_methods(network)
    return "backward" in changed or ("gradient" in changed and bool(changed & {"predict", "loss"}))


def require_forward_is_used(network: Any) -> None:
    if type(network).forward in _standard_methods or "predict" in changed_methods(network):
        return
    called = inspect.unwrap(type(network).forward).__code__.co_names
    if "predict" not in called and "loss" not in called:  # or it is just another name for those
        name = type(network).__name__
        raise TypeError(
            f"{name} overrides forward, but predict, loss and training do not call it. Write it as "
            f"the formula of an AutoLayer, or make it a layer of a network: Sequential([{name}()])."
        )


def require_fit_for_nesting(network: Any) -> None:
    if changed_methods(network) & {"forward", "predict"} == {"predict"}:
        raise TypeError(
            f"{type(network).__name__} overrides predict, which an outer network does not call. "
            + _REMEDY
        )


def require_plain_predict(network: Any, x: Batch, through_the_layers: Batch, purpose: str) -> None:
    has_own_predict = "predict" in changed_methods(network)
    if has_own_predict and not _are_close(network.predict(x), through_the_layers):
        raise TypeError(
            f"{type(network).__name__}.predict computes more than its layers do, and {purpose} "
            f"would leave that out. {_REMEDY}"
        )


def own_scores(network: Any, x: Batch, train_flg: bool) -> Batch:
    """What the subclass's `predict` gives. By hand, `backward` objects if it could not follow."""
    predict = functools.partial(network.predict, x, *[True] * train_flg)
    if current_scope.get() is not None:
        return predict()
    with _watched(members(network.layers)[-1]) as last:
        scores = predict()
    if objection := _objection_to_scores(network, last, scores):
        network.latest_pass.objection = objection
    return scores


def checked_loss(
    network: Any, find_loss: Callable[[], Any], with_decay: Callable[[Any], Any]
) -> Any:
    """find_loss(), which must be just what the layers, the loss layer and the decay give."""
    overrides_a_step = changed_methods(network) & {"predict", "loss"}
    if has_own_backward(network) or not overrides_a_step:
        require_forward_is_used(network)
        return find_loss()
    with _watched(members(network.layers)[-1]) as last, _watched(network.last_layer) as loss_layer:
        loss = find_loss()
    if not loss_layer:
        return loss
    objection = _objection_to_scores(network, last, loss_layer["x"])
    if objection:
        raise TypeError(objection)
    if not _are_close(loss, with_decay(loss_layer["out"])):
        raise TypeError(
            f"{type(network).__name__}.loss adds something that backpropagation does not see. Pass "
            "the whole loss as a function, loss=lambda y, t: ..., or override gradient as well."
        )
    return loss


def _objection_to_scores(network: Any, last: dict[str, Any], scores: Batch) -> str | None:
    if not last or has_own_backward(network) or _are_close(last["out"], scores):
        return None
    return (
        f"{type(network).__name__} changes the scores after its last layer, so backpropagation "
        f"would give a wrong gradient. {_REMEDY}"
    )


@contextlib.contextmanager
def _watched(layer: Any) -> Iterator[dict[str, Any]]:
    """Gives copies of the input and the output of the layer's latest forward."""
    seen: dict[str, Any] = {}
    forward, before = layer.forward, dict(attributes(layer))

    def watched_forward(x: Batch, *more: Any, **options: Any) -> Any:
        seen["x"] = copy.deepcopy(x)
        out = forward(x, *more, **options)
        seen["out"] = copy.deepcopy(out)
        return out

    layer.forward = watched_forward
    try:
        yield seen
    finally:
        del layer.forward
        if "forward" in before:
            layer.forward = forward


def _are_close(first: Batch, second: Batch) -> bool:
    a, b = (np.concatenate([np.ravel(part) for part in parts_of(x)]) for x in (first, second))
    return a.shape == b.shape and np.allclose(a, b, 1e-4, 1e-7, equal_nan=True)
