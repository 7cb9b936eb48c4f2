"""How the benchmarks measure and report."""

from __future__ import annotations

import statistics
import time
import tracemalloc
from collections.abc import Callable


def median_seconds(*jobs: Callable[[], object], rounds: int, pause: float = 0) -> list[float]:
    """Time the jobs in turn, so that a slow spell of the machine hits them all alike.

    The pause lets one library's worker threads stop spinning before another's start.
    """
    times: list[list[float]] = [[] for _ in jobs]
    for _ in range(rounds + 1):
        for job, record in zip(jobs, times):
            time.sleep(pause)
            start = time.perf_counter()
            job()
            record.append(time.perf_counter() - start)
    return [statistics.median(record[1:]) for record in times]  # the first round warms up


def peak_bytes(job: Callable[[], object]) -> int:
    """The most that Python and NumPy hold at once during the job, above what they held before."""
    tracemalloc.start()
    try:
        job()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def report(
    work: str, ours: float, peer: float, unit: str, *, at_most: float = 0, speedup: float = 0
) -> None:
    """Print a row. The target is a ratio of `at_most`, or a `speedup` over the peer."""
    scale = {"ms": 1e3, "MB": 1e-6}[unit]
    if speedup:
        ratio, target = peer / ours, f"times as fast, target {speedup:g}"
    else:
        ratio, target = ours / peer, f"times, target {at_most:g}"
    met = ratio >= speedup if speedup else ratio <= at_most
    figures = f"{ours * scale:8.2f} {unit} against {peer * scale:8.2f} {unit}"
    print(f"{work:<44}{figures}  {ratio:6.2f} {target}: {'met' if met else 'MISSED'}", flush=True)
