"""Replacing a file of the user's as writing into it would: through a link, and in its own mode."""

from __future__ import annotations

import os
from pathlib import Path

from dataset._loader import loader


def replaceable(path: Path) -> Path:
    """The file that the path stands for, unless that is read-only."""
    path = path.resolve()
    if path.exists() and not (os.access(path, os.W_OK) and path.stat().st_mode & 0o222):
        raise PermissionError(f"{path} is read-only. Make it writable, or choose another name.")
    return path


def save(path: Path, content: bytes) -> None:
    """An interrupted write leaves the earlier file as it was."""
    path = replaceable(path)
    mode = path.stat().st_mode if path.exists() else None
    loader.write_whole(path, [content])
    if mode is not None:
        path.chmod(mode)
