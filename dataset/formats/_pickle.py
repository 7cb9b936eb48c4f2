"""Pickles: the book's dict, Nielsen's three pairs, and two pairs. None is ever run."""

from __future__ import annotations

import io
from pathlib import Path
from typing import Any

import numpy as np

from dataset._loader import loader
from dataset.formats._content import NotData, Piece, as_images, as_labels, require_within_limit
from dataset.formats._npz import named_pieces
from dataset.formats._sniff import unpacked


def read(path: Path) -> list[Piece]:
    cache = loader._read_cache(path)
    if cache.state == "sealed":
        return named_pieces(cache.arrays)
    if cache.state == "damaged":
        raise ValueError("it is a damaged cache. Get a new copy")
    with unpacked(path) as stream:
        pickled = stream.read(loader.MAX_BYTES + 1)
    require_within_limit(len(pickled))
    try:
        content = _with_arrays(loader._Unpickler(io.BytesIO(pickled), encoding="latin1").load())
    except PermissionError as error:
        raise NotData(f"{error}, so it was not opened. Save plain arrays with np.savez") from None
    except Exception as error:  # damage can make pickle raise nearly anything
        raise ValueError(f"it is not a whole pickle of arrays ({error}). Get a new copy") from None

    if isinstance(content, dict):
        return named_pieces({k: v for k, v in content.items() if isinstance(v, np.ndarray)})
    if not (isinstance(content, list) and len(content) in (2, 3) and all(map(_is_pair, content))):
        raise NotData("it holds neither the book's dict, nor two or three pairs of (x, y) arrays")
    *training, test = [(as_images(x), as_labels(t)) for x, t in content]  # a validation set joins
    x, t = map(np.concatenate, zip(*training))
    return [Piece(x, t, "train"), Piece(*test, "test")]


def _with_arrays(value: Any, depth: int = 0) -> Any:
    if isinstance(value, loader._Recipe):
        return value.array()
    if isinstance(value, dict) and depth == 0:
        return {key: _with_arrays(item, 2) for key, item in value.items()}
    if isinstance(value, (tuple, list)) and depth < 2:
        return [_with_arrays(item, depth + 1) for item in value]
    return value


def _is_pair(value: Any) -> bool:
    return isinstance(value, list) and [type(item) for item in value] == [np.ndarray] * 2
