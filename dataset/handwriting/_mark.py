"""A mark: some pixels of ink that touch, or that belong together."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from dataset._arrays import Array

_MOST_MARKS = 400  # the largest; what is smaller than these is taken for dirt


class Mark:
    def __init__(self, rows: Array, columns: Array) -> None:
        self.rows, self.columns = rows, columns
        self.top, self.bottom = int(rows.min()), int(rows.max()) + 1
        self.left, self.right = int(columns.min()), int(columns.max()) + 1
        self.height, self.width = self.bottom - self.top, self.right - self.left
        self.size = max(self.height, self.width)
        self.middle_row = (self.top + self.bottom) / 2
        self.middle_column = (self.left + self.right) / 2

    @cached_property
    def stroke(self) -> float:
        """How thick the line is: twice the area over the outline."""
        mask = np.zeros((self.height + 2, self.width + 2))
        mask[self.rows - self.top + 1, self.columns - self.left + 1] = 1
        return float(2 * len(self.rows) / np.hypot(*np.gradient(mask)).sum())

    @cached_property
    def elongation(self) -> float:
        """Its spread along its longest direction, over that across it. 1 for a round dot."""
        if len(self.rows) < 3:
            return 1
        across, along = np.linalg.eigvalsh(np.cov(self.rows, self.columns)) + 0.1
        return float(np.sqrt(along / across))

    def level_in(self, values: Array) -> float:
        """How dark the middle of its line is."""
        return float(np.percentile(values[self.rows, self.columns], 80))

    def touches_border(self, shape: tuple[int, ...]) -> bool:
        return min(self.top, self.left, shape[0] - self.bottom, shape[1] - self.right) <= 0

    def covers(self, other: Mark) -> bool:
        return min(self.shared_rows(other), self.shared_columns(other)) > 0

    def part(self, chosen: Array) -> Mark:
        return Mark(self.rows[chosen], self.columns[chosen])

    def joined(self, other: Mark) -> Mark:
        return Mark(np.append(self.rows, other.rows), np.append(self.columns, other.columns))

    def distance(self, other: Mark) -> float:
        ours, theirs = ((m.rows + 1j * m.columns)[:: len(m.rows) // 300 + 1] for m in (self, other))
        return float(np.abs(ours[:, None] - theirs).min())

    def shared_columns(self, other: Mark) -> int:
        """Negative for a gap."""
        return min(self.right, other.right) - max(self.left, other.left)

    def shared_rows(self, other: Mark) -> int:
        return min(self.bottom, other.bottom) - max(self.top, other.top)


def connected(marked: Array, most: int = _MOST_MARKS) -> list[Mark]:
    """Groups of pixels that touch, largest first. Each run in a row joins the runs above it."""
    if not marked.any():
        return []
    changes = np.diff(np.pad(marked, [(0, 0), (1, 1)]).astype(np.int8), axis=1)
    (rows, starts), ends = np.nonzero(changes == 1), np.nonzero(changes == -1)[1]
    row_length = marked.shape[1] + 2
    firsts = np.searchsorted(rows * row_length + ends, (rows - 1) * row_length + starts)
    lasts = np.searchsorted(rows * row_length + starts, (rows - 1) * row_length + ends, "right")
    parent = list(range(len(rows)))

    def root(run: int) -> int:
        while parent[run] != run:
            parent[run] = parent[parent[run]]
            run = parent[run]
        return run

    for run, (first, last) in enumerate(zip(firsts.tolist(), lasts.tolist())):
        for above in range(first, last):
            parent[root(above)] = root(run)
    group = np.repeat([root(run) for run in range(len(rows))], ends - starts)
    order, (ys, xs) = np.argsort(group, kind="stable"), np.nonzero(marked)
    parts = sorted(np.split(order, np.flatnonzero(np.diff(group[order])) + 1), key=len)
    return [Mark(ys[part], xs[part]) for part in parts[::-1][:most]]
