"""Sequential: a network made of a list of layers. The MLPs and the CNNs are all built on it.

Example::

    net = Sequential([Affine(W1, b1), Relu(), Affine(W2, b2)])
    optimizer.update(net.params, net.gradient(x, t))
"""

from __future__ import annotations

import contextlib
import copy
import os
import threading
import warnings
from collections import OrderedDict
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from common._core import require
from common._core.accuracy import share_right, warn_if_not_probabilities
from common._core.arrays import Array, Seed, float_type, own_generator
from common._core.declarations import (
    all_layers,
    float_slots,
    members,
    run_forward,
    takes_integers,
    with_names,
)
from common._core.omissions import lasting_values, omissions, warn_if_forward_is_passed_by
from common._core.params import Params
from common._core.pass_log import PassLog
from common._core.summary import outline, summarise
from common._storage.old_pickles import upgraded_network
from common._storage.weights import assign_weights, read_weights, weights_of, write_weights
from common.autograd import AutoLayer
from common.gradient import numerical_gradient
from common.layers import Affine, Convolution, Dropout, SigmoidWithLoss, SoftmaxWithLoss

_CAN_SKIP_DX = (Affine.backward, Convolution.backward, AutoLayer.backward)


class Sequential:
    """Runs layers in order, and ends in a loss. It is a layer itself, so networks nest.

    Args:
        layers: A list, or a dict by name. A layer is anything with `forward` and `backward`. It
            declares what it owns in `param_names`, `state_names` and `layer_names`. If it does
            not, its arrays W, b, gamma and beta are learned, from dW, db, dgamma and dbeta.
        loss: Anything with `forward(y, t)`, which gives the batch's mean, and `backward(dout=1)`;
            by default `SoftmaxWithLoss()`.
        weight_decay_lambda: The loss gains half of this times the sum of the squared weights.
        input_shape: The shape of one sample, if it is to be checked.
        dtype: The type to compute in; by default the weights' own.
        rng: A seed or a Generator for dropout; by default NumPy's global generator.
    """

    layer_names = ("layers",)
    passes_input_on = True
    _grads: dict[str, Array] | None = None  # collected when they are first asked for
    _grads_made_from: list[Array]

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
        self.weight_decay_lambda, self.input_shape = weight_decay_lambda, input_shape
        self.last_loss: Any = None  # of the latest call to gradient
        for layer in [*members(self.layers), self.last_layer]:
            require.layer(layer)

        self._params = Params(added={}, frozen=set())
        self._start_afresh()
        weights = list(self.params.values()) or [0.0]
        self.dtype = float_type(*weights) if dtype is None else np.dtype(dtype)
        self._adopt_layers(own_generator(rng))

    # -------------------------------------- Backpropagation --------------------------------------

    def forward(self, x: Array, train_flg: bool = True) -> Array:
        """Through the layers, without the loss."""
        with self._running("forward") as call:
            for layer in members(self.layers):
                x = run_forward(layer, x, train_flg)  # layer.forward(x), with train_flg if it asks
            if train_flg:
                self._pass_log.note_training(x)
            else:
                self._pass_log.note_inference(call)
        return x

    def backward(self, dout: Array) -> Array:
        """From dL/d(output) back to dL/d(input). Each layer keeps its parameters' gradients."""
        with self._running("backward"):
            self._pass_log.note_backward(dout)  # warns if inference replaced the training pass
            self._grads = None
            for layer in reversed(members(self.layers)):
                dout = layer.backward(dout)
        return dout

    def gradient(self, x: Array, t: Array) -> dict[str, Array]:
        """dL/d(parameter) by backpropagation, in training mode, under the keys of `params`."""
        with self._running("gradient"), self._warning_of_omissions():
            self.last_loss = self._training_loss(x, t)  # forward, through the layers and the loss
            self._pass_log, self._grads = PassLog(), None

            dout = self.last_layer.backward(1)
            first, *others = members(self.layers)
            for layer in reversed(others):  # the chain rule, a layer at a time
                dout = layer.backward(dout)
            if getattr(type(first), "backward", None) in _CAN_SKIP_DX:
                first.backward_to_params(dout)  # nobody needs the images' own gradient
            else:
                first.backward(dout)
            return self._collect_gradients()

    def _collect_gradients(self) -> dict[str, Array]:
        """Each layer's dW, db and so on, with the weight decay's part."""
        grads = {}
        for key, slot in self.params.slots.items():
            grads[key] = slot.gradient()
            if self.weight_decay_lambda and key.startswith("W"):
                grads[key] = grads[key] + float(self.weight_decay_lambda) * slot.get()
        return grads

    def loss(self, x: Array, t: Array, train_flg: bool = False) -> Any:
        """The batch's mean loss, plus weight decay on the parameters whose names start with W."""
        require.samples(x)
        with self._running("loss"):
            scores = self.predict(x, True) if train_flg else self.predict(x)
            loss = self.last_layer.forward(scores, t)
        if isinstance(self.last_layer, SoftmaxWithLoss):
            warn_if_not_probabilities(scores, t)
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

    # ------------------------------- Parameters and their gradients -------------------------------

    @property
    def params(self) -> Params:
        """A dict of the layers' own arrays: W1, b1 and so on. Assigning there changes the layer."""
        return self._params.follow(self.layers)

    @params.setter
    def params(self, values: Mapping[str, Any]) -> None:
        values = dict(values)
        self.params.clear()
        self.params.update(values)

    @property
    def grads(self) -> dict[str, Array]:
        """A dict of what the latest backward pass left. Your edits hold until the next pass."""
        if "grads" in vars(self):  # a reader's subclass keeps its own
            return vars(self)["grads"]
        # A program may run the layers' backward by itself, so ask them whether they have new ones.
        latest = [slot.gradient() for slot in self.params.slots.values()]
        if self._grads is None or list(map(id, latest)) != list(map(id, self._grads_made_from)):
            self._grads, self._grads_made_from = self._collect_gradients(), latest
        for key in self.params.frozen:
            self._grads.pop(key, None)
        return self._grads

    @grads.setter
    def grads(self, values: dict[str, Array]) -> None:
        if self._grads is None:  # ours were not read, so this is no edit of them
            vars(self)["grads"] = values
        else:
            self._grads = values

    def snapshot(self) -> dict[str, Any]:
        """An independent copy of every weight, frozen ones and running statistics included."""
        with self._lock:
            return copy.deepcopy(weights_of(self.params))

    def restore(self, snapshot: Mapping[str, Any]) -> None:
        """Copy a snapshot's values back in. The snapshot stays as it is, and can be used again."""
        with self._lock:
            assign_weights(self.params, snapshot, self.dtype, source="the snapshot")

    def save_params(self, file_name: str | os.PathLike[str] = "params.pkl") -> None:
        """Save the parameters and the state: as .npz, or the book's pickle for a .pkl name."""
        with self._lock:
            write_weights(Path(file_name), weights_of(self.params))

    def load_params(self, file_name: str | os.PathLike[str] = "params.pkl") -> None:
        """Load what save_params or the book wrote. After an error, nothing has changed."""
        with self._lock:
            assign_weights(self.params, read_weights(Path(file_name)), self.dtype, Path(file_name))

    # ------------------------------------- Using the network -------------------------------------

    def predict(self, x: Array, train_flg: bool = False, *, batch_size: int | None = None) -> Array:
        """The outputs before the loss, such as scores (N, classes). By default, for inference.

        To bound its memory, inference takes a large batch in chunks: above 512 samples with a
        convolution or an AutoLayer, and otherwise above 70,000.
        `batch_size` sets the chunks' size.
        """
        warn_if_forward_is_passed_by(type(self), Sequential)
        x = np.asarray(x)
        require.input_shape(x, self.input_shape)
        with self._running("predict") as call:
            size = batch_size or (len(x) if train_flg else self._samples_at_once(len(x), call))
            # A subclass's own forward may well call predict, so this one is named.
            if len(x) <= size:
                return Sequential.forward(self, self._as_input(x), train_flg)
            outputs = []
            for at in range(0, len(x), size):
                chunk = self._as_input(x[at : at + size])
                outputs.append(Sequential.forward(self, chunk, train_flg))
        return np.concatenate(outputs)

    def accuracy(self, x: Array, t: Array, batch_size: int | None = None) -> float:
        """The share of samples whose top score is their label, in inference mode."""
        require.samples(x)
        if batch_size is not None and batch_size < 1:
            raise ValueError(f"Expected a positive batch_size, but got {batch_size}.")
        size = batch_size or self._chunk_size()
        with self._running("accuracy"):
            chunks = [self.predict(x[at : at + size]) for at in range(0, len(x), size)]
        is_softmax = isinstance(self.last_layer, SoftmaxWithLoss)
        is_sigmoid = isinstance(self.last_layer, SigmoidWithLoss)
        return share_right(np.concatenate(chunks), t, is_softmax, is_sigmoid)

    def _as_input(self, x: Array) -> Array:
        """x in the network's number type. Integers stay so for a layer that looks them up."""
        if x.dtype.kind in "iu" and takes_integers(self.layers):
            return x
        return x.astype(self.dtype, copy=False)

    def _samples_at_once(self, count: int, call: str) -> int:
        """The book's programs go backward after `loss`, so an MLP takes that batch whole."""
        if call == "gradient" or count <= 512:
            return count
        if self._needs_much_memory() or (count > 70_000 and call != "loss"):
            return self._chunk_size()
        return count

    def _chunk_size(self) -> int:
        return 100 if self._needs_much_memory() else 1000

    def _needs_much_memory(self) -> bool:
        """A convolution's outputs are large, and a formula keeps all of its steps."""
        layers = all_layers(self.layers)
        return any(isinstance(a, AutoLayer) or np.ndim(getattr(a, "W", 0)) == 4 for a in layers)

    # -------------------------------------- Looking inside --------------------------------------

    def summary(self, input_shape: tuple[int, ...] | None = None) -> str:
        """A table of the layers, their output shapes and their parameter counts, to print."""
        shape = input_shape or self.input_shape
        first = next((a for a in all_layers(self.layers) if not hasattr(a, "layers")), None)
        if shape is None and isinstance(first, Affine):
            shape = (len(first.W),)
        if shape is None:
            return summarise(self.layers, None)
        try:
            return summarise(self.layers, np.zeros((2, *shape), self.dtype))
        except (TypeError, IndexError):  # the first layer may look up integers
            return summarise(self.layers, self._as_input(np.zeros((2, *shape), int)))

    def activations(self, x: Array) -> dict[str, Array]:
        """Each layer's output in inference mode, in order, under the names that `summary` shows."""
        out, outputs = self._as_input(np.array(x)), {}
        require.input_shape(out, self.input_shape)
        with self._running("activations") as call:
            self._pass_log.note_inference(call)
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
        with self._running("input_gradient"):
            for at in range(0, len(x), size):
                scores = Sequential.predict(self, x[at : at + size])
                self.last_layer.forward(scores, np.asarray(t[at : at + size]))
                dout = self.last_layer.backward(1)
                for layer in reversed(members(self.layers)):
                    dout = layer.backward(dout)
                dx[at : at + size] = dout * (len(scores) / len(x))  # its share of the mean
        return dx

    def __repr__(self) -> str:
        return outline(type(self).__name__, self.layers, self.last_layer)

    # --------------------------------------- Housekeeping ---------------------------------------

    def _start_afresh(self) -> None:
        """What belongs to this object alone, and not to a copy of it."""
        self._lock = threading.RLock()
        self._outermost_call: str | None = None
        self._pass_log = PassLog()
        self._grads, self._grads_made_from = None, []
        self._checked_layers: list[int] = []

    def _adopt_layers(self, rng: np.random.Generator | None) -> None:
        """Give every layer, at any depth, this network's number type and generator."""
        if self.dtype.kind != "f":
            raise ValueError(f"Expected dtype float32 or float64, but got {self.dtype}.")
        layers = all_layers(self.layers)
        arrays = [(slot, slot.get()) for slot in float_slots(layers)]
        converted = {id(array): np.asarray(array, self.dtype) for _, array in arrays}
        for slot, array in arrays:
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

    @contextlib.contextmanager
    def _running(self, call: str) -> Iterator[str]:
        """Gives the name of the method that the user called, since our methods call one another."""
        with self._lock:  # layers remember one input at a time, so threads take turns
            earlier = self._outermost_call
            try:
                self._outermost_call = earlier or call
                yield earlier or call
            finally:
                self._outermost_call = earlier

    @contextlib.contextmanager
    def _warning_of_omissions(self) -> Iterator[None]:
        """The first pass through a set of layers shows what they own but do not declare."""
        layers = all_layers(self.layers)
        is_first_pass = list(map(id, layers)) != self._checked_layers
        before = lasting_values(layers) if is_first_pass else []
        yield
        if is_first_pass:
            self._checked_layers = list(map(id, layers))
            for omission in dict.fromkeys(omissions(layers, before)):
                warnings.warn(omission, stacklevel=4)

    def __getstate__(self) -> dict[str, Any]:
        """For pickle: plain values in place of private classes, which a later release may move."""
        left_out = ("_lock", "_pass_log", "_grads", "_grads_made_from")
        state = {name: value for name, value in vars(self).items() if name not in left_out}
        return state | {"_params": (self._params.added, self._params.frozen)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = upgraded_network(state)
        vars(self).update(state)
        self._params = Params(*state["_params"])
        self._start_afresh()
