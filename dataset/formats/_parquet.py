"""Hugging Face's parquet files: a column `image` of encoded pictures, and a column `label`."""

from __future__ import annotations

import io
from pathlib import Path
from typing import Any

from dataset._extras import needs
from dataset.formats._content import NotData, Piece, as_labels
from dataset.formats._picture_folders import stack_pictures
from dataset.formats._sniff import unpacked


def read(path: Path) -> list[Piece]:
    with needs("pyarrow", "Reading parquet"):
        import pyarrow
        import pyarrow.parquet

    try:
        with unpacked(path) as stream:
            file = pyarrow.parquet.ParquetFile(stream)
            columns = [name for name in ("image", "label") if name in file.schema_arrow.names]
            if "image" not in columns:
                raise NotData("it has no column named image")
            table = file.read(columns=columns, use_threads=False).to_pydict()
    except pyarrow.ArrowException as error:
        raise ValueError(f"it is not a whole parquet file ({error}). Get a new copy") from None
    encoded: list[Any] = [
        cell.get("bytes") if isinstance(cell, dict) else cell for cell in table["image"]
    ]
    if not all(isinstance(cell, bytes) for cell in encoded):
        raise ValueError("its image column does not hold an encoded picture in every row")
    sources = {f"row {number}": io.BytesIO(cell) for number, cell in enumerate(encoded, 1)}
    labels = as_labels(table["label"]) if "label" in table else None
    return [Piece(stack_pictures(sources, path.name), labels)]
