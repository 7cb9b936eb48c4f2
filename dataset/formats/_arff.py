"""OpenML's ARFF: a list of the columns' names, and then comma-separated rows."""

from __future__ import annotations

from pathlib import Path

from dataset.formats._content import SAVE_AS_NPZ, NotRead, Piece, Reading
from dataset.formats._csv import read_table
from dataset.formats._text_table import Table, numbered_lines


def read(path: Path, reading: Reading) -> list[Piece]:
    names = []
    lines = numbered_lines(path)
    for number, line in lines:
        keyword, *rest = line.lower().split()
        if keyword == "@attribute" and rest:
            names.append(rest[0].strip("\"'"))
        elif keyword == "@data":
            first_row = next((row for _, row in lines if not row.startswith("%")), "")
            if first_row.lstrip().startswith("{"):
                advice = SAVE_AS_NPZ.format("the liac-arff package")
                raise NotRead(f"it is sparse ARFF, which is not read. {advice}")
            return read_table(Table(path, ",", len(names), names, number + 1), reading)
    raise ValueError("it has no @data line. Get a new copy")
