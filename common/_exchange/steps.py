"""A network as a flat list of steps, each with its shapes."""

from __future__ import annotations

import copy
import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from common import layers, plain
from common._arrays.types import Array
from common._layers.modes import run_forward
from common._layers.overrides import changed_methods, require_forward_is_used, require_plain_predict
from common._layers.passes import measuring
from common._layers.structure import members
from common.network import Sequential

Shape = tuple[int, ...]
EPSILON = 1e-6  # of our batch normalisation

_KINDS: dict[Any, str] = {
    layers.Affine: "dense",
    plain.Affine: "dense",
    layers.Convolution: "conv",
    plain.Convolution: "conv",
    layers.Pooling: "pool",
    plain.Pooling: "pool",
    layers.BatchNormalization: "norm",
    plain.BatchNormalization: "norm",
    layers.AveragePooling: "average",
    layers.Upsampling: "upsample",
    layers.Relu: "relu",
    layers.LeakyRelu: "leaky relu",
    layers.Sigmoid: "sigmoid",
    layers.Tanh: "tanh",
    layers.Reshape: "reshape",
    layers.Dropout: "dropout",
    Sequential: "network",
}


@dataclass
class Step:
    kind: str
    layer: Any
    input_shape: Shape  # of one sample
    output_shape: Shape
    # Our Dropout multiplies by the share kept, and the frameworks' does not. A neighbour with
    # weights makes up for that: see _share_out_dropout_factors.
    input_factor: float = 1
    output_factor: float = 1
    weights: dict[str, Array] = field(default_factory=dict)  # in the framework's terms
    frozen_names: Collection[str] = ()

    @property
    def frozen(self) -> list[bool]:
        """For each of the first two `weights`, which are the learned ones."""
        return [name in self.frozen_names for name in list(self.weights)[:2]]

    @property
    def is_per_channel(self) -> bool:
        return len(self.input_shape) == 3 and np.shape(self.layer.gamma) == self.input_shape[:1]

    @property
    def is_per_value(self) -> bool:
        """A normalisation of each value of an image, for which the frameworks need it flat."""
        return self.kind == "norm" and len(self.input_shape) > 1 and not self.is_per_channel


def describe_network(network: Sequential, input_shape: Shape | None) -> list[Step]:
    if not isinstance(network, Sequential):
        raise TypeError(f"Expected a Sequential of common, but got a {type(network).__name__}.")
    require_forward_is_used(network)
    found = list(_flattened(network))
    given = input_shape or network.input_shape
    for shape in [given] if given else _likely_shapes(found):
        try:
            steps = _with_shapes(found, tuple(shape))
        except ValueError:
            if given:
                raise
            continue
        if "predict" in changed_methods(network):
            x = np.random.default_rng(0).random((2, *shape))
            with measuring(network):
                require_plain_predict(network, x, Sequential.predict(network, x), "the conversion")
        params = network.params
        frozen = [s for key in params.holders if params.is_frozen(key) for s in params.holders[key]]
        frozen += [slot for slot in params.survey.states if slot.is_frozen]
        for step in steps:
            step.frozen_names = [slot.name for slot in frozen if slot.layer is step.layer]
        return _share_out_dropout_factors(steps)
    raise ValueError("Cannot tell the shape of one sample. Pass input_shape=, such as (1, 28, 28).")


def _flattened(network: Sequential) -> Iterator[tuple[str, Any]]:
    for layer in members(network.layers):
        # A subclass counts only if it computes what its parent does.
        kinds = (kind for known, kind in _KINDS.items() if type(layer).forward is known.forward)
        kind = next(kinds, None)
        if kind is None:
            raise ValueError(
                f"The layer {type(layer).__name__} cannot be converted. Each framework needs a "
                "layer's formula in its own terms. Take it out, build the model by hand, or use "
                "save_onnx, which takes any model."
            )
        yield from _flattened(layer) if kind == "network" else [(kind, layer)]


def _likely_shapes(found: list[tuple[str, Any]]) -> list[Shape]:
    sized = [pair for pair in found if pair[0] in ("dense", "reshape", "conv", "pool", "average")]
    first_kind, first_layer = (sized or found)[0]
    if first_kind == "dense":
        return [(len(first_layer.W),)]
    if first_kind == "reshape":
        return [(784,), (abs(math.prod(first_layer.sample_shape)),)]
    channels = next((layer.W.shape[1] for kind, layer in found if kind == "conv"), 1)
    return [(channels, side, side) for side in (28, *range(1, 129)) if sized]


def _with_shapes(found: list[tuple[str, Any]], shape: Shape) -> list[Step]:
    x, steps = np.zeros((2, *shape), np.float32), []
    for kind, layer in found:
        out = run_forward(copy.copy(layer), x, train_flg=False)
        steps.append(Step(kind, layer, x.shape[1:], out.shape[1:]))
        x = out
    return steps


def _share_out_dropout_factors(steps: list[Step]) -> list[Step]:
    """A positive factor passes through ReLU and pooling. If it meets no weights, it stays."""
    for index, step in enumerate(steps):
        if step.kind != "dropout":
            continue
        factor = 1 - float(step.layer.dropout_ratio)
        after, before = _first_with_weights(steps[index:]), _first_with_weights(steps[index::-1])
        if after is not None and factor > 0:
            after.input_factor *= factor
        elif before is not None and factor > 0:
            before.output_factor *= factor
        else:
            step.output_factor = factor
    return steps


def _first_with_weights(steps: list[Step]) -> Step | None:
    for step in steps:
        if step.kind not in ("relu", "leaky relu", "pool", "reshape", "dropout"):
            return step if step.kind in ("dense", "conv", "norm") else None
    return None
