"""Sequential: a network made of a list of layers. The MLPs and the CNNs are all built on it.

net = Sequential([Affine(W1, b1), Relu(), Affine(W2, b2)])
optimizer.update(net.params, net.gradient(x, t))
"""

from __future__ import annotations

import os
from collections import OrderedDict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from common._core import require
from common._core.accuracy import share_right, warn_of_unsuited_loss
from common._core.arrays import Array, Seed
from common._core.bookkeeping import Bookkeeping
from common._core.declarations import members, run_forward, with_names
from common._core.summary import summarise
from common._storage.weights import load_weights, save_weights
from common.gradient import numerical_gradient
from common.layers import Affine, Convolution, SoftmaxWithLoss


class Sequential(Bookkeeping):
    """Runs layers in order, and ends in a loss. It is a layer itself, so networks nest.

    layers       a list, or a dict by name. A layer is anything with `forward` and `backward`. It
                 declares what it owns in param_names, state_names and layer_names. If it does not,
                 its arrays W, b, gamma and beta are learned, from dW, db, dgamma and dbeta
    loss         anything with forward(y, t), which gives the batch's mean, and backward(dout=1);
                 by default SoftmaxWithLoss()
    input_shape  the shape of one sample, if it is to be checked
    dtype        the type to compute in; by default the weights' own
    rng          a seed or a Generator for dropout; by default NumPy's global generator

    `params` is a dict of the layers' own arrays: W1, b1 and so on. Assigning there changes the
    layer. `grads` has the gradients that the latest backward pass left, under the same keys.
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
        self.layers = OrderedDict(layers) if isinstance(layers, Mapping) else list(layers)
        self.last_layer = SoftmaxWithLoss() if loss is None else loss
        self.weight_decay_lambda, self.input_shape = weight_decay_lambda, input_shape
        self.last_loss: Any = None  # of the latest call to gradient
        self._adopt_layers(dtype, rng)

    # -------------------------------------- Backpropagation --------------------------------------

    def forward(self, x: Array, train_flg: bool = True) -> Array:
        """Through the layers, without the loss."""
        with self._lock:  # layers remember one input at a time, so threads take turns
            for layer in members(self.layers):
                x = run_forward(layer, x, train_flg)  # layer.forward(x), with train_flg if it asks
        return x

    def backward(self, dout: Array) -> Array:
        """From dL/d(output) back to dL/d(input). Each layer keeps its parameters' gradients."""
        with self._lock:
            for layer in reversed(members(self.layers)):
                dout = layer.backward(dout)
        return dout

    def gradient(self, x: Array, t: Array) -> dict[str, Array]:
        """dL/d(parameter) by backpropagation, in training mode, under the keys of `params`."""
        with self._checked_pass():  # the lock, and the warnings about undeclared parameters
            self.last_loss = self._training_loss(x, t)  # forward, through the layers and the loss
            dout = self.last_layer.backward(1)
            first, *others = members(self.layers)
            for layer in reversed(others):  # the chain rule, a layer at a time
                dout = layer.backward(dout)
            if type(first) in (Affine, Convolution):  # nobody needs the images' own gradient
                first.backward_to_params(dout)
            else:
                first.backward(dout)
            return self._collect_gradients()

    def loss(self, x: Array, t: Array, train_flg: bool = False) -> Any:
        """The batch's mean loss, plus weight decay on the parameters whose names start with W."""
        require.samples(x)
        with self._lock:
            scores = self.predict(x, True) if train_flg else self.predict(x)
            loss = self.last_layer.forward(scores, t)
        warn_of_unsuited_loss(self.last_layer, scores, t)
        if self.weight_decay_lambda:
            squares = sum(np.sum(W**2) for key, W in self.params.items() if key.startswith("W"))
            loss = loss + np.asarray(0.5 * self.weight_decay_lambda * squares, self.dtype)
        return loss

    def _training_loss(self, x: Array, t: Array) -> Any:
        return self.loss(x, t, True)

    def numerical_gradient(self, x: Array, t: Array) -> dict[str, Array]:
        """As `gradient`, by central differences. Very slow, and it needs float64 and no dropout."""
        return {
            key: numerical_gradient(lambda _: self._training_loss(x, t), value)
            for key, value in self.params.items()
        }

    # ------------------------------------- Using the network -------------------------------------

    def predict(self, x: Array, train_flg: bool = False, *, batch_size: int | None = None) -> Array:
        """The outputs before the loss, such as scores (N, classes). By default, for inference.

        To bound its memory, inference takes a large batch in chunks: a CNN's above 512 samples,
        and any other network's above 70,000.
        """
        x = np.asarray(x)
        require.input_shape(x, self.input_shape)
        size = batch_size or self._prediction_chunk(len(x), train_flg)
        # A subclass's own forward may well call predict, so this one is named.
        if len(x) <= size:
            return Sequential.forward(self, x.astype(self.dtype, copy=False), train_flg)
        chunks = (x[at : at + size].astype(self.dtype) for at in range(0, len(x), size))
        return np.concatenate([Sequential.forward(self, chunk, train_flg) for chunk in chunks])

    def accuracy(self, x: Array, t: Array, batch_size: int | None = None) -> float:
        """The share of samples whose top score is their label, in inference mode."""
        require.samples(x)
        if batch_size is not None and batch_size < 1:
            raise ValueError(f"Expected a positive batch_size, but got {batch_size}.")
        size = batch_size or self._chunk_size()
        scores = np.concatenate([self.predict(x[at : at + size]) for at in range(0, len(x), size)])
        return share_right(scores, t, self.last_layer)

    def save_params(self, file_name: str | os.PathLike[str] = "params.pkl") -> None:
        """Save the parameters and the state: as .npz, or the book's pickle for a .pkl name."""
        with self._lock:
            save_weights(Path(file_name), self.params)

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
        out, outputs = np.array(x, self.dtype), {}
        require.input_shape(out, self.input_shape)
        with self._lock:
            for name, layer in with_names(self.layers).items():
                out = run_forward(layer, out, train_flg=False)
                outputs[name] = np.array(out)  # a copy, in case the next layer works in place
        return outputs

    def input_gradient(self, x: Array, t: Array) -> Array:
        """d(mean loss)/dx in inference mode, shaped like x: how each pixel changes the loss."""
        require.samples(x)
        if np.shape(t)[:1] != (len(x),):
            raise ValueError(f"Expected a target for each of {len(x)} samples, not {np.shape(t)}.")
        dx, size = np.empty(np.shape(x), self.dtype), self._chunk_size()
        for at in range(0, len(x), size):
            with self._lock:
                scores = Sequential.predict(self, x[at : at + size])
                self.last_layer.forward(scores, np.asarray(t[at : at + size]))
                chunk_dx = Sequential.backward(self, self.last_layer.backward(1))
            dx[at : at + size] = chunk_dx * (len(scores) / len(x))  # its share of the mean
        return dx
