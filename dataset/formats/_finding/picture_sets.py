"""A data set of picture files. Their labels are the names of their folders, or in their own."""

from __future__ import annotations

import filecmp
import os
import re

import numpy as np

from dataset.formats._account import Account, File
from dataset.formats._content import BadImage, LeftOut, Reading
from dataset.formats._finding.names import COPY_MARK
from dataset.formats._readers.pictures import stack_pictures

ARRANGE = "Put the pictures in a folder for each class, such as 0/a.png and 1/b.png"


def add_pictures(account: Account, files: list[File], reading: Reading) -> None:
    locations = {file.names: file.location for file in files}

    def is_original(file: File) -> bool:
        twin = locations.get((*file.names[:-1], COPY_MARK.sub("", file.names[-1])), file.location)
        return twin == file.location or not filecmp.cmp(twin, file.location, shallow=False)

    files = sorted(filter(is_original, files), key=_order)
    try:
        illustrations = set() if reading.size else _other_sized_classes(files)
        reason = LeftOut("its folder's pictures have another size than the classes'")
        account.unused += [
            file.unused(reason) for file in files if file.class_name in illustrations
        ]
        files = [file for file in files if file.class_name not in illustrations]
        account.used.update({file: [file.part or "train"] for file in files})
        _add_parts(account, files, reading)
    except (ValueError, ImportError) as error:
        account.unused.append(files[getattr(error, "index", 0)].unused(error))


def _add_parts(account: Account, files: list[File], reading: Reading) -> None:
    images = stack_pictures([file.location for file in files], len(files), reading)
    for part in dict.fromkeys(parts[0] for parts in account.used.values()):
        rows = [row for row, file in enumerate(files) if part in account.used[file]]
        classes = [files[row].class_name for row in rows]
        if any(classes) and None in classes:
            stray = rows[classes.index(None)]
            raise BadImage("it is in no class folder. Move it into one, or away", stray)
        fields = [classes] if any(classes) else _labels_in_names([files[r].names[-1] for r in rows])
        account.arrays[part, "images"] = images[rows]
        if len(fields) == 1:
            account.arrays[part, "labels"] = np.array(fields[0], str)
        elif fields:
            account.notes.append(f"Several fields of the names could be the class. {ARRANGE}.")


def _labels_in_names(names: list[str]) -> list[list[int]]:
    """The fields of the names that could be the class: they repeat, and count from 0 up."""
    rows = [re.findall(r"\d+", os.path.splitext(name)[0]) for name in names]
    if len(set(map(len, rows))) > 1:
        return []
    fields = [list(map(int, field)) for field in zip(*rows)]
    return [f for f in fields if len(set(f)) == max(f) + 1 and 3 <= len(set(f)) < len(f)]


def _order(file: File) -> tuple[list[str | int], tuple[str, ...]]:
    """By the file's name, with 2 before 10."""
    texts = re.split(r"(\d+)", os.path.splitext(file.names[-1])[0])
    return [int(text) if n % 2 else text for n, text in enumerate(texts)], file.names


def _other_sized_classes(files: list[File]) -> set[str | None]:
    """Beside numbered classes, a named folder with pictures of another size holds illustrations."""
    from dataset._images.pictures import size_of  # Pillow is needed from here on

    numbered = next((file for file in files if (file.class_name or "").isdecimal()), None)
    if numbered is None:
        return set()
    usual = {None, size_of(numbered.location)}  # None is a damaged picture, which must be reported
    named = [file for file in files if file.class_name and not file.class_name.isdecimal()]
    fitting = {file.class_name for file in named if size_of(file.location) in usual}
    return {file.class_name for file in named} - fitting
