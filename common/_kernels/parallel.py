"""Shares a list of jobs among threads.

NumPy's matrix library, BLAS, has threads of its own, which would compete with ours. threadpoolctl
holds it to one while ours work. Without that package the jobs run in turn, and BLAS keeps its own.
"""

from __future__ import annotations

import contextlib
import functools
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from queue import SimpleQueue
from typing import Any, TypeVar

import numpy as np

from common._kernels import thread_count as counts

_SMALL_WORK = 500_000  # less is done before a second thread has woken, and BLAS wakes none
_Job = TypeVar("_Job")
_Result = TypeVar("_Result")


class _Helpers:
    """The other threads. One caller at a time has them, and only it changes BLAS's limit.

    A step calls on them dozens of times, so they wait at a bare queue: a pool is slower.
    """

    def __init__(self) -> None:
        self.in_use = threading.Lock()
        self.tasks: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self.count = 0
        self.earlier_limits: list[tuple[Any, int]] = []  # while BLAS is held to one thread

    def hire(self, wanted: int) -> int:
        """How many of the wanted threads there are. Some Pythons can start none."""
        with contextlib.suppress(RuntimeError):
            while self.count < wanted:
                threading.Thread(target=self.serve, name="fishbook", daemon=True).start()
                self.count += 1
        return min(self.count, wanted)

    def serve(self) -> None:
        while True:
            self.tasks.get()()

    def hold_blas(self) -> None:
        # A limit is noted before it is changed, so that it can be put back at any moment.
        for blas in _blas_libraries():
            self.earlier_limits.append((blas, blas.get_num_threads()))
            blas.set_num_threads(1)

    def release_blas(self) -> None:
        for blas, limit in self.earlier_limits:
            blas.set_num_threads(limit)
            if hasattr(blas, "clear_controlling_thread"):  # or only this thread could set a limit
                blas.clear_controlling_thread()
        self.earlier_limits = []


_helpers = _Helpers()
_reserved: ContextVar[_Helpers | None] = ContextVar("reserved", default=None)  # for this thread


def _after_fork() -> None:
    """A child process has none of its parent's threads."""
    global _helpers
    _helpers.release_blas()
    _helpers = _Helpers()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


@functools.cache
def _blas_libraries() -> list[Any]:
    try:
        from threadpoolctl import ThreadpoolController
    except ImportError:
        return []
    return ThreadpoolController().select(user_api="blas").lib_controllers


@functools.cache
def keep_memory() -> None:
    """Linux's allocator gives large arrays back to the system after each step, and getting them
    again is slow. Once it has seen a block of this size freed, it keeps smaller ones for reuse."""
    np.empty(31 * 2**20, np.uint8)


def can_share(size: int) -> bool:
    """Whether work of this size goes to our threads."""
    return size >= _SMALL_WORK and bool(_blas_libraries())


def small_product_limit() -> int:
    """With AVX-512, OpenBLAS is quickest up to this many multiplications, since it then leaves out
    its own copying. It also uses just one thread then, so this pays only beside our threads."""
    kinds = {getattr(blas, "architecture", None) for blas in _blas_libraries()}
    return 10**6 if kinds & {"SkylakeX", "Cooperlake", "SapphireRapids"} else 0


def blas_may_choose() -> bool:
    """Whether BLAS has its own threads, and they stay within any count that the user has set."""
    if _reserved.get() is _helpers:
        return False
    chosen = counts.chosen
    return not chosen or all(blas.get_num_threads() <= chosen for blas in _blas_libraries())


@contextlib.contextmanager
def our_threads_only() -> Iterator[None]:
    """Hold BLAS to one thread. After a product, its others would spin on the cores for a while."""
    helpers = _helpers
    if not helpers.in_use.acquire(blocking=False):
        yield
        return
    try:
        _reserved.set(helpers)
        helpers.hold_blas()
        yield
        helpers.release_blas()  # here too, since Ctrl-C could cut a lone `finally` short
    finally:
        _reserved.set(None)
        helpers.release_blas()
        helpers.in_use.release()


def for_each(work: Callable[[_Job], _Result], jobs: Sequence[_Job], size: int) -> list[_Result]:
    """[work(job) for job in jobs]. `size` is about how many bytes they go through together."""
    keep_memory()
    if can_share(size):
        with our_threads_only():
            if _reserved.get() is _helpers:  # or else another thread has them
                return _share(work, jobs, _helpers)
    return list(map(work, jobs))


def _share(
    work: Callable[[_Job], _Result], jobs: Sequence[_Job], helpers: _Helpers
) -> list[_Result]:
    helper_count = helpers.hire(min(counts.thread_count(), len(jobs)) - 1)
    waiting, results, on_float_errors = dict(enumerate(jobs)), {}, np.geterr()
    endings: SimpleQueue[BaseException | None] = SimpleQueue()  # each helper's error, or None

    def take_jobs(thread: int) -> None:
        # Each thread starts on its own stretch, whose data it left in its cache in the last call.
        start = thread * len(jobs) // (helper_count + 1)
        for index in [*range(start, len(jobs)), *reversed(range(start))]:
            if waiting.pop(index, None) is not None:  # or else another thread has it
                results[index] = work(jobs[index])

    def help_out(thread: int) -> None:
        try:
            for blas in _blas_libraries():  # NumPy's own has one limit, but MKL one for each thread
                if getattr(blas, "threading_layer", "") != "pthreads":
                    blas.set_num_threads(1)
            with np.errstate(**on_float_errors):  # each thread has its own setting
                take_jobs(thread)
            endings.put(None)
        except BaseException as error:
            endings.put(error)

    for thread in range(1, helper_count + 1):
        helpers.tasks.put(functools.partial(help_out, thread))
    try:
        take_jobs(0)
    finally:
        waiting.clear()  # after an error or Ctrl-C, the others stop too
        errors = [endings.get() for _ in range(helper_count)]
    if any(errors):
        raise next(filter(None, errors))
    return [results[index] for index in range(len(jobs))]
