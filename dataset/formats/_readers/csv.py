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
    Damaged,
    Data,
    NotData,
    NotRead,
    Piece,
    Reading,
)
from dataset.formats._finding.names import part_in
from dataset.formats._readers.csv_columns import find_columns
from dataset.formats._readers.text_table import Table, bad_line, find_table, numbered_lines
from dataset.formats._readers.values import scale_of, to_bytes

_MOST_SUMMARY_ROWS = 5  # such as a mean, a deviation, a minimum and a maximum
_SPLIT_NAME = re.compile(r"(?i)split|(sub|data)?set|partition|usage|phase|(is.?)?(train|test)")


def read(path: Path, reading: Reading) -> list[Piece]:
    return _read_table(find_table(path), reading)


def read_arff(path: Path, reading: Reading) -> list[Piece]:
    """OpenML's format: a list of the columns' names, and then comma-separated rows."""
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
            return _read_table(Table(path, ",", len(names), names, number + 1), reading)
    raise Damaged("it has no @data line. Get a new copy")


def _read_table(table: Table, reading: Reading) -> list[Piece]:
    names = table.names
    if 5 < len(names) < 256 and sum(bool(re.search(r"\d", n)) for n in names) < len(names) / 2:
        raise NotData(f"its columns, such as {names[1]!r}, are not pixels. Name another file")
    pixel_columns, label_column = find_columns(table, reading.label)
    scale = scale_of(rows[:, pixel_columns] for _, rows in table.blocks())
    spare = np.delete(np.arange(table.width), pixel_columns).tolist()
    other_columns = [column for column in spare if column != label_column]
    pixels, labels, others, size = [], [], [], 0
    last_lines: list[int] = []
    for lines, rows in counted(table.blocks(), "Reading", "rows", lambda block: len(block[0])):
        reading.reserve_memory(rows.size, so_far_in_file=size)
        size += rows.size
        others.append(rows[:, other_columns])
        last_lines = [*last_lines, *lines][-_MOST_SUMMARY_ROWS:]
        try:
            pixels.append(to_bytes(rows[:, pixel_columns], scale))
            if label_column is not None:
                labels.append(_whole_numbers(rows[:, label_column]))
        except BadImage as error:
            raise bad_line(lines[error.index], f": {error}") from None
    if not size:
        raise BadValues(
            f"line {table.first_line}: no row follows the header. Get a new copy", names_a_line=True
        )
    side, t = math.isqrt(table.width), np.concatenate(labels) if labels else None
    if t is not None and label_column == table.word_column:
        t = np.array(list(table.words))[t - 1]
    x = np.concatenate(pixels).reshape(-1, side, side)
    _refuse_averages(x, last_lines)
    for column, values in zip(other_columns, np.concatenate(others).T):
        if parts := _parts_by_row(table, column, values):
            rows_of = {part: np.array(parts) == part for part in dict.fromkeys(parts)}
            return [Piece(x[r], None if t is None else t[r], part) for part, r in rows_of.items()]
    return [Piece(x, t)]


def _refuse_averages(x: Array, last_lines: list[int]) -> None:
    """A spreadsheet's row of averages has the shape of an image, but is none."""
    total = x.sum(axis=0, dtype=np.int64)
    for row, line in zip(range(len(x) - 1, 1, -1), reversed(last_lines)):
        total -= x[row]
        mean = total / row  # of the rows above
        if np.abs(x[row] - mean).max() <= 1 and np.abs(x[0] - mean).max() > 4:
            raise bad_line(line, " is the average of the rows above it, and not an image")


def _parts_by_row(table: Table, column: int, values: Array) -> list[str] | None:
    """If this column says which rows are for training and which for testing."""
    words = list(table.words) if column == table.word_column else []
    parts = [part_in(word) or "" for word in words if word.isalpha()]
    if words and len(parts) == len(words) and all(parts):
        return [parts[int(value) - 1] for value in values]
    name = table.names[column] if table.names else ""
    if _SPLIT_NAME.fullmatch(name) and len(set(values)) > 1:
        raise BadValues(
            f"its column {name!r} seems to divide the rows, but its values are not just train, "
            "test and validation. Write those there, or save each part as a file of its own"
        )
    return None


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
