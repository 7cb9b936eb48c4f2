"""What every form's reader is given and gives back, and the conversions that they share."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from dataset._arrays import Array, as_nchw
from dataset.mnist import MAX_BYTES

Data = tuple[tuple[Array, Array], tuple[Array, Array]]  # images are uint8 (N, H, W)
MAX_TOTAL_BYTES = 2**32
MAX_FILES = 1_000_000
SAVE_AS_NPZ = (
    'Load it with {}, and save its two arrays with np.savez("data.npz", images=..., labels=...)'
)


class NotData(ValueError):
    """A sound file that holds something else. Beside a data set it is passed over in silence."""


class NotRead(ValueError):
    """A sound file of data, in a form that we do not read. The message says how to bring it in."""


class NeedsArgument(ValueError):
    """A sound file, about which a guess is not safe. The message names the argument to give."""


class OverLimit(ValueError):
    """Nothing more is read after this."""


class Piece(NamedTuple):
    """Images, labels or both."""

    images: Array | None
    labels: Array | None
    part: str | None = None  # if the content itself says which
    note: str = ""  # something that the user should be told


@dataclass
class Reading:
    """One whole read: the user's choice of label, and how much of the limits is used."""

    label: str | int | None = None
    bytes_in_memory: int = 0
    bytes_unpacked: int = 0
    file_count: int = 0

    def reserve_memory(self, size: int, so_far_in_file: int = 0) -> None:
        """Call this before taking the memory."""
        if so_far_in_file + size > MAX_BYTES:
            raise ValueError(f"it holds more than the limit of {MAX_BYTES:,} bytes. Split it up")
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


def as_images(values: Array) -> Array:
    """uint8 (N, H, W), from grey images in any layout: 0 to 255, or on [0, 1], or on [-1, 1]."""
    try:
        images = values[:, None] if values.ndim == 3 else as_nchw(values)
    except ValueError:
        raise NotData(f"an array of shape {values.shape} is not a set of images") from None
    if images.shape[1] != 1 or images.dtype.kind not in "biuf" or 0 in images.shape[1:]:
        raise NotRead(
            f"an array of {values.dtype} {values.shape} is not a set of grey images. Save the "
            "images with shape (N, H, W)"
        )
    images = images[:, 0]
    if images.dtype == np.uint8:
        return np.require(images, requirements=["C", "W", "E"])
    low, high = images.min(initial=0), images.max(initial=0)
    if is_signed(images[:1000]) and -1 <= low <= high <= 1:
        offset, scale = 1, 127.5
    elif 0 <= low <= high <= 255:
        offset, scale = 0, unit_scale(images[:1000]) if high <= 1 else 1
    else:
        raise ValueError(f"its pixels run from {low} to {high}. Save them as 0 to 255, or 0 to 1")
    pixels = np.empty(images.shape, np.uint8)
    for start in range(0, len(images), 1000):
        block = np.asarray(images[start : start + 1000], float)
        pixels[start : start + 1000] = np.rint((block + offset) * scale).clip(0, 255)
    return pixels


def is_signed(values: Array) -> bool:
    """Whether pixels are on [-1, 1], as USPS's are. Then the background is -1."""
    return values.size > 0 and np.abs(values).max() <= 1 and np.mean(values == -1) > 0.1


def unit_scale(values: Array) -> int:
    """What pixels on [0, 1] were divided by: 255, or 256 as in Nielsen's and Theano's copy."""
    steps = values * 256.0
    return 256 if values.max(initial=0) < 1 and np.array_equal(steps, np.rint(steps)) else 255


def is_one_hot(values: Array) -> bool:
    if values.ndim != 2 or values.shape[1] < 2 or values.dtype.kind not in "biuf":
        return False
    return bool(np.all((values == 0) | (values == 1)) and np.all(values.sum(axis=1) == 1))


def as_labels(values: Any) -> Array | None:
    """int64 (N,), from labels or one-hot rows. None if all are -1, which stands for unknown."""
    values = np.asarray(values)
    if is_one_hot(values):
        return values.argmax(axis=1).astype(np.int64)
    if values.shape[1:] not in ((), (1,)) or values.ndim == 0:
        raise ValueError(
            f"its labels have shape {values.shape}, and are not one-hot rows. Keep only the "
            "column that holds the class"
        )
    values = values.ravel()
    if values.dtype.kind in "US" and all(text.isdigit() and len(text) < 19 for text in values):
        values = values.astype(np.int64)
    if values.dtype.kind in "if" and values.size and np.all(values == -1):
        return None
    if values.dtype.kind not in "biuf" or not np.all(
        (values >= 0) & (values < 2.0**63) & (values % 1 == 0)
    ):
        raise ValueError("its labels are not whole numbers from 0 up. Number the classes")
    return values.astype(np.int64)
