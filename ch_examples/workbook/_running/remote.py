"""Lets the judge call an answer that lives in another process. Only plain data passes between.

`stand_in_for` is the judge's side, and `Calls` the notebook's.
"""

from __future__ import annotations

import builtins
import contextlib
import inspect
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from ch_examples.workbook._judge.inspection import place_of
from ch_examples.workbook._judge.plain import decoded, encoded

Ask = Callable[..., Any]  # sends a request, and returns the reply
_SPECIAL = ("__call__", "__len__", "__getitem__")  # the only such methods that a stand-in has


def stand_in_for(ask: Ask) -> Any:
    """A function, or a class whose objects mirror the attributes of the real ones."""
    is_a_class, methods, constants = ask("describe")
    if not is_a_class:
        return lambda *arguments, **keywords: _call(ask, None, "", arguments, keywords)

    def method(name: str) -> Callable[..., Any]:
        return lambda self, *arguments, **keywords: _call(ask, self, name, arguments, keywords)

    members = {name: value for name, value in decoded(constants).items() if name[0] != "_"}
    members |= {name: method(name) for name in methods if name[0] != "_" or name in _SPECIAL}
    return type("Answer", (_Mirror,), {**members, "__init__": method("__init__")})


class _Mirror:
    __slots__ = ("__dict__", "number_of_the_real_one")


def _call(ask: Ask, mirror: Any, method: str, arguments: Any, keywords: dict[str, Any]) -> Any:
    number = getattr(mirror, "number_of_the_real_one", None)
    state = {} if mirror is None else vars(mirror)
    outcome, *reply = ask("call", number, method, encoded([arguments, keywords, state]))
    if outcome == "raised":
        raise _error_like(*map(str, reply))
    result, number, arguments_after, state_after = decoded(reply[0])
    for ours, theirs in zip([*arguments, *keywords.values()], arguments_after):
        _updated(ours, theirs)  # so the judge sees an input that was changed
    if mirror is not None:
        mirror.number_of_the_real_one = number
        state.update({name: _updated(state.get(name), new) for name, new in state_after.items()})
    return result


def _updated(old: Any, new: Any) -> Any:
    """The new value, in the old one's place if it fits, since others may hold that."""
    if isinstance(old, np.ndarray) and isinstance(new, np.ndarray):
        if (old.shape, old.dtype) == (new.shape, new.dtype) and old.flags.writeable:
            old[...] = new
            return old
    elif isinstance(old, dict) and isinstance(new, dict):
        items = {key: _updated(old.get(key), value) for key, value in new.items()}
        old.clear()
        old.update(items)
        return old
    elif isinstance(old, list) and isinstance(new, list):
        old[:] = [*map(_updated, old, new), *new[len(old) :]]
        return old
    return new


def _error_like(name: str, built_in_base: str, text: str, function: str, line: str) -> Exception:
    base = getattr(builtins, built_in_base, None)
    if not (isinstance(base, type) and issubclass(base, Exception)) or "Group" in built_in_base:
        base = Exception
    kind = type(name, (base,), {"__str__": lambda _: text, "__init__": Exception.__init__})
    error: Exception = kind()
    vars(error)["remote_place"] = function, line
    return error


class Calls:
    """Makes the calls that a stand-in asks for."""

    def __init__(self, answer: Any) -> None:
        self.answer = answer
        self.objects: list[Any] = []

    def reply(self, request: str, *details: Any) -> list[Any]:
        if request == "describe":
            members = inspect.getmembers(self.answer) if inspect.isclass(self.answer) else []
            methods = [name for name, value in members if inspect.isroutine(value)]
            return [bool(members), methods, encoded(_plain_among(members))]
        try:
            return ["returned", encoded(self._call(*details), otherwise=_as_plain)]
        except BaseException as error:  # exit() too
            base = next(kind for kind in type(error).__mro__ if kind.__module__ == "builtins")
            return ["raised", type(error).__name__, base.__name__, str(error), *place_of(error)]

    def _call(self, number: int | None, method: str, values: Any) -> list[Any]:
        arguments, keywords, state = decoded(values)
        if number is None:
            result, real = self.answer(*arguments, **keywords), None
            if method == "__init__":
                result, real, number = None, result, len(self.objects)
                self.objects.append(real)
        else:
            real = self.objects[number]
            for name, ours in _state_of(real).items():  # a gradient check nudges the parameters
                if name in state and repr(encoded(ours)) != repr(encoded(state[name])):
                    setattr(real, name, _updated(ours, state[name]))
            result = getattr(real, method)(*arguments, **keywords)
        return [result, number, [*arguments, *keywords.values()], _state_of(real)]


def _state_of(real: Any) -> dict[str, Any]:
    members = []
    for name in dir(real):
        if name[0] != "_":
            with contextlib.suppress(Exception):  # a property that is not ready yet
                members.append((name, getattr(real, name)))
    return _plain_among(members)


def _plain_among(members: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    plain = {}
    for name, value in members:
        with contextlib.suppress(ValueError, RecursionError):
            encoded(value)
            plain[name] = value
    return plain


def _as_plain(value: Any) -> Any:
    """For a result such as a Fraction or a range. What is no number is shown as text."""
    if not np.iscomplexobj(value):
        with contextlib.suppress(TypeError, ValueError):
            return np.asarray(value, float)
    return f"<{type(value).__name__}>"
