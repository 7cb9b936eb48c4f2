from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import paddle
from paddle import nn

from common._arrays.types import Array
from common._exchange.nn_modules import in_inference_mode, modules_for
from common._exchange.steps import EPSILON, Step
from common._exchange.weights import Weights, dense_or_conv, norm

_NAMES = ("weight", "bias", "_mean", "_variance")  # as in the layer's state_dict


def build(steps: list[Step]) -> Any:
    model = nn.Sequential(*modules_for(steps, nn, nn.Conv2D, _filled, _own_layers))
    model.eval()
    return model


def _own_layers(step: Step) -> list[Any]:
    layer, w = step.layer, step.weights
    if step.kind == "pool":
        pool = nn.MaxPool2D((layer.pool_h, layer.pool_w), layer.stride)
        return [nn.Pad2D(layer.pad, value=-math.inf), pool] if layer.pad else [pool]
    if step.kind == "average":
        return [nn.Pad2D(layer.pad), nn.AvgPool2D((layer.pool_h, layer.pool_w), layer.stride)]
    if step.kind == "norm":
        kind = nn.BatchNorm2D if step.is_per_channel else nn.BatchNorm1D
        holds_still = "running_mean" in step.frozen_names or None
        settings = len(w["gamma"]), float(layer.momentum), EPSILON
        return [_filled(kind(*settings, use_global_stats=holds_still), step)]
    mode: Any = "upscale_in_train" if step.output_factor == 1 else "downscale_in_infer"
    return [nn.Dropout(float(layer.dropout_ratio), mode=mode)]


def _filled(module: Any, step: Step) -> Any:
    for name, is_frozen in zip(_NAMES, step.frozen):
        getattr(module, name).trainable = not is_frozen
    for name, array in zip(_NAMES, step.weights.values()):
        getattr(module, name).set_value(array)
    return module


def read_weights(model: Any, steps: list[Step]) -> Iterator[Weights]:
    for m in _network_of(model).sublayers(include_self=True):
        weight, bias, mean, var = (_array(getattr(m, name, None)) for name in _NAMES)
        if isinstance(m, (nn.Linear, nn.Conv2D)):
            yield dense_or_conv(weight, bias)
        elif isinstance(m, (nn.BatchNorm, nn.BatchNorm1D, nn.BatchNorm2D)):
            yield norm(weight, bias, mean, var, vars(m)["_epsilon"])  # it has no public name


def predict(model: Any, x: Array) -> Array:
    with in_inference_mode(_network_of(model).sublayers(include_self=True)):
        return _array(_network_of(model)(paddle.to_tensor(x)).detach())


def _network_of(model: Any) -> Any:
    return model.network if isinstance(model, paddle.Model) else model


def _array(tensor: Any) -> Any:
    return None if tensor is None else tensor.numpy()
