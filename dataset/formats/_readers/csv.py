"""CSV and ARFF: an image to a row, perhaps with a label first or last, and an index before all."""

from __future__ import annotations

import math
import re
from pathlib import Path

import numpy as np

from dataset._arrays import Array
from dataset._console import counted
from dataset.formats._content import (
    SAVE_AS_NPZ,
    BadImage,
    BadValues,
    Data,
    NotData,
    NotRead,
    Piece,
    Reading,
)
from dataset.formats._readers.csv_columns import find_columns
from dataset.formats._readers.text_table import Table, bad_line, find_table, numbered_lines
from dataset.formats._readers.values import scale_of, to_bytes


def read(path: Path, reading: Reading) -> list[Piece]:
    return [_read_table(find_table(path), reading)]


def read_arff(path: Path, reading: Reading) -> list[Piece]:
    """OpenML's form: a list of the columns' names, and then comma-separated rows."""
    names, lines = [], numbered_lines(path)
    for number, line in lines:
        keyword, *rest = line.lower().split()
        if keyword == "@attribute" and rest:
            names.append(rest[0].strip("\"'"))
        elif keyword == "@data":
            first_row = next((row for _, row in lines if not row.startswith("%")), "")
            if first_row.lstrip().startswith("{"):
                advice = SAVE_AS_NPZ.format("the liac-arff package")
                raise NotRead(f"it is sparse ARFF, which is not read. {advice}")
            return [_read_table(Table(path, ",", len(names), names, number + 1), reading)]
    raise ValueError("it has no @data line. Get a new copy")


def _read_table(table: Table, reading: Reading) -> Piece:
    names = table.names
    if 5 < len(names) < 256 and sum(bool(re.search(r"\d", n)) for n in names) < len(names) / 2:
        raise NotData(f"its columns, such as {names[1]!r}, are not pixels. Name another file")
    pixel_columns, label_column = find_columns(table, reading.label)
    scale = scale_of(rows[:, pixel_columns] for _, rows in table.blocks())
    pixels, labels, size = [], [], 0
    for lines, rows in counted(table.blocks(), "Reading", "rows", lambda block: len(block[0])):
        reading.reserve_memory(rows.size, so_far_in_file=size)
        size += rows.size
        try:
            pixels.append(to_bytes(rows[:, pixel_columns], scale))
            if label_column is not None:
                labels.append(_whole_numbers(rows[:, label_column]))
        except BadImage as error:
            raise bad_line(lines[error.index], f": {error}") from None
    if not size:
        raise BadValues(f"line {table.first_line}: no row follows the header. Get a new copy")
    side, t = math.isqrt(table.width), np.concatenate(labels) if labels else None
    if t is not None and label_column == table.word_column:
        t = np.array(list(table.words))[t - 1]
    return Piece(np.concatenate(pixels).reshape(-1, side, side), t)


def _whole_numbers(labels: Array) -> Array:
    wrong = np.flatnonzero((labels < 0) | (labels >= 2**31) | (labels % 1 != 0)).tolist()
    if wrong:
        raise BadImage(f"{labels[wrong[0]]:g} is not a label such as 0, 1 or 2", wrong[0])
    return labels.astype(np.int64)


def write(folder: Path, data: Data, name: str) -> None:
    as_text = np.array([str(value) for value in range(256)], object)
    for part, (x, t) in zip(("train", "test"), data):
        if len(x):
            with open(folder / f"{name}_{part}.csv", "w", encoding="ascii", newline="\n") as file:
                print("label", *(f"pixel{n}" for n in range(x[0].size)), sep=",", file=file)
                for row in counted(range(len(x)), f"Writing {part}", "rows"):
                    print(t[row], ",".join(as_text[x[row].ravel()].tolist()), sep=",", file=file)
