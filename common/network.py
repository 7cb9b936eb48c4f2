"""Sequential: a network made of a list of layers. The MLPs and the CNNs are all built on it.

Example::

    from common.build import affine
    from common.layers import Relu
    from common.network import Sequential
    from common.optimizer import SGD
    from dataset.mnist import load_mnist

    (x, t), _ = load_mnist()
    net = Sequential([affine(784, 100), Relu(), affine(100, 10)])
    SGD(lr=0.1).update(net.params, net.gradient(x[:100], t[:100]))  # one step of training

Wherever `x` goes, a tuple of arrays gives the first layer several inputs.
"""

from __future__ import annotations

import functools
from collections import OrderedDict
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from common._arrays import require
from common._arrays.accuracy import accuracy_if_classes, joined_scores
from common._arrays.batches import (
    Batch,
    as_arrays,
    chunks_of,
    for_each_part,
    joined,
    parts_of,
    sample_count,
)
from common._arrays.randomness import Seed, own_generator
from common._arrays.types import Array, float_type
from common._base import Layer, Loss
from common._layers import overrides, passes
from common._layers.assembly import convert_weights, require_layers, require_nothing_to_learn
from common._layers.chunking import KEPT_WHOLE, chunk_size
from common._layers.context import current_scope, lock
from common._layers.gradients import gathered, leave_gradient, weight_decays
from common._layers.modes import has_modes, require_mode, run_forward, takes_mode
from common._layers.overrides import standard
from common._layers.params import Params
from common._layers.structure import all_layers, is_built_in, members, takes_integers, with_names
from common._layers.summary import outline, summarise
from common._layers.survey import Survey, survey_of
from common._storage.old_pickles import upgraded_network
from common._tape import calls, recording
from common._tape.tape import Tape
from common.autograd import FunctionLoss, as_loss_layer, grad
from common.gradient import numerical_gradient
from common.layers import Affine, SoftmaxWithLoss
from common.tensor import lent, tensors_in


def _forward(layers: list[Any], x: Batch, train_flg: bool) -> Batch:
    """Each layer's output is the next one's input."""
    for layer in layers:
        x = run_forward(layer, x, train_flg)  # layer.forward(x), with train_flg if it asks
    return x


def _backward(layers: list[Any], dout: Batch, needs_dx: bool = True) -> Batch:
    """The chain rule, a layer at a time. Each layer keeps its parameters' gradients."""
    for layer in reversed(layers):
        is_first = layer is layers[0] and not needs_dx
        if is_first and is_built_in(layer) and hasattr(layer, "backward_to_params"):
            return layer.backward_to_params(dout)  # nobody needs the images' own gradient
        dout = layer.backward(dout)
    return dout


class Sequential(Layer):
    """Runs layers in order, and ends in a loss. It is a layer itself, so networks nest.

    Args:
        layers: A list, or a dict by name. A layer is anything with `forward` and `backward`. It
            lists the arrays that it learns in `param_names`. If it does not, its arrays W, b,
            gamma and beta are learned, from dW, db, dgamma and dbeta.
        loss: A function of (y, t) in NumPy, which gives the batch's mean, or anything with
            `forward(y, t)` and `backward(dout=1)`; by default `SoftmaxWithLoss()`.
        weight_decay_lambda: The loss gains half of this times the sum of the squared weights: those
            whose keys start with W. An inner network's own lambda holds for its weights.
        input_shape: The shape of one sample, if it is to be checked; for several inputs, a tuple
            of shapes.
        dtype: The type to compute in; by default the weights' own.
        rng: A seed or a Generator for dropout; by default NumPy's global generator.

    Attributes:
        last_loss: The loss that the latest `gradient` found.
    """

    layer_names = ("layers",)
    passes_input_on = keeps_samples_apart = True
    takes_one_sample = False  # to train its batch normalisation on
    _grads: dict[str, Array] | None
    _recording: Any = None  # with formulas: the graph that a forward pass leaves for `backward`

    def __init__(
        self,
        layers: Iterable[Any] | Mapping[str, Any],
        *,
        loss: Any = None,
        weight_decay_lambda: float = 0,
        input_shape: tuple[Any, ...] | None = None,
        dtype: DTypeLike | None = None,
        rng: Seed = None,
    ) -> None:
        self.layers: Any = OrderedDict(layers) if isinstance(layers, Mapping) else list(layers)
        self.last_layer = SoftmaxWithLoss() if loss is None else as_loss_layer(loss)
        self.weight_decay_lambda, self.input_shape = weight_decay_lambda, input_shape
        self.last_loss: Any = None
        self.added_params: dict[str, Any] = {}  # what a subclass puts in params beside the layers'
        self.latest_pass, self._grads = passes.LatestPass(), None
        require_layers(self.layers)
        require_nothing_to_learn(self.last_layer)

        weights = [slot.get() for slot in self.params.slots.values()] or [0.0]
        self.dtype = float_type(*weights) if dtype is None else np.dtype(dtype)
        self._adopt_layers(own_generator(rng))
        passes.networks[id(self)] = self

    # -------------------------------------- Backpropagation --------------------------------------

    @standard
    def gradient(self, x: Batch, t: Batch) -> dict[str, Array]:
        """dL/d(parameter) by backpropagation, in training mode, under the keys of `params`."""
        with passes.running(self, "gradient") as survey:
            changed = overrides.changed_methods(self)
            if self._needs_a_tape(survey) or changed - {"gradient"}:
                return self._gradient_of_own_steps(x, t, survey, changed)
            require.samples(x)
            layers = members(self.layers)
            scores = _forward(layers, self._as_input(x), train_flg=True)
            self.last_loss = self._with_decay(self.last_layer.forward(scores, t), survey)
            _backward(layers, self.last_layer.backward(1), needs_dx=False)
            return self._gather(survey)

    @standard
    def forward(self, x: Batch, train_flg: bool = True) -> Batch:
        """Through the layers, without the loss."""
        require_mode(self, train_flg)
        with passes.running(self, "forward") as survey:
            return self._run(survey, lambda: _forward(members(self.layers), x, train_flg))

    @standard
    def backward(self, dout: Batch) -> Batch:
        """From dL/d(output) back to dL/d(input). The parameters' gradients are then in `grads`."""
        with passes.running(self, "backward") as survey:
            if self._recording:
                dx = self._recording.backward(self, dout)
            else:
                dx = _backward(members(self.layers), dout)
            self._gather(survey)  # now, since another network may share a layer, and run next
            return dx

    @standard
    def loss(self, x: Batch, t: Batch, train_flg: bool = False) -> Any:
        """The batch's mean loss, plus weight decay.

        The layers keep the batch for a backward pass, unless `predict` would cut it at 512 samples.
        """
        require.samples(x)
        with passes.running(self, "loss") as survey:
            find_loss = functools.partial(self._loss_without_decay, x, t, train_flg)
            if not self._needs_a_tape(survey):
                return self._with_decay(find_loss(), survey)
            is_small = train_flg or not survey.formulas or sample_count(x) <= KEPT_WHOLE
            return self._with_decay(recording.on_a_tape(self, find_loss, is_small), survey)

    def _loss_without_decay(self, x: Batch, t: Batch, train_flg: bool) -> Any:
        if "predict" not in overrides.changed_methods(self):
            # The book's programs go backward after this, so an MLP takes any batch whole.
            size = sample_count(x) if train_flg else self._chunk_size(x, light_limit=np.inf)
            scores = self.predict(x, train_flg, batch_size=size)
        else:
            scores = overrides.own_scores(self, x, train_flg)
        if current_scope.get() is None:
            return self.last_layer.forward(scores, t)
        recording.note_scores(scores)
        return calls.call(self.last_layer, scores, t, train_flg=train_flg)  # it may call layers

    def _with_decay(self, loss: Any, survey: Survey) -> Any:
        decays = weight_decays(self, survey, self.added_params)
        if not decays:
            return loss
        params = self.params
        squares = [decay * np.sum(params[key] ** 2) for key, decay in decays.items()]
        return loss + np.multiply(0.5, sum(squares)).astype(self.dtype)

    def numerical_gradient(self, x: Batch, t: Batch) -> dict[str, Array]:
        """As `gradient`, by central differences. Very slow, and it needs float64 and no dropout."""
        with passes.measuring(self):
            return {
                key: numerical_gradient(lambda _: self._training_loss(x, t), value)
                for key, value in self.params.items()
            }

    # ---------------------------------- Formulas, and subclasses ----------------------------------

    def _needs_a_tape(self, survey: Survey) -> bool:
        has_formulas = bool(survey.formulas) or isinstance(self.last_layer, FunctionLoss)
        return has_formulas or current_scope.get() is not None

    def _run(self, survey: Survey, steps: Any, keeps_graph: bool = True) -> Batch:
        """steps(), which goes through the layers: by hand, or on a tape if some are formulas."""
        if survey.formulas or current_scope.get() is not None:
            return recording.on_a_tape(self, steps, keeps_graph)
        return steps()

    def _gradient_of_own_steps(
        self, x: Batch, t: Batch, survey: Survey, changed: set[str]
    ) -> dict[str, Array]:
        """For a network with formulas, or a subclass that has `changed` some of the methods."""
        has_own_backward = changed and overrides.has_own_backward(self)
        if self._needs_a_tape(survey) and survey.learning and not has_own_backward:
            return self._gradient_by_grad(x, t, survey, has_own_steps=bool(changed))
        find_loss = functools.partial(self._training_loss, x, t)
        with_decay = functools.partial(self._with_decay, survey=survey)
        self.last_loss = overrides.checked_loss(self, find_loss, with_decay)
        self.backward(self.last_layer.backward(1))
        return self.grads

    def _gradient_by_grad(
        self, x: Batch, t: Batch, survey: Survey, has_own_steps: bool
    ) -> dict[str, Array]:
        # Outside any other tape, no graph outlives this step. So the arrays need no copies.
        tape, is_outermost = Tape(), current_scope.get() is None

        def through_layers_and_loss(x: Batch, t: Batch) -> Any:
            require.samples(x)
            x = for_each_part(lent, self._as_input(x)) if is_outermost else self._as_input(x)
            scores = calls.call_in_turn(members(self.layers), x, train_flg=True)
            return self._with_decay(calls.call(self.last_layer, scores, t, train_flg=True), survey)

        tape.watch_weights(self, survey, stay=is_outermost)
        steps = self._training_loss if has_own_steps else through_layers_and_loss
        self.last_loss = tape.run(steps, [x, t], has_aux=False)
        grads = tape.gradient_of(self)
        if is_outermost:  # as by hand, the layers get theirs without the decay
            decays = weight_decays(self, survey, {})
            for key, slot in survey.learning.items():
                share = grads[key] - decays[key] * slot.get() if key in decays else grads[key]
                leave_gradient(survey.holders[key], share)
            self._grads, self.latest_pass.gradients = grads, survey.gradients()
        return grads

    def _training_loss(self, x: Batch, t: Batch) -> Any:
        """Readers' subclasses define loss(x, t) and predict(x), as the book does."""
        if takes_mode(self.loss) and takes_mode(self.predict):
            return self.loss(x, t, True)
        has_two_modes = any(map(has_modes, members(self.layers)))
        return self.loss(x, t, True) if has_two_modes else self.loss(x, t)

    # ------------------------------- Parameters and their gradients -------------------------------

    @property
    def params(self) -> Params:
        """A dict of the layers' own arrays: W1, b1 and so on. Assigning there changes the layer."""
        return Params(self, self.added_params)

    @params.setter
    def params(self, values: Mapping[str, Any]) -> None:
        params, values = self.params, dict(values)
        for key in set(params) - set(values):
            del params[key]
        params.update(values)

    @property
    def grads(self) -> dict[str, Array]:
        """A dict of what the latest backward pass left. Your edits hold until the next pass."""
        with lock:
            survey = survey_of(self)
            if self._grads is None or self.latest_pass.has_new_gradients(survey):
                return self._gather(survey)
            for key in survey.holders.keys() - survey.learning.keys():
                self._grads.pop(key, None)
            return self._grads

    @grads.setter
    def grads(self, values: dict[str, Array]) -> None:
        self._grads = values
        self.latest_pass.gradients = survey_of(self).gradients()

    def _gather(self, survey: Survey) -> dict[str, Array]:
        """The layers' dW and so on, under their keys, with the terms that only the loss has."""
        grads = gathered(survey, weight_decays(self, survey, {}))
        if self._recording:
            self._recording.add_loss_terms(survey, grads)
        self._grads, self.latest_pass.gradients = grads, survey.gradients()
        return grads

    # ------------------------------------- Using the network -------------------------------------

    @standard
    def predict(self, x: Batch, train_flg: bool = False, *, batch_size: int | None = None) -> Batch:
        """The outputs before the loss, such as scores (N, classes). By default, for inference.

        To bound its memory, inference takes a large batch in chunks: above 512 samples with a
        convolution or a sequence layer, and otherwise above 70,000. A layer of your own gets the
        whole batch, unless its class has `keeps_samples_apart = True` or you give `batch_size`.
        """
        require_mode(self, train_flg)
        overrides.require_forward_is_used(self)
        x = as_arrays(x)
        with passes.running(self, "forward" if train_flg else "predict") as survey:
            layers, count = members(self.layers), sample_count(x)
            size = batch_size or (count if train_flg else self._chunk_size(x, light_limit=70_000))
            chunks = [x] if count <= size else chunks_of(x, size)

            def steps() -> Batch:
                outputs = [_forward(layers, self._as_input(chunk), train_flg) for chunk in chunks]
                return joined(outputs)

            keeps_graph = count <= size and (train_flg or batch_size or count <= KEPT_WHOLE)
            out = self._run(survey, steps, bool(keeps_graph))
            if count > size:
                passes.forget_last_chunk(survey)
            return out

    def __call__(self, *inputs: Any, train_flg: bool | None = None, **options: Any) -> Any:
        """As `predict`, but it leaves no trace, and works under `grad` and in formulas too."""
        scope, x = current_scope.get(), inputs[0] if len(inputs) == 1 else inputs
        is_as_predict = not (scope or train_flg or options or overrides.changed_methods(self))
        if is_as_predict and not tensors_in([x]):
            with passes.measuring(self):
                return self.predict(x)
        if not (scope and scope.formula) and "predict" not in overrides.changed_methods(self):
            x = self._as_input(x)
        return super().__call__(x, train_flg=train_flg, **options)

    def accuracy(self, x: Batch, t: Array, batch_size: int | None = None) -> float:
        """The share of samples whose top score is their label, in inference mode.

        If the network gives a tuple, such as (scores, penalty), its first part is the scores.
        """
        require.samples(x)
        with passes.running(self, "measuring") as survey:
            size = self._chunk_size(x, light_limit=0) if batch_size is None else batch_size
            scores = joined_scores([self.predict(chunk) for chunk in chunks_of(x, size)])
            if size < sample_count(x):
                passes.forget_last_chunk(survey)
        if isinstance(self.last_layer, Loss):
            return self.last_layer.accuracy(scores, t)
        return accuracy_if_classes(scores, t)

    def _as_input(self, x: Batch, checks_shape: bool = True) -> Batch:
        """x in the network's number type. Integers stay so for a layer that looks them up."""
        x = x if isinstance(x, np.ndarray) else as_arrays(x)
        if checks_shape and self.input_shape is not None:
            require.input_shape(x, self.input_shape)
        kinds_kept = "iub" if isinstance(x, tuple) else "iu"  # beside images, booleans are a mask
        parts = [
            part
            if part.dtype == self.dtype
            or (part.dtype.kind in kinds_kept and takes_integers(self.layers))
            else part.astype(self.dtype)
            for part in (x if isinstance(x, tuple) else [x])
        ]
        return tuple(parts) if isinstance(x, tuple) else parts[0]

    def _chunk_size(self, x: Batch, light_limit: float) -> int:
        return chunk_size(survey_of(self).layers, sample_count(x), light_limit)

    # -------------------------------------- Looking inside --------------------------------------

    def summary(self, input_shape: tuple[Any, ...] | None = None) -> str:
        """A table of the layers, their output shapes, parameter counts and keys, to print.

        `input_shape` is that of one sample. For several inputs, give a tuple of shapes.
        """
        shape = self.input_shape if input_shape is None else input_shape
        first = next((a for a in all_layers(self.layers) if not hasattr(a, "layers")), None)
        if shape is None and isinstance(first, Affine):
            shape = (len(first.W),)
        with lock:
            return summarise(self.params, shape, self.dtype)

    def activations(self, x: Batch) -> dict[str, Batch]:
        """Each layer's output in inference mode, in order, under the names that `summary` shows."""
        outputs = {}

        def steps() -> Batch:
            out = self._as_input(for_each_part(np.copy, x))
            for name, layer in with_names(self.layers).items():
                out = run_forward(layer, out, train_flg=False)
                outputs[name] = for_each_part(np.copy, out)  # the next layer may work in place
            return out

        with passes.running(self, "measuring") as survey:
            overrides.require_plain_predict(self, x, self._run(survey, steps), "activations")
        return outputs

    def input_gradient(self, x: Batch, t: Batch) -> Batch:
        """d(mean loss)/dx in inference mode, shaped like x: how each pixel changes the loss."""
        require.samples(x)
        x, t = self._as_input(x, checks_shape=False), as_arrays(t)
        require.a_target_each(x, t)
        count = sample_count(x)

        def share_of_the_mean(x: Batch, t: Batch) -> Any:
            find_loss = functools.partial(self._loss_without_decay, x, t, train_flg=False)
            return recording.on_a_tape(self, find_loss) * (sample_count(x) / count)

        with passes.measuring(self):
            # A loss function may compare the samples with one another.
            size = count if isinstance(self.last_layer, FunctionLoss) else self._chunk_size(x, 0)
            chunks = zip(chunks_of(x, size), chunks_of(t, size))
            return joined(
                [_grad_by_floats(share_of_the_mean, *pair, self.dtype) for pair in chunks]
            )

    def __repr__(self) -> str:
        return outline(type(self).__name__, self.layers, self.last_layer)

    # --------------------------------------- Housekeeping ---------------------------------------

    def _adopt_layers(self, rng: np.random.Generator | None) -> None:
        """Give every layer, at any depth, this network's number type and generator."""
        if self.dtype.kind != "f":
            raise ValueError(f"Expected dtype float32 or float64, but got {self.dtype}.")
        layers = all_layers(self.layers)
        convert_weights(layers, self.dtype)
        for layer in layers:
            if hasattr(layer, "dropout_ratio") and getattr(layer, "rng", 0) is None:
                layer.rng = rng
            if hasattr(layer, "takes_one_sample"):
                layer.takes_one_sample = self.takes_one_sample
            if isinstance(layer, Sequential):
                layer.dtype = self.dtype

    def __getstate__(self) -> dict[str, Any]:
        """For pickle: without private classes, which a later release may move."""
        return super().__getstate__() | {"_grads": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(upgraded_network(state))
        self.latest_pass, self._grads = passes.LatestPass(), None
        passes.networks[id(self)] = self


def _grad_by_floats(function: Any, x: Batch, t: Batch, dtype: DTypeLike) -> Batch:
    """As grad(function)(x, t). Integers cannot be nudged, so they get zeros."""
    parts = dict(enumerate(parts_of(x)))
    whole = (lambda parts: tuple(parts)) if isinstance(x, tuple) else (lambda parts: parts[0])
    # As views, since `grad` refuses an unused argument that the function has by another name.
    floats = {n: part[...] for n, part in parts.items() if part.dtype.kind == "f"}
    found = grad(lambda floats: function(whole(list((parts | floats).values())), t))(floats)
    return whole([found.get(n, np.zeros(part.shape, dtype)) for n, part in parts.items()])
