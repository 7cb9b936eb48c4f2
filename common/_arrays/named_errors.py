"""An error's name stays when its words change. The workbook finds its translation by it."""

from __future__ import annotations

from typing import TypeVar

_Error = TypeVar("_Error", bound=Exception)


def named(kind: type[_Error], name: str, message: str) -> _Error:
    """One of Python's own errors, with the name in its attribute `fault`."""
    error = kind(message)
    vars(error)["fault"] = name
    return error
