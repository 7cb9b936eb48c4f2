"""Values as JSON can hold them. Unlike a pickle, reading them back runs nobody's code."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np


def _refuse(value: Any) -> Any:
    raise ValueError(
        f"A {type(value).__name__} cannot pass between you and the students. A task's inputs and "
        "results must be numbers, strings, arrays of numbers, or lists, tuples and dicts of those."
    )


def encoded(value: Any, otherwise: Callable[[Any], Any] = _refuse) -> Any:
    """`otherwise` gives a plain value in place of one that is not."""
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        return {"array": [np.asarray(value).ravel().tolist(), value.dtype.str, list(value.shape)]}
    if isinstance(value, np.longdouble):
        return float(value)
    if isinstance(value, np.generic):
        return encoded(value.item(), otherwise)
    if value is None or isinstance(value, (int, float, str)):
        return value
    if isinstance(value, bytes):
        return {"bytes": list(value)}
    if isinstance(value, Mapping):
        return {"dict": [encoded(pair, otherwise) for pair in value.items()]}
    if isinstance(value, (list, tuple)):
        kind = "list" if isinstance(value, list) else "tuple"
        return {kind: [encoded(item, otherwise) for item in value]}
    return encoded(otherwise(value))


def decoded(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    ((kind, content),) = value.items()
    if kind == "array":
        values, dtype, shape = content
        if np.dtype(dtype).kind not in "biuf":
            raise ValueError(f"Expected an array of numbers, but got one of {dtype}.")
        return np.array(values, dtype).reshape(shape)
    container = {"bytes": bytes, "dict": dict, "list": list, "tuple": tuple}[kind]
    return container(decoded(item) for item in content)
