"""What the command line, the lessons and the workbook share: options, printing and progress."""

from __future__ import annotations

import argparse
import io
import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sized
from pathlib import Path
from typing import TypeVar

from dataset._loader import loader

_Item = TypeVar("_Item")


def add_name_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--name", type=_known_name, choices=loader.DATASETS, default="mnist", help="the data set"
    )


def _known_name(text: str) -> str:
    try:
        return loader.resolve_name(text)
    except loader.MnistError:
        return text  # argparse then lists the choices


def user_path(text: str) -> Path:
    return Path(os.path.expanduser(text))  # Windows's shells leave ~ as it is


def print_any_name() -> None:
    """A file's or a student's name may be outside the console's code page."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def counted(
    items: Iterable[_Item], label: str, unit: str, size: Callable[[_Item], int] = lambda _: 1
) -> Iterator[_Item]:
    """Yield the items, each counting as `size` units. Nothing is shown in the first second."""
    total = f" of {len(items):,}" if isinstance(items, Sized) else ""
    due, shown, count = time.monotonic() + 1, False, 0
    try:
        for item in items:
            count += size(item)
            yield item
            if time.monotonic() > due:
                due, shown = time.monotonic() + 0.5, True
                print(f"\r{label}: {count:,}{total} {unit}", end="", file=sys.stderr, flush=True)
    finally:
        if shown:
            print(f"\r{label}: {count:,}{total} {unit}", file=sys.stderr)
