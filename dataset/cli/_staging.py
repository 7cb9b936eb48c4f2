"""Writing several files so that an interruption or a refusal leaves the folder as it was."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from dataset.formats._sniff import READ_ERRORS, unpacked


@contextmanager
def staged(folder: Path, force: bool) -> Iterator[Path]:
    """Yield a hidden folder to write in. Its files move into `folder` once all are whole."""
    if folder.exists() and not folder.is_dir():
        raise NotADirectoryError(f"{folder} is a file. Name a folder.")
    folder.mkdir(parents=True, exist_ok=True)
    stage = folder / f".{os.urandom(4).hex()}.part"
    stage.mkdir()  # not tempfile's, whose private permissions the files would inherit on Windows
    try:
        yield stage
        for new, target in list(_moves(stage, folder, force)):  # every refusal comes first
            os.replace(new, target)
    finally:
        shutil.rmtree(stage, ignore_errors=True)


def _moves(stage: Path, folder: Path, force: bool) -> Iterator[tuple[Path, Path]]:
    for new in sorted(stage.iterdir()):
        target = folder / new.name
        if not os.path.lexists(target):
            yield new, target
        elif new.is_dir() and target.is_dir():
            yield from _moves(new, target, force)
        elif new.is_dir() or target.is_dir():
            raise FileExistsError(f"{target} is in the way. Move it, or choose another folder.")
        elif force:
            yield new, target
        elif not _same_content(new, target):
            raise FileExistsError(f"{target} exists, and differs. Pass --force to overwrite it.")


def _same_content(new: Path, old: Path) -> bool:
    try:
        with unpacked(new) as ours, unpacked(old) as theirs:
            while (block := ours.read(2**20)) == theirs.read(2**20):
                if not block:
                    return True
    except READ_ERRORS:
        pass
    return False
