"""A layer remembers only its latest input, and `backward` uses that one.

Calls that only measure leave no trace. Where it cannot be known which input a `backward` is meant
for, that is an error.
"""

from __future__ import annotations

import contextlib
import functools
import operator
import threading
import weakref
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any, TypeVar, cast

from common._arrays.tensor_errors import backward_within_grad
from common._kernels import our_threads_only
from common._layers.assembly import require_fit
from common._layers.context import current_scope, lock
from common._layers.declarations import own_names
from common._layers.structure import Bookkeeping, attributes, is_formula, is_network
from common._layers.survey import Survey, survey_of

_Method = TypeVar("_Method", bound=Callable[..., Any])

_REMEDY = (
    "Go backward first. Or run the other input as network(x), which leaves no trace. For a loss "
    "that uses two inputs, write a function of the network for common.autograd.grad."
)
_TWO_INPUTS = f"This network ran twice, so backward could mean either of two inputs. {_REMEDY}"
_SHARED = f"Something else has run this network's layers since its forward pass. {_REMEDY}"
_OUTDATED = f"The network has run on another input since this loss. {_REMEDY}"
_NOTHING: contextlib.AbstractContextManager[Any] = contextlib.nullcontext()

networks: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()  # all, by id
outermost_call: ContextVar[str | None] = ContextVar("outermost_call", default=None)


class LatestPass(Bookkeeping):
    """What a network knows about the input that its layers remember.

    Attributes:
        call: What made the pass: "forward", "loss", "predict" or "gradient".
        is_waiting: Whether it is a forward or a loss that has not gone backward yet.
        hides_a_forward: Whether an earlier forward was still waiting when it began.
        objection: Why a backward pass would be wrong, if it would.
        outdated_loss: A value of the loss layer that is not of this input.
        other_threads: Those whose own latest input is not this one.
        gradients: Those in the layers when the network last gathered them.
        is_lent: Whether a separate network has run these layers since, and owns any new gradients.
    """

    def __init__(self) -> None:
        self.layers: frozenset[int] = frozenset()
        self.call, self.thread, self.is_waiting, self.hides_a_forward = "", 0, False, False
        self.objection: str | None = None
        self.outdated_loss: Any = None
        self.other_threads: set[int] = set()
        self.gradients: list[Any] = []
        self.is_lent = False

    def begin(self, network: Any, layers: frozenset[int], call: str) -> None:
        thread = threading.get_ident()
        loss_can_object = hasattr(getattr(network.last_layer, "backward", None), "ours")
        forward_waits = self.is_waiting and (self.call == "forward" or self.hides_a_forward)
        loss_waits = self.is_waiting and not loss_can_object
        self.other_threads = (self.other_threads | {self.thread}) - {thread}
        self.layers, self.thread, self.objection, network._recording = layers, thread, None, None
        if call == "predict" and (forward_waits or loss_waits):
            self.objection = _TWO_INPUTS
        else:
            self.call, self.is_waiting = call, call in ("forward", "loss")
            self.hides_a_forward = forward_waits and (
                call == "forward" or (call == "loss" and loss_can_object)
            )
        if loss_can_object and call in ("loss", "gradient"):
            network.last_layer._latest_pass = self
        overwrite(layers, by=network)

    def require_backward(self) -> None:
        # After two forwards, one backward is the second's. Another would be meant for the first.
        is_unclear = self.hides_a_forward and (self.call == "loss" or not self.is_waiting)
        self.is_waiting = False
        if threading.get_ident() in self.other_threads:
            raise ValueError(_SHARED)
        if self.objection or is_unclear:
            raise ValueError(self.objection or _TWO_INPUTS)

    def has_new_gradients(self, survey: Survey) -> bool:
        """As after a program's own loop over the layers."""
        return not (self.is_lent or all(map(operator.is_, survey.gradients(), self.gradients)))


@contextlib.contextmanager
def running(network: Any, call: str) -> Iterator[Survey]:
    """Around each method of a network. `call` is as in LatestPass, "backward" or "measuring"."""
    with lock:
        survey, latest, outer_call = survey_of(network), network.latest_pass, outermost_call.get()
        if not survey.is_checked:
            require_fit(network, survey)
        is_outermost = outer_call is None and current_scope.get() is None
        if is_outermost and call == "predict" and _others_wait(survey.ids, threading.get_ident()):
            latest.other_threads.add(threading.get_ident())
            call = "measuring"
        if call == "backward" and current_scope.get() is not None:
            raise backward_within_grad()
        memory = threads = _NOTHING
        if call == "measuring":
            memory = scratch([*survey.hand_written, network.last_layer])
        elif is_outermost and call == "backward":
            latest.require_backward()
        elif is_outermost:
            latest.begin(network, survey.ids, call)
        if survey.suits_our_threads:
            threads = our_threads_only()
        try:
            outermost_call.set(call if is_outermost or call == "measuring" else outer_call)
            with memory, threads:
                yield survey
        finally:
            outermost_call.set(outer_call)


def measuring(network: Any) -> contextlib.AbstractContextManager[Any]:
    """Within this, a network of ours leaves no trace."""
    return running(network, "measuring") if is_network(network) else contextlib.nullcontext()


def overwrite(layers: frozenset[int], by: Any = None) -> None:
    """Tell the networks that have any of these layers that they get a new input."""
    for network in list(networks.values()):
        latest = network.latest_pass
        if network is not by and layers.isdisjoint(latest.layers):
            continue
        latest.outdated_loss = getattr(network.last_layer, "loss", None)
        one_holds_the_other = id(by) in latest.layers or id(network) in layers
        latest.is_lent = by is not None and by is not network and not one_holds_the_other
        if by is not None and id(network) in layers:  # a part of the network that runs
            latest.objection = _TWO_INPUTS if latest.is_waiting else None
            latest.is_waiting = latest.hides_a_forward = False
        elif network is not by:
            latest.objection = _SHARED


def _others_wait(layers: frozenset[int], thread: int) -> bool:
    """Whether another thread has gone forward through any of these layers, and not yet back."""
    passes = [network.latest_pass for network in list(networks.values())]
    return any(p.is_waiting and p.thread != thread and p.layers & layers for p in passes)


def networks_around(layer: Any) -> list[Any]:
    def holds(network: Any) -> bool:
        survey = vars(network).get("_survey") or survey_of(network)
        return network.last_layer is layer or id(layer) in survey.ids

    return list(filter(holds, list(networks.values())))


def starts_the_way_back(backward: _Method) -> _Method:
    """A decorator for a loss's `backward`. It objects if the layers have had another input."""

    @functools.wraps(backward)
    def checked(loss_layer: Any, *arguments: Any, **options: Any) -> Any:
        scope, latest = current_scope.get(), vars(loss_layer).get("_latest_pass")
        if scope is not None and id(loss_layer) in scope.layers:  # the tape itself uses a copy
            raise backward_within_grad()
        if latest is not None and loss_layer.loss is not None:
            is_another_threads = threading.get_ident() in latest.other_threads
            if loss_layer.loss is latest.outdated_loss or is_another_threads:
                raise ValueError(_OUTDATED)
            if latest.call == "loss":  # so it is this pass that is meant
                latest.is_waiting = latest.hides_a_forward = False
        return backward(loss_layer, *arguments, **options)

    vars(checked)["ours"] = True
    return cast(_Method, checked)


def _memory_of(layer: Any) -> dict[str, Any]:
    """A shallow copy of its attributes. A list or a dict may be a cache, so it is copied too."""
    items = attributes(layer).items()
    return {name: value.copy() if type(value) in (list, dict) else value for name, value in items}


@contextlib.contextmanager
def scratch(layers: list[Any], memories: list[dict[str, Any]] | None = None) -> Iterator[None]:
    """Within this, the layers work on these attributes, or on copies of their own. Of the copies,
    the weights and the declared state last."""
    pairs = zip(layers, memories or map(_memory_of, layers))
    swaps = [(layer, vars(layer), memory) for layer, memory in pairs if hasattr(layer, "__dict__")]
    try:
        for layer, _, memory in swaps:
            layer.__dict__ = memory
        yield
        for layer, own, memory in swaps if memories is None else ():
            lasting = [*own_names(layer, "param_names"), *own_names(layer, "state_names")]
            own.update({name: memory[name] for name in lasting if name in memory})
    finally:
        for layer, own, _ in swaps:
            layer.__dict__ = own


def forget_last_chunk(survey: Survey) -> None:
    """What our formulas keep to be looked at, such as `attention`, is of all rows or of none."""
    for layer in filter(is_formula, survey.layers):
        vars(layer).update(dict.fromkeys(layer.pass_names))
