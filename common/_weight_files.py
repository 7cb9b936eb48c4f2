"""Named arrays to and from a file: .npz, or the book's pickled dict."""

from __future__ import annotations

import os
import pickle
from pathlib import Path
from typing import Any

import numpy as np

from common._arrays import Array

_CONSTRUCTORS = ("ndarray", "dtype", "_reconstruct", "_frombuffer")


class _PortableArray:
    """Unpickles as an ndarray under NumPy 1 and 2 alike, which NumPy's own pickles do not."""

    def __init__(self, array: Array) -> None:
        self.array = array

    def __reduce__(self) -> tuple[Any, ...]:
        return np.ndarray, (self.array.shape, self.array.dtype.str, bytearray(self.array.tobytes()))


class _Call:
    """Stands in for one of NumPy's constructors, which are not safe to hand to a pickle."""

    state: Any = None

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _WeightsUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if module.partition(".")[0] == "numpy" and name in _CONSTRUCTORS:
            return _Call
        if (module, name) == ("collections", "OrderedDict"):
            return dict
        if (module, name) == ("_codecs", "encode"):  # bytes, in old protocols
            return lambda text, _: text.encode("latin1")
        raise pickle.UnpicklingError(f"it would run {module}.{name}, which was not allowed")


def _rebuild(call: _Call) -> Array:
    if call.state:  # NumPy's pickles before protocol 5
        _, shape, dtype, is_fortran, data = call.state
    elif isinstance(call.arguments[0], tuple):  # _PortableArray's
        shape, dtype, data, is_fortran = *call.arguments, False
    else:
        data, dtype, shape, order = call.arguments
        is_fortran = order == "F"
    type_code = dtype if isinstance(dtype, str) else dtype.state[1] + dtype.arguments[0]
    values = np.frombuffer(data.encode("latin1") if isinstance(data, str) else data, type_code)
    return values.reshape(shape, order="F" if is_fortran else "C")


def write_arrays(path: Path, arrays: dict[str, Any]) -> None:
    """An interrupted write leaves the earlier file as it was."""
    path.parent.mkdir(parents=True, exist_ok=True)
    unfinished = path.with_name(f".{path.name}.{os.getpid()}.part")
    try:
        with open(unfinished, "wb") as file:
            if path.suffix.lower() == ".pkl":
                pickle.dump({key: _PortableArray(a) for key, a in arrays.items()}, file, protocol=5)
            else:
                np.savez(file, **arrays)
        os.replace(unfinished, path)
    finally:
        unfinished.unlink(missing_ok=True)


def read_arrays(path: Path) -> dict[str, Array]:
    """Tells the form by the content, and never runs code from the file."""
    with open(path, "rb") as file:
        try:
            if file.peek(2).startswith(b"PK"):
                return dict(np.load(file, allow_pickle=False))
            content = _WeightsUnpickler(file, encoding="latin1").load()
            return {key: _rebuild(value) for key, value in content.items()}
        except Exception as error:  # a damaged file can raise nearly anything
            raise ValueError(
                f"{path} is not a whole file of weights ({error}). Expected what save_params "
                "writes, or the book's pickled dict of arrays: save or copy it again."
            ) from None
