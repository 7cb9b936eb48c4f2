"""The engine of automatic gradients: the tensor, its graph, and the walk back through it.

NumPy hands every operation on a Tensor to `apply`. That runs the operation's rule from
gradient_rules.py, and notes in the result where it came from. Those notes are the graph.

Each call of `grad` opens a tape, and a tensor knows which tapes it depends on. With no open one it
is a constant, and gets no graph. If an outer tape is open during the walk back, the walk is itself
recorded there. That gives gradients of gradients.

The walk needs the values as they were. So the graph holds only arrays that nobody else can
change: its own results, and copies of the rest.
"""

from __future__ import annotations

import copy
import functools
import itertools
import operator
from collections.abc import Callable, Collection, Container, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from common._arrays import tensor_errors as errors
from common._arrays.gradient_sum import AtPlaces, GradientSums
from common._arrays.types import Array, as_float
from common._derived_functions import DERIVED, METHODS, STEPLIKE
from common._layers.context import current_scope
from common.gradient_rules import RULES, Back, Rule, unbroadcast

__all__ = ["Tensor", "graph_of", "operation"]

_Function = TypeVar("_Function", bound=Callable[..., Any])

BARE = "bare"  # the tape of the tensors that a program makes itself, which is always open
open_tapes: set[object] = {BARE}
_NO_TAPES: frozenset[object] = frozenset()
_numbers = itertools.count(1)


def _operator(ufunc: Any) -> Callable[[Any, Any], Any]:
    """Between two tensors it goes straight to the rule, which is quicker than through NumPy."""
    return lambda a, b: apply(RULES[ufunc], a, b) if type(a) is type(b) is Tensor else ufunc(a, b)


class Tensor(np.lib.mixins.NDArrayOperatorsMixin):
    """An array that remembers how it was computed, so that its gradients can be found.

    Attributes:
        grad: The gradient that the latest `backward` through this tensor found, or None.
        inputs: Each tensor that this one was computed from, with the function that turns this
            one's gradient into that one's. None once `backward` has freed them.
        operation: The name of what computed it, such as "matmul".
    """

    tapes = _NO_TAPES
    grad: Array | None = None
    inputs: Sequence[tuple[Tensor, Back]] | None = ()
    operation = ""
    tracer: Any = None  # only while a model is written as ONNX
    _number = 0  # results are numbered as they are made, so each comes after its inputs
    _step: Any = None  # the rule and its arguments, to run it again for a second derivative
    _for_the_graph: Array | None = None  # the same values, where nobody can change them

    def __init__(self, data: ArrayLike) -> None:
        self._data = as_float(np.asarray(data))
        if current_scope.get() is None:  # within `grad` or a formula, it is a constant
            self.tapes = frozenset([BARE])

    @property
    def data(self) -> Array:
        """The values, as a plain array. No gradient flows through what you compute from it."""
        if self._data is self._for_the_graph:
            self._data = np.array(self._data)
        self._for_the_graph = None  # from now on, the values may change
        return self._data

    @data.setter
    def data(self, values: ArrayLike) -> None:
        self._data, self._for_the_graph = as_float(np.asarray(values)), None

    def backward(self, dout: ArrayLike | None = None) -> None:
        """Set `grad` anew in every tensor that this one came from, and free the graph.

        A loss is one number, and needs no `dout`. For any other tensor, give dL/d(tensor).
        """
        if current_scope.get() is not None:
            raise errors.backward_within_grad()
        errors.require_start(self._data, dout)
        start = np.ones_like(self._data) if dout is None else np.asarray(dout)
        for tensor, grad in walk_back([self], [start], BARE):
            # The owner of a weight or an input may change its grad in place.
            tensor.grad = grad if tensor.inputs else np.array(grad)

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of `data`."""
        return self._data.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        """The number type of `data`."""
        return self._data.dtype

    # ----------------------------------- How NumPy reaches us -----------------------------------

    def __array_ufunc__(self, ufunc: Any, method: str, *arguments: Any, **options: Any) -> Any:
        """For elementwise functions and operators: np.exp(x), x + 1, x @ W."""
        typed = [a if isinstance(a, Tensor) else _as_array(a, arguments) for a in arguments]
        return _dispatch(ufunc if method == "__call__" else getattr(ufunc, method), typed, options)

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        """For the other functions: np.sum(x), np.concatenate([x, y])."""
        options = {name: _untyped(value) for name, value in options.items()}
        return _dispatch(function, list(map(_untyped, arguments)), options)

    def __getattr__(self, name: str) -> Any:
        """x.shape is the data's, and x.sum(axis=0) is np.sum(x, axis=0)."""
        if name in ("ndim", "size", "item", "tolist"):
            return getattr(self._data, name)
        if name == "T":
            return np.transpose(self)
        if name in METHODS:
            return functools.partial(METHODS[name], self)
        raise errors.no_attribute(name)

    def __getitem__(self, index: Any) -> Any:
        return apply(RULES[operator.getitem], self, index)

    def __len__(self) -> int:
        return len(self._data)

    def __bool__(self) -> bool:
        return bool(self._data)

    def __repr__(self) -> str:
        return f"Tensor({self._data})"

    def __format__(self, spec: str) -> str:
        return format(self._data, spec)

    def __copy__(self) -> Any:
        return np.copy(self)

    def __deepcopy__(self, _: Any) -> Any:
        """The gradient flows through a copy. Only a Tensor that a program made gets a twin."""
        if self.operation or BARE not in self.tapes:
            return np.copy(self)
        twin = tensor_on(self.tapes, self._data.copy())
        twin.grad = copy.copy(self.grad)
        return twin

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        if is_recorded(self):
            raise errors.would_leave_the_graph()
        return np.array(self._data, dtype)

    def __float__(self) -> float:
        return float(self.__array__())

    def _not_in_place(self, other: Any) -> Any:
        """So Python runs x += 1 as x = x + 1, and the graph keeps the old x."""
        is_weight = self.grad is not None and self.inputs == ()
        if is_weight and not isinstance(other, Tensor):  # that would leave it as it is
            raise errors.update_would_be_lost()
        return NotImplemented

    __add__, __sub__ = _operator(np.add), _operator(np.subtract)
    __mul__, __matmul__ = _operator(np.multiply), _operator(np.matmul)
    __iadd__ = __isub__ = __imul__ = __itruediv__ = __ipow__ = __imatmul__ = _not_in_place
    __hash__ = object.__hash__
    __setitem__ = errors.refuse_to_write


# ------------------------------------------- Forward -------------------------------------------


def _dispatch(function: Any, arguments: list[Any], options: dict[str, Any]) -> Any:
    if options.get("out") is not None:
        raise errors.would_write_into_an_array()
    rule = RULES.get(function)
    if not rule and function in STEPLIKE:
        return function(*values_of(arguments), **{k: values_of(v) for k, v in options.items()})
    if not rule and function not in DERIVED:
        raise errors.no_rule(function)
    try:
        if rule:
            return apply(rule, *arguments, **options)
        return DERIVED[function](*arguments, **options)
    except TypeError:
        errors.require_fitting_arguments(function, rule or DERIVED[function], arguments, options)
        raise


def apply(rule: Rule, *arguments: Any, **options: Any) -> Any:
    """Run a rule on plain arrays, and link its result to the tensors among the arguments."""
    tensors, tapes = tensors_in([*arguments, *options.values()]), _NO_TAPES
    for tensor in tensors:
        if tensor.tracer:
            return tensor.tracer.write(rule, arguments, options)
        tapes |= tensor.tapes
    tapes &= open_tapes
    as_values = _kept if tapes else values_of
    values = list(map(as_values, arguments))
    options = options and {name: as_values(value) for name, value in options.items()}
    out, *backs = rule(*values, **options)
    if not tapes:
        return tensor_on(tapes, out) if tensors else out

    inputs = _paired(arguments, backs, tapes)
    if len(inputs) < len(tensors) and len(inputs) < sum(map(is_recorded, tensors)):
        raise errors.no_gradient_for_an_argument(rule.__name__)
    result = tensor_on(tapes, out, stays_as_it_is=True)
    result.inputs, result._step = inputs, (rule, arguments, values, options)
    result.operation, result._number = rule.__name__.lstrip("_"), next(_numbers)
    return result


def tensor_on(tapes: Collection[object], values: Any, stays_as_it_is: bool = False) -> Tensor:
    """If nobody else will change the array, the graph can do without a copy."""
    if type(values) is not np.ndarray or values.dtype.kind != "f":
        values = as_float(values)
    tensor = object.__new__(Tensor)
    tensor._data, tensor.tapes = values, frozenset(tapes)
    if stays_as_it_is:
        tensor._for_the_graph = values
    return tensor


def watched(value: Any, tape: object, stays_as_it_is: bool = False) -> Tensor:
    """The value as a tensor at which this tape starts."""
    if is_recorded(value):  # an outer tape goes on through it
        tensor: Tensor = apply(_identity, value)
        tensor.tapes |= {tape}
        return tensor
    tensor = tensor_on([tape], values_of(value), stays_as_it_is)
    if not stays_as_it_is:
        tensor._for_the_graph = tensor._data.copy(order="K")  # once, and not at each use
    return tensor


def lent(x: Any) -> Any:
    """An array of floats as a constant of which the graph needs no copy."""
    return tensor_on((), x, True) if type(x) is np.ndarray and x.dtype.kind == "f" else x


def _identity(x: Array) -> tuple[Any, ...]:
    return x, lambda dout: dout


def operation(rule: Rule) -> Callable[..., Any]:
    """A decorator that makes a rule of your own into a function for tensors and plain arrays."""
    return functools.wraps(rule)(functools.partial(apply, rule))


def with_gradient(back: Callable[..., Array]) -> Callable[[_Function], _Function]:
    """A decorator that lets y = function(x) take a tensor. `back(dout, x, y)` gives dx.

    Any further arguments of the function go to `back` as well.
    """

    def decorate(function: Any) -> Any:
        @functools.wraps(function)
        def its_rule(x: Array, *more: Any, **options: Any) -> tuple[Any, ...]:
            y = for_both(x, *more, **options)
            return y, lambda dout: back(dout, x, y, *more, **options)

        @functools.wraps(function)
        def for_both(x: Any, *more: Any, **options: Any) -> Any:
            if isinstance(x, Tensor):
                return apply(its_rule, x, *more, **options)
            return function(x, *more, **options)

        vars(its_rule)["stands_for"] = for_both
        return for_both

    return decorate


# -------------------------------------------- Backward --------------------------------------------


def graph_of(result: Tensor) -> list[Tensor]:
    """The result and all that it came from, each tensor after its own inputs."""
    return in_order([result], result.tapes)


def in_order(results: Sequence[Tensor], tapes: Any, stops: Container[Tensor] = ()) -> list[Tensor]:
    """As `graph_of`, for those on any of these tapes, and not past the `stops`, which are a set."""
    found, waiting = {}, list(results)
    for tensor in waiting:
        if tensor in found or tensor.tapes.isdisjoint(tapes):
            continue
        found[tensor] = tensor._number
        if tensor not in stops:
            if tensor.inputs is None:
                raise errors.graph_was_freed()
            for source, _ in tensor.inputs:
                waiting.append(source)
    return sorted(found, key=found.__getitem__)


def walk_back(
    results: Sequence[Tensor],
    douts: Sequence[Any],
    tape: object,
    stops: Container[Tensor] = (),
    keep_graph: bool = False,
) -> Iterator[tuple[Tensor, Any]]:
    """Each tensor on the tape with its gradient, from the results back to where the tape starts."""
    waiting, sums = in_order(results, [tape], stops), GradientSums()
    for result, dout in zip(results, douts):
        sums.add(result, dout)
    outer_tapes = set() if keep_graph else open_tapes - {tape}
    while waiting:
        tensor = waiting.pop()  # all that used it have been visited, so its gradient is whole
        grad = sums.take(tensor, tensor._data.dtype)
        if isinstance(grad, Tensor) and grad.tapes.isdisjoint(outer_tapes):
            grad = grad._data
        yield tensor, grad
        inputs = tensor.inputs
        if not inputs or tensor in stops:
            continue
        is_on_an_outer_tape = not tensor.tapes.isdisjoint(outer_tapes)
        if is_on_an_outer_tape or isinstance(grad, Tensor):
            inputs = _inputs_on_tensors(tensor, grad, tape)
        for source, back in inputs:
            if tape in source.tapes:
                share = back(grad)  # the chain rule
                if type(share) is not AtPlaces and share.shape != source._data.shape:
                    share = unbroadcast(share, source._data.shape)
                sums.add(source, share)  # where a value branches, its gradients add
        if not (keep_graph or is_on_an_outer_tape):
            tensor.inputs = tensor._step = None


def gradients(result: Any, dout: Any, sources: Sequence[Tensor], tape: object) -> list[Any]:
    """Closes the tape, and gives each source's gradient: 0 if the result does not depend on it."""
    open_tapes.discard(tape)
    wanted, dout = set(sources), dout if isinstance(dout, Tensor) else np.asarray(dout)
    walk = walk_back(tensors_in([result]), [dout], tape, wanted)
    found = {tensor: grad for tensor, grad in walk if tensor in wanted}
    grads, given = [], set()
    for source in sources:  # each gets an array of its own, which its owner may change
        grad = found[source] if source in found else np.zeros_like(source)
        is_own = type(grad) is np.ndarray and grad.ndim and grad.base is None
        grads.append(grad if is_own and id(grad) not in given else plain(grad))
        given.add(id(grad))
    return grads


def _inputs_on_tensors(tensor: Tensor, dout: Any, tape: object) -> list[tuple[Tensor, Back]]:
    """The back functions in `inputs` hold plain values, so a tape would take those for constants.
    Running the rule again, on the tensors, gives back functions that a tape can record.

    A rule whose code is for plain arrays only, such as a fast kernel, has a `formula` for this.
    """
    rule, arguments, values, options = tensor._step
    arguments = list(map(_tensor_or_value, arguments, values))
    if not hasattr(rule, "formula"):
        out, *backs = rule(*arguments, **options)
        if out is not None:  # a rule need not find it again if its back functions do not use it
            errors.require_same_result(rule.__name__, values_of(out), tensor._data)
        return _paired(arguments, backs, [tape])

    wanted = [a for a in arguments if isinstance(a, Tensor) and tape in a.tapes]
    open_tapes.add(inner := object())
    starts = {id(argument): watched(argument, inner) for argument in wanted}
    out = rule.formula(*[starts.get(id(a), a) for a in arguments], **options)
    shares = gradients(out, dout, list(starts.values()), inner)
    return list(zip({id(a): a for a in wanted}.values(), map(_giving, shares)))


def _giving(share: Any) -> Back:
    return lambda _: share


# -------------------------------------- Tensors and values --------------------------------------


def is_recorded(value: Any) -> bool:
    """Whether it is a tensor through which a gradient may still flow."""
    return isinstance(value, Tensor) and not value.tapes.isdisjoint(open_tapes)


def values_of(value: Any) -> Any:
    """With arrays in place of tensors. They are not copied, so do not change them."""
    if type(value) in (list, tuple):
        return type(value)(map(values_of, value))
    return value._data if isinstance(value, Tensor) else value


def plain(value: Any) -> Any:
    """A copy for a caller to keep, as an array or a number. A recorded tensor stays as it is."""
    if is_recorded(value) or not isinstance(value, (Tensor, np.ndarray)):
        return value
    array = np.array(values_of(value))
    return array if array.ndim else array[()]


def tensors_in(values: Sequence[Any]) -> list[Tensor]:
    found = []
    for value in values:
        if isinstance(value, Tensor):
            found.append(value)
        elif type(value) in (list, tuple):
            found += tensors_in(value)
    return found


def _paired(
    arguments: Sequence[Any], backs: Sequence[Any], tapes: Collection[object]
) -> list[tuple[Tensor, Back]]:
    """Each argument that is on one of these tapes, with its back function."""
    pairs = []
    for argument, back in zip(arguments, backs):
        if type(back) is list:  # for a list of tensors, as np.stack takes
            pairs += _paired(argument, back, tapes)
        elif isinstance(argument, Tensor) and back and not argument.tapes.isdisjoint(tapes):
            pairs.append((argument, back))
    return pairs


def _kept(argument: Any) -> Any:
    """An argument's values, in a form that the graph can keep."""
    if isinstance(argument, Tensor):
        kept = argument._for_the_graph
        return _kept(argument._data) if kept is None else kept
    if type(argument) in (list, tuple):
        return type(argument)(map(_kept, argument))
    return argument.copy(order="K") if isinstance(argument, np.ndarray) else argument


def _tensor_or_value(argument: Any, value: Any) -> Any:
    if type(argument) in (list, tuple):
        return type(argument)(map(_tensor_or_value, argument, value))
    return argument if isinstance(argument, Tensor) and argument.tapes else value


def _as_array(value: Any, arguments: Sequence[Any]) -> Array:
    """Numbers and integers take the tensors' type, so that x / np.sqrt(2) keeps float32."""
    array = np.asarray(value)
    if np.isscalar(value) or array.dtype.kind in "iu":
        return array.astype(np.result_type(*[a.dtype for a in tensors_in(arguments)]))
    return array


def _untyped(value: Any) -> Any:
    """Unlike np.sqrt(2), a Python float takes the type of the array that it meets."""
    return float(value) if isinstance(value, np.floating) else value
