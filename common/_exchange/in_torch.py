from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import torch
from torch import nn

from common._arrays.types import Array
from common._exchange.nn_modules import in_inference_mode, modules_for
from common._exchange.steps import EPSILON, Step
from common._exchange.weights import Weights, dense_or_conv, norm


class Scale(nn.Module):
    """For a Dropout's factor that no layer with weights is near enough to take."""

    def __init__(self, factor: float) -> None:
        super().__init__()
        self.factor = factor

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x * self.factor


class _StaysInInference(nn.Module):
    def train(self, mode: bool = True) -> Any:
        return super().train(False)


class FrozenBatchNorm1d(_StaysInInference, nn.BatchNorm1d):
    """It keeps to its running statistics, also after model.train()."""


class FrozenBatchNorm2d(_StaysInInference, nn.BatchNorm2d):
    """It keeps to its running statistics, also after model.train()."""


def build(steps: list[Step]) -> nn.Sequential:
    with torch.random.fork_rng(devices=[]):  # new modules draw weights, which are then replaced
        return nn.Sequential(*modules_for(steps, nn, nn.Conv2d, _filled, _own_modules)).eval()


def _own_modules(step: Step) -> list[nn.Module]:
    layer, w = step.layer, step.weights
    if step.kind == "pool":
        window = (layer.pool_h, layer.pool_w)
        if layer.pad > min(window) // 2:  # more than MaxPool2d allows
            return [nn.ConstantPad2d(layer.pad, -torch.inf), nn.MaxPool2d(window, layer.stride)]
        return [nn.MaxPool2d(window, layer.stride, layer.pad)]
    if step.kind == "average":
        return [nn.ZeroPad2d(layer.pad), nn.AvgPool2d((layer.pool_h, layer.pool_w), layer.stride)]
    if step.kind == "norm":
        kind = nn.BatchNorm2d if step.is_per_channel else nn.BatchNorm1d
        if "running_mean" in step.frozen_names:
            kind = FrozenBatchNorm2d if step.is_per_channel else FrozenBatchNorm1d
        return [_filled(kind(len(w["gamma"]), EPSILON, momentum=1 - layer.momentum), step)]
    dropout = nn.Dropout(float(layer.dropout_ratio))
    return [dropout] if step.output_factor == 1 else [dropout, Scale(step.output_factor)]


def _filled(module: nn.Module, step: Step) -> nn.Module:
    for parameter, is_frozen in zip(module.parameters(), step.frozen):  # in the same order
        parameter.requires_grad_(not is_frozen)
    for tensor, array in zip(module.state_dict().values(), step.weights.values()):
        tensor.copy_(torch.from_numpy(array.T if isinstance(module, nn.Linear) else array))
    return module


def read_weights(model: nn.Module, steps: list[Step]) -> Iterator[Weights]:
    for m in model.modules():
        if isinstance(m, nn.Linear):
            yield dense_or_conv(_array(m.weight).T, _array(m.bias))
        elif isinstance(m, nn.Conv2d):
            yield dense_or_conv(_array(m.weight), _array(m.bias))
        elif isinstance(m, (nn.BatchNorm1d, nn.BatchNorm2d)):
            yield norm(
                _array(m.weight),
                _array(m.bias),
                _array(m.running_mean),
                _array(m.running_var),
                m.eps,
            )


def predict(model: nn.Module, x: Array) -> Array:
    with in_inference_mode(model.modules()), torch.no_grad():
        return _array(model(torch.from_numpy(x).to(next(model.parameters()))))


def _array(tensor: torch.Tensor | None) -> Any:
    return None if tensor is None else tensor.detach().cpu().double().numpy()
