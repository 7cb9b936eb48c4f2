"""The table that `summary()` gives, and the outline that a network prints as."""

from __future__ import annotations

import copy
import textwrap
from collections.abc import Iterator
from typing import Any

import numpy as np

from common._core.arrays import Array
from common._core.declarations import all_layers, members, param_slots, run_forward, with_names
from common._core.layer import describe


class Table(str):
    """Text that shows as itself at the end of a notebook's cell."""

    def __repr__(self) -> str:
        return str(self)


def outline(title: str, layers: Any, loss: Any) -> str:
    lines = []
    for name, layer in with_names(layers).items():
        has_repr = layer.__class__.__repr__ is not object.__repr__
        lines.append(f"{name}: {repr(layer) if has_repr else describe(layer)}\n")
    lines.append(f"loss: {describe(loss)}\n")
    return f"{title}(\n{textwrap.indent(''.join(lines), '  ')})"


def summarise(layers: Any, x: Array | None) -> Table:
    """`x` is any batch that the layers take. Without one, the shapes are not known."""
    rows = [("Layer", "", "Output shape", "Parameters")]
    # A copy, since a forward pass changes what the layers remember.
    for name, layer in with_names(copy.deepcopy(layers)).items():
        x = None if x is None else run_forward(layer, x, train_flg=False)
        shape = "?" if x is None else f"({', '.join(['N', *map(str, np.shape(x)[1:])])})"
        rows += [
            (name, describe(layer), shape, f"{_count([layer]):,}"),
            *_inner_rows(layer, f"  {name}"),
        ]
    rows.append(("Total", "", "", f"{_count(members(layers)):,}"))
    widths = [max(map(len, column)) for column in zip(*rows)]
    line = "{{:<{}}}  {{:<{}}}  {{:<{}}}  {{:>{}}}".format(*widths)
    return Table("\n".join(line.format(*row).rstrip() for row in rows))


def _inner_rows(layer: Any, path: str) -> Iterator[tuple[str, str, str, str]]:
    """Named like Residual1.body.Affine1. Their parameters are counted in their block's row."""
    for attribute in members(getattr(layer, "layer_names", None)):
        held = getattr(layer, attribute)
        for name, inner in with_names(held).items():
            if inner is held:
                inner_path = f"{path}.{attribute}"
            elif attribute == "layers":
                inner_path = f"{path}.{name}"
            else:
                inner_path = f"{path}.{attribute}.{name}"
            yield inner_path, describe(inner), "", ""
            yield from _inner_rows(inner, inner_path)


def _count(layers: list[Any]) -> int:
    arrays = [slot.get() for slot in param_slots(all_layers(layers)).values()]
    return sum({id(array): array.size for array in arrays}.values())  # a shared one counts once
