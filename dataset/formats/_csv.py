"""CSV: an image to a row, perhaps with a label first or last, and an index before all."""

from __future__ import annotations

import math
import re
from pathlib import Path

import numpy as np

from dataset._arrays import Array
from dataset._progress import counted
from dataset.formats._content import Data, NotData, Piece, Reading, is_signed, unit_scale
from dataset.formats._csv_columns import find_columns
from dataset.formats._text_table import Table, find_table


def read(path: Path, reading: Reading) -> list[Piece]:
    return read_table(find_table(path), reading)


def read_table(table: Table, reading: Reading) -> list[Piece]:
    try:
        return [_read_rows(table, reading)]
    except ValueError:
        names = table.names or []
        numbered_names = [name for name in names if re.search(r"\d", name)]
        if len(names) > 5 and len(numbered_names) < len(names) / 2:  # a table of something else
            raise NotData(
                f"its columns, such as {names[1]!r}, are not pixels. Name another file"
            ) from None
        raise


def _read_rows(table: Table, reading: Reading) -> Piece:
    pixel_columns, label_column = find_columns(table, reading.label)
    pixels, labels, size = _Pixels(), [], 0
    for lines, rows in counted(table.blocks(), "Reading", "rows", lambda block: len(block[0])):
        reading.reserve_memory(rows.size, so_far_in_file=size)
        size += rows.size
        pixels.add(lines, rows[:, pixel_columns])
        if label_column is not None:
            column = rows[:, label_column, None]
            wrong = (column < 0) | (column >= 2**31) | (column != np.rint(column))
            _refuse(wrong, lines, column, "is not a label: those are whole numbers from 0 up")
            labels.append(column[:, 0].astype(np.int64))
    if not size:
        raise ValueError(f"line {table.first_line}: no row follows the header. Get a new copy")
    side = math.isqrt(table.width)
    images = pixels.joined().reshape(-1, side, side)
    return Piece(images, np.concatenate(labels) if labels else None)


class _Pixels:
    """Gathers uint8 blocks. Whether 1 means white is known only once the whole file is read."""

    def __init__(self) -> None:
        self.blocks: list[Array] = []
        self.undecided: list[Array] = []  # blocks of only 0 and 1
        self.scale: str | None = None

    def add(self, lines: list[int], values: Array) -> None:
        if self.scale == "-1 to 1" or (self.scale is None and is_signed(values[0])):
            self.scale = "-1 to 1"
            _refuse(
                np.abs(values) > 1, lines, values, "is outside -1 to 1, unlike the pixels before"
            )
            self.blocks.append(np.rint((values + 1) * 127.5).astype(np.uint8))
            return
        high = values.max()
        if values.min() < 0 or high > 255:
            _refuse((values < 0) | (values > 255), lines, values, "is not a pixel from 0 to 255")
        fractions = values != np.rint(values) if values.dtype.kind == "f" else np.zeros(1, bool)
        if self.scale is None and (high > 1 or fractions.any()):
            first_row = values[np.argmax(((values > 1) | fractions).any(axis=1))]
            self.scale = "0 to 255" if first_row.max() > 1 else "0 to 1"
        if self.scale == "0 to 1":
            _refuse(values > 1, lines, values, "is above 1, but the pixels before it are on [0, 1]")
            values = np.rint(values * unit_scale(values))
        else:
            _refuse(fractions, lines, values, "is a fraction among pixels from 0 to 255")
        self.blocks.append(values.astype(np.uint8))
        if self.scale is None:
            self.undecided.append(self.blocks[-1])

    def joined(self) -> Array:
        if self.scale != "0 to 255":
            for block in self.undecided:
                block *= 255
        return np.concatenate(self.blocks)


def _refuse(wrong: Array, lines: list[int], values: Array, cause: str) -> None:
    if wrong.any():
        row, column = np.argwhere(wrong)[0]
        raise ValueError(
            f"line {lines[row]}: {values[row, column]:g} {cause}. Correct or remove that line"
        )


def write(folder: Path, data: Data, name: str) -> None:
    as_text = np.array([str(value) for value in range(256)], object)
    for part, (x, t) in zip(("train", "test"), data):
        if len(x):
            with open(folder / f"{name}_{part}.csv", "w", encoding="ascii", newline="\n") as file:
                print("label", *(f"pixel{n}" for n in range(x[0].size)), sep=",", file=file)
                for row in counted(range(len(x)), f"Writing {part}", "rows"):
                    print(t[row], ",".join(as_text[x[row].ravel()].tolist()), sep=",", file=file)
