"""Named arrays to and from a file: .npz, or the book's pickled dict."""

from __future__ import annotations

import os
import pickle
from pathlib import Path
from typing import Any

import numpy as np

from common._arrays import Array
from common._unpickle import unpickle


class _PortableArray:
    """Unpickles as an ndarray under NumPy 1 and 2 alike, which NumPy's own pickles do not."""

    def __init__(self, array: Array) -> None:
        self.array = array

    def __reduce__(self) -> tuple[Any, ...]:
        return np.ndarray, (self.array.shape, self.array.dtype.str, bytearray(self.array.tobytes()))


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
            return {key: value.view(np.ndarray) for key, value in unpickle(file.read()).items()}
        except Exception as error:  # a damaged file can raise nearly anything
            raise ValueError(
                f"{path} is not a whole file of weights ({error}). Expected what save_params "
                "writes, or the book's pickled dict of arrays: save or copy it again."
            ) from None
