"""Shares a list of jobs among threads.

NumPy's matrix library, BLAS, has threads of its own, which would compete with ours. threadpoolctl
holds it to one while ours work. Without that package the jobs run in turn, and BLAS keeps its own.
"""

from __future__ import annotations

import functools
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np

from common._kernels.thread_count import is_chosen_by_user, thread_count

_Job = TypeVar("_Job")
_Result = TypeVar("_Result")
_MIN_SHARED_BYTES = 500_000  # less work than this is done before a second thread has woken


class _Helpers:
    """The other threads. One caller at a time has them, and only it changes BLAS's limit."""

    def __init__(self) -> None:
        self.in_use = threading.Lock()
        self.pool: ThreadPoolExecutor | None = ThreadPoolExecutor(256, "fishbook")
        self.earlier_limits: Any = None  # while BLAS is held to one thread

    def start(self, task: Callable[[int], None], count: int) -> Iterator[Future[None]]:
        if self.pool is None:
            return
        try:
            for thread in range(1, count + 1):
                yield self.pool.submit(task, thread)
        except RuntimeError:  # no thread can start here
            self.pool = None


_helpers = _Helpers()


def _after_fork() -> None:
    """A child process has none of its parent's threads."""
    global _helpers
    if _helpers.in_use.locked() and _helpers.earlier_limits:
        _helpers.earlier_limits.restore_original_limits()
    _helpers = _Helpers()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


@functools.cache
def _blas() -> Any:
    try:
        from threadpoolctl import ThreadpoolController
    except ImportError:
        return None
    return ThreadpoolController().select(user_api="blas")


def _blas_limit_is_shared() -> bool:
    """So it is in NumPy's own build. Others, such as MKL, may have a limit for each thread."""
    return all(getattr(b, "threading_layer", "") == "pthreads" for b in _blas().lib_controllers)


def can_share() -> bool:
    return _blas() is not None and bool(_blas().lib_controllers)


def blas_is_within_thread_count() -> bool:
    if not is_chosen_by_user():
        return True  # BLAS has the same default
    return all(blas.get_num_threads() <= thread_count() for blas in _blas().lib_controllers)


def for_each(work: Callable[[_Job], _Result], jobs: Sequence[_Job], size: int) -> list[_Result]:
    """[work(job) for job in jobs]. `size` is about how many bytes they go through together."""
    helpers = _helpers
    if not can_share() or helpers.in_use.locked():
        return [work(job) for job in jobs]
    helper_count = min(thread_count(), len(jobs)) - 1 if size > _MIN_SHARED_BYTES else 0
    # The limits are noted before they are changed, so Ctrl-C at any moment puts them back.
    with helpers.in_use, _blas().limit() as helpers.earlier_limits:
        for blas in _blas().lib_controllers:
            blas.set_num_threads(1)
        return _share(work, jobs, helpers, helper_count)


def _share(
    work: Callable[[_Job], _Result], jobs: Sequence[_Job], helpers: _Helpers, helper_count: int
) -> list[_Result]:
    results: list[Any] = [None] * len(jobs)
    waiting, on_float_errors = set(range(len(jobs))), np.geterr()

    def take_jobs(thread: int) -> None:
        # Each thread starts on its own stretch, whose data it left in its cache in the last call.
        start = thread * len(jobs) // (helper_count + 1)
        with np.errstate(**on_float_errors):  # each thread has its own setting
            for index in [*range(start, len(jobs)), *reversed(range(start))]:
                try:
                    waiting.remove(index)
                except KeyError:  # another thread has it
                    continue
                results[index] = work(jobs[index])

    def help_out(thread: int) -> None:
        if _blas_limit_is_shared():
            take_jobs(thread)
        else:
            with _blas().limit(limits=1):
                take_jobs(thread)

    started = list(helpers.start(help_out, helper_count))
    try:
        take_jobs(0)
    finally:
        waiting.clear()  # after an error or Ctrl-C, the others stop too
        for future in started:
            if not future.cancel():
                future.result()
    return results
