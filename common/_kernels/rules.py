"""For a gradient rule whose gradients are best found all at once."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from common._arrays.types import Array


def from_one_backward(
    backward: Callable[[Array, bool], Sequence[Any]], count: int
) -> list[Callable[[Array], Any]]:
    """A function for each of `count` arguments. `backward(dout, needs_dx)` runs only once.

    The engine asks in the arguments' order. So if it has not asked for x's first, it needs none.
    """
    latest: list[Any] = [None, None]  # a dout, and its gradients

    def back(position: int, dout: Array) -> Any:
        if latest[0] is not dout:
            latest[:] = dout, backward(dout, position == 0)
        return latest[1][position]

    return [functools.partial(back, position) for position in range(count)]
