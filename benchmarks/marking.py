"""Marking 30 hand-ins of chapter 3: python -m benchmarks.marking OTHER_CHECKOUT

The peer is that checkout's `check`, and the target is for release ef73859.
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


def run(checkout: Path, *words: str) -> None:
    output = subprocess.run([*WORKBOOK, *words], cwd=checkout, capture_output=True, text=True)
    assert output.stdout.count(": 6 of ") == 30, output.stdout + output.stderr


def main(other: Path, folder: Path) -> None:
    ours, students = Path(__file__).parents[1], [str(folder / f"student {n}") for n in range(30)]
    start = [*WORKBOOK, "start", students[0], "--chapters", "3", "--solved"]
    subprocess.run(start, cwd=ours, check=True, capture_output=True)
    for student in students[1:]:
        shutil.copytree(students[0], student)
    mark = partial(run, ours, "mark", str(folder), "--chapters", "3")
    new, old = median_seconds(mark, partial(run, other, "check", *students), rounds=1)
    report("30 hand-ins of one chapter", new, old, "ms", at_most=0.2)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(sys.argv[1]), Path(temporary))
