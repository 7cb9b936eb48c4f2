"""IDX, MNIST's own format."""

from __future__ import annotations

import gzip
import math
import os
import re
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from dataset._arrays import Array
from dataset._console import counted
from dataset._loader import loader
from dataset._saving import save
from dataset.formats._content import Data, Piece, Reading
from dataset.formats._readers.values import as_images, as_labels
from dataset.formats._streams import cause_of, unpacked


def read(path: Path, reading: Reading) -> list[Piece]:
    with unpacked(path) as stream:
        _, dtype, shape = loader.parse_idx_header(stream)
    reading.reserve_memory(math.prod(max(side, 1) for side in shape) * dtype.itemsize)
    with unpacked(path) as stream:
        array = loader.parse_idx(stream)
    if array.ndim == 2 and array.shape[1] == 8:  # QMNIST: the class, then facts about the writer
        array = array[:, 0]
    return [Piece(None, as_labels(array)) if array.ndim == 1 else Piece(as_images(array), None)]


def write(folder: Path, data: Data, name: str, suffix: str = ".gz") -> None:
    files = dict(zip(loader.FILE_NAMES.values(), (*data[0], *data[1])))
    for file, array in counted(files.items(), "Writing", "files"):
        write_idx((folder / file).with_suffix(suffix), array)


def write_for_torchvision(folder: Path, data: Data, name: str) -> None:
    class_name = re.sub(r"\W", "", loader.DATASETS[name].title)  # such as FashionMNIST
    write(folder / class_name / "raw", data, name, "")


def write_idx(path: str | os.PathLike[str], array: Array, *, overwrite: bool = False) -> None:
    """Write an array as IDX, gzipped if the name ends in .gz.

    IDX has no int64, so such values are stored as uint8 or int32, whichever is first to hold them.
    """
    path, array = Path(path), _in_an_idx_type(np.asarray(array))
    if not overwrite and os.path.lexists(path):
        raise FileExistsError(f"{path} exists. Choose another name, or pass overwrite=True.")
    content = loader.idx_bytes(array)
    if path.suffix == ".gz":
        content = gzip.compress(content, compresslevel=6, mtime=0)
    save(path, content)


def _in_an_idx_type(array: Array) -> Array:
    if array.dtype.newbyteorder(">") in map(np.dtype, loader.IDX_TYPES.values()):
        return array
    for dtype in (np.uint8, np.int32):
        if array.dtype.kind in "biu" and np.array_equal(array.astype(dtype), array):
            return array.astype(dtype)
    raise ValueError(
        f"IDX cannot hold these {array.dtype} values. Convert them to uint8, int8, int16, int32, "
        "float32 or float64."
    )


def map_idx(path: str | os.PathLike[str]) -> np.memmap[Any, Any]:
    """A read-only view of an unpacked IDX file of any size, read from disk as it is used."""
    try:
        with open(path, "rb") as file:
            stream, dtype, shape = loader.parse_idx_header(file)
            if stream is not file:
                raise ValueError("it is gzipped, and only an unpacked file can be mapped")
            offset = file.tell()
        if os.path.getsize(path) != offset + math.prod(shape) * dtype.itemsize:
            raise ValueError(f"its length does not fit its header's shape, {shape}")
        return np.memmap(path, dtype, "r", offset, shape)
    except (OSError, EOFError, ValueError, zlib.error) as error:
        raise loader.MnistError(
            f"{path}: {cause_of(error)}. Give a whole, unpacked IDX file."
        ) from None
