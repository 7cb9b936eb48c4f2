"""NumPy's .npz and .npy: Keras's four named arrays, or one array to a file as KMNIST has."""

from __future__ import annotations

import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from dataset.formats._content import NotData, Piece, as_images, as_labels, require_within_limit
from dataset.formats._sniff import unpacked
from dataset.mnist import MAX_BYTES

_NAMES = [  # of a part's images and labels
    ("x_{}", "y_{}"),
    ("x_{}", "t_{}"),
    ("{}_img", "{}_label"),
    ("{}_images", "{}_labels"),
    ("{}ing_images", "{}ing_labels"),
]


def read(path: Path) -> list[Piece]:
    with unpacked(path) as stream:
        content = stream.read(MAX_BYTES + 1)
    require_within_limit(len(content))
    loaded = np.load(io.BytesIO(content), allow_pickle=False)
    if not isinstance(loaded, np.ndarray):
        require_within_limit(max(member.file_size for member in loaded.zip.infolist()))
        if len(loaded.files) > 1 or loaded.files[0].lower() in ("x_train", "x_test"):
            return named_pieces(loaded)
        loaded = loaded[loaded.files[0]]
    return [Piece(None, as_labels(loaded)) if loaded.ndim == 1 else Piece(as_images(loaded), None)]


def named_pieces(arrays: Mapping[Any, Any]) -> list[Piece]:
    """The parts among arrays that are known by their names."""
    keys, pieces = {str(key).lower(): key for key in arrays}, []
    for part in ("train", "test"):
        x, t = (
            next((arrays[keys[n.format(part)]] for n in names if n.format(part) in keys), None)
            for names in zip(*_NAMES)
        )
        if x is not None:
            pieces.append(Piece(as_images(x), None if t is None else as_labels(t), part))
    if not pieces:
        raise NotData(f"it holds {list(arrays)[:8]}, not x_train, y_train, x_test and y_test")
    return pieces
