"""60,000 rows of CSV, beside np.loadtxt: python -m benchmarks.formats"""

from __future__ import annotations

import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.measure import median_seconds, peak_bytes, report
from dataset.formats import read
from mnist import load_mnist


def main(folder: Path) -> None:
    (x, t), _ = load_mnist(normalize=False, data_dir=folder)
    rows, header = np.column_stack([t, x]), "label," + ",".join(f"pixel{n}" for n in range(784))
    whole, tenth = folder / "whole.csv", folder / "tenth.csv"
    for path, count in ((whole, 60_000), (tenth, 6_000)):
        np.savetxt(path, rows[:count], "%d", ",", header=header, comments="")

    ours, peer, ours_tenth = median_seconds(
        partial(read, whole),
        partial(np.loadtxt, whole, np.uint8, delimiter=",", skiprows=1),
        partial(read, tenth),
        rounds=5,
    )
    report("CSV, to np.loadtxt", ours, peer, "ms", at_most=1.5)
    report("10 times the rows: time", ours, ours_tenth, "ms", at_most=12)
    peak, peak_tenth = (peak_bytes(partial(read, path)) for path in (whole, tenth))
    report("peak, to the bytes returned", peak, x.nbytes + 8 * len(t), "MB", at_most=3)
    report("10 times the rows: peak", peak, peak_tenth, "MB", at_most=12)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
