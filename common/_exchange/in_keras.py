"""Keras has the channels last, so it also flattens an image in another order than we do."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import keras
import numpy as np
from keras import layers

from common._arrays.types import Array
from common._exchange.steps import EPSILON, Shape, Step
from common._exchange.weights import Weights, dense_or_conv, norm

_LAST = {"data_format": "channels_last"}  # whatever the user's keras.json says


def build(steps: list[Step]) -> Any:
    model = keras.Sequential([keras.Input(_channels_last(steps[0].input_shape))])
    for step in steps:
        for layer, weights in _layers(step):
            model.add(layer)
            layer.set_weights(weights)
            if weights and all(step.frozen):
                layer.trainable = False  # which also holds a normalisation's statistics still
            for variable, is_frozen in zip(layer.weights, step.frozen):
                variable.trainable = not is_frozen
    return model


def _layers(step: Step) -> Iterator[tuple[Any, list[Array]]]:
    """Each layer with its weights."""
    layer, w, shape = step.layer, step.weights, step.input_shape
    if step.is_per_value or (step.kind == "dense" and len(shape) > 1):
        yield layers.Flatten(**_LAST), []
    if step.kind == "dense":
        yield layers.Dense(len(w["b"])), [w["W"][_flat_order(shape)], w["b"]]
    elif step.kind == "conv":
        if layer.pad:
            yield layers.ZeroPadding2D(layer.pad, **_LAST), []
        conv = layers.Conv2D(len(w["b"]), w["W"].shape[2:], layer.stride, **_LAST)
        yield conv, [w["W"].transpose(2, 3, 1, 0), w["b"]]  # (FH, FW, C, FN)
    elif step.kind == "pool":
        if layer.pad:
            yield _padding_for_pooling(_channels_last(shape), layer.pad), []
        yield layers.MaxPool2D((layer.pool_h, layer.pool_w), layer.stride, **_LAST), []
    elif step.kind == "average":
        yield layers.ZeroPadding2D(layer.pad, **_LAST), []
        yield layers.AveragePooling2D((layer.pool_h, layer.pool_w), layer.stride, **_LAST), []
    elif step.kind == "upsample":
        yield layers.UpSampling2D(int(layer.scale), **_LAST), []
    elif step.kind == "norm":
        order = _flat_order(shape if step.is_per_value else w["gamma"].shape)
        values = [w[name][order] for name in ("gamma", "beta", "mean", "var")]
        yield layers.BatchNormalization(momentum=float(layer.momentum), epsilon=EPSILON), values
        if step.is_per_value:
            yield layers.Reshape(_channels_last(shape)), []
    elif step.kind == "dropout":
        yield layers.Dropout(float(layer.dropout_ratio)), []
        if step.output_factor != 1:
            yield layers.Rescaling(step.output_factor), []
    elif step.kind == "reshape":  # in our order, with the channels first
        if len(shape) == 3:
            yield layers.Permute((3, 1, 2)), []
        yield layers.Reshape(step.output_shape), []
        if len(step.output_shape) == 3:
            yield layers.Permute((2, 3, 1)), []
    elif step.kind == "leaky relu":
        yield layers.LeakyReLU(layer.slope), []
    else:
        yield layers.Activation(step.kind), []


def _padding_for_pooling(shape: Shape, pad: int) -> Any:
    """A model of one operation. Unlike a Lambda, it loads again without our code."""
    x, lowest = keras.Input(shape), float(np.finfo(np.float32).min)
    widths = [(0, 0), (pad, pad), (pad, pad), (0, 0)]
    return keras.Model(x, keras.ops.pad(x, widths, constant_values=lowest))


def _channels_last(shape: Shape) -> Shape:
    return (*shape[1:], shape[0]) if len(shape) == 3 else shape


def _flat_order(shape: Shape) -> Array:
    """For each of Keras's flattened values, its place among ours."""
    places = np.arange(math.prod(shape)).reshape(shape)
    return (places.transpose(1, 2, 0) if len(shape) == 3 else places).ravel()


def read_weights(model: Any, steps: list[Step]) -> Iterator[Weights]:
    dense_shapes = (step.input_shape for step in steps if step.kind == "dense")
    norm_shapes = (step.input_shape for step in steps if step.kind == "norm")
    is_in_our_order = False

    def ours(values: Any, shape: Shape) -> Any:
        """Only values that are one for each place of a flattened image need reordering."""
        if values is None or is_in_our_order or len(values) != math.prod(shape):
            return values
        return values[np.argsort(_flat_order(shape))]

    for m in _leaves(model):
        if getattr(m, "data_format", "") == "channels_first":
            raise ValueError(
                f"The layer {m.name} has data_format channels_first, and copy_weights takes only "
                "channels_last. Build the model so, or start from to_keras."
            )
        if isinstance(m, layers.Permute):
            is_in_our_order = tuple(m.dims) == (3, 1, 2)
        elif isinstance(m, layers.Dense):
            yield dense_or_conv(ours(_array(m.kernel), next(dense_shapes, ())), _array(m.bias))
        elif isinstance(m, layers.Conv2D):
            yield dense_or_conv(_array(m.kernel).transpose(3, 2, 0, 1), _array(m.bias))
        elif isinstance(m, layers.BatchNormalization):
            shape = next(norm_shapes, ())
            variables = (m.gamma, m.beta, m.moving_mean, m.moving_variance)
            gamma, beta, mean, var = (ours(_array(v), shape) for v in variables)
            yield norm(gamma, beta, mean, var, m.epsilon)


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
