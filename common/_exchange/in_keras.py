"""Keras has the channels last, so it also flattens an image in another order than we do."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import keras
import numpy as np
from keras import layers

from common._arrays import Array
from common._exchange.steps import EPSILON, Shape, Step
from common._exchange.weights import Weights, dense_or_conv, norm


def build(steps: list[Step]) -> Any:
    pairs = [pair for step in steps for pair in _layers(step)]
    first = keras.Input(_channels_last(steps[0].input_shape))
    model = keras.Sequential([first, *(layer for layer, _ in pairs)])
    for layer, weights in pairs:
        layer.set_weights(weights)
    return model


def _layers(step: Step) -> Iterator[tuple[Any, list[Array]]]:
    """Each layer with its weights."""
    layer, w, shape = step.layer, step.weights, step.input_shape
    if step.kind == "dense":
        if len(shape) > 1:
            yield layers.Flatten(), []
        yield layers.Dense(len(w["b"])), [w["W"][_flat_order(shape)], w["b"]]
    elif step.kind == "conv":
        if layer.pad:
            yield layers.ZeroPadding2D(layer.pad), []
        conv = layers.Conv2D(len(w["b"]), w["W"].shape[2:], layer.stride)
        yield conv, [w["W"].transpose(2, 3, 1, 0), w["b"]]  # (FH, FW, C, FN)
    elif step.kind == "pool":
        if layer.pad:
            yield layers.Lambda(_pad_for_pooling, arguments={"pad": layer.pad}), []
        yield layers.MaxPool2D((layer.pool_h, layer.pool_w), layer.stride), []
    elif step.kind == "norm":
        module = layers.BatchNormalization(momentum=float(layer.momentum), epsilon=EPSILON)
        values = [w["gamma"], w["beta"], w["mean"], w["var"]]
        if len(shape) == 1 or step.is_per_channel:
            yield module, values
        else:
            yield layers.Flatten(), []
            yield module, [value[_flat_order(shape)] for value in values]
            yield layers.Reshape(_channels_last(shape)), []
    elif step.kind == "dropout":
        yield layers.Dropout(float(layer.dropout_ratio)), []
        if step.output_factor != 1:
            yield layers.Rescaling(step.output_factor), []
    else:
        yield layers.Activation(step.kind), []


def _pad_for_pooling(x: Any, pad: int) -> Any:
    lowest = float(np.finfo(np.float32).min)
    return keras.ops.pad(x, [(0, 0), (pad, pad), (pad, pad), (0, 0)], constant_values=lowest)


def _channels_last(shape: Shape) -> Shape:
    return (*shape[1:], shape[0]) if len(shape) == 3 else shape


def _flat_order(shape: Shape) -> Array:
    """For each of Keras's flattened values, its place among ours."""
    places = np.arange(math.prod(shape)).reshape(shape)
    return (places.transpose(1, 2, 0) if len(shape) == 3 else places).ravel()


def read_weights(model: Any, steps: list[Step]) -> dict[str, list[Weights]]:
    found: dict[str, list[Weights]] = {"dense": [], "conv": [], "norm": []}
    shapes = {kind: iter([s.input_shape for s in steps if s.kind == kind]) for kind in found}
    is_in_our_order = False

    def ours(values: Any, shape: Shape) -> Any:
        """Only values that are one for each place of a flattened image need reordering."""
        if values is None or is_in_our_order or len(values) != math.prod(shape):
            return values
        return values[np.argsort(_flat_order(shape))]

    for m in _leaves(model):
        if isinstance(m, layers.Permute):
            is_in_our_order = tuple(m.dims) == (3, 1, 2)
        elif isinstance(m, layers.Dense):
            W = ours(_array(m.kernel), next(shapes["dense"], ()))
            found["dense"].append(dense_or_conv(W, _array(m.bias), m.units))
        elif isinstance(m, layers.Conv2D):
            W = _array(m.kernel).transpose(3, 2, 0, 1)
            found["conv"].append(dense_or_conv(W, _array(m.bias), m.filters))
        elif isinstance(m, layers.BatchNormalization):
            shape = next(shapes["norm"], ())
            variables = (m.gamma, m.beta, m.moving_mean, m.moving_variance)
            gamma, beta, mean, var = (ours(_array(v), shape) for v in variables)
            found["norm"].append(norm(gamma, beta, mean, var, m.epsilon))
    return found


def predict(model: Any, x: Array) -> Array:
    x = x.transpose(0, 2, 3, 1) if x.ndim == 4 else x
    if x.ndim == 2 and getattr(model, "input_shape", None):  # an MLP may begin with Flatten
        x = x.reshape(-1, *model.input_shape[1:])
    out = _array(model(x, training=False))
    return out.transpose(0, 3, 1, 2) if out.ndim == 4 else out


def _leaves(model: Any) -> Iterator[Any]:
    if not model.built:
        raise ValueError("The model has no weights yet. Give it a keras.Input, or call it once.")
    for layer in model.layers:
        yield from _leaves(layer) if isinstance(layer, keras.Model) else [layer]


def _array(variable: Any) -> Any:
    return None if variable is None else keras.ops.convert_to_numpy(variable)
