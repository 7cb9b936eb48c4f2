"""Sequential: a network made of a list of layers. The MLPs and the CNNs are all built on it.

net = Sequential([Affine(W1, b1), Relu(), Affine(W2, b2)])
optimizer.update(net.params, net.gradient(x, t))
"""

from __future__ import annotations

import os
import textwrap
import threading
import warnings
from collections import OrderedDict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from common import _declarations as declarations
from common._accuracy import share_right
from common._arrays import Array, Seed, float_type, own_generator
from common._declarations import all_layers, members, run_forward, state_slots, with_names
from common._layer import describe
from common._params import Params
from common._summary import summarise
from common._weight_files import load_weights, write_arrays
from common.gradient import numerical_gradient
from common.layers import Affine, Convolution, Dropout, SoftmaxWithLoss


class Sequential:
    """Runs layers in order, and ends in a loss. It is a layer itself, so networks nest.

    layers       a list, or a dict by name. A layer is anything with `forward` and `backward`. It
                 declares what it owns in param_names, state_names and layer_names. If it does not,
                 its arrays W, b, gamma and beta are learned, from dW, db, dgamma and dbeta
    loss         anything with forward(y, t), which gives the batch's mean, and backward(dout=1);
                 by default SoftmaxWithLoss()
    input_shape  the shape of one sample, if it is to be checked
    dtype        the type to compute in; by default the weights' own
    rng          a seed or a Generator for dropout; by default NumPy's global generator
    """

    layer_names = ("layers",)

    def __init__(
        self,
        layers: Iterable[Any] | Mapping[str, Any],
        *,
        loss: Any = None,
        weight_decay_lambda: float = 0,
        input_shape: tuple[int, ...] | None = None,
        dtype: DTypeLike | None = None,
        rng: Seed = None,
    ) -> None:
        self.layers: Any = OrderedDict(layers) if isinstance(layers, Mapping) else list(layers)
        self.last_layer = SoftmaxWithLoss() if loss is None else loss
        for layer in [*members(self.layers), self.last_layer]:
            _require_layer(layer)
        self.weight_decay_lambda, self.input_shape = weight_decay_lambda, input_shape
        self.last_loss: Any = None  # of the latest call to gradient
        self._params, self._lock = Params(), threading.RLock()  # layers serve one pass at a time
        self._checked_layers: list[int] = []

        weights = list(self.params.values())
        self.dtype = float_type(*weights or [0.0]) if dtype is None else np.dtype(dtype)
        if self.dtype.kind != "f":
            raise ValueError(f"Expected dtype float32 or float64, but got {self.dtype}.")
        self._adopt_layers(own_generator(rng))

    @property
    def params(self) -> Params:
        """The layers' own arrays, as W1, b1 and so on. Assigning here changes the layer."""
        return self._params.follow(self.layers)

    @params.setter
    def params(self, values: Mapping[str, Any]) -> None:
        values = dict(values)
        self.params.clear()
        self.params.update(values)

    # ---------------------------------------- As a layer ----------------------------------------

    def forward(self, x: Array, train_flg: bool = True) -> Array:
        """Through the layers, without the loss."""
        return self._forward(x, train_flg)

    def backward(self, dout: Array) -> Array:
        return _backward(members(self.layers), dout)

    # --------------------------------------- As a network ---------------------------------------

    def predict(self, x: Array, train_flg: bool = False, *, batch_size: int | None = None) -> Array:
        """The outputs before the loss, such as scores (N, classes). By default, for inference.

        At inference a CNN takes more than 512 images 100 at a time, to bound its memory.
        """
        x = self._checked_input(x)
        if not (train_flg or batch_size) and len(x) > 512 and self._is_convolutional():
            batch_size = 100
        if not batch_size or len(x) <= batch_size:
            return self._forward(x.astype(self.dtype, copy=False), train_flg)
        chunks = (x[at : at + batch_size].astype(self.dtype) for at in range(0, len(x), batch_size))
        return np.concatenate([self._forward(chunk, train_flg) for chunk in chunks])

    def loss(self, x: Array, t: Array, train_flg: bool = False) -> Any:
        """The batch's mean loss, plus weight decay on the parameters whose names start with W."""
        _require_samples(x)
        with self._lock:
            scores = self.predict(x, True) if train_flg else self.predict(x)
            loss = self.last_layer.forward(scores, t)
        if isinstance(self.last_layer, SoftmaxWithLoss) and np.shape(scores)[-1] == 1:
            warnings.warn(
                "The softmax of a single output is always 1, so this loss means nothing. Build the "
                "network with loss=SquaredError() or loss=SigmoidWithLoss(), from common.layers.",
                stacklevel=2,
            )
        if self.weight_decay_lambda:
            squares = sum(np.sum(W**2) for key, W in self.params.items() if key.startswith("W"))
            loss = loss + np.asarray(0.5 * self.weight_decay_lambda * squares, self.dtype)
        return loss

    def accuracy(self, x: Array, t: Array, batch_size: int | None = None) -> float:
        """The share of samples whose top score is their label, in inference mode."""
        _require_samples(x)
        if batch_size is not None and batch_size < 1:
            raise ValueError(f"Expected a positive batch_size, but got {batch_size}.")
        step = batch_size or self._chunk_size()
        scores = np.concatenate([self.predict(x[at : at + step]) for at in range(0, len(x), step)])
        return share_right(scores, t, self.last_layer)

    def gradient(self, x: Array, t: Array) -> dict[str, Array]:
        """dL/d(parameter) by backpropagation, in training mode, under the keys of `params`."""
        with self._lock:
            layers = self.params.every_layer
            is_new = list(map(id, layers)) != self._checked_layers
            before_the_pass = declarations.lasting_values(layers) if is_new else []

            self.last_loss = self._training_loss(x, t)
            first, *others = members(self.layers)
            dout = _backward(others, self.last_layer.backward(1))
            if type(first) in (Affine, Convolution):  # nobody needs the images' own gradient
                first.backward_to_params(dout)
            else:
                first.backward(dout)

            if is_new:
                self._checked_layers = list(map(id, layers))
                for omission in dict.fromkeys(declarations.omissions(layers, before_the_pass)):
                    warnings.warn(omission, stacklevel=2)
            grads = {}
            for key, slot in self._params.slots.items():
                grads[key] = slot.gradient()
                if self.weight_decay_lambda and key.startswith("W"):
                    grads[key] = grads[key] + float(self.weight_decay_lambda) * slot.get()
            return grads

    def numerical_gradient(self, x: Array, t: Array) -> dict[str, Array]:
        """The same by central differences. Very slow, and it needs float64 and no dropout."""
        return {
            key: numerical_gradient(lambda _: self._training_loss(x, t), value)
            for key, value in self.params.items()
        }

    def save_params(self, file_name: str | os.PathLike[str] = "params.pkl") -> None:
        """Save the parameters and the state: as .npz, or the book's pickle for a .pkl name."""
        with self._lock:
            slots = self.params.slots | state_slots(all_layers(self.layers))
            arrays = self.params.added | {key: slot.get() for key, slot in slots.items()}
            arrays = {key: value for key, value in arrays.items() if value is not None}
            write_arrays(Path(file_name), arrays, Path(file_name).suffix.lower() == ".pkl")

    def load_params(self, file_name: str | os.PathLike[str] = "params.pkl") -> None:
        """Load what save_params or the book wrote. After an error, nothing has changed."""
        with self._lock:
            load_weights(Path(file_name), self.params, self.dtype)

    # -------------------------------------- Looking inside --------------------------------------

    def summary(self, input_shape: tuple[int, ...] | None = None) -> str:
        """A table of the layers, their output shapes and their parameter counts, to print."""
        return summarise(self.layers, input_shape or self.input_shape, self.dtype)

    def activations(self, x: Array) -> dict[str, Array]:
        """Each layer's output in inference mode, in order, under the names that `summary` shows."""
        out, outputs = self._checked_input(x).astype(self.dtype), {}
        with self._lock:
            for name, layer in with_names(self.layers).items():
                out = run_forward(layer, out, train_flg=False)
                outputs[name] = np.array(out)  # a copy, in case the next layer works in place
        return outputs

    def input_gradient(self, x: Array, t: Array) -> Array:
        """d(mean loss)/dx in inference mode, shaped like x: how each pixel changes the loss."""
        _require_samples(x)
        x, t, step = self._checked_input(x), np.asarray(t), self._chunk_size()
        if np.shape(t)[:1] != (len(x),):
            raise ValueError(f"Expected a target for each of {len(x)} samples, but got {t.shape}.")
        dx = np.empty(x.shape, self.dtype)
        for at in range(0, len(x), step):
            chunk = x[at : at + step].astype(self.dtype)
            with self._lock:
                self.last_layer.forward(self._forward(chunk, False), t[at : at + step])
                chunk_dx = _backward(members(self.layers), self.last_layer.backward(1))
            dx[at : at + step] = chunk_dx * (len(chunk) / len(x))  # its share of the mean
        return dx

    def __repr__(self) -> str:
        lines = []
        for name, layer in with_names(self.layers).items():
            has_repr = layer.__class__.__repr__ is not object.__repr__
            lines.append(f"{name}: {repr(layer) if has_repr else describe(layer)}\n")
        lines.append(f"loss: {describe(self.last_layer)}\n")
        return f"{type(self).__name__}(\n{textwrap.indent(''.join(lines), '  ')})"

    # ------------------------------------------ Helpers ------------------------------------------

    def _forward(self, x: Array, train_flg: bool) -> Array:
        with self._lock:
            for layer in members(self.layers):
                x = run_forward(layer, x, train_flg)
        return x

    def _training_loss(self, x: Array, t: Array) -> Any:
        return self.loss(x, t, True)

    def _checked_input(self, x: Array) -> Array:
        x = np.asarray(x)
        if self.input_shape is not None and x.shape[1:] != tuple(self.input_shape):
            raise ValueError(
                f"Expected input of shape (N, {', '.join(map(str, self.input_shape))}), but got "
                f"{x.shape}. Load images with load_mnist(flatten=False), or reshape them."
            )
        return x

    def _is_convolutional(self) -> bool:
        return any(np.ndim(getattr(layer, "W", 0)) == 4 for layer in all_layers(self.layers))

    def _chunk_size(self) -> int:
        return 100 if self._is_convolutional() else 1000

    def _adopt_layers(self, rng: np.random.Generator | None) -> None:
        """Give every layer, at any depth, this network's number type and generator."""
        layers = all_layers(self.layers)
        slots = list(self.params.slots.values())
        slots += [s for s in state_slots(layers).values() if np.asarray(s.get()).dtype.kind == "f"]
        originals = [slot.get() for slot in slots]
        converted = {id(array): np.asarray(array, self.dtype) for array in originals}
        for slot, array in zip(slots, originals):
            slot.set(converted[id(array)])  # so an array that two layers share stays shared
        for layer in layers:
            if isinstance(layer, Dropout) and layer.rng is None:
                layer.rng = rng
            if isinstance(layer, Sequential):
                layer.dtype = self.dtype
                if layer.weight_decay_lambda not in (0, self.weight_decay_lambda):
                    warnings.warn(
                        "An inner network's weight_decay_lambda has no effect. Give it to the "
                        "outermost one.",
                        stacklevel=3,
                    )

    def __getstate__(self) -> dict[str, Any]:
        own_keys = self._params.added, self._params.frozen
        return {**vars(self), "_params": own_keys, "_lock": None, "_checked_layers": []}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _params=Params(), _lock=threading.RLock())
        self._params.added, self._params.frozen = state["_params"]


def _backward(layers: list[Any], dout: Array) -> Array:
    for layer in reversed(layers):
        dout = layer.backward(dout)
    return dout


def _require_layer(layer: Any) -> None:
    if isinstance(layer, type) or not hasattr(layer, "forward"):
        raise TypeError(
            f"Expected a layer, such as Relu() with its brackets, but got {layer!r}. A layer is an "
            "object with forward and backward."
        )


def _require_samples(x: Array) -> None:
    if np.size(x) == 0:
        raise ValueError("Expected at least one sample, but x is empty. Check how it was sliced.")
