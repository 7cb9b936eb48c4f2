"""Tells a file's form by its first bytes, under any compression."""

from __future__ import annotations

import codecs
import importlib
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

READ_ERRORS: tuple[type[Exception], ...]
READ_ERRORS = (OSError, EOFError, ValueError, zlib.error, zipfile.BadZipFile)
with suppress(ImportError):  # some Pythons are built without lzma or bz2
    from lzma import LZMAError

    READ_ERRORS += (LZMAError,)

_PACKINGS = {b"\x1f\x8b": "gzip", b"BZh": "bz2", b"\xfd7zXZ": "lzma"}
_SIGNATURES = {
    "idx": rb"\0\0[\x08\x09\x0b-\x0e]",
    "zip": rb"PK[\x03\x05]",
    "tar": rb".{257}ustar",
    "npz": rb"\x93NUMPY",
    "parquet": rb"PAR1",
    "picture": (
        rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|BM.{4}\0{4}|II\*\0|MM\0\*|RIFF.{4}WEBP|P[25]\s+[\d#]"
    ),
    "torch": rb"\x80\x02\x8a\x0al\xfc\x9cF",  # torch.save's older format
    "pickle": rb"\x80[\x02-\x05]|\(+(dp\d|cnumpy)",
}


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
    except ImportError:
        raise ValueError(f"this Python has no {module} module. Unpack the file yourself") from None


def cause_of(error: BaseException) -> str:
    if isinstance(error, EOFError):
        return "it is empty or cut short"
    return getattr(error, "strerror", None) or str(error) or repr(error)


def text_encoding(start: bytes) -> str:
    if start.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    even, odd = start[:200:2].count(0), start[1:200:2].count(0)
    if max(even, odd) > len(start[:200]) / 3 and min(even, odd) < 5:
        return "utf-16-be" if even > odd else "utf-16-le"
    return "utf-8-sig"  # only a title or a header can be in another code page


def sniff(path: Path) -> str | None:
    """The name of the form: one of _SIGNATURES, office, arff, csv, web page, text, or None."""
    with unpacked(path) as stream:
        start = stream.read(2**14)
    form = next((form for form, mark in _SIGNATURES.items() if re.match(mark, start, re.S)), None)
    if form == "zip":
        with unpacked(path) as stream, zipfile.ZipFile(stream) as archive:
            names = archive.namelist()
        if any(name.endswith("/data.pkl") for name in names) and any(
            n.endswith("/version") for n in names
        ):
            return "torch"
        if "[Content_Types].xml" in names:
            return "office"
        return "npz" if names and all(name.endswith(".npy") for name in names) else "zip"
    if form or not start:
        return form
    text = start.decode(text_encoding(start), "replace")
    if "\0" in text:
        return None
    if text.lstrip().startswith("<"):
        return "web page"
    if re.search(r"^\s*@relation", text, re.I | re.M):
        return "arff"
    numbers_in_a_row = r"""(?<![\w.])(?:[a-z_]{0,9}\d[\d.xe+-]{0,24}["']?[,;\t ] ?["']?){16}"""
    return "csv" if re.search(numbers_in_a_row, text, re.I) else "text"
