"""The table that `summary()` gives."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from typing import Any

import numpy as np

from common._core.declarations import all_layers, members, param_slots, run_forward, with_names
from common._core.layer import describe
from common.layers import Affine


class Table(str):
    """Text that shows as itself at the end of a notebook's cell."""

    def __repr__(self) -> str:
        return str(self)


def summarise(layers: Any, input_shape: tuple[int, ...] | None, dtype: Any) -> Table:
    first = next((layer for layer in all_layers(layers) if not hasattr(layer, "layers")), None)
    if input_shape is None and isinstance(first, Affine):
        input_shape = (len(first.W),)
    x = None if input_shape is None else np.zeros((2, *input_shape), dtype)
    rows = [("Layer", "", "Output shape", "Parameters")]
    # A copy, since a forward pass changes what the layers remember.
    for name, layer in with_names(copy.deepcopy(layers)).items():
        x = None if x is None else run_forward(layer, x, train_flg=False)
        shape = "?" if x is None else f"({', '.join(['N', *map(str, np.shape(x)[1:])])})"
        rows += [(name, describe(layer), shape, f"{_count([layer]):,}"), *_inner_rows(layer, "  ")]
    rows.append(("Total", "", "", f"{_count(members(layers)):,}"))
    widths = [max(map(len, column)) for column in zip(*rows)]
    line = "{{:<{}}}  {{:<{}}}  {{:<{}}}  {{:>{}}}".format(*widths)
    return Table("\n".join(line.format(*row).rstrip() for row in rows))


def _inner_rows(layer: Any, indent: str) -> Iterator[tuple[str, str, str, str]]:
    """Their parameters are counted in the row of the block that holds them."""
    for attribute in members(getattr(layer, "layer_names", None)):
        for name, inner in with_names(getattr(layer, attribute)).items():
            yield indent + name, describe(inner), "", ""
            yield from _inner_rows(inner, indent + "  ")


def _count(layers: list[Any]) -> int:
    arrays = [slot.get() for slot in param_slots(all_layers(layers)).values()]
    return sum({id(array): array.size for array in arrays}.values())  # a shared one counts once
