"""Writing several files so that an interruption or a refusal leaves the folder as it was."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from dataset._saving import replaceable
from dataset.formats._streams import unpacked


@contextmanager
def staged(folder: Path, force: bool) -> Iterator[Path]:
    """Yield a hidden folder to write in. Its files move into `folder` once all are whole."""
    if folder.exists() and not folder.is_dir():
        raise NotADirectoryError(f"{folder} is a file. Name a folder.")
    # Not tempfile's, whose private permissions the files would inherit on Windows.
    stage = folder / f".{os.urandom(4).hex()}.part"
    stage.mkdir(parents=True)
    try:
        yield stage
        _move_all_or_none(list(_moves(stage, folder, force)), stage)  # every refusal comes first
    finally:
        shutil.rmtree(stage, ignore_errors=True)


def _move_all_or_none(moves: list[tuple[Path, Path]], stage: Path) -> None:
    """All old files leave before any new one comes, so that not even a crash can mix the two."""
    old = [
        (target, stage / f".old-{n}")
        for n, (_, target) in enumerate(moves)
        if os.path.lexists(target)
    ]
    begun = []
    try:
        for source, target in old + moves:
            begun.append((source, target))
            os.replace(source, target)
    except BaseException:
        for source, target in reversed(begun):
            if not os.path.lexists(source):
                os.rename(target, source)
        raise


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
            if (target := replaceable(target)).exists():
                shutil.copymode(target, new)
            yield new, target
        elif not _same_content(new, target):
            raise FileExistsError(f"{target} exists, and differs. Pass --force to overwrite it.")


def _same_content(new: Path, old: Path) -> bool:
    # The old file may be damaged, which each packing reports in its own way.
    with suppress(Exception), unpacked(new) as ours, unpacked(old) as theirs:
        while (block := ours.read(2**20)) == theirs.read(2**20):
            if not block:
                return True
    return False
