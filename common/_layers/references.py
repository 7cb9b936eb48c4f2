"""Replaces values wherever they can be reached, so that a weight is the same by every name.

The search goes through lists, dicts, tuples and attributes. From a function it goes on to the outer
variables that the function names, and from an object to the methods of its class.
"""

from __future__ import annotations

import collections
import functools
import gc
import operator
import os
import sys
from collections.abc import Callable, Collection, MappingView
from types import (
    BuiltinMethodType,
    CellType,
    CodeType,
    FunctionType,
    MappingProxyType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
)
from typing import Any

import numpy as np

from common._arrays.types import Array
from common._layers.structure import ATOMS, LONG, Bookkeeping, attributes, is_data, is_layer

# The variables of Python, of installed libraries and of `common` hold no weights, and are many.
_FILES = (os.__file__, os.path.dirname(np.__file__), os.path.dirname(__file__))
_LIBRARIES = tuple(os.path.dirname(path) + os.sep for path in _FILES)

_Places = list[tuple[Any, Any]]  # each a list or a dict, and the keys to look at, or None for all


class Replacement:
    """Puts `replace(value)` in the place of each value of these `kinds`, and can undo that.

    Attributes:
        reached: By its id, every object that the search looked into.
    """

    def __init__(
        self, replace: Callable[[Any], Any], kinds: Collection[type], through_code: bool = True
    ) -> None:
        self._replace, self._kinds, self._through_code = replace, kinds, through_code
        self._places: _Places = []
        self._changes: list[tuple[Any, Any, Any, Any]] = []  # holder, key, old value, new value
        self._log_ends: dict[int, Any] = {}  # the last entry of each long list, by the list's id
        self.reached: dict[int, Any] = {}

    def apply_to(self, roots: list[Any]) -> None:
        self._places.append((roots, None))
        self._search()

    def go_on(self, replace: Callable[[Any], Any], kinds: Collection[type], in_logs: bool) -> None:
        """Replace again, for good, in the same places and in any that have come since. A log is a
        long list or dict that held nothing of interest."""
        self._replace, self._kinds = replace, kinds
        if not in_logs:
            self._places = [place for place in self._places if id(place[0]) not in self._log_ends]
        self._search()
        self._changes = []

    def undo(self) -> None:
        """It leaves what a program has changed since. If Ctrl-C stops it, call it again."""
        for holder, key, old, new in reversed(self._changes):
            try:
                if holder[key] is new:
                    holder[key] = old
            except LookupError:  # the place is gone
                pass
        self._changes = []

    def _search(self) -> None:
        passed_over, reached = ATOMS.difference(self._kinds), self.reached
        for holder, keys in self._places:  # which `_replaced` adds to
            if keys is not None:
                items: Any = zip(keys, map(holder.get, keys))
            elif len(holder) > LONG and self._is_a_log(holder):
                items = self._latest_entries(holder)
            else:
                items = list(dict.items(holder) if isinstance(holder, dict) else enumerate(holder))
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
        if kind in ATOMS:
            return value
        if places_in := _way_into(kind, self._through_code):
            if id(value) not in self.reached:
                self.reached[id(value)] = value
                self._places += places_in(value)
        elif isinstance(value, tuple) and not is_data(value, self._is_wanted):
            items = list(map(self._replaced, value))
            if any(map(operator.is_not, items, value)):  # it cannot change, so make a new one
                value = getattr(kind, "_make", tuple)(items)
        elif kind is functools.partial:
            parts = (value.func, *value.args)
            if (new_parts := self._replaced(parts)) is not parts:
                value = functools.partial(*new_parts, **value.keywords)
            self._replaced(value.keywords)
        return value

    def _is_a_log(self, holder: Any) -> bool:
        return id(holder) in self._log_ends or is_data(holder, self._is_wanted)

    def _latest_entries(self, log: Any) -> list[tuple[Any, Any]]:
        """Those that have come since the first look at it."""
        entries = []
        for key in reversed(log if isinstance(log, dict) else range(len(log))):
            if log[key] is self._log_ends.setdefault(id(log), log[key]):
                break
            entries.append((key, log[key]))
        return entries

    def _is_wanted(self, value: Any) -> bool:
        return self._replace(value) is not value if type(value) in self._kinds else is_layer(value)


# ------------------------------------ The places in a value ------------------------------------


@functools.lru_cache(1024)
def _way_into(kind: Any, through_code: bool) -> Callable[[Any], _Places] | None:
    """What gives the places in a value of this class, if it has any."""
    is_tensor = hasattr(kind, "tapes")
    if is_tensor or issubclass(kind, (Bookkeeping, ModuleType, tuple)) or kind is functools.partial:
        return None
    if issubclass(kind, (list, dict, collections.deque)):
        return lambda items: [(items, None)]
    for code_kind, places_in in _THROUGH_CODE.items():
        if issubclass(kind, code_kind):
            return places_in if through_code else None
    if not (kind.__dictoffset__ or hasattr(kind, "__slots__")):
        return None
    slotted = [one for one in kind.__mro__ if "__slots__" in vars(one)]
    members = [item for one in slotted for item in vars(one).items()]
    slots = [name for name, member in members if isinstance(member, MemberDescriptorType)]
    return functools.partial(_in_object, slots, through_code and bool(_own_classes(kind)))


def _in_object(slots: list[str], with_its_class: bool, value: Any) -> _Places:
    own = attributes(value)  # by their names, many attributes are not taken for a log
    places: _Places = [(own, list(own) if len(own) > LONG else None)]
    if slots:
        places.append((_Attributes(value), slots))
    return [*places, ([type(value)], None)] if with_its_class else places


def _in_class(kind: type) -> _Places:
    places: _Places = []
    for one in _own_classes(kind):
        names = [name for name, member in vars(one).items() if name[:2] != "__" or callable(member)]
        places.append((_Attributes(one), names))
    return places


def _in_function(function: FunctionType) -> _Places:
    is_librarys = _is_in_a_library(function)
    if is_librarys and hasattr(function, "__wrapped__"):  # by a decorator
        return [([function.__wrapped__], None)]
    places: _Places = []
    for cell in function.__closure__ or ():
        places.append((_Attributes(cell), ["cell_contents"]))
    if is_librarys:
        return places
    if function.__defaults__ or function.__kwdefaults__:
        places.append((_Attributes(function), ["__defaults__", "__kwdefaults__"]))
    variables, names = function.__globals__, _names_in(function.__code__)
    imported_here = _in_modules(sys.modules, names)
    return [*places, (variables, names), *_in_modules(variables, names), *imported_here]


def _in_modules(variables: dict[str, Any], names: frozenset[str]) -> _Places:
    """As in helpers.W."""
    places: _Places = []
    for name in variables.keys() & names:
        if isinstance(variables[name], ModuleType):
            inner = vars(variables[name])
            if not str(inner.get("__file__")).startswith(_LIBRARIES):
                places += [(inner, names), *_in_modules(inner, names - {name})]
    return places


def _in_wrapper(wrapper: Any) -> _Places:
    """Such as a method's function and object. They cannot be replaced, but what they hold can."""
    return [(gc.get_referents(wrapper), None)]


_THROUGH_CODE: dict[Any, Callable[[Any], _Places]] = {
    type: _in_class,
    FunctionType: _in_function,
    (MethodType, BuiltinMethodType, staticmethod, classmethod, property): _in_wrapper,
    (MappingView, MappingProxyType): _in_wrapper,
}


class _Attributes:
    """Lets an object's attributes be read and written as a dict's items are."""

    def __init__(self, owner: Any) -> None:
        self.owner = owner

    def get(self, name: str) -> Any:
        if isinstance(self.owner, type):
            return vars(self.owner).get(name)
        try:
            return getattr(self.owner, name, None)
        except ValueError:  # an outer variable that has no value yet
            return None

    __getitem__ = get

    def __setitem__(self, name: str, value: Any) -> None:
        set_it: Any = setattr if isinstance(self.owner, type) else object.__setattr__
        set_it(self.owner, name, value)  # also in a frozen dataclass


def _is_in_a_library(function: FunctionType) -> bool:
    return function.__code__.co_filename.startswith(_LIBRARIES)


@functools.lru_cache(1024)
def _own_classes(kind: type) -> list[type]:
    """The class and its parents, but for `object` and those whose methods a library wrote."""
    found = []
    for one in kind.__mro__[:-1]:
        functions = [member for member in vars(one).values() if isinstance(member, FunctionType)]
        has_methods = any(f.__qualname__.startswith(one.__qualname__) for f in functions)
        if not (has_methods and all(map(_is_in_a_library, functions))):
            found.append(one)
    return found


@functools.lru_cache(1024)
def _names_in(code: CodeType) -> frozenset[str]:
    """With those of the lambdas and comprehensions inside it, and texts, as in globals()["W"]."""
    texts = [value for value in code.co_consts if isinstance(value, str) and value.isidentifier()]
    inner = [_names_in(value) for value in code.co_consts if isinstance(value, CodeType)]
    return frozenset(code.co_names + code.co_freevars).union(texts, *inner)


# ----------------------------------------- Other uses -----------------------------------------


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
