"""Reads a pickle of arrays without running it.

mnist.py has the same code, since it and this package must each work alone.
"""

from __future__ import annotations

import io
import pickle
from typing import Any

import numpy as np

from common._arrays import Array


def unpickle(content: bytes) -> Any:
    """Plain values and arrays. Raises PermissionError for code, and EOFError if cut short."""
    try:
        return _ArrayUnpickler(io.BytesIO(content), encoding="latin1").load()
    except PermissionError:
        raise
    except Exception:
        if not content.endswith(pickle.STOP):
            raise EOFError("it is cut short") from None
        raise


class _ArrayUnpickler(pickle._Unpickler):  # the one in C takes whatever memory a file asks for
    def find_class(self, module: str, name: str) -> Any:
        stand_ins = {
            "numpy.dtype": _PickledType,
            "numpy.ndarray": lambda shape, dtype, data: _from_buffer(data, dtype, shape, "C"),
            "numpy._frombuffer": lambda *arguments: _from_buffer(*arguments),
            "numpy._reconstruct": lambda *_: _PickledArray(0),
            "_codecs.encode": lambda text, _: text.encode("latin1"),  # bytes, before protocol 3
            "__builtin__.bytes": lambda: b"",
            "collections.OrderedDict": dict,
            "builtins.dict": dict,  # how network.params pickles
            "__builtin__.dict": dict,
        }
        key = f"{module.partition('.')[0]}.{name}"
        if key not in stand_ins:
            raise PermissionError(f"it would run {module}.{name}")
        return stand_ins[key]

    def load_bytearray(self: Any) -> None:  # pickle's own allocates before it has seen the bytes
        self.append(bytearray(self.read(int.from_bytes(self.read(8), "little"))))

    dispatch = pickle._Unpickler.dispatch | {ord(pickle.BYTEARRAY8): load_bytearray}


class _PickledType:
    """Stands in for np.dtype, whose own state could make an array of raw pointers."""

    def __init__(self, code: str, *_: object) -> None:
        self.code = code

    def __setstate__(self, state: Any) -> None:
        self.code = state[1] + self.code  # the byte order


class _PickledArray(np.ndarray[Any, Any]):
    def __setstate__(self, state: Any) -> None:
        version, shape, dtype, is_fortran, data = state
        super().__setstate__((version, shape, _plain_type(dtype), is_fortran, data))


def _plain_type(pickled: _PickledType | str) -> np.dtype[Any]:
    dtype = np.dtype(pickled.code if isinstance(pickled, _PickledType) else str(pickled))
    if dtype.kind not in "biufcSU":
        raise ValueError(f"it holds an array of {dtype}, not of numbers")
    return dtype


def _from_buffer(data: Any, dtype: Any, shape: Any, order: Any, axes: Any = None) -> Array:
    values = np.frombuffer(bytearray(data) if isinstance(data, bytes) else data, _plain_type(dtype))
    if axes is not None:  # a transposed array, stored as it lay in memory
        return values.reshape(shape).transpose(axes)
    return values.reshape(shape, order=order)
