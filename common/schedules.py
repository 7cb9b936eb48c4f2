"""Learning-rate schedules for Trainer.

A schedule is any function from the share of the training done, 0 to 1, to a learning rate.
"""

from __future__ import annotations

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class WarmupLinear:
    """Rises from 0 to `peak_lr` over the first `warmup` share, then falls straight to 0."""

    peak_lr: float
    warmup: float = 0.1

    def __post_init__(self) -> None:
        if not 0 <= self.warmup < 1:
            raise ValueError(
                f"warmup is a share of the training, from 0 to below 1, but got {self.warmup}."
            )

    def __call__(self, done: float) -> float:
        if done < self.warmup:
            return self.peak_lr * done / self.warmup
        return self.peak_lr * self._decay(min((done - self.warmup) / (1 - self.warmup), 1))

    def _decay(self, share: float) -> float:
        return 1 - share


class WarmupCosine(WarmupLinear):
    """Rises from 0 to `peak_lr` over the first `warmup` share, then falls to 0 along a cosine."""

    def _decay(self, share: float) -> float:
        return (1 + math.cos(math.pi * share)) / 2
