from __future__ import annotations

from typing import Any

import torch
from torch import nn

from common._core.arrays import Array
from common._exchange.nn_modules import build_sequential
from common._exchange.steps import EPSILON, Step
from common._exchange.weights import Weights, dense_or_conv, norm


class Scale(nn.Module):
    """For a Dropout's factor that no layer with weights is near enough to take."""

    def __init__(self, factor: float) -> None:
        super().__init__()
        self.factor = factor

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x * self.factor


def build(steps: list[Step]) -> Any:
    with torch.random.fork_rng(devices=[]):  # new modules draw weights, which are then replaced
        return build_sequential(nn, steps, _modules)


def _modules(step: Step) -> list[nn.Module]:
    layer, w = step.layer, step.weights
    if step.kind == "dense":
        return [_filled(nn.Linear(*w["W"].shape), weight=w["W"].T, bias=w["b"])]
    if step.kind == "conv":
        FN, C, FH, FW = w["W"].shape
        conv = nn.Conv2d(C, FN, (FH, FW), layer.stride, layer.pad)
        return [_filled(conv, weight=w["W"], bias=w["b"])]
    if step.kind == "pool":
        window = (layer.pool_h, layer.pool_w)
        if layer.pad > min(window) // 2:  # more than MaxPool2d allows
            return [nn.ConstantPad2d(layer.pad, -torch.inf), nn.MaxPool2d(window, layer.stride)]
        return [nn.MaxPool2d(window, layer.stride, layer.pad)]
    if step.kind == "norm":
        kind = nn.BatchNorm2d if step.is_per_channel else nn.BatchNorm1d
        module = kind(len(w["gamma"]), EPSILON, momentum=1 - layer.momentum)
        running = {"running_mean": w["mean"], "running_var": w["var"]}
        return [_filled(module, weight=w["gamma"], bias=w["beta"], **running)]
    dropout = nn.Dropout(float(layer.dropout_ratio))
    return [dropout] if step.output_factor == 1 else [dropout, Scale(step.output_factor)]


def _filled(module: nn.Module, **arrays: Array) -> nn.Module:
    with torch.no_grad():
        for name, array in arrays.items():
            getattr(module, name).copy_(torch.from_numpy(array))
    return module


def read_weights(model: nn.Module, steps: list[Step]) -> dict[str, list[Weights]]:
    found: dict[str, list[Weights]] = {"dense": [], "conv": [], "norm": []}
    for m in model.modules():
        if isinstance(m, nn.Linear):
            found["dense"].append(dense_or_conv(_array(m.weight).T, _array(m.bias), m.out_features))
        elif isinstance(m, nn.Conv2d):
            found["conv"].append(dense_or_conv(_array(m.weight), _array(m.bias), m.out_channels))
        elif isinstance(m, (nn.BatchNorm1d, nn.BatchNorm2d)):
            gamma, beta, mean, var = map(_array, (m.weight, m.bias, m.running_mean, m.running_var))
            found["norm"].append(norm(gamma, beta, mean, var, m.eps))
    return found


def predict(model: nn.Module, x: Array) -> Array:
    modes, like = {module: module.training for module in model.modules()}, next(model.parameters())
    try:
        with torch.no_grad():
            return _array(model.eval()(torch.from_numpy(x).to(like)))
    finally:
        for module, is_training in modes.items():
            module.training = is_training


def _array(tensor: torch.Tensor | None) -> Any:
    return None if tensor is None else tensor.detach().cpu().double().numpy()
