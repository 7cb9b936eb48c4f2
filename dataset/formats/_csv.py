"""CSV: an image to a row, perhaps with a label first or last, and an index before all."""

from __future__ import annotations

import math
import re
from pathlib import Path

import numpy as np

from dataset._arrays import Array
from dataset._progress import counted
from dataset.formats._content import NotData, Piece, require_within_limit, unit_scale
from dataset.formats._text_table import Table, find_table

_LABEL_NAMES = {"label", "labels", "class", "target", "digit", "y", "t", "标签", "类别"}
_INDEX_NAMES = {"", "unnamed: 0", "index", "id", "imageid"}
_NUMBERED = re.compile(r"(\D*)(\d{1,9})")


def read(path: Path) -> list[Piece]:
    return read_table(find_table(path))


def read_table(table: Table) -> list[Piece]:
    side = math.isqrt(table.width)
    if side < 2 or table.width - side**2 > 2:
        raise NotData(
            f"line {table.first_line}: rows of {table.width} values are not square images. "
            "Give 784 pixels to a row, with a label first or last"
        )
    index_columns, label_column = _roles(table, table.width - side**2)
    pixel_columns = _pixel_columns(table, index_columns, label_column, side**2)

    pixels, labels, row_count = _Pixels(), [], 0
    blocks = counted(table.blocks(), f"Reading {table.path.name}", "rows", lambda b: len(b[0]))
    for lines, rows in blocks:
        row_count += len(rows)
        require_within_limit(row_count * side**2)
        pixels.add(lines, rows[:, pixel_columns])
        if label_column is not None:
            column = rows[:, label_column, None]
            wrong = (column < 0) | (column >= 2**31) | (column != np.rint(column))
            _refuse(wrong, lines, column, "is not a label: those are whole numbers from 0 up")
            labels.append(column[:, 0].astype(np.int64))
    if not row_count:
        raise ValueError(f"line {table.first_line}: no row follows the header. Get a new copy")
    images = pixels.joined().reshape(-1, side, side)
    return [Piece(images, np.concatenate(labels) if labels else None)]


def _pixel_columns(table: Table, first: int, label: int | None, count: int) -> slice | list[int]:
    """Where a row has its pixels, in the image's order."""
    columns = [column for column in range(first, table.width) if column != label]
    header = f"line {table.first_line - 1}: the header"
    remedy = "Keep only an index, a label first or last, and the pixels"
    if len(columns) != count:
        raise ValueError(
            f"{header} leaves {len(columns)} pixels, which are not one square image. {remedy}"
        )
    if columns[-1] - columns[0] >= count:
        raise ValueError(f"{header} puts the label among the pixels. {remedy}")
    # Columns that were sorted as text run pixel0, pixel1, pixel10.
    names = table.names or [""] * table.width
    numbered = {c: match for c in columns if (match := _NUMBERED.fullmatch(names[c]))}
    if len(numbered) == count and len({match[1] for match in numbered.values()}) == 1:
        by_number = sorted(columns, key=lambda column: int(numbered[column][2]))
        if by_number != columns:
            return by_number
    return slice(columns[0], columns[-1] + 1)  # a view, where a list would copy


def _roles(table: Table, spare: int) -> tuple[int, int | None]:
    """How many index columns lead, and which column is the label, given `spare` non-pixels."""
    names = [name.lower() for name in table.names or ["?"]]
    named = [column for column, name in enumerate(names) if name in _LABEL_NAMES]
    index_columns = next((c for c, name in enumerate(names) if name not in _INDEX_NAMES), 0)
    if named:
        return max(index_columns, spare - 1), named[0]
    if spare <= index_columns:
        return index_columns, None
    first = spare - 1
    stems = [name.rstrip("0123456789x") for name in names[first:]]
    if len(stems) > 2 and (stems[0] == stems[1]) != (stems[-1] == stems[1]):
        return first, first if stems[0] != stems[1] else table.width - 1  # the odd name out
    return _roles_by_values(table, first)


def _roles_by_values(table: Table, first: int) -> tuple[int, int | None]:
    """A label varies and is small, where a corner pixel is nearly always background."""
    count, nonzero, could_be = 0, np.zeros(2), np.ones(2, bool)
    for _, rows in table.blocks():
        ends = rows[:, [first, -1]]
        if first == 0 and len(rows) >= 100 and np.all(np.diff(ends[:, 0]) == 1):
            return 1, None  # an index, and no label
        count, nonzero = count + len(rows), nonzero + np.count_nonzero(ends, axis=0)
        could_be &= np.all((ends == np.rint(ends)) & (ends >= 0) & (ends < 100), axis=0)
        likely = could_be & (nonzero > count / 5)
        if likely.sum() == 1 and count >= 100:
            break
    else:
        if not count:
            return first, first
        if not likely.any():  # rare labels, or all the same
            other_is_blank = (nonzero > 0) & (nonzero[::-1] == 0)
            other_is_bright = ~could_be[::-1] & (nonzero[::-1] > count / 5)
            likely = could_be & (other_is_blank | other_is_bright)
    if likely.sum() != 1:
        raise ValueError(
            f"line {table.first_line}: it is ambiguous whether the label is first or last. Add a "
            "header line that names its column label"
        )
    return first, first if likely[0] else table.width - 1


class _Pixels:
    """Gathers uint8 blocks. Whether 1 means white is known only once the whole file is read."""

    def __init__(self) -> None:
        self.blocks: list[Array] = []
        self.undecided: list[Array] = []  # blocks of only 0 and 1
        self.scale: str | None = None

    def add(self, lines: list[int], values: Array) -> None:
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
        for block in self.undecided if self.scale != "0 to 255" else ():
            block *= 255
        return np.concatenate(self.blocks)


def _refuse(wrong: Array, lines: list[int], values: Array, cause: str) -> None:
    if wrong.any():
        row, column = np.argwhere(wrong)[0]
        raise ValueError(
            f"line {lines[row]}: {values[row, column]:g} {cause}. Mend or remove that line"
        )
