"""Notices when inference comes between a training pass and its backward pass."""

from __future__ import annotations

import warnings

import numpy as np

from common._core.arrays import Array


class PassLog:
    """Layers remember only their latest input, so that inference call would spoil the gradient."""

    def __init__(self) -> None:
        self._waiting_batch: tuple[int, ...] | None = None  # of a training pass, until its backward
        self._call_between: str | None = None

    def note_training(self, out: Array) -> None:
        self._waiting_batch, self._call_between = np.shape(out)[:1], None

    def note_inference(self, call: str) -> None:
        self._call_between = call

    def note_backward(self, dout: Array) -> None:
        if self._call_between and np.shape(dout)[:1] == self._waiting_batch:
            warnings.warn(
                f"{self._call_between} ran in inference mode between the training pass and this "
                "backward. Layers remember only their latest input, so the gradient belongs to "
                f"that call, and not to the training pass. Call {self._call_between} after "
                "backward, or repeat the training pass.",
                stacklevel=3,
            )
        self._waiting_batch = self._call_between = None
