"""Our weights as a framework needs them to give the same outputs, and back.

The arrays keep our layouts here: "W" and "b", or "gamma", "beta", "mean", "var" and "epsilon".
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from common._arrays.channels import running_variance
from common._arrays.types import Array
from common._exchange.steps import EPSILON, Step

Weights = dict[str, Any]
_NAMES = {"dense": "Affine", "conv": "Convolution", "norm": "BatchNormalization"}


def give_weights(steps: list[Step]) -> list[Step]:
    for step in steps:
        if step.kind in _NAMES:
            weights = _rescaled(_ours(step), step.input_factor, step.output_factor)
            step.weights = {name: np.array(a, np.float32, order="C") for name, a in weights.items()}
    return steps


def take_weights(steps: list[Step], models_weights: list[Weights]) -> None:
    """`models_weights` has those of each of the model's layers, in order."""
    for kind, name in _NAMES.items():
        own = [step for step in steps if step.kind == kind]
        theirs = [weights for weights in models_weights if weights["kind"] == kind]
        if len(own) != len(theirs):
            raise ValueError(
                f"The network has {len(own)} {name} layers, but the model has {len(theirs)} "
                "of that kind. Build both with the same layers."
            )
        for number, (step, weights) in enumerate(zip(own, theirs), 1):
            key = "gamma" if kind == "norm" else "W"
            if weights[key].shape != _ours(step)[key].shape:
                raise ValueError(
                    f"{name} {number} has {key} of shape {_ours(step)[key].shape}, but the model's "
                    f"is {weights[key].shape}. Build both with the same sizes."
                )
            _assign(step.layer, _rescaled(weights, 1 / step.input_factor, 1 / step.output_factor))


def _ours(step: Step) -> Weights:
    layer = step.layer
    if step.kind != "norm":
        size = layer.W.shape[1 if step.kind == "dense" else 0]
        return {"W": layer.W, "b": np.broadcast_to(np.ravel(layer.b), size)}
    size = step.input_shape[0] if step.is_per_channel else math.prod(step.input_shape)
    values = (layer.gamma, layer.beta, layer.running_mean, running_variance(layer))
    vectors = (np.broadcast_to(0.0 if a is None else np.ravel(a), size) for a in values)
    return dict(zip(("gamma", "beta", "mean", "var"), vectors), epsilon=EPSILON)


def _rescaled(weights: Weights, input_factor: float, output_factor: float) -> Weights:
    """The weights of: multiply by `input_factor`, apply the layer, multiply by `output_factor`."""
    w = {name: np.asarray(value, np.float64) for name, value in weights.items() if name != "kind"}
    if "W" in w:
        return {"W": w["W"] * input_factor * output_factor, "b": w["b"] * output_factor}
    # var + epsilon is what counts. Where our epsilon alone is too much, gamma makes up for it.
    total = (w["var"] + w["epsilon"]) / input_factor**2
    var = np.maximum(total - EPSILON, 0)
    return {
        "gamma": w["gamma"] * output_factor * np.sqrt((var + EPSILON) / total),
        "beta": w["beta"] * output_factor,
        "mean": w["mean"] / input_factor,
        "var": var,
    }


def _assign(layer: Any, weights: dict[str, Array]) -> None:
    for name, value in weights.items():
        if name in ("mean", "var"):
            setattr(layer, f"running_{name}", value.astype(np.result_type(layer.gamma, np.float32)))
        elif np.size(current := getattr(layer, name)) == value.size and np.ndim(current):
            current[...] = value.reshape(current.shape)  # in place, for whoever else holds it
        elif not np.allclose(current, value):  # a constant, such as a bias of plain 0
            setattr(layer, name, value.astype(np.float32))


def dense_or_conv(W: Array, b: Array | None) -> Weights:
    kind, size = ("dense", W.shape[1]) if W.ndim == 2 else ("conv", len(W))
    return {"kind": kind, "W": W, "b": np.zeros(size) if b is None else b}


def norm(gamma: Array | None, beta: Array | None, mean: Any, var: Any, epsilon: float) -> Weights:
    if mean is None:
        raise ValueError("The model's batch normalisation keeps no running values, but ours does.")
    return {
        "kind": "norm",
        "gamma": np.ones_like(mean) if gamma is None else gamma,
        "beta": np.zeros_like(mean) if beta is None else beta,
        "mean": mean,
        "var": var,
        "epsilon": epsilon,
    }
