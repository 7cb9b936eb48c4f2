from __future__ import annotations

import math
from typing import Any

import paddle
from paddle import nn

from common._core.arrays import Array
from common._exchange.nn_modules import build_sequential
from common._exchange.steps import EPSILON, Step
from common._exchange.weights import Weights, dense_or_conv, norm

_NORM_NAMES = ("weight", "bias", "_mean", "_variance")  # as in the layer's state_dict


def build(steps: list[Step]) -> Any:
    return build_sequential(nn, steps, _layers)


def _layers(step: Step) -> list[Any]:
    layer, w = step.layer, step.weights
    if step.kind == "dense":
        return [_filled(nn.Linear(*w["W"].shape), weight=w["W"], bias=w["b"])]
    if step.kind == "conv":
        FN, C, FH, FW = w["W"].shape
        conv = nn.Conv2D(C, FN, (FH, FW), layer.stride, layer.pad)
        return [_filled(conv, weight=w["W"], bias=w["b"])]
    if step.kind == "pool":
        pool = nn.MaxPool2D((layer.pool_h, layer.pool_w), layer.stride)
        return [nn.Pad2D(layer.pad, value=-math.inf), pool] if layer.pad else [pool]
    if step.kind == "norm":
        kind = nn.BatchNorm2D if step.is_per_channel else nn.BatchNorm1D
        values = dict(zip(_NORM_NAMES, (w["gamma"], w["beta"], w["mean"], w["var"])))
        return [_filled(kind(len(w["gamma"]), float(layer.momentum), EPSILON), **values)]
    mode: Any = "upscale_in_train" if step.output_factor == 1 else "downscale_in_infer"
    return [nn.Dropout(float(layer.dropout_ratio), mode=mode)]


def _filled(module: Any, **arrays: Array) -> Any:
    for name, array in arrays.items():
        getattr(module, name).set_value(array)
    return module


def read_weights(model: Any, steps: list[Step]) -> dict[str, list[Weights]]:
    found: dict[str, list[Weights]] = {"dense": [], "conv": [], "norm": []}
    for m in _network_of(model).sublayers(include_self=True):
        weight, bias, mean, var = (_array(getattr(m, name, None)) for name in _NORM_NAMES)
        if isinstance(m, nn.Linear):
            found["dense"].append(dense_or_conv(weight, bias, weight.shape[1]))
        elif isinstance(m, nn.Conv2D):
            found["conv"].append(dense_or_conv(weight, bias, len(weight)))
        elif isinstance(m, (nn.BatchNorm, nn.BatchNorm1D, nn.BatchNorm2D)):
            epsilon = vars(m)["_epsilon"]  # Paddle has no public name for it
            found["norm"].append(norm(weight, bias, mean, var, epsilon))
    return found


def predict(model: Any, x: Array) -> Array:
    network = _network_of(model)
    modes = [(layer, layer.training) for layer in network.sublayers(include_self=True)]
    try:
        for layer, _ in modes:
            layer.training = False
        return _array(network(paddle.to_tensor(x)).detach())
    finally:
        for layer, is_training in modes:
            layer.training = is_training


def _network_of(model: Any) -> Any:
    return model.network if isinstance(model, paddle.Model) else model


def _array(tensor: Any) -> Any:
    return None if tensor is None else tensor.numpy()
