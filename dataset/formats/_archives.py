"""Zip and tar archives, unpacked into a folder that they cannot leave."""

from __future__ import annotations

import re
import tarfile
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from dataset._progress import counted
from dataset.formats._sniff import unpacked

MAX_UNPACKED = 2**32  # bytes
MAX_FILES = 1_000_000


def extract(archive: Path, form: str, folder: Path) -> None:
    """Only plain files are written: no links, and no permissions."""
    total = 0
    try:
        members = counted(_members(archive, form), f"Unpacking {archive.name}", "files")
        for count, (name, size, content) in enumerate(members, 1):
            total += size
            _require_within_limits(total, count)
            parts = re.split(r"[/\\]", name)
            if parts[0] == "" or ".." in parts or re.match("[A-Za-z]:", name):
                raise ValueError(f"its member {name!r} points outside it. Get the data elsewhere")
            target = folder.joinpath(*(part.replace(":", "_") for part in parts))
            target.parent.mkdir(parents=True, exist_ok=True)
            with content, open(target, "wb") as file:
                while block := content.read(2**20):
                    file.write(block)
    except (tarfile.TarError, RuntimeError) as error:  # a password, or an unknown compression
        raise ValueError(
            f"it cannot be unpacked ({error}). Unpack it yourself, or get a new copy"
        ) from None


def _require_within_limits(size: int, count: int) -> None:
    if size > MAX_UNPACKED or count > MAX_FILES:
        raise ValueError(
            f"it unpacks to more than the limit of {MAX_UNPACKED:,} bytes or {MAX_FILES:,} files. "
            "Unpack the part that you need yourself"
        )


def _members(path: Path, form: str) -> Iterator[tuple[str, int, IO[bytes]]]:
    with unpacked(path) as stream:
        if form == "zip":
            with zipfile.ZipFile(stream) as zipped:
                files = [info for info in zipped.infolist() if not info.is_dir()]
                _require_within_limits(sum(info.file_size for info in files), len(files))
                yield from ((info.filename, info.file_size, zipped.open(info)) for info in files)
            return
        with tarfile.open(fileobj=stream, mode="r:") as tar:
            for member in tar:
                content = tar.extractfile(member) if member.isfile() else None
                if content is not None:
                    yield member.name, member.size, content
            stream.read(2**20)  # reaches a compressed file's own checksum
