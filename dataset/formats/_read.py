"""`read`: find the data sets in a source, choose one, and put its pieces together."""

from __future__ import annotations

import os
import re
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Optional

import numpy as np

from dataset._arrays import Array
from dataset._loader import loader
from dataset.formats import _arff, _csv, _idx, _npz, _parquet, _pickle, _picture_folders
from dataset.formats._content import Piece
from dataset.formats._scan import Scan, Skipped, Source, blaming
from dataset.mnist import MnistError

Part = tuple[Optional[Array], Optional[Array]]
_Slots = dict[tuple[str, str], Array]  # by ("train" or "test", "images" or "labels")

_READERS: dict[str, Callable[[Path], list[Piece]]] = {
    "idx": _idx.read,
    "npz": _npz.read,
    "pickle": _pickle.read,
    "csv": _csv.read,
    "arff": _arff.read,
    "parquet": _parquet.read,
}
_INSTEAD = {
    "torch": "It is in torch's format. For torchvision's processed/*.pt, use the raw/ folder.",
    "office": "It is an Office file: save the sheet as CSV.",
}


def read(path: str | os.PathLike[str], *, choose: str | None = None) -> tuple[Part, Part]:
    """`(x_train, t_train), (x_test, t_test)` from a file, a folder or an archive.

    Images are upright uint8 (N, H, W), labels are int64 from 0, and what the source lacks is None.
    Where there are several data sets, `choose` names one. Any failure is a MnistError.
    """
    root = Path(path).expanduser()
    with tempfile.TemporaryDirectory() as scratch:
        try:
            slots = _read_one(root, Scan(root, Path(scratch)), choose)
        except MnistError as error:  # name a member by its archive, not by the scratch folder
            message = re.sub(re.escape(scratch) + r"[/\\]\d{6}[/\\]", "", str(error))
            raise MnistError(message) from None
    train, test = ((slots.get((p, "images")), slots.get((p, "labels"))) for p in ("train", "test"))
    return train, test


def _read_one(root: Path, scan: Scan, choose: str | None) -> _Slots:
    names = sorted(scan.groups)
    if not names:
        advice = [text for form, text in _INSTEAD.items() if form in scan.other_forms]
        raise MnistError(
            f"{root} holds no data set. "
            + (advice or ["Expected IDX, .npz, a pickle, CSV, ARFF, parquet or pictures."])[0]
        )
    chosen = names
    if choose is not None:
        word = re.compile(rf"(?<![a-z0-9]){re.escape(choose)}(?![a-z0-9])", re.I)
        chosen = [choose] if choose in names else [name for name in names if word.search(name)]
        if not chosen:
            raise MnistError(f"{root} has no {choose!r}. {_how_to_choose(names)}")

    # Copies of one data set are no choice to make. The small ones are the quickest to compare.
    found, skipped = None, []
    for name in sorted(
        chosen, key=lambda name: sum(s.path.stat().st_size for s in scan.groups[name])
    ):
        try:
            slots = _assemble(scan.groups[name])
        except Skipped as error:
            skipped.append(error)
            chosen = [other for other in chosen if other != name]
            continue
        if found is not None and not _same(found, slots):
            raise MnistError(f"{root} holds several data sets. {_how_to_choose(chosen)}")
        found = slots
    if found is None:
        raise skipped[-1]
    return found


def _how_to_choose(names: list[str]) -> str:
    listing = "".join(f"\n  {name}" for name in names)
    return f'Pass choose="NAME" (or --choose NAME on the command line), with one of:{listing}'


def _same(a: _Slots, b: _Slots) -> bool:
    return a.keys() == b.keys() and all(np.array_equal(a[key], b[key]) for key in a)


def _assemble(sources: list[Source]) -> _Slots:
    slots: _Slots = {}
    for source, piece in _pieces(sources):
        for kind, array in (("images", piece.images), ("labels", piece.labels)):
            if array is None:
                continue
            array = _undo_emnist(source.path.name, kind, array)
            if part := piece.part or source.part:
                _fill(slots, (part, kind), array, source)
            elif len(array) == 70000:  # OpenML's copy
                slots["train", kind], slots["test", kind] = array[:60000], array[60000:]
            else:  # of four renamed IDX files, only the count tells which are the test set
                is_test = len(sources) > 2 and source.form == "idx" and len(array) == 10000
                _fill(slots, ("test" if is_test else "train", kind), array, source)
    _unswap_official_parts(slots)
    for part in ("train", "test"):
        x, t = slots.get((part, "images")), slots.get((part, "labels"))
        if x is not None and t is not None and len(x) != len(t):
            raise MnistError(
                f"{sources[0].path.parent} has {len(x)} {part} images but {len(t)} labels. "
                "Check that the files belong together."
            )
    return slots


def _fill(slots: _Slots, key: tuple[str, str], array: Array, source: Source) -> None:
    if key not in slots:
        slots[key] = array
    elif source.form == "parquet" and slots[key].shape[1:] == array.shape[1:]:
        slots[key] = np.concatenate([slots[key], array])  # the next shard
    elif not np.array_equal(slots[key], array):
        raise MnistError(
            f"{source.path} and another file both hold the {key[0]} {key[1]}, and differ. "
            "Move one away, or put train and test in the files' names."
        )


def _unswap_official_parts(slots: _Slots) -> None:
    """Official training and test files are known by content, even under each other's names."""
    for kind in ("images", "labels"):
        train, test = slots.get(("train", kind)), slots.get(("test", kind))
        if train is None or test is None or len(train) >= len(test):
            continue
        if loader.identify(test.astype(np.uint8)):
            slots["train", kind], slots["test", kind] = test, train


def _pieces(sources: list[Source]) -> list[tuple[Source, Piece]]:
    if sources[0].form == "picture":
        with blaming(Path(os.path.commonpath([source.path for source in sources]))):
            pieces = _picture_folders.read([(s.path, s.part, s.label) for s in sources])
        return [(sources[0]._replace(part="train"), piece) for piece in pieces]
    found = []
    for source in sources:
        with blaming(source.path):
            found += [(source, piece) for piece in _READERS[source.form](source.path)]
    return found


def _undo_emnist(file_name: str, kind: str, array: Array) -> Array:
    """EMNIST stores its images transposed, and counts its letters from 1."""
    match = re.match(r"emnist[-_](letters)?", file_name.lower())
    if match and kind == "images":
        return np.ascontiguousarray(array.transpose(0, 2, 1))
    return array - 1 if match and match[1] and array.min(initial=1) > 0 else array
