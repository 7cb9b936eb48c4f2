"""One network in every framework: build it there with our weights, or bring its weights back.

Example::

    from common.build import affine
    from common.exchange import copy_weights, to_torch
    from common.network import Sequential

    network = Sequential([affine(784, 10)])
    model = to_torch(network)  # ... train it in torch ...
    copy_weights(model, network)

Models are float32, and come in inference mode. `input_shape` is the shape of one sample, such as
(1, 28, 28). By default it is the network's own, or else MNIST's, or else the smallest that fits.
A framework is imported only when it is asked for.
"""

from __future__ import annotations

import copy
import importlib
import os
import sys
from operator import attrgetter
from pathlib import Path
from typing import Any

import numpy as np

from common._arrays.batches import Batch, as_arrays
from common._exchange.steps import Shape, describe_network
from common._exchange.tracing import examples_of
from common._exchange.weights import give_weights, take_weights
from common._storage.weights import writing_whole
from common.functions import sigmoid, softmax
from common.network import Sequential

_MODEL_CLASSES = {  # Keras comes first, since its model may be one of torch's too
    "keras": attrgetter("layers.Layer"),
    "paddle": attrgetter("nn.Layer", "Model"),
    "torch": attrgetter("nn.Module"),
}
_PACKAGES = {
    "torch": "torch",
    "paddle": "paddlepaddle",
    "keras": "keras",
    "onnx": "onnx onnxruntime",
}


def to_torch(network: Sequential, input_shape: Shape | None = None) -> Any:
    """A torch.nn.Sequential. Call `.train()` on it before you train it."""
    return _framework("torch").build(give_weights(describe_network(network, input_shape)))


def to_paddle(network: Sequential, input_shape: Shape | None = None) -> Any:
    """A paddle.nn.Sequential. Call `.train()` on it before you train it in a loop of your own."""
    return _framework("paddle").build(give_weights(describe_network(network, input_shape)))


def to_keras(network: Sequential, input_shape: Shape | None = None) -> Any:
    """A keras.Sequential, which takes images as (N, H, W, C)."""
    return _framework("keras").build(give_weights(describe_network(network, input_shape)))


def save_onnx(
    network: Any,
    path: str | os.PathLike[str],
    input_shape: tuple[Any, ...] | None = None,
    *,
    example: Batch = None,
) -> None:
    """Write any network or layer for inference, in float32 and for any batch size.

    The file's input is "x" and its output "y". Several are "x0", "x1" and so on. It is written only
    once onnxruntime has given the same outputs from it as the model does.

    Args:
        network: The model, which may have formulas.
        path: The file to write.
        input_shape: The shape of one sample; for several inputs, a tuple of shapes.
        example: In place of `input_shape`, a batch of real inputs. It makes the check a better one.
    """
    build = _framework("onnx", "common._exchange.onnx_file").build
    if not callable(network):
        raise TypeError(
            f"Expected a network or a layer of common, but got a {type(network).__name__}."
        )
    content = build(
        network, _example_for(network, input_shape) if example is None else as_arrays(example)
    )
    with writing_whole(Path(path)) as file:
        file.write(content)


def _example_for(model: Any, shape: tuple[Any, ...] | None) -> Batch:
    shape = shape or getattr(model, "input_shape", None)
    if shape is None:
        try:
            shape = describe_network(model, None)[0].input_shape
        except (TypeError, ValueError):
            raise ValueError(
                "Cannot tell the shape of one sample. Pass a batch of inputs as example=."
            ) from None
    errors = []
    for x in examples_of(model, shape):
        try:
            copy.deepcopy(model)(x)
            return x
        except (TypeError, IndexError) as error:  # a layer may look up integers
            errors.append(error)
    raise errors[0]


def copy_weights(model: Any, network: Sequential, input_shape: Shape | None = None) -> None:
    """Give the network the weights of a torch, Paddle or Keras model that has the same layers.

    Both are then run on random input. If they disagree, this raises, and nothing has changed.
    """
    for name, classes in _MODEL_CLASSES.items():
        if sys.modules.get(name) and isinstance(model, classes(sys.modules[name])):
            break
    else:
        raise TypeError(
            f"Expected a torch, Paddle or Keras model first, and our network second, but got a "
            f"{type(model).__name__} first."
        )
    framework, trial = _framework(name), copy.deepcopy(network)
    steps = describe_network(trial, input_shape)
    weights = list(framework.read_weights(model, steps))
    take_weights(steps, weights)

    x = np.random.default_rng(0).random((4, *steps[0].input_shape), np.float32)
    try:
        theirs = framework.predict(model, x)
    except Exception as error:  # each framework has its own
        raise ValueError(
            f"The model cannot run on samples of shape {x.shape[1:]} ({error}). Pass input_shape=."
        ) from None
    if not _agree(trial.predict(x), theirs):
        raise ValueError(
            "The weights fit, but the model and the network then give different outputs. Check "
            "that their activations, strides, padding and order of layers are the same."
        )
    take_weights(describe_network(network, input_shape), weights)


def _agree(ours: Any, theirs: Any) -> bool:
    """A model may end in the activation that our networks leave to their loss."""
    shifted = ours - ours.max(axis=-1, keepdims=True)
    log_softmax = shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))
    return ours.shape == theirs.shape and any(
        np.allclose(theirs, out, rtol=0, atol=1e-3 * np.abs(out).max() + 1e-7)
        for out in (ours, softmax(ours), log_softmax, sigmoid(ours))
    )


def _framework(name: str, module: str = "") -> Any:
    try:
        return importlib.import_module(module or f"common._exchange.in_{name}")
    except ModuleNotFoundError as error:
        needed = "keras and a backend, such as KERAS_BACKEND=torch" if name == "keras" else name
        raise ModuleNotFoundError(
            f"This needs {needed} ({error}). To get it: python -m pip install {_PACKAGES[name]} "
            f"(with uv: uv pip install {_PACKAGES[name]})",
            name=error.name,
        ) from None
