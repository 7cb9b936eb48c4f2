"""NumPy's .npz and .npy. Arrays are told apart by their names or, failing that, by their shapes."""

from __future__ import annotations

import math
import re
import zipfile
from collections import defaultdict
from collections.abc import Mapping
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from dataset._arrays import Array
from dataset.formats._content import (
    Damaged,
    Data,
    NeedsArgument,
    NotData,
    OverLimit,
    Piece,
    Reading,
)
from dataset.formats._finding.names import part_in, without_part
from dataset.formats._readers.values import as_images, as_labels, is_one_hot
from dataset.formats._streams import cause_of, unpacked

_IMAGE_NAME = re.compile(r"x|img|imgs|images?|data|pixels|features")
_LABEL_NAME = re.compile(r"y|t|labels?|targets?|class(es)?")


def read(path: Path, reading: Reading) -> list[Piece]:
    with unpacked(path) as stream:
        if not stream.peek(2).startswith(b"PK"):
            return [_lone_piece(_read_npy(stream, reading))]
        with zipfile.ZipFile(stream) as archive:
            arrays = {n[:-4]: _read_member(archive, n, reading) for n in archive.namelist()}
    if len(arrays) == 1:
        ((name, array),) = arrays.items()
        return [_lone_piece(array)._replace(part=part_in(name))]
    return named_pieces(arrays, reading)


def _read_member(archive: zipfile.ZipFile, name: str, reading: Reading) -> Array:
    try:
        with archive.open(name) as member:
            return _read_npy(member, reading)
    except (NotData, OverLimit):
        raise
    except Exception as error:  # zlib, zipfile and NumPy each have their own
        raise ValueError(f"its member {name}: {cause_of(error)}") from None


def _read_npy(stream: Any, reading: Reading) -> Array:
    """np.load would take the memory that a header claims, however much that is."""
    if not stream.peek(1):
        raise EOFError
    npy = np.lib.format
    is_version_1 = npy.read_magic(stream) == (1, 0)
    if not is_version_1 and stream.peek(4)[2:4] != b"\0\0":
        raise Damaged("its header is damaged. Get a new copy")  # or it has over 64 KB
    read_header = npy.read_array_header_1_0 if is_version_1 else npy.read_array_header_2_0
    shape, is_fortran, dtype = read_header(stream)
    if dtype.hasobject:
        raise NotData("it holds Python objects, so it was not opened. Save plain arrays")
    reading.reserve_memory(math.prod(max(side, 1) for side in shape) * max(dtype.itemsize, 1))
    content = stream.read(math.prod(shape) * dtype.itemsize)
    if len(content) < math.prod(shape) * dtype.itemsize:
        raise EOFError
    if stream.read(1):  # which also reaches the checksum of a zip or a gzip
        raise Damaged("it is longer than its header says. Get a new copy")
    return np.frombuffer(content, dtype).reshape(shape, order="F" if is_fortran else "C")


def _lone_piece(array: Array) -> Piece:
    """Nothing says that one array is meant as data, so one that does not fit is something else."""
    try:
        if array.shape[1:] in ((), (1,)) or is_one_hot(array):
            return Piece(None, as_labels(array))
        return Piece(as_images(array), None)
    except ValueError as error:
        raise NotData(str(error)) from None


def named_pieces(arrays: Mapping[Any, Array], reading: Reading) -> list[Piece]:
    by_part: dict[str | None, dict[str, Array]] = defaultdict(dict)
    for key, array in arrays.items():
        by_part[part_in(str(key))][str(key)] = array
    pairs = {part: pair for part in by_part if (pair := _find_pair(by_part[part], reading))}
    if not pairs:
        raise NotData(f"it holds {list(arrays)[:8]}, and no images with their labels")
    if len(pairs) > 1 and "train" in pairs:
        pairs.pop(None, None)

    used = set(chain(*pairs.values()))
    others = [key for key, a in arrays.items() if key not in used and _could_be_images(a)]
    note = f"its arrays {others} are not used. Save them in a file of their own" if others else ""
    pieces: list[Piece] = []
    for part, (x, t) in pairs.items():
        labels = None if t is None else as_labels(by_part[part][t])
        pieces.append(Piece(as_images(by_part[part][x]), labels, part, "" if pieces else note))
    return pieces


def _find_pair(arrays: dict[str, Array], reading: Reading) -> tuple[str, str | None] | None:
    """The keys of one part's images and labels."""
    named = [
        key for key in arrays if _IMAGE_NAME.fullmatch(without_part(key)) and arrays[key].ndim > 1
    ]
    pairs = []
    for x in named or [key for key, array in arrays.items() if _could_be_images(array)]:
        others = [key for key in arrays if key != x and arrays[key].ndim]
        asked = [key for key in others if str(reading.label) in (key, without_part(key))]
        by_name = [key for key in others if _LABEL_NAME.fullmatch(without_part(key))]
        by_shape = [key for key in others if _could_label(arrays[key], arrays[x])]
        labels = asked or by_name or by_shape
        if len(labels) > 1:
            raise NeedsArgument(
                f"any of {labels} could be the labels. Name one with label= (--label)"
            )
        if labels or named:
            pairs.append((x, labels[0] if labels else None))
    if len(pairs) > 1:
        raise NeedsArgument(
            f"any of {[x for x, _ in pairs]} could be the images. Save them as x_train, y_train, "
            "x_test and y_test"
        )
    return pairs[0] if pairs else None


def _could_be_images(array: Array) -> bool:
    is_flat = array.ndim == 2 and math.isqrt(array.shape[1]) ** 2 == array.shape[1] > 1
    return (is_flat and not is_one_hot(array)) or array.ndim in (3, 4)


def _could_label(array: Array, images: Array) -> bool:
    """Weights and biases can have the shapes of images and labels, but not their values."""
    if len(array) != len(images) or images.dtype.kind not in "biuf":
        return False
    try:
        as_labels(array)
        as_images(images[:100])
    except ValueError:
        return False
    return True


def write(folder: Path, data: Data, name: str) -> None:
    (x_train, y_train), (x_test, y_test) = data
    np.savez_compressed(
        folder / f"{name}.npz", x_train=x_train, y_train=y_train, x_test=x_test, y_test=y_test
    )
