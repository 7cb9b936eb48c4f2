"""Replaces values wherever they can be reached, so that a weight is the same by every name.

The search goes through lists, dicts, tuples and attributes. From a function it goes on to the outer
variables that the function names, and from an object to the methods of its class.
"""

from __future__ import annotations

import collections
import functools
import operator
import os
from collections.abc import Callable, Collection, Iterable
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from common._arrays.types import Array
from common._layers.structure import ATOMS, LONG, Bookkeeping, attributes, is_data, is_layer

# The variables of Python, of installed libraries and of `common` hold no weights, and are many.
_FILES = (os.__file__, os.path.dirname(np.__file__), os.path.dirname(__file__))
_LIBRARIES = tuple(os.path.dirname(path) + os.sep for path in _FILES)


class Replacement:
    """Puts `replace(value)` in the place of each value of these `kinds`, and can undo that.

    Attributes:
        reached: By its id, every object that the search came to.
    """

    def __init__(
        self, replace: Callable[[Any], Any], kinds: Collection[type], through_code: bool = True
    ) -> None:
        self._replace, self._kinds, self._through_code = replace, kinds, through_code
        self._passed_over = ATOMS.difference(kinds)
        self._waiting: list[Any] = []
        self._places: list[tuple[Any, Any]] = []  # what `_scan` was given
        self._changes: list[tuple[Any, Any, Any, Any]] = []  # holder, key, old value, new value
        self.reached: dict[int, Any] = {}

    def apply_to(self, roots: list[Any]) -> None:
        self._scan(roots)
        while self._waiting:
            self._look_into(*self._waiting.pop())

    def go_on(self, replace: Callable[[Any], Any], kinds: Collection[type]) -> None:
        """Replace again, for good, in the same places and in any that have come since."""
        self._replace, self._kinds, self._passed_over = replace, kinds, ATOMS.difference(kinds)
        for holder, keys in list(self._places):
            self._scan(holder, keys)
        self.apply_to([])
        self._changes = []

    def undo(self) -> None:
        """It leaves what a program has changed since. If Ctrl-C stops it, call it again."""
        for holder, key, old, new in reversed(self._changes):
            try:
                if holder[key] is new:
                    holder[key] = old
            except (LookupError, AttributeError, ValueError):  # the place is gone
                pass
        self._changes = []

    def _scan(self, holder: Any, keys: Iterable[str] | None = None) -> None:
        """All the items of a list or a dict, or those with these keys."""
        self._places.append((holder, keys))
        if keys is not None:
            items: Any = [(key, holder[key]) for key in keys if key in holder]
        elif len(holder) > LONG and is_data(holder, self._is_wanted):
            return
        else:
            items = list(dict.items(holder) if isinstance(holder, dict) else enumerate(holder))
        passed_over, reached = self._passed_over, self.reached
        for key, old in items:
            if type(old) in passed_over or id(old) in reached:
                continue
            if (new := self._replaced(old)) is not old:
                self._changes.append((holder, key, old, new))
                holder[key] = new

    def _replaced(self, value: Any) -> Any:
        kind: Any = type(value)
        if kind in self._kinds and (new := self._replace(value)) is not value:
            return new
        if kind in ATOMS or id(value) in self.reached or not (look_into := _way_into(kind)):
            return value
        if kind is functools.partial:  # which cannot be changed, so its holder gets a new one
            parts = (value.func, *value.args)
            if (new_parts := self._replaced(parts)) is not parts:
                value = functools.partial(*new_parts, **value.keywords)
            self._replaced(value.keywords)
        elif look_into == "tuple" and not is_data(value, self._is_wanted):  # and so does a tuple's
            items = list(map(self._replaced, value))
            if any(map(operator.is_not, items, value)):
                value = getattr(kind, "_make", tuple)(items)
        elif look_into != "tuple":
            self.reached[id(value)] = value
            self._waiting.append((look_into, value))
        return value

    def _is_wanted(self, value: Any) -> bool:
        return self._replace(value) is not value if type(value) in self._kinds else is_layer(value)

    def _look_into(self, way: str, holder: Any) -> None:
        if way == "object":
            self._scan(vars(holder), None if len(vars(holder)) <= LONG else list(vars(holder)))
        elif way == "slots":
            self._scan(_Attributes(holder), holder.__slots__)
        elif way == "items":
            self._scan(holder)
        if way != "items" and self._through_code:
            self._look_into_code(holder)

    def _look_into_code(self, holder: Any) -> None:
        if isinstance(holder, FunctionType):
            for cell in holder.__closure__ or ():
                self._scan(_Attributes(cell), ["cell_contents"])
            if not holder.__code__.co_filename.startswith(_LIBRARIES):
                self._scan(_Attributes(holder), ["__defaults__", "__kwdefaults__"])
                self._scan_variables(holder.__globals__, _names_in(holder.__code__))
        elif isinstance(holder, MethodType):
            self._replaced((holder.__self__, holder.__func__))
        elif isinstance(holder, type):
            for kind, names in _own_members(holder):
                for member in map(vars(kind).get, names):
                    self._replaced(getattr(member, "fget", None))  # a property's function
                self._scan(_Attributes(kind), names)
        elif _own_members(holder.__class__):
            self._replaced(holder.__class__)

    def _scan_variables(self, variables: dict[str, Any], names: frozenset[str]) -> None:
        self._scan(variables, names)
        for name in names:  # as in helpers.W
            if isinstance(value := variables.get(name), ModuleType) and not _is_library(value):
                self._scan_variables(vars(value), names - {name})


@functools.lru_cache(1024)
def _way_into(kind: Any) -> str | None:
    """How to look into a value of this class, if at all."""
    if issubclass(kind, (Bookkeeping, ModuleType)) or hasattr(kind, "tapes"):  # or a tensor
        return None
    if issubclass(kind, (type, FunctionType, MethodType)):
        return "code"
    if issubclass(kind, (list, dict, collections.deque, tuple)):
        return "tuple" if issubclass(kind, tuple) else "items"
    return "object" if kind.__dictoffset__ else "slots" if hasattr(kind, "__slots__") else None


class _Attributes:
    """Lets an object's attributes be read and written as a dict's items are."""

    def __init__(self, owner: Any) -> None:
        self.owner = owner

    def __contains__(self, name: str) -> bool:
        try:
            return hasattr(self.owner, name)
        except ValueError:  # an outer variable that has no value yet
            return False

    def __getitem__(self, name: str) -> Any:
        return getattr(self.owner, name)

    def __setitem__(self, name: str, value: Any) -> None:
        set_it: Any = setattr if isinstance(self.owner, type) else object.__setattr__
        set_it(self.owner, name, value)  # also in a frozen dataclass


def _is_library(module: ModuleType) -> bool:
    return str(vars(module).get("__file__")).startswith(_LIBRARIES)


@functools.lru_cache(1024)
def _names_in(code: CodeType) -> frozenset[str]:
    """With those of the lambdas and comprehensions inside it."""
    inner = [_names_in(value) for value in code.co_consts if isinstance(value, CodeType)]
    return frozenset(code.co_names).union(*inner)


@functools.lru_cache(1024)
def _own_members(kind: Any) -> list[tuple[type, list[str]]]:
    """The methods and variables of a class and its parents, but for those with a library's code."""
    found = []
    for one in kind.__mro__:
        members = {n: getattr(m, "fget", getattr(m, "__func__", m)) for n, m in vars(one).items()}
        functions = {n: m for n, m in members.items() if isinstance(m, FunctionType)}
        own = [n for n, f in functions.items() if not f.__code__.co_filename.startswith(_LIBRARIES)]
        has_methods = any(f.__qualname__.startswith(one.__qualname__) for f in functions.values())
        variables = [n for n, m in members.items() if not (n[:2] == "__" or hasattr(m, "__get__"))]
        if own or (variables and not has_methods):
            found.append((one, own + variables))
    return found


def replace_arrays(layers: list[Any], new_arrays: dict[int, Array]) -> None:
    """Wherever the layers hold an array with one of these ids, under any name, put the new one."""
    own_values = [attributes(layer) for layer in layers]
    replacement = Replacement(lambda old: new_arrays.get(id(old), old), [np.ndarray], False)
    replacement.apply_to(own_values)


def point_functions_at_copies(values: dict[str, Any], copies: dict[int, Any]) -> None:
    """deepcopy shares functions. So a copied layer's `lambda x: x @ self.W` would go on reading
    the original's W. `copies` has the copy of each object, by the original's id."""

    def copied(function: FunctionType) -> FunctionType:
        cells, defaults = function.__closure__ or (), function.__defaults__ or ()
        outer = [*(cell.cell_contents for cell in cells), *defaults]
        if not any(id(value) in copies for value in outer):
            return function
        outer = [copies.get(id(value), value) for value in outer]
        cells, defaults = tuple(map(CellType, outer[: len(cells)])), tuple(outer[len(cells) :])
        new = FunctionType(function.__code__, function.__globals__, None, defaults, cells)
        new.__kwdefaults__ = function.__kwdefaults__
        return new

    Replacement(copied, [FunctionType], through_code=False).apply_to([values])
