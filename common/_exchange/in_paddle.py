from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import paddle
from paddle import nn

from common._arrays import Array
from common._exchange.steps import EPSILON, Step
from common._exchange.weights import Weights, dense_or_conv, norm

_NORM_NAMES = ("weight", "bias", "_mean", "_variance")  # as in the layer's state_dict


def build(steps: list[Step]) -> Any:
    model = nn.Sequential(*(layer for step in steps for layer in _layers(step, step is steps[0])))
    model.eval()
    return model


def _layers(step: Step, is_first: bool) -> Iterator[Any]:
    layer, w, shape = step.layer, step.weights, step.input_shape
    if step.kind == "dense":
        if is_first or len(shape) > 1:
            yield nn.Flatten()
        yield _filled(nn.Linear(*w["W"].shape), weight=w["W"], bias=w["b"])
    elif step.kind == "conv":
        FN, C, FH, FW = w["W"].shape
        conv = nn.Conv2D(C, FN, (FH, FW), layer.stride, layer.pad)
        yield _filled(conv, weight=w["W"], bias=w["b"])
    elif step.kind == "pool":
        if layer.pad:
            yield nn.Pad2D(layer.pad, value=-math.inf)
        yield nn.MaxPool2D((layer.pool_h, layer.pool_w), layer.stride)
    elif step.kind == "norm":
        kind = nn.BatchNorm2D if step.is_per_channel else nn.BatchNorm1D
        values = dict(zip(_NORM_NAMES, (w["gamma"], w["beta"], w["mean"], w["var"])))
        module = _filled(kind(len(w["gamma"]), float(layer.momentum), EPSILON), **values)
        is_per_value = len(shape) > 1 and not step.is_per_channel
        yield from [nn.Flatten(), module, nn.Unflatten(1, shape)] if is_per_value else [module]
    elif step.kind == "dropout":
        mode: Any = "upscale_in_train" if step.output_factor == 1 else "downscale_in_infer"
        yield nn.Dropout(float(layer.dropout_ratio), mode=mode)
    else:
        yield {"relu": nn.ReLU, "sigmoid": nn.Sigmoid}[step.kind]()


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
