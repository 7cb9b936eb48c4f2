"""Pictures in a folder for each class: {training,testing}/<label>/<index>.png."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np

from dataset._arrays import Array
from dataset._progress import counted
from dataset.formats._content import Data, Piece, Reading

ARRANGE = "Put the pictures in a folder for each class, such as 0/a.png and 1/b.png"
_AMBIGUOUS = f"Several fields of the names could be the class. {ARRANGE}."


class Picture(NamedTuple):
    path: Path
    names: tuple[str, ...]
    part: str
    class_name: str | None


class BadPicture(ValueError):
    def __init__(self, message: str, index: int) -> None:
        super().__init__(message)
        self.index = index


def read(pictures: Sequence[Picture], reading: Reading) -> tuple[list[Piece], list[str]]:
    """The parts, and the classes' names if they are not just numbers. `pictures` are in order."""
    class_names = _in_label_order({p.class_name for p in pictures if p.class_name is not None})
    are_numbers = all(map(_is_number, class_names))
    label_of = {name: int(name) if are_numbers else n for n, name in enumerate(class_names)}
    images = stack_pictures([picture.path for picture in pictures], len(pictures), reading)
    pieces = []
    for part in dict.fromkeys(picture.part for picture in pictures):
        rows = [row for row, picture in enumerate(pictures) if picture.part == part]
        labels = [label_of[name] for row in rows if (name := pictures[row].class_name) is not None]
        if 0 < len(labels) < len(rows):
            stray = next(row for row in rows if pictures[row].class_name is None)
            raise BadPicture("it is in no class folder. Move it into one, or away", stray)
        candidates = [labels] if labels else _labels_in_names([pictures[r].names[-1] for r in rows])
        t = np.array(candidates[0], np.int64) if len(candidates) == 1 else None
        pieces.append(Piece(images[rows], t, part, _AMBIGUOUS if len(candidates) > 1 else ""))
    return pieces, [] if are_numbers else class_names


def _is_number(name: str) -> bool:
    return name.isdecimal() and len(name) < 10


def _in_label_order(names: set[str]) -> list[str]:
    """Alphabetical, but folders 0, 1, 2 and so on come first, and so keep their numbers."""
    count = next(n for n in range(len(names) + 1) if str(n) not in names)
    return [*map(str, range(count)), *sorted(names - set(map(str, range(count))))]


def _labels_in_names(names: list[str]) -> list[list[int]]:
    """The fields of the names that could be the class: they repeat, and count from 0 up."""
    rows = [re.findall(r"\d+", os.path.splitext(name)[0]) for name in names]
    if len(set(map(len, rows))) > 1:
        return []
    fields = [[int(text[:18]) for text in field] for field in zip(*rows)]
    return [f for f in fields if len(set(f)) == max(f) + 1 and 3 <= len(set(f)) < len(f)]


def sort_key(names: tuple[str, ...]) -> tuple[list[str | int], tuple[str, ...]]:
    """By the file's name, with 2 before 10."""
    texts = re.split(r"(\d+)", os.path.splitext(names[-1])[0])
    return [int(text) if n % 2 else text for n, text in enumerate(texts)], names


def other_sized_classes(pictures: Sequence[Picture]) -> set[str | None]:
    """Beside numbered classes, a named folder with pictures of another size holds illustrations."""
    from dataset._pictures import size_of  # Pillow is needed from here on

    sizes: dict[str | None, set[object]] = {}
    numbered = next((p for p in pictures if _is_number(p.class_name or "")), None)
    if numbered is None:
        return set()
    for picture in pictures:
        if picture.class_name and not picture.class_name.isdecimal():
            sizes.setdefault(picture.class_name, set()).add(size_of(picture.path))
    usual = {None, size_of(numbered.path)}  # None is a damaged picture, which must be reported
    return {name for name, found in sizes.items() if not found & usual}


def stack_pictures(sources: Iterable[Path | IO[bytes]], count: int, reading: Reading) -> Array:
    """Grey uint8 (N, H, W) from pictures of one size. Those with 16 bits share one scale."""
    from dataset._pictures import read_grey, to_8_bits

    images, deep = np.empty((0, 0, 0), np.uint8), {}
    for index, source in enumerate(counted(sources, "Reading", "pictures")):
        try:
            image = read_grey(source)
        except ValueError as error:
            raise BadPicture(f"{error}. Replace or remove it", index) from None
        if index == 0:
            reading.reserve_memory(count * image.nbytes)
            images = np.empty((count, *image.shape), np.uint8)
        if image.shape != images.shape[1:]:
            raise BadPicture(
                f"it has shape {image.shape}, but the pictures before it {images.shape[1:]}. Give "
                "them one size; for drawings and photos, dataset.handwriting.to_mnist does",
                index,
            )
        if image.dtype == np.uint8:
            images[index] = image
        else:
            deep[index] = image
    peak = max((image.max() for image in deep.values()), default=0)
    for index, image in deep.items():
        images[index] = to_8_bits(image, peak)
    return images


def write(folder: Path, data: Data, name: str) -> None:
    from dataset._pictures import Image

    for part, (x, t) in zip(("training", "testing"), data):
        for label in np.unique(t):
            (folder / part / str(label)).mkdir(parents=True)
        for index in counted(range(len(x)), f"Writing {part}", "pictures"):
            Image.fromarray(x[index]).save(folder / part / str(t[index]) / f"{index}.png")
