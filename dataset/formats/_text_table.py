"""A text file of numbers, as people save it, read a block of rows at a time."""

from __future__ import annotations

import csv
import io
import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dataset._arrays import Array
from dataset.formats._content import NotData
from dataset.formats._streams import text_encoding, unpacked

_BLOCK = 2**18  # characters
_LONGEST_LINE = 2**22
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|\.\d+)(e[+-]?\d+)?", re.I | re.ASCII)
_FILLER = " \t,;\"'\x1a"  # a line of nothing but these is blank


def blocks_of_lines(path: Path) -> Iterator[tuple[int, list[str]]]:
    """(the first line's number, the lines), whatever the encoding and the line ends."""
    with unpacked(path) as stream:
        text = io.TextIOWrapper(stream, text_encoding(stream.peek(200)), errors="replace")
        number, rest = 1, ""
        while block := text.read(_BLOCK):
            *lines, rest = (rest + block).split("\n")
            yield number, lines
            number += len(lines)
            if len(rest) > _LONGEST_LINE:
                raise ValueError(
                    f"line {number} is longer than the limit of {_LONGEST_LINE:,} characters"
                )
        yield number, [rest]


def numbered_lines(path: Path) -> Iterator[tuple[int, str]]:
    """The lines that are not blank."""
    for first, lines in blocks_of_lines(path):
        yield from ((n, line) for n, line in enumerate(lines, first) if line.strip(_FILLER))


@dataclass(frozen=True)
class Table:
    path: Path
    delimiter: str  # " " stands for any run of spaces
    width: int
    names: list[str] | None  # from the header
    first_line: int  # of the data

    def blocks(self) -> Iterator[tuple[list[int], Array]]:
        """(each row's line number, the rows). Whole numbers come as int32, others as float64."""
        for first, lines in blocks_of_lines(self.path):
            numbers = [
                n
                for n, line in enumerate(lines, first)
                if n >= self.first_line and self._is_row(line)
            ]
            if numbers:
                yield numbers, self._parse(numbers, [lines[n - first] for n in numbers])

    def _is_row(self, line: str) -> bool:
        start = line.lstrip(_FILLER)[:1]
        if start in ("%", "#"):  # a comment, unless it is a row that starts with Excel's #N/A
            return len(_cells(line, self.delimiter)) == self.width
        return bool(start)

    def _parse(self, numbers: list[int], lines: list[str]) -> Array:
        text, delimiter = "\n".join(lines), self.delimiter
        unusual = text.encode().translate(None, b"0123456789\n" + delimiter.encode())
        if unusual or lines[0].endswith(delimiter):
            text = text.replace('"', "").replace("'", "")
            text = text if delimiter == "," else text.replace(",", ".")  # a decimal comma
            cleaned = [line.rstrip(_FILLER) for line in text.split("\n")]
        else:
            cleaned = lines
        try:
            dtype = np.float64 if unusual.strip(b"\"' ") else np.int32
            rows = np.loadtxt(cleaned, dtype, None, delimiter.strip(" ") or None, ndmin=2)
            if rows.shape == (len(lines), self.width) and np.isfinite(rows).all():
                return rows
        except (ValueError, OverflowError):
            pass
        return np.array([self._parse_slowly(n, line) for n, line in zip(numbers, lines)])

    def _parse_slowly(self, number: int, line: str) -> list[float]:
        """Finds the fault to name, and reads what is too odd for np.loadtxt."""
        cells = _cells(line, self.delimiter)
        if len(cells) != self.width:
            raise ValueError(
                f"line {number} has {len(cells)} values, but the table has {self.width} columns. "
                "Correct or remove that line"
            )
        for column, cell in enumerate(cells, 1):
            if not _NUMBER.fullmatch(cell):
                found = f"{cell[:30]!r} is not a number" if cell else "the value is missing"
                raise ValueError(
                    f"line {number}, column {column}: {found}. Correct or remove that line"
                )
        return [float(cell.replace(",", ".")) for cell in cells]


def find_table(path: Path) -> Table:
    """Pass over any title, and tell a header from a first row."""
    top = list(itertools.islice(numbered_lines(path), 40))
    if not top:
        raise ValueError("it is empty. Get a new copy")
    counts = {mark: max(line.count(mark) for _, line in top) for mark in "\t;, "}
    # Where commas are decimal, there may be more of them than of the delimiter.
    marks = [mark for mark in "\t;," if counts[mark] >= max(counts[","] / 2, 3)]
    delimiter = (marks or ["," if counts[","] else " "])[0]
    rows = [(number, _cells(line, delimiter)) for number, line in top]
    usual = sorted(len(cells) for _, cells in rows[-5:])[-1]

    for number, cells in rows:
        numeric = [cell for cell in cells if _NUMBER.fullmatch(cell)]
        if len(cells) < usual / 2 and len(numeric) <= len(cells) / 2:
            continue  # a title
        if len(numeric) <= len(cells) / 2 or _counts_up(numeric):
            names = [cell.lstrip("# ") for cell in cells]
            return Table(path, delimiter, len(cells), names, number + 1)
        widths = [len(cells) for later, cells in rows if later >= number]
        return Table(path, delimiter, max(widths, key=widths.count), None, number)
    raise NotData("it holds no table of numbers")


def _cells(line: str, delimiter: str) -> list[str]:
    line = line.rstrip(" \x1a" + delimiter)
    if delimiter == " ":
        cells = line.split()
    else:  # only the csv module knows a delimiter inside quotes
        try:
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
        except csv.Error:
            cells = line.split(delimiter)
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
