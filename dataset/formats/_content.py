"""What every format's reader is given and gives back, and the causes for which it gives nothing."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from dataset._arrays import Array
from dataset._loader import MAX_BYTES

Data = tuple[tuple[Array, Array], tuple[Array, Array]]  # images are uint8 (N, H, W)
MAX_TOTAL_BYTES = 2**32
MAX_FILES = 1_000_000
SAVE_AS_NPZ = (
    'Load it with {}, and save its two arrays with np.savez("data.npz", images=..., labels=...)'
)
NAME_THE_FILES = "name the files with train= and test= (--train and --test on the command line)"


# Why a file is not used. Beside these, EOFError means cut short, and any other error damaged.
class Explained(ValueError):
    """Its message needs no remedy added. With `names_a_line`, it goes on from a file's name."""

    def __init__(self, message: str, *, names_a_line: bool = False) -> None:
        super().__init__(message)
        self.names_a_line = names_a_line


class Damaged(Explained):
    """A broken file, for which we know a remedy."""


class NotData(Explained):
    """A sound file that holds something else. Beside a data set it is passed over in silence."""


class LeftOut(Explained):
    """A sound file that looks like data. Beside a data set it gets a warning."""


class NotRead(LeftOut):
    """Data in a format that we do not read. The message says how to bring it in."""


class OnlyLabels(LeftOut):
    """Labels whose images were not found."""


class NeedsArgument(Explained):
    """A sound file, about which a guess is not safe. The message names the argument to give."""


class WebPage(Explained):
    """What a failed download left under the data's name."""


class LfsPointer(Explained):
    """What git left under the data's name."""


class BadValues(Explained):
    """A whole file, with a fault that its owner can put right."""


class BadImage(Explained):
    def __init__(self, message: str, index: int) -> None:
        super().__init__(message)
        self.index = index


class OverLimit(Explained):
    """Nothing more is read after this."""


class Piece(NamedTuple):
    """Images, labels or both, as a format's `read` found them in one file.

    Args:
        images: (N, H, W), or None.
        labels: Numbers, or the names of the classes, or None.
        part: Such as "train" or "test", if the content itself says which.
        note: Something that the user should be told.
    """

    images: Array | None
    labels: Array | None
    part: str | None = None
    note: str = ""


@dataclass
class Reading:
    """One whole read: the user's choice of label and size, and how much of the limits is used."""

    label: str | int | None = None
    size: int | None = None
    bytes_in_memory: int = 0
    bytes_unpacked: int = 0
    file_count: int = 0

    def reserve_memory(self, size: int, so_far_in_file: int = 0) -> None:
        """Call this before taking the memory."""
        if so_far_in_file + size > MAX_BYTES:
            raise Damaged(f"it holds more than the limit of {MAX_BYTES:,} bytes. Split it up")
        self.bytes_in_memory += size
        self._require_within_limits()

    def reserve_file(self, unpacked_size: int = 0) -> None:
        self.bytes_unpacked += unpacked_size
        self.file_count += 1
        self._require_within_limits()

    def _require_within_limits(self) -> None:
        most_bytes = max(self.bytes_in_memory, self.bytes_unpacked)
        if most_bytes > MAX_TOTAL_BYTES or self.file_count > MAX_FILES:
            raise OverLimit(
                f"in all there is more than the limit of {MAX_TOTAL_BYTES:,} bytes or "
                f"{MAX_FILES:,} files. Unpack or name just the part that you need"
            )
