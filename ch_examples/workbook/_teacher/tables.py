"""The rows of a CSV file or of an Excel workbook, as text."""

from __future__ import annotations

import csv
import io
import re
import warnings
from pathlib import Path
from typing import Any

from ch_examples.workbook._running.archives import as_text
from dataset._extras import needs

Table = list[list[str]]


class Uncomputed(str):
    """The empty text of a cell whose formula has no saved value, as when a program wrote it."""


def read_tables(path: Path) -> list[Table]:
    """One for each sheet that is not empty. No row is empty, and all are equally long."""
    content = path.read_bytes()
    if content.startswith(b"\xd0\xcf\x11\xe0"):
        raise ValueError(f"{path} is in Excel's old format. In Excel, save it as .xlsx.")
    sheets = _sheets(path, content) if content.startswith(b"PK\x03\x04") else [_csv(path, content)]
    tables = []
    for sheet in sheets:
        rows = [row for row in sheet if "".join(row).strip()]
        width = max(map(len, rows), default=0)
        if width > 1:
            tables.append([row + [""] * (width - len(row)) for row in rows])
    if not tables:
        raise ValueError(f"{path} needs a column of numbers, and one of names.")
    return tables


def _csv(path: Path, content: bytes) -> Table:
    def table(delimiter: str) -> Table:
        return list(csv.reader(io.StringIO(text, newline=""), delimiter=delimiter))

    try:  # Excel's separator depends on the country: take that which splits the most rows
        text = as_text(content, western="cp1252")
        rows = max(map(table, "\t;,"), key=lambda rows: sum(len(row) > 1 for row in rows))
    except (csv.Error, ValueError) as error:
        raise ValueError(f"{path} is not a CSV file ({error}). Save it as one.") from None
    is_unicode = text.encode() in content or b"\0" in content
    if not is_unicode and "姓名" not in text and _is_garbled(text):
        raise ValueError(f'{path} is in an encoding that we do not read. Save it as "CSV UTF-8".')
    return rows


def _is_garbled(text: str) -> bool:
    """Big5 or Shift-JIS, read as ours, gives many signs that no name has."""
    signs = re.findall(r"[^\0-\x7f\xa0\u2019]", text)
    usual = re.findall("[À-ž\u4e00-\u9fff]", text)
    return sum(s < "\u4e00" or bool(s.encode("gb2312", "ignore")) for s in usual) < 0.8 * len(signs)


def _sheets(path: Path, content: bytes) -> list[Table]:
    with needs("openpyxl", "Reading an Excel workbook"):
        from openpyxl import load_workbook
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about styles that it does not know
            values = load_workbook(io.BytesIO(content), read_only=True, data_only=True)
            formulas = load_workbook(io.BytesIO(content), read_only=True)
            shown = [sheet for sheet in values.worksheets if sheet.sheet_state == "visible"]
            return [_sheet(sheet, formulas[sheet.title]) for sheet in shown]
    except Exception as error:  # zipfile and the XML parser each have their own
        raise ValueError(f"Cannot read {path} ({error}). In Excel, save it as CSV.") from None


def _sheet(values: Any, formulas: Any) -> Table:
    for sheet in (values, formulas):
        sheet.reset_dimensions()  # or one stray cell would make every row as long, and as many
    return [list(map(_as_shown, *rows)) for rows in zip(values.rows, formulas.rows)]


def _as_shown(cell: Any, as_typed: Any) -> str:
    value = cell.value
    if value is None and as_typed.data_type == "f" and cell.data_type == "n":  # not a result of ""
        return Uncomputed()
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, int) and re.fullmatch("0+", cell.number_format):  # as in 00123456
        return str(value).zfill(len(cell.number_format))
    return "" if value is None else str(value)
