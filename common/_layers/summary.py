"""The table that `summary()` gives, and the outline that a network prints as."""

from __future__ import annotations

import copy
import inspect
import itertools
import textwrap
from collections.abc import Iterator
from typing import Any

import numpy as np

from common._arrays.batches import Batch, parts_of
from common._layers.modes import run_forward
from common._layers.params import Params
from common._layers.structure import (
    all_layers,
    inner_layers,
    is_layer,
    layer_attributes,
    layers_in,
    members,
    with_names,
)


class Table(str):
    """Text that shows as itself at the end of a notebook's cell."""

    def __repr__(self) -> str:
        return str(self)


def describe(layer: Any) -> str:
    """Such as Affine(W: 784x100, b: 100), from the constructor's arguments that it keeps."""
    words = []
    for name in inspect.signature(type(layer).__init__).parameters:
        value = getattr(layer, name, None)
        if isinstance(value, np.ndarray) and value.ndim and not name.startswith("running"):
            words.append(f"{name}: {'x'.join(map(str, value.shape))}")
        elif np.isscalar(value) or name == "sample_shape":
            words.append(f"{name}={value!s}")
    return f"{type(layer).__name__}({', '.join(words)})"


def outline(title: str, layers: Any, loss: Any) -> str:
    lines = []
    for name, layer in with_names(layers).items():
        has_repr = layer.__class__.__repr__ is not object.__repr__
        lines.append(f"{name}: {repr(layer) if has_repr else describe(layer)}\n")
    lines.append(f"loss: {describe(loss)}\n")
    return f"{title}(\n{textwrap.indent(''.join(lines), '  ')})"


def summarise(params: Params, shape: Any, dtype: Any) -> Table:
    """`shape` is one sample's, or a tuple of such. Without it, the outputs' are not known."""
    layers = with_names(params.network.layers)
    shapes = ["?"] * len(layers) if shape is None else _output_shapes(layers, shape, dtype)
    rows = [("Layer", "", "Output shape", "Parameters", "Keys")]
    for (name, layer), text in zip(layers.items(), shapes):
        rows.append((name, describe(layer), text, _count(params, [layer]), _keys(params, layer)))
        for path, inner in _inner(layer, f"  {name}", {id(layer), id(params.network)}):
            rows.append((path, describe(inner), "", "", _keys(params, inner)))
    rows.append(("Total", "", "", _count(params, list(layers.values())), ""))
    widths = [max(map(len, column)) for column in zip(*rows)]
    line = "{{:<{}}}  {{:<{}}}  {{:<{}}}  {{:>{}}}  {{:<{}}}".format(*widths)
    return Table("\n".join(line.format(*row).rstrip() for row in rows))


def _output_shapes(layers: dict[str, Any], shape: Any, dtype: Any) -> list[str]:
    has_parts = any(isinstance(part, (tuple, list)) for part in shape)
    shapes = shape if has_parts else [shape]
    errors = []
    for types in itertools.product(
        [dtype, int], repeat=len(shapes)
    ):  # a layer may look up integers
        parts = tuple(np.zeros((2, *one), kind) for one, kind in zip(shapes, types))
        x, texts = parts if has_parts else parts[0], []
        try:
            for layer in copy.deepcopy(layers).values():  # a pass changes what layers remember
                x = run_forward(layer, x, train_flg=False)
                texts.append(_shape_text(x))
        except (TypeError, IndexError) as error:
            errors.append(error)
        else:
            return texts
    raise errors[0]


def _shape_text(x: Batch) -> str:
    shapes = [", ".join(["N", *map(str, np.shape(part)[1:])]) for part in parts_of(x)]
    return ", ".join(f"({shape})" for shape in shapes)


def _inner(layer: Any, path: str, seen: set[int]) -> Iterator[tuple[str, Any]]:
    """Named like Residual1.body.Affine1. Their parameters are counted in their block's row."""
    for attribute, held in layer_attributes(layer).items() if inner_layers(layer) else ():
        inside = layers_in([held])
        is_flat_dict = isinstance(held, dict) and all(map(is_layer, members(held)))
        for name, inner in with_names(held if is_flat_dict else inside).items():
            if inner is held:
                inner_path = f"{path}.{attribute}"
            elif attribute == "layers":
                inner_path = f"{path}.{name}"
            else:
                inner_path = f"{path}.{attribute}.{name}"
            yield inner_path, inner
            if id(inner) not in seen:
                yield from _inner(inner, inner_path, seen | {id(inner)})


def _keys(params: Params, layer: Any) -> str:
    keys = [key for key, slots in params.holders.items() if any(s.layer is layer for s in slots)]
    return " ".join(f"{key} (frozen)" if params.is_frozen(key) else key for key in keys)


def _count(params: Params, layers: list[Any]) -> str:
    inside = set(map(id, all_layers(layers)))
    held = [slots[0] for slots in params.holders.values() if inside & {id(s.layer) for s in slots}]
    return f"{sum(slot.get().size for slot in held):,}"
