"""Which of a table's columns are the pixels, and which is the label."""

from __future__ import annotations

import itertools
import math
import re

import numpy as np

from dataset._arrays import Array
from dataset.formats._content import NeedsArgument, NotData
from dataset.formats._readers.text_table import Table

_LABEL_NAMES = {"label", "labels", "class", "target", "digit", "y", "t", "标签", "类别"}
_INDEX_NAME = re.compile(r"|unnamed: 0|index|idx|imageid|(.*[ _-])?id")
_ASK = "Name the label's column with label= (--label on the command line), such as 0 for the first"


def find_columns(table: Table, asked: str | int | None) -> tuple[slice | list[int], int | None]:
    """The pixels' columns in the image's order, and the label's column if there is one."""
    pixel_count = math.isqrt(table.width) ** 2
    spare = table.width - pixel_count
    if pixel_count < 4 or spare > 2:
        raise NotData(
            f"line {table.first_line}: rows of {table.width} values are not square images. "
            "Give 784 pixels to a row, with a label first or last",
            names_a_line=True,
        )
    names = [name.lower() for name in table.names]
    if asked is None or not spare:
        extra, label = _find_roles(table, names, spare)
    else:
        label = _asked_column(table, names, asked)
        extra = [] if spare == 1 else [_other_spare_column(table, names, label)]
    columns = [column for column in range(table.width) if column not in (*extra, label)]
    header = f"line {table.first_line - 1}: the header" if names else "its first row"
    if len(columns) != pixel_count or table.word_column in columns:
        raise NeedsArgument(
            f"{header} does not leave a square of {pixel_count} pixels. {_ASK}",
            names_a_line=bool(names),
        )
    if columns[-1] - columns[0] >= pixel_count:
        raise NeedsArgument(
            f"{header} puts the label among the pixels. {_ASK}", names_a_line=bool(names)
        )
    return _in_image_order(columns, names), label


def _asked_column(table: Table, names: list[str], asked: str | int) -> int:
    if isinstance(asked, str) and asked.lower() in names:
        return names.index(asked.lower())
    if re.fullmatch(r"-?\d+", str(asked)) and -table.width <= int(asked) < table.width:
        return int(asked) % table.width
    raise NeedsArgument(f"it has no column {asked!r}. {_ASK}")


def _other_spare_column(table: Table, names: list[str], label: int) -> int:
    """It lies at an end, or beside the label."""
    last = table.width - 1
    if label not in (0, last):
        return 0 if label == 1 else last
    beside, far_end = (1, last) if label == 0 else (last - 1, 0)
    if names and len(odd := set(_odd_names(names)) - {label}) == 1:
        return odd.pop()
    return beside if _counts_up(_first_rows(table)[:, beside], fewest=2) else far_end


def _find_roles(table: Table, names: list[str], spare: int) -> tuple[list[int], int | None]:
    """The columns of an index, and that of the label."""
    index = list(itertools.takewhile(lambda c: _INDEX_NAME.fullmatch(names[c]), range(len(names))))
    named = [column for column, name in enumerate(names) if name in _LABEL_NAMES]
    if named and (index or spare < 2 or named[0] > 0):
        return index or list(range(spare - 1)), named[0]
    if spare <= len(index):
        return index, None

    if named:
        raise NeedsArgument(
            f"line {table.first_line - 1}: the header has a column that is not the label, an index "
            "or a pixel. Remove it or, if it holds numbers, name the label with label= (--label)",
            names_a_line=True,
        )
    rows = _first_rows(table)
    if spare == 2 and not index:
        if not _counts_up(rows[:, 0], fewest=1):
            raise NeedsArgument(
                f"line {table.first_line}: two columns are not pixels, and the first is not an "
                f"index that counts up. {_ASK}",
                names_a_line=True,
            )
        index = [0]
    ends = [len(index), table.width - 1]
    odd = [column for column in ends if column in _odd_names(names)]
    for column in odd or ends:
        is_named_so = bool(names) and _INDEX_NAME.fullmatch(names[column])
        if is_named_so or _counts_up(rows[:, column], fewest=20):
            return [*index, column], None
    return index, odd[0] if len(odd) == 1 else _label_by_values(table, ends)


def _odd_names(names: list[str]) -> list[int]:
    """The columns that are not named like most others, which are the pixels."""
    patterns = [re.sub(r"\d+", "#", name) for name in names]
    return [c for c, pattern in enumerate(patterns) if pattern != patterns[len(names) // 2]]


def _first_rows(table: Table) -> Array:
    return next(table.blocks(), ([], np.zeros((0, table.width))))[1]


def _counts_up(values: Array, fewest: int) -> bool:
    return len(values) >= fewest and bool(np.all(np.diff(values) > 0))


def _label_by_values(table: Table, ends: list[int]) -> int:
    """A label varies and is small, where a corner pixel is nearly always background."""
    count, nonzero, could_be = 0, np.zeros(2), np.ones(2, bool)
    for _, rows in table.blocks():
        values = rows[:, ends]
        count, nonzero = count + len(rows), nonzero + np.count_nonzero(values, axis=0)
        could_be &= np.all((values == np.rint(values)) & (values >= 0) & (values < 100), axis=0)
        likely = could_be & (nonzero > count / 5)
        if likely.sum() == 1 and count >= 100:
            break
    else:
        if not count:
            return ends[0]
        if not likely.any():  # rare labels, or all the same
            other_is_blank = (nonzero > 0) & (nonzero[::-1] == 0)
            other_is_bright = ~could_be[::-1] & (nonzero[::-1] > count / 5)
            likely = could_be & (other_is_blank | other_is_bright)
    if likely.sum() != 1:
        raise NeedsArgument(
            f"line {table.first_line}: it is ambiguous whether the label is first or last, and no "
            f"header says. {_ASK}",
            names_a_line=True,
        )
    return ends[0] if likely[0] else ends[1]


def _in_image_order(columns: list[int], names: list[str]) -> slice | list[int]:
    """Columns that were sorted as text run pixel0, pixel1, pixel10, or 10x1, 10x10, 10x11."""
    if names and not set(columns) & set(_odd_names(names)):
        ordered = sorted(columns, key=lambda c: list(map(int, re.findall(r"\d{1,9}", names[c]))))
        as_text = [names[column] for column in columns]
        has_two_numbers = len(re.findall(r"\d+", as_text[0])) > 1
        # With a row and a column in each name, another order may be meant, such as x before y.
        if ordered != columns and (
            not has_two_numbers or as_text in (sorted(as_text), sorted(as_text)[::-1])
        ):
            return ordered
    return slice(columns[0], columns[-1] + 1)  # a view, where a list would copy
