"""A text file of numbers, as people save it, read a block of rows at a time."""

from __future__ import annotations

import csv
import io
import itertools
import re
import statistics
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from dataset._arrays import Array
from dataset.formats._content import BadValues, Damaged, NotData
from dataset.formats._streams import text_encoding, unpacked

_LONGEST_LINE = 2**22
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|\.\d+)(e[+-]?\d+)?", re.I | re.ASCII)
_FILLER = " \t,;\"'\x1a\n"  # a line of nothing but these is blank


def bad_line(number: int, fault: str) -> BadValues:
    return BadValues(f"line {number}{fault}. Correct or remove that line", names_a_line=True)


def numbered_lines(path: Path) -> Iterator[tuple[int, str]]:
    """The lines that are not blank, whatever the encoding and the line ends."""
    with unpacked(path) as stream:
        text = io.TextIOWrapper(stream, text_encoding(stream.peek(4)), errors="backslashreplace")
        for number, line in enumerate(iter(lambda: text.readline(_LONGEST_LINE + 1), ""), 1):
            if len(line) > _LONGEST_LINE:
                raise bad_line(number, f" is longer than the limit of {_LONGEST_LINE:,} characters")
            if line.strip(_FILLER):
                yield number, line.rstrip("\n")


@dataclass(frozen=True)
class Table:
    path: Path
    delimiter: str  # " " stands for any run of spaces
    width: int
    names: list[str]  # from the header, if there is one
    first_line: int  # of the data
    word_column: int | None = None  # its words are read as their numbers in `words`, from 1
    words: dict[str, int] = field(default_factory=dict)

    def blocks(self) -> Iterator[tuple[Sequence[int], Array]]:
        """(each row's line number, the rows)"""
        lines = (pair for pair in numbered_lines(self.path) if self._is_row(*pair))
        while block := list(itertools.islice(lines, 2**18 // self.width + 2)):
            numbers, texts = zip(*block)
            yield numbers, self._parse(numbers, texts)

    def _is_row(self, number: int, line: str) -> bool:
        # A comment, unless it is a row that starts with Excel's #N/A.
        is_comment = (
            line.lstrip(_FILLER)[0] in "%#" and len(_cells(line, self.delimiter)) != self.width
        )
        return number >= self.first_line and not is_comment

    def _parse(self, numbers: Sequence[int], lines: Sequence[str]) -> Array:
        text = "\n".join(line.rstrip(_FILLER) for line in lines).replace('"', "").replace("'", "")
        text = text if self.delimiter == "," else text.replace(",", ".")  # a decimal comma
        converters: Any = {} if self.word_column is None else {self.word_column: self._number_of}
        dtype = float if "." in text or converters else np.int32  # which is far quicker to parse
        with suppress(ValueError, OverflowError):
            delimiter = self.delimiter.strip(" ") or None
            rows = np.loadtxt(
                text.split("\n"), dtype, None, delimiter, converters, ndmin=2, encoding=None
            )
            if rows.shape == (len(lines), self.width) and np.isfinite(rows).all():
                return rows
        return np.array(list(map(self._parse_slowly, numbers, lines)))

    def _parse_slowly(self, number: int, line: str) -> list[float]:
        """Finds the fault to name, and reads what is too odd for np.loadtxt."""
        cells = _cells(line, self.delimiter)
        if len(cells) != self.width:
            raise bad_line(number, f" has {len(cells)} values, but the table has {self.width}")
        for column, cell in enumerate(cells):
            if cell and column == self.word_column:
                cells[column] = str(self._number_of(cell))
            elif not _NUMBER.fullmatch(cell):
                found = f"{cell[:30]!r} is not a number" if cell else "the value is missing"
                raise bad_line(number, f", column {column + 1}: {found}")
        return [float(cell.replace(",", ".")) for cell in cells]

    def _number_of(self, word: str) -> float:
        """NaN for an empty cell."""
        return self.words.setdefault(word.strip(), len(self.words) + 1) if word.strip() else np.nan


def find_table(path: Path) -> Table:
    """Pass over any title, and tell a header from a first row."""
    top = list(itertools.islice(numbered_lines(path), 40))
    if not top:
        raise Damaged("it is empty. Get a new copy")
    if "\0" in top[0][1]:
        raise BadValues("it is not text, or is UTF-16 with no byte-order mark. Save it as UTF-8")
    counts = {mark: max(line.count(mark) for _, line in top) for mark in "\t;,"}
    # Where commas are decimal, there may be more of them than of the delimiter.
    marks = [mark for mark in counts if counts[mark] >= max(counts[","] / 2, 3)]
    delimiter = (marks or ["," if counts[","] else " "])[0]
    rows = [_cells(line, delimiter) for _, line in top]
    usual = max(map(len, rows[-5:]))

    for n, ((number, _), cells) in enumerate(zip(top, rows)):
        numeric = list(filter(_NUMBER.fullmatch, cells))
        is_text = len(numeric) <= len(cells) / 2
        if is_text and len(cells) < usual / 2:
            continue  # a title
        if is_text or _counts_up(numeric):
            names = [cell.lstrip("# ") for cell in cells]
            return Table(
                path, delimiter, len(cells), names, number + 1, _word_column(rows[n + 1 :])
            )
        width = statistics.mode(map(len, rows[n:]))
        return Table(path, delimiter, width, [], number, _word_column(rows[n:]))
    raise NotData("it holds no table of numbers")


def _word_column(rows: list[list[str]]) -> int | None:
    """The column in which most rows have a word."""
    full = [cells for cells in rows if len(cells) == len(rows[0])]
    for column, cells in enumerate(zip(*full)):
        if (
            len(list(itertools.filterfalse(_NUMBER.fullmatch, filter(None, cells))))
            > len(cells) / 2
        ):
            return column
    return None


def _cells(line: str, delimiter: str) -> list[str]:
    line = line.rstrip(" \x1a" + delimiter)
    cells = line.split(delimiter.strip(" ") or None)
    if '"' in line and delimiter != " ":  # only the csv module knows a delimiter inside quotes
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    cells = [cell.strip().strip("\"'") for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _counts_up(cells: Sequence[str]) -> bool:
    """Whether these are column numbers, as pandas writes for columns without names."""
    numbers = [int(cell) if cell.isdecimal() else -1 for cell in cells]
    runs = (numbers, numbers[1:], numbers[:-1])  # a label column may be numbered apart
    return len(numbers) > 8 and any(
        run == list(range(start, start + len(run))) for run in runs for start in (0, 1)
    )
