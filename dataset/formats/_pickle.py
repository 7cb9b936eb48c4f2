"""Pickles: the book's dict, Nielsen's three pairs, and two pairs. None is ever run."""

from __future__ import annotations

import pickle
from pathlib import Path
from typing import Any

import numpy as np

from dataset._loader import loader
from dataset.formats._content import NotData, Piece, Reading, as_images, as_labels
from dataset.formats._npz import named_pieces
from dataset.formats._streams import unpacked


def read(path: Path, reading: Reading) -> list[Piece]:
    cache = loader.read_cache(path, largest_unsealed=0)
    if cache.seal:
        return named_pieces(cache.arrays, reading)
    if cache.is_debris:
        raise ValueError("it is a damaged cache. Get a new copy")
    with unpacked(path) as stream:
        pickled = bytearray()
        while block := stream.read(2**22):
            reading.reserve_memory(len(block), so_far_in_file=len(pickled))
            pickled += block
    try:
        content = _with_arrays(loader.unpickle(bytes(pickled)))
    except PermissionError as error:
        raise NotData(f"{error}, so it was not opened. Save plain arrays with np.savez") from None
    except Exception as error:  # damage can make pickle raise nearly anything
        cause = error if pickled.endswith(pickle.STOP) else "it is cut short"
        raise ValueError(f"it is not a whole pickle of arrays ({cause}). Get a new copy") from None

    if isinstance(content, dict):
        arrays = {k: np.asarray(v) for k, v in content.items() if isinstance(v, np.ndarray)}
        return named_pieces(arrays, reading)
    if not (_has_length(content, 2, 3) and all(map(_is_pair, content))):
        raise NotData("it holds neither the book's dict, nor two or three pairs of (x, y) arrays")
    *training, test = [
        (as_images(np.asarray(x)), as_labels(t)) for x, t in content
    ]  # a validation set joins
    x, t = map(np.concatenate, zip(*training))
    return [Piece(x, t, "train"), Piece(*test, "test")]


def _with_arrays(value: Any, depth: int = 2) -> Any:
    """With arrays in place of their stand-ins, as deep as those in a list of pairs."""
    if isinstance(value, dict) and depth:
        return {key: _with_arrays(item, depth - 1) for key, item in value.items()}
    if isinstance(value, (list, tuple)) and depth:
        return [_with_arrays(item, depth - 1) for item in value]
    is_array = type(value).__name__ in ("ndarray", "_reconstruct", "_frombuffer")
    return loader.as_array(value) if is_array else value


def _has_length(value: Any, *lengths: int) -> bool:
    return isinstance(value, (tuple, list)) and len(value) in lengths


def _is_pair(value: Any) -> bool:
    return _has_length(value, 2) and all(isinstance(item, np.ndarray) for item in value)
