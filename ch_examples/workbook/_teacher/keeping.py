"""Writes the results without losing a file that was there, which the teacher may have edited."""

from __future__ import annotations

import itertools
import shutil
import tempfile
from pathlib import Path


def require_writable(path: Path) -> None:
    """So that a bad path, or a file that Excel has open, fails before the work."""
    path.parent.mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=path.parent).close()
    if path.exists():
        path.open("ab").close()


def write_keeping(path: Path, content: bytes, aside: Path | None = None) -> list[str]:
    """A file with other content is renamed, or moves to `aside`. Returns what is to be told."""
    notes = []
    if path.is_file() and path.read_bytes() not in (content, b""):
        (aside := aside or path.parent).mkdir(exist_ok=True)
        names = (aside / f"{path.stem}.kept-{n}{path.suffix}" for n in itertools.count(1))
        kept = shutil.move(path, next(name for name in names if not name.exists()))
        notes.append(f"{path} was there already, with other content. That is kept as {kept}.")
    path.write_bytes(content)
    return notes
