"""A one-line counter on stderr, for work that turns out to be long."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sized
from typing import TypeVar

_Item = TypeVar("_Item")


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
