"""Sequential: a network made of a list of layers. The MLPs and the CNNs are all built on it.

net = Sequential([Affine(W1, b1), Relu(), Affine(W2, b2)])
optimizer.update(net.params, net.gradient(x, t))
"""

from __future__ import annotations

import functools
import inspect
import os
import warnings
from collections import OrderedDict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from common._arrays import Array, Seed, as_targets, float_type, own_generator
from common._weight_files import read_arrays, write_arrays
from common.gradient import numerical_gradient
from common.layers import Affine, Convolution, Dropout, SoftmaxWithLoss

_LEARNED = (("W", "b"), ("gamma", "beta"))
_RUNNING = ("running_mean", "running_var")


@functools.cache
def _has_modes(forward: Any) -> bool:
    return "train_flg" in inspect.signature(forward).parameters


class Sequential:
    """Runs layers in order, and ends in softmax with cross entropy.

    layers       a list, or a dict by name. A layer is anything with `forward` and `backward`.
                 Its arrays W, b, gamma and beta are learned, from dW, db, dgamma and dbeta
    input_shape  the shape of one sample, if it is to be checked
    dtype        the type to compute in; by default the weights' own
    rng          a seed or a Generator for dropout; by default NumPy's global generator
    """

    def __init__(
        self,
        layers: Iterable[Any] | Mapping[str, Any],
        *,
        weight_decay_lambda: float = 0,
        input_shape: tuple[int, ...] | None = None,
        dtype: DTypeLike | None = None,
        rng: Seed = None,
    ) -> None:
        self.layers: Any = OrderedDict(layers) if isinstance(layers, Mapping) else list(layers)
        self.last_layer = SoftmaxWithLoss()
        self.weight_decay_lambda, self.input_shape = weight_decay_lambda, input_shape
        self.last_loss: Any = None  # of the latest call to gradient

        weights = [getattr(layer, name) for layer, name in self._slots().values()]
        self.dtype = float_type(*weights or [0.0]) if dtype is None else np.dtype(dtype)
        if self.dtype.kind != "f":
            raise ValueError(f"Expected dtype float32 or float64, but got {self.dtype}.")
        for layer, name in [*self._slots().values(), *self._running_slots().values()]:
            if getattr(layer, name) is not None:
                setattr(layer, name, np.asarray(getattr(layer, name), self.dtype))
        self.params: dict[str, Array] = {key: getattr(*slot) for key, slot in self._slots().items()}

        generator = own_generator(rng)
        for layer in self._stack():
            if isinstance(layer, Dropout) and layer.rng is None:
                layer.rng = generator

    def predict(self, x: Array, train_flg: bool = False, *, batch_size: int | None = None) -> Array:
        """The scores before softmax, (N, classes). `train_flg` chooses the training mode.

        At inference a CNN takes more than 512 images 100 at a time, to bound its memory.
        """
        x = np.asarray(x)
        if self.input_shape is not None and x.shape[1:] != tuple(self.input_shape):
            raise ValueError(
                f"Expected input of shape (N, {', '.join(map(str, self.input_shape))}), but got "
                f"{x.shape}. Load images with load_mnist(flatten=False), or reshape them."
            )
        if not (train_flg or batch_size) and len(x) > 512 and self._is_convolutional():
            batch_size = 100
        if not batch_size or len(x) <= batch_size:
            return self._forward(x, train_flg)
        parts = [x[at : at + batch_size] for at in range(0, len(x), batch_size)]
        return np.concatenate([self._forward(part, train_flg) for part in parts])

    def loss(self, x: Array, t: Array, train_flg: bool = False) -> Any:
        """The mean cross entropy, plus weight decay."""
        scores = self.predict(x, True) if train_flg else self.predict(x)
        loss = self.last_layer.forward(scores, t)
        if self.weight_decay_lambda:
            squares = sum(np.sum(self.params[key] ** 2) for key in self.params if key[0] == "W")
            loss = loss + np.asarray(0.5 * self.weight_decay_lambda * squares, self.dtype)
        return loss

    def accuracy(self, x: Array, t: Array, batch_size: int | None = None) -> float:
        """The share of samples whose top score is their label, in inference mode."""
        if len(x) == 0 or (batch_size is not None and batch_size < 1):
            raise ValueError(
                f"Expected samples and a positive batch_size: got {len(x)}, {batch_size}."
            )
        step = batch_size or (100 if self._is_convolutional() else 1000)
        scores = np.concatenate([self.predict(x[at : at + step]) for at in range(0, len(x), step)])
        return float(np.mean(scores.argmax(axis=-1) == as_targets(t, scores).argmax(axis=-1)))

    def gradient(self, x: Array, t: Array) -> dict[str, Array]:
        """dL/d(parameter) by backpropagation, in training mode, under the keys of `params`."""
        self.last_loss = self._training_loss(x, t)
        first, *others = self._stack()
        dout = self.last_layer.backward(1)
        for layer in reversed(others):
            dout = layer.backward(dout)
        if type(first) in (Affine, Convolution):  # nobody needs the images' own gradient
            first._backward_weights(dout)
        else:
            first.backward(dout)

        grads = {}
        for key, (layer, name) in self._slots().items():
            grads[key] = getattr(layer, "d" + name)
            if name == "W" and self.weight_decay_lambda:
                grads[key] = grads[key] + float(self.weight_decay_lambda) * layer.W
        return grads

    def numerical_gradient(self, x: Array, t: Array) -> dict[str, Array]:
        """The same by central differences. Very slow, and it needs float64."""
        return {
            key: numerical_gradient(lambda _: self._training_loss(x, t), value)
            for key, value in self.params.items()
        }

    def save_params(self, file_name: str | os.PathLike[str] = "params.pkl") -> None:
        """Save the parameters and running values: as .npz, or the book's pickle for a .pkl name."""
        running = {key: getattr(*slot) for key, slot in self._running_slots().items()}
        arrays = {**self.params, **{key: a for key, a in running.items() if a is not None}}
        write_arrays(Path(file_name), arrays)

    def load_params(self, file_name: str | os.PathLike[str] = "params.pkl") -> None:
        """Load what save_params or the book wrote. After an error, nothing has changed."""
        stored, running = read_arrays(Path(file_name)), self._running_slots()
        shapes = {key: value.shape for key, value in self.params.items()}
        for key in running.keys() & stored.keys():
            shapes[key] = np.shape(running[key][0].gamma) or stored[key].shape
        for key in [*shapes, *stored]:
            if key not in stored or stored[key].shape != shapes.get(key):
                got = stored[key].shape if key in stored else "none"
                raise ValueError(
                    f"Parameter {key}: this network has {shapes.get(key, 'none')}, but {file_name} "
                    f"has {got}. Build the network with the sizes that it was saved with."
                )
        values = {key: array.astype(self.dtype) for key, array in stored.items()}
        for key, (layer, name) in self._slots().items():
            self.params[key][...] = values[key]  # in place, for whoever else holds these arrays
            setattr(layer, name, self.params[key])
        for key, (layer, name) in running.items():
            setattr(layer, name, values.get(key))
        if running.keys() - stored.keys():
            warnings.warn(
                f"{file_name} has no running values for batch normalisation. Run some batches "
                "with train_flg=True before you predict.",
                stacklevel=2,
            )

    def _forward(self, x: Array, train_flg: bool) -> Array:
        out: Array = x.astype(self.dtype, copy=False)
        for layer in self._stack():
            has_modes = _has_modes(type(layer).forward)
            out = layer.forward(out, train_flg) if has_modes else layer.forward(out)
        return out

    def _training_loss(self, x: Array, t: Array) -> Any:
        return self.loss(x, t, True)

    def _stack(self) -> list[Any]:
        return list(self.layers.values() if isinstance(self.layers, Mapping) else self.layers)

    def _is_convolutional(self) -> bool:
        return any(isinstance(layer, Convolution) for layer in self._stack())

    def _slots(self) -> dict[str, tuple[Any, str]]:
        """Where each parameter lives: "W1" -> (the first layer that has a W, "W")."""
        return {
            key: slot
            for names in _LEARNED
            for key, slot in self._number(names).items()
            if isinstance(getattr(*slot, None), np.ndarray)
        }

    def _running_slots(self) -> dict[str, tuple[Any, str]]:
        return self._number(_RUNNING)

    def _number(self, names: tuple[str, str]) -> dict[str, tuple[Any, str]]:
        owners = [layer for layer in self._stack() if hasattr(layer, names[0])]
        return {f"{name}{n}": (layer, name) for n, layer in enumerate(owners, 1) for name in names}
