"""Hugging Face's parquet files: a column `image` of encoded pictures, and a column `label`."""

from __future__ import annotations

import io
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from dataset._extras import needs
from dataset.formats._content import SAVE_AS_NPZ, NeedsArgument, NotRead, Piece, Reading, as_labels
from dataset.formats._picture_folders import BadPicture, stack_pictures
from dataset.formats._streams import unpacked


def read(path: Path, reading: Reading) -> list[Piece]:
    with needs("pyarrow", "Reading parquet"):
        import pyarrow
        import pyarrow.parquet

    try:
        with unpacked(path) as stream:
            return _read_file(pyarrow.parquet.ParquetFile(stream), reading)
    except pyarrow.ArrowException as error:
        raise ValueError(f"it is not a whole parquet file ({error}). Get a new copy") from None


def _read_file(file: Any, reading: Reading) -> list[Piece]:
    names, metadata = file.schema_arrow.names, file.metadata
    if "image" not in names:
        advice = SAVE_AS_NPZ.format("pandas.read_parquet")
        raise NotRead(f"it is Parquet with no column of pictures named image. {advice}")
    label = "label" if reading.label is None else reading.label
    if label not in names and reading.label is not None:
        raise NeedsArgument(f"it has no column {label!r}. Give label= one of {names}")
    if metadata.num_rows == 0:
        raise ValueError("it has no rows. Get a new copy")
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    reading.reserve_memory(sum(group.total_byte_size for group in groups))
    try:
        images = stack_pictures(_encoded_pictures(file), metadata.num_rows, reading)
    except BadPicture as error:
        raise ValueError(f"row {error.index + 1}: {error}") from None
    if label in names:
        return [Piece(images, as_labels(file.read([label], use_threads=False)[0].to_pylist()))]
    others = [name for name in names if name != "image"]
    note = f"if one of {others} is the label, pass label=" if others else ""
    return [Piece(images, None, note=note)]


def _encoded_pictures(file: Any) -> Iterator[IO[bytes]]:
    """A few rows at a time, since a small file can repeat one large picture many times."""
    for batch in file.iter_batches(16, columns=["image"], use_threads=False):
        for cell in batch.column(0).to_pylist():
            content = cell.get("bytes") if isinstance(cell, dict) else cell
            if not isinstance(content, bytes):
                advice = SAVE_AS_NPZ.format("pandas.read_parquet")
                raise NotRead(f"it is Parquet whose images are not encoded pictures. {advice}")
            yield io.BytesIO(content)
