"""OpenML's ARFF: a list of the columns' names, and then comma-separated rows."""

from __future__ import annotations

from pathlib import Path

from dataset.formats._content import Piece
from dataset.formats._csv import read_table
from dataset.formats._text_table import Table, numbered_lines


def read(path: Path) -> list[Piece]:
    names = []
    for number, line in numbered_lines(path):
        keyword, *rest = line.lower().split()
        if keyword == "@attribute" and rest:
            names.append(rest[0].strip("\"'"))
        elif keyword == "@data":
            return read_table(Table(path, ",", len(names), names, number + 1))
    raise ValueError("it has no @data line. Get a new copy")
