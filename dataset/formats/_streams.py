"""A file's bytes under any compression, and words for what can go wrong in reading them."""

from __future__ import annotations

import codecs
import importlib
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from dataset.formats._content import Damaged

_PACKINGS = {b"\x1f\x8b": "gzip", b"BZh": "bz2", b"\xfd7zXZ": "lzma"}


@contextmanager
def unpacked(path: Path) -> Iterator[Any]:
    """The file's bytes, as a stream."""
    with ExitStack() as stack:
        stream: Any = stack.enter_context(open(path, "rb"))
        for _ in range(3):
            for signature, module in _PACKINGS.items():
                if stream.peek(8).startswith(signature):
                    stream = stack.enter_context(_unpack(stream, module))
        yield stream


def _unpack(stream: Any, module: str) -> Any:
    try:
        return importlib.import_module(module).open(stream, "rb")
    except ImportError:  # some Pythons are built without lzma or bz2
        raise Damaged(f"this Python has no {module} module. Unpack the file yourself") from None


def cause_of(error: BaseException) -> str:
    if isinstance(error, EOFError):
        return "it is empty or cut short"
    if isinstance(error, FileNotFoundError):  # each system has its own words for it
        return "No such file or directory"
    if isinstance(error, (ValueError, OSError, zipfile.BadZipFile)):
        return getattr(error, "strerror", None) or str(error)
    return f"it is damaged ({error!r})"


def text_encoding(start: bytes) -> str:
    """By the byte-order mark. Without one, only a title or a name can be other than UTF-8."""
    if start.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    return "utf-16" if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"
