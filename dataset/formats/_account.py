"""What a scan says of a source: its data, and what became of every file."""

from __future__ import annotations

import enum
from dataclasses import dataclass, field
from typing import NamedTuple, Optional

import numpy as np

from dataset._arrays import Array
from dataset.formats._files import File

Part = tuple[Optional[Array], Optional[Array]]


class Fate(enum.Enum):
    USED = "used"
    COPY = "a copy"
    UNRELATED = "passed over"  # and not worth a word
    LEFT_OUT = "not used"  # though it looks like data
    NEEDS_ARGUMENT = "needs an argument"
    ERROR = "an error"


class Entry(NamedTuple):
    file: File
    fate: Fate
    detail: str = ""  # the part that it was used as, or the reason

    def __str__(self) -> str:
        joint = ", " if self.detail.startswith("line ") else ": "
        has_remedy = ". " in self.detail or self.fate is not Fate.ERROR
        remedy = "" if has_remedy else " Check the path, or get another copy."
        return f"{self.file.shown}{joint}{self.detail}.{remedy}"


@dataclass
class Account:
    entries: list[Entry] = field(default_factory=list)
    arrays: dict[tuple[str, str], Array] = field(default_factory=dict)  # by (part, kind)
    class_names: list[str] = field(default_factory=list)  # if the labels were numbered by us
    notes: list[str] = field(default_factory=list)
    error: str = ""  # if there is one, the arrays must not be used

    def part(self, name: str) -> Part:
        return self.arrays.get((name, "images")), self.arrays.get((name, "labels"))

    def with_fate(self, *fates: Fate) -> list[Entry]:
        return [entry for entry in self.entries if entry.fate in fates]

    def has_same_data(self, other: Account) -> bool:
        if self.arrays.keys() != other.arrays.keys():
            return False
        return all(np.array_equal(array, other.arrays[slot]) for slot, array in self.arrays.items())

    @property
    def has_images(self) -> bool:
        return any(kind == "images" for _, kind in self.arrays)

    @property
    def warning(self) -> str:
        left_out = self.with_fate(Fate.LEFT_OUT, Fate.NEEDS_ARGUMENT, Fate.ERROR)
        lines = [f"Not used: {entry}" for entry in left_out[:10]]
        if len(left_out) > 10:
            lines.append(f"Not used: {len(left_out) - 10:,} more files.")
        return "\n".join(self.notes + lines)
