"""Which of a table's columns are the pixels, and which is the label.

The pixels are a square number of columns side by side, named alike, with numbers in them. That
leaves a few spare columns at the ends. Of those, a label repeats, and an index does not.
"""

from __future__ import annotations

import math
import re
from collections.abc import Sequence

import numpy as np

from dataset._arrays import Array
from dataset.formats._content import NeedsArgument, NotData
from dataset.formats._finding.names import part_of_folder
from dataset.formats._readers.text_table import Table

_LABEL_NAMES = {"label", "labels", "class", "target", "digit", "y", "t", "标签", "类别"}
_INDEX_NAMES = {"", "unnamed: 0", "index", "idx", "id", "imageid"}
_ASK = "Name the label's column with label= (--label on the command line), such as 0 for the first"
_FEW_ROWS = 20  # in fewer, labels may all differ by chance
_USUAL_CLASSES = 100  # EMNIST has 62


def find_columns(table: Table, asked: str | int | None) -> tuple[slice | list[int], int | None]:
    """The pixels' columns in the image's order, and the label's column if there is one."""
    pixel_count = math.isqrt(table.width) ** 2
    names = [name.lower() for name in table.names]
    # Two spare columns can be found by their values. Any more need a header that sets them apart.
    if pixel_count < 4 or table.width - pixel_count not in (0, 1, 2, len(_odd_names(names))):
        raise NotData(
            f"line {table.first_line}: rows of {table.width} values are not square images. "
            "Give 784 pixels to a row, with a label first or last",
            names_a_line=True,
        )
    if asked is not None and table.width > pixel_count:
        named = [_asked_column(table, names, asked)]
    else:
        named = [column for column, name in enumerate(names) if name in _LABEL_NAMES]

    start = _first_pixel(table, names, named, pixel_count)
    spare = [*range(start), *range(start + pixel_count, table.width)]
    labels = named or _possible_labels(table, names, spare)
    if len(labels) > 1:
        raise _two_readings(table, *(f"the label is {_shown(table, c)}" for c in labels))
    pixels = list(range(start, start + pixel_count))
    return _in_image_order(pixels, names), labels[0] if labels else None


def _asked_column(table: Table, names: list[str], asked: str | int) -> int:
    if isinstance(asked, str) and asked.lower() in names:
        return names.index(asked.lower())
    if re.fullmatch(r"-?\d+", str(asked)) and -table.width <= int(asked) < table.width:
        return int(asked) % table.width
    raise NeedsArgument(f"it has no column {asked!r}. {_ASK}")


def _shown(table: Table, column: int) -> str:
    return f"column {column}" + (f" ({table.names[column]!r})" if table.names else "")


def _two_readings(table: Table, one: str, other: str, more: str = "") -> NeedsArgument:
    return NeedsArgument(
        f"line {table.first_line}: it is ambiguous whether {one} or {other}, and no header says. "
        f"{_ASK}{more}",
        names_a_line=True,
    )


def _first_pixel(table: Table, names: list[str], labels: list[int], pixel_count: int) -> int:
    """Each kind of evidence rules out the places in which the pixels would cover a spare column."""
    spare_count = table.width - pixel_count

    def leaving(starts: list[int], spare: Sequence[int | None]) -> list[int]:
        return [s for s in starts if not any(c in range(s, s + pixel_count) for c in spare)]

    odd = _odd_names(names)
    certain = [*labels, table.word_column, *(odd if len(odd) <= max(spare_count, 2) else ())]
    starts = leaving(list(range(spare_count + 1)), certain)
    if not starts:
        header = f"line {table.first_line - 1}: the header" if names else "its first row"
        raise NeedsArgument(
            f"{header} does not leave {pixel_count} pixels side by side. Put the label first or "
            "last, and remove the other columns that are not pixels",
            names_a_line=bool(names),
        )
    if len(starts) > 1:
        rows = next(table.blocks(), ([], np.zeros((0, table.width))))[1]
        ends = [*range(spare_count), *range(pixel_count, table.width)]
        indexes = [column for column in ends if _numbers_the_rows(rows[:, column])]
        if spare_count == 2 and not indexes and np.all(np.diff(rows[:, 0]) > 0):
            indexes = [0]  # in a few rows, that is all the sign that an index gives
        starts = leaving(starts, indexes) or starts
    if len(starts) > 2:
        raise _two_readings(table, "the pixels start at column 0, 1", "2")
    if len(starts) == 2:  # the two readings differ in one column at each end
        spare = _unlike_a_corner(table, [starts[0], starts[0] + pixel_count])
        starts = leaving(starts, [spare])
    return starts[0]


def _odd_names(names: list[str]) -> list[int]:
    """The columns that are not named like most others, which are the pixels."""
    patterns = [re.sub(r"\d+", "#", name) for name in names]
    return [c for c, pattern in enumerate(patterns) if pattern != patterns[len(names) // 2]]


def _numbers_the_rows(values: Array) -> bool:
    """Whether all differ, in a way that pixels would not by chance."""
    if len(values) < _FEW_ROWS or len(set(values)) < len(values):
        return False
    is_in_order = np.all(np.diff(values) > 0)
    return bool(is_in_order or np.ptp(values) == len(values) - 1 or values.max() > 255)


def _unlike_a_corner(table: Table, ends: list[int]) -> int:
    """A label varies and is small, where a corner pixel is nearly always background."""
    count, nonzero, could_be = 0, np.zeros(2), np.ones(2, bool)
    for _, rows in table.blocks():
        values = rows[:, ends]
        count, nonzero = count + len(rows), nonzero + np.count_nonzero(values, axis=0)
        is_small = (values == np.rint(values)) & (values >= 0) & (values < _USUAL_CLASSES)
        could_be &= np.all(is_small, axis=0)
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
        raise _two_readings(table, *(f"the label is {_shown(table, end)}" for end in ends))
    return ends[0] if likely[0] else ends[1]


def _possible_labels(table: Table, names: list[str], spare: list[int]) -> list[int]:
    spare = [column for column in spare if not (names and names[column] in _INDEX_NAMES)]
    values = np.zeros((0, len(spare)))
    for _, rows in table.blocks() if spare else ():
        values = np.concatenate([values, rows[:, spare]])
        if all(map(_has_few_kinds, values.T)):
            break  # the rest of the file would not change that
    if table.words and all(map(part_of_folder, table.words)):  # "train" and "test" are no classes
        values = values[:, [column != table.word_column for column in spare]]
        spare = [column for column in spare if column != table.word_column]

    labels = {}
    for column, cells in zip(spare, values.T):
        counts_up = column == 0 and len(spare) == 2 and np.all(np.diff(cells) > 0)
        is_telling = counts_up or len(cells) >= _FEW_ROWS or cells.max(initial=0) >= _USUAL_CLASSES
        if not (is_telling and len(set(cells)) == len(cells)):
            labels[column] = cells
    for column, cells in labels.items():
        if len(labels) == 1 and _may_be_ids(cells, names[column] if names else ""):
            label = f"{_shown(table, column)} holds labels"
            raise _two_readings(
                table, label, "other numbers", ". If there is none, head that one id"
            )
    return list(labels)


def _may_be_ids(values: Array, name: str) -> bool:
    """A writer's number repeats as a label does, and a few row numbers look like labels."""
    *owner, last_word = re.split(r"[\W_]", name)
    is_an_id = last_word == "id" and _LABEL_NAMES.isdisjoint(owner)
    is_a_run = len(set(values)) == len(values) > 1 and np.ptp(values) == len(values) - 1
    return bool(is_an_id or (name and is_a_run) or not _has_few_kinds(values))


def _has_few_kinds(values: Array) -> bool:
    return len(set(values)) <= max(_USUAL_CLASSES, len(values) / 3)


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
