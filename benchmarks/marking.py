"""Marking 30 hand-ins of chapter 3: python -m benchmarks.marking OTHER_CHECKOUT

The peer is that checkout's `mark`, and the target is for release 802e8e7. Then 300, beside our 30.
"""

from __future__ import annotations

import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.measure import median_seconds, report

WORKBOOK = [sys.executable, "-m", "ch_examples.workbook"]


def mark(checkout: Path, folder: Path, count: int) -> None:
    words = ["mark", str(folder), "--chapters", "3"]
    output = subprocess.run([*WORKBOOK, *words], cwd=checkout, capture_output=True, text=True)
    assert output.stdout.count(": 7 of 7") == count, output.stdout + output.stderr


def main(other: Path, folder: Path) -> None:
    ours, solved = Path(__file__).parents[1], folder / "solved"
    start = [*WORKBOOK, "start", str(solved), "--chapters", "3", "--solved"]
    subprocess.run(start, cwd=other, check=True, capture_output=True)  # which both can mark
    for count in (30, 300):
        for n in range(count):
            shutil.copytree(solved, folder / str(count) / f"student {n}")
    jobs = [partial(mark, checkout, folder / "30", 30) for checkout in (ours, other)]
    new, old = median_seconds(*jobs, rounds=3)
    report("30 hand-ins of one chapter", new, old, "ms", at_most=1.3)
    (many,) = median_seconds(partial(mark, ours, folder / "300", 300), rounds=1)
    report("300 hand-ins, against 30", many, new, "ms", at_most=10)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(sys.argv[1]).resolve(), Path(temporary))
