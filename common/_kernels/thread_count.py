"""The number of threads."""

from __future__ import annotations

import operator
import os

chosen: int | None = None  # by set_thread_count


def set_thread_count(count: int | None) -> None:
    """Use this many threads from now on. None goes back to the default."""
    global chosen
    if count is not None and operator.index(count) < 1:
        raise ValueError(f"Expected a thread count of 1 or more, or None, but got {count}.")
    chosen = count


def thread_count() -> int:
    """By default, one for each core that this process may use, up to 8 and OMP_NUM_THREADS."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    # A batch has too little work for more than 8.
    limit = int(asked) if asked.isdecimal() and int(asked) > 0 else 8
    return chosen or min(cores or 1, limit)
