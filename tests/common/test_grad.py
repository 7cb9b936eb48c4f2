"""`grad` of any function of a model: by every name, to any order, and with nothing left behind."""

import collections
import copy
import dataclasses
import functools
import gc
import importlib
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from common import layers, plain, sequence_layers
from common.autograd import (
    AutoLayer,
    Tensor,
    functional_call,
    grad,
    operation,
    stop_gradient,
    value_and_grad,
)
from common.build import affine, batch_norm, convolution
from common.functions import relu, softmax_loss
from common.gradient import numerical_gradient
from common.layers import Affine, Convolution, Dropout, Relu, Tanh
from common.multi_layer_net import MultiLayerNet
from common.network import Sequential
from common.optimizer import SGD, Adam
from tests.common import own_layers
from tests.common.test_models import (
    OTHER,
    T,
    X,
    assert_right,
    assert_same,
    formula_of,
    make,
    own_loop,
)
from tests.support import ROOT


@pytest.fixture(autouse=True)
def seeded():
    np.random.seed(0)


# ------------------------------------------- The forms -------------------------------------------


def test_the_gradient_has_the_form_of_the_first_argument():
    def total(first, scale):
        number, named = first
        return scale * (number**2 + np.sum(named["a"] * named["b"][0]) + named["model"](X).sum())

    model = Sequential([affine(4, 2)], dtype="f4")
    named = {"a": np.arange(2), "b": [np.ones(2, "f4")], "model": model, "unused": 1}
    by_number, by_name = grad(total)((3, named), scale=2)
    assert by_number == 12 and isinstance(by_number, float) and by_name["unused"] == 0
    assert by_name["a"].tolist() == [2, 2] and by_name["b"][0].dtype == np.float32
    assert {key: g.dtype for key, g in by_name["model"].items()} == {"W1": "f4", "b1": "f4"}
    assert_allclose(by_name["model"]["b1"], 12)


def test_only_the_first_argument_is_differentiated():
    assert_allclose(grad(lambda x, same: np.sum(x * same * X))(X, X), X**2)


@pytest.mark.parametrize(
    "part", [lambda model: model.params["W1"], lambda model: dict(model.params)], ids=["one", "all"]
)
def test_a_models_arrays_are_not_taken_for_the_model_in_silence(part):
    model = make()
    with pytest.raises(ValueError, match="pass the model itself"):
        grad(lambda _: softmax_loss(model(X), T))(part(model))
    assert_array_equal(grad(lambda x: np.sign(x).sum() + model(OTHER).sum())(X), 0)


def test_aux_and_the_value_are_plain_and_each_gradient_is_its_own_array():
    def loss(pair):
        y = pair[0] + pair[1]
        return y.sum(), {"y": y, "note": "text"}

    (value, aux), (a, b) = value_and_grad(loss, has_aux=True)((X, OTHER))
    assert type(value) is np.float64 and type(aux["y"]) is np.ndarray and aux["note"] == "text"
    a *= 2
    assert_array_equal(b, 1)
    assert grad(loss, has_aux=True)((X, OTHER))[1].keys() == aux.keys()


def test_a_weight_of_one_number_has_an_array_as_its_gradient():
    layer = formula_of(lambda self, x: x * self.W, W=np.array(2.0))
    assert type(Sequential([layer]).gradient(X, T)["W1"]) is np.ndarray


def test_an_input_that_is_not_used_has_a_gradient_of_0():
    layer = formula_of(lambda self, x: np.tile(self.W, (len(x), 1)), W=np.ones(3))
    assert_array_equal(Sequential([layer]).input_gradient(X, T), 0)


def test_any_layer_is_a_model():
    layer = formula_of(lambda self, x: self.inner(x) * self.W, W=np.ones(3), inner=affine(4, 3))
    network = Sequential([layer], loss=softmax_loss)
    grads = grad(lambda model: softmax_loss(model(X), T))(layer)
    assert_same(grads, network.gradient(X, T))
    before = layer.W.copy()
    Adam(0.1).update(layer.params, grads)
    assert_allclose(abs(layer.W - before), 0.1, rtol=1e-3)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: grad(lambda x: x)(X), r"one number.*\(6, 4\)"),
        (lambda: grad(lambda x: None)(X), "one number"),
        (lambda: grad(lambda x: (x.sum(), x))(X), "has_aux=True"),
        (lambda: grad(np.sum, has_aux=True)(X), "a pair"),
        (lambda: grad(len)("text"), "first argument"),
        (lambda: grad(len)(SimpleNamespace()), "AutoLayer"),
        (lambda: grad(lambda model: model(X).sum().item())(make()), "does not depend"),
        (lambda: functional_call(make(), {"W9": X}, X), "W9: the model has none"),
        (lambda: functional_call(make(), {"W1": X}, X), r"has \(4, 5\)"),
    ],
)
def test_mistakes_are_named(call, words):
    with pytest.raises((TypeError, ValueError), match=words):
        call()


# --------------------------------------- By whatever name ---------------------------------------


@dataclasses.dataclass
class Holder:
    held: object

    def __call__(self):
        return self.held

    @property
    def by_property(self):
        return OUTER


class Slotted:
    __slots__ = ("held",)


def slotted(kind):
    def make_getter(W):
        holder = kind()
        holder.held = W
        return lambda: holder.held

    return make_getter


def importing():
    import weight_helpers

    return weight_helpers.get()


def in_a_module(code):
    def make_getter(W):
        Path("weight_helpers.py").write_text("def get(): return inner()\ndef inner(): return W[0]")
        sys.modules.pop("weight_helpers", None), importlib.invalidate_caches()
        helpers = importlib.import_module("weight_helpers")
        helpers.W = [W]
        return eval(code, {"helpers": helpers, "get": helpers.get, "importing": importing})

    return make_getter


def as_a_global(getter):
    return lambda W: (globals().update(OUTER=W), getter)[1]


def in_a_class_run_as_main(W):
    """As under a profiler, where __main__ is a library's file."""
    variables = {"__name__": "__main__", "W": W}
    exec("class Tool:\n    @staticmethod\n    def get(): return W", variables)
    return (lambda tool: lambda: tool.get())(variables["Tool"]())


def in_a_class_since_the_last_call(W):
    settings = type("Settings", (), {"act": relu})
    grad(lambda x: settings.act(x))(1.0)
    settings.W = W
    return lambda: settings.W


OUTER = None
WAYS = {
    "a closure": lambda W: lambda: W,
    "a closure's closure": lambda W: (lambda inner: lambda: inner())(lambda: W),
    "a default": lambda W: lambda held=W: held,
    "a partial": lambda W: functools.partial(lambda a, b: b, 1, W),
    "a partial's keyword": lambda W: functools.partial(lambda b: b, b=W),
    "a callable object": Holder,
    "a method": lambda W: Holder(W).__call__,
    "containers": lambda W: (lambda held: lambda: held["a"][0][1].W)(
        {"a": [(0, SimpleNamespace(W=W))]}
    ),
    "a dict's values": lambda W: (lambda held: lambda: next(iter(held)))({"W": W}.values()),
    "a long list": lambda W: (lambda held: lambda: held[150])([W] * 200),
    "slots": slotted(Slotted),
    "a parent's slots": slotted(type("Child", (Slotted,), {"__slots__": "other"})),
    "slots beside attributes": slotted(type("Child", (Slotted,), {})),
    "a dict's method": lambda W: functools.partial({"W": W}.get, "W"),
    "a class": lambda W: (lambda kind: lambda: kind.W)(type("Settings", (), {"W": W})),
    "a class, later": in_a_class_since_the_last_call,
    "a static method": in_a_class_run_as_main,
    "a library's decorator": lambda W: np.errstate(all="raise")(lambda: W),
    "a global": as_a_global(lambda: OUTER),
    "a global's name": as_a_global(lambda: globals()["OUTER"]),
    "a property": as_a_global((lambda holder: lambda: holder.by_property)(Holder(None))),
    "a module's variable": in_a_module("lambda: helpers.W[0]"),
    "a module's variable by name": in_a_module("lambda: getattr(helpers, 'W')[0]"),
    "an import in the function": in_a_module("importing"),
    "a module's function": in_a_module("lambda: get()"),
}


@pytest.mark.parametrize("way", WAYS)
def test_a_weight_is_a_tensor_by_every_name_and_then_the_same_array(way, monkeypatch):
    monkeypatch.syspath_prepend(Path.cwd())
    layer = affine(4, 3)
    W, get = layer.W, WAYS[way](layer.W)
    assert_allclose(grad(lambda _: np.sum(get() ** 2))(layer)["W1"], 2 * W)
    penalised = Sequential([layer], loss=lambda y, t: softmax_loss(y, t) + np.sum(get() ** 2))
    want = Sequential([layer], weight_decay_lambda=2).gradient(X, T)
    assert_same(penalised.gradient(X, T), want)
    assert_right(Sequential([layer, formula_of(lambda self, x: x @ get()[:3])]))
    assert get() is W is layer.W


def test_a_loss_finds_what_was_attached_to_one_of_our_layers():
    layer = affine(4, 3)
    layer.kernels = [layer.W]

    def loss(y, t):
        layer.penalty = np.sum(layer.kernels[0] ** 2)
        return softmax_loss(y, t) + layer.penalty

    want = Sequential([layer], weight_decay_lambda=2).gradient(X, T)
    assert_same(Sequential([layer], loss=loss).gradient(X, T), want)
    assert layer.kernels[0] is layer.W and type(layer.penalty) is np.ndarray


def test_a_weight_behind_a_property_or_in_a_mapped_file():
    class Hidden(AutoLayer):
        param_names = ("W",)
        W = property(lambda self: self.held[0])

        def formula(self, x):
            return x @ self.W

    hidden, mapped = Hidden(), formula_of(Hidden.formula)
    hidden.held = [np.ones((4, 3))]
    np.save("W.npy", hidden.W)
    mapped.W = np.load("W.npy", mmap_mode="r")
    for layer in (hidden, mapped):
        assert_allclose(grad(lambda model: model(X).sum())(layer)["W1"][:, 0], X.sum(axis=0))


def storing(self, x):
    self.kl = np.mean(x**2)
    return np.tanh(x)


def test_terms_of_a_loss_beside_its_y():
    first, middle = affine(4, 3), formula_of(storing)

    def loss(y, t):
        weights = sum(np.sum(p**2) for p in network.params.values())
        return softmax_loss(y, t) + getattr(middle, "kl", 0) + np.sum(first.W**3) + weights

    network = Sequential([first, middle, affine(3, 3)], loss=loss, weight_decay_lambda=0.1)
    assert_right(network)
    want = network.gradient(X, T)
    assert type(middle.kl) is np.ndarray
    network.loss(X, T)
    assert_allclose(network.backward(network.last_layer.backward()), network.input_gradient(X, T))
    assert_same(network.grads, want)


def test_a_formula_that_reads_another_layer_cannot_go_back_by_itself():
    first = affine(4, 3)
    second = formula_of(lambda self, x: x @ first.W[:3])
    network = Sequential([first, second])
    assert_right(network)
    for forward in (network.forward, lambda x: second.forward(first.forward(x))):
        with pytest.raises(ValueError, match=r"another layer.*gradient\(x, t\)"):
            second.backward(forward(X))
    with pytest.raises(TypeError, match=r"Residual.forward uses a weight.*formula"):
        Sequential([first, own_layers.Residual(second)]).gradient(X, T)


def test_a_loss_on_what_a_hand_written_forward_stored_is_refused():
    sigmoid, inner = layers.Sigmoid(), formula_of(storing)
    for layer, term in [
        (sigmoid, lambda: sigmoid.out),
        (own_layers.Residual(inner), lambda: inner.kl),
    ]:
        network = Sequential([affine(4, 3), layer], loss=lambda y, t, f=term: y.sum() + f().sum())
        with pytest.raises(
            TypeError, match=r"(Sigmoid.out|Mine.kl), which a hand-written.*formula"
        ):
            network.gradient(X, T)
        assert type(term()) is np.ndarray
        _, logged = grad(lambda model, f=term: (model(X).sum(), f().max()), has_aux=True)(network)
        assert logged == term().max()


def test_a_loss_on_what_a_hook_stored_is_refused():
    layer, seen = affine(4, 3), {}
    forward = layer.forward
    layer.forward = lambda x: seen.update(doubled=[2 * forward(x)]) or forward(x)
    penalised = Sequential([layer], loss=lambda y, t: y.sum() + seen["doubled"][0].sum())
    with pytest.raises(TypeError, match="a value, which a hand-written forward computed"):
        penalised.gradient(X, T)
    assert_right(Sequential([layer], loss=softmax_loss))
    assert type(seen["doubled"][0]) is np.ndarray


@pytest.mark.parametrize("kind", ["formula", "network"])
@pytest.mark.parametrize("is_inside_a_formula", [False, True])
def test_a_hook_on_a_formula_or_a_network_runs_on_the_tape(kind, is_inside_a_formula):
    inner = formula_of(lambda self, x: self.inner(x), inner=affine(4, 3))
    inner = Sequential([inner]) if kind == "network" else inner
    before, forward, seen = inner(X), inner.forward, []

    def hook(x, train_flg):
        seen.append(forward(x, train_flg))
        return seen[-1] / 3

    inner.forward = hook
    outer = formula_of(lambda self, x: self.inner(x), inner=inner) if is_inside_a_formula else inner
    network = Sequential([outer], loss=lambda y, t: softmax_loss(y, t) + np.mean(seen[-1] ** 2))
    assert_allclose(network.predict(X), before / 3)
    assert_right(network)
    assert inner.forward is hook and type(seen[-1]) is np.ndarray


def test_a_decorator_without_wraps_does_not_hide_the_mode():
    modes = []

    def decorated(function):
        return lambda *arguments, **options: function(*arguments, **options)

    class ByHand:
        backward = staticmethod(np.copy)

        @decorated
        @decorated
        def forward(self, x, train_flg=True):
            modes.append(train_flg)
            return x

    for layer in (ByHand(), formula_of(ByHand.forward)):
        network = Sequential([affine(4, 3), layer])
        network.gradient(X, T), network.predict(X)
    assert modes == [True, False] * 2


def test_a_loss_on_what_the_loss_layer_stored_is_refused():
    network = make()
    with pytest.raises(TypeError, match=r"SoftmaxWithLoss.y, which a hand-written"):
        grad(lambda model: model.loss(X, T) + np.sum(model.last_layer.y**2))(network)
    assert type(network.last_layer.y) is np.ndarray


@pytest.mark.parametrize("place", ["buffer", "helper"])
def test_a_hand_written_layer_may_reuse_its_memory(place):
    class Reusing:
        def __init__(self):
            self.W, self.buffer, self.helper = np.eye(4), np.zeros_like(X), SimpleNamespace(x=0)
            self.dW = np.zeros((4, 4))
            self.grads = [self.dW]

        def forward(self, x):
            self.buffer[...] = self.helper.x = x
            return x @ self.W

        def backward(self, dout):
            self.grads[0][...] = (self.buffer if place == "buffer" else self.helper.x).T @ dout
            return dout @ self.W.T

    grads = grad(lambda model: np.sum(model(X) - model(OTHER)))(Sequential([Reusing()]))
    assert_allclose(grads["W1"][:, 0], np.sum(X - OTHER, axis=0))


def test_a_hand_written_loss_may_have_a_default_for_its_targets():
    class Mine(layers.SoftmaxWithLoss):
        def forward(self, y, t=None):
            return super().forward(y, t)

    parts = [affine(4, 3), formula_of(storing)]
    network = Sequential(parts, loss=Mine())
    assert_same(network.gradient(X, T), Sequential(parts).gradient(X, T))
    assert network.loss(X, T) == Sequential(parts).loss(X, T)


@pytest.mark.parametrize("by_grad", [False, True])
def test_a_change_to_a_weights_data_lasts_and_leaves_the_graph_alone(by_grad):
    def halving(self, x):
        y = self.inner(x) @ self.W
        self.W.data *= 0.5
        x.data[:] = 0
        return y

    inner, W, x = affine(4, 3), np.random.randn(3, 3), X.copy()
    want = Sequential([formula_of(lambda self, x: self.inner(x) @ self.W, W=W, inner=inner)])
    want, before = want.gradient(X, T), W.copy()
    network = Sequential([formula_of(halving, W=W, inner=inner)])
    step = grad(Sequential.loss) if by_grad else Sequential.gradient
    assert_same(step(network, x, T), want)
    assert_array_equal(W, before / 2)


@pytest.mark.parametrize("method", ["gradient", "loss", "accuracy"])
def test_new_data_for_a_weight_goes_into_its_array(method):
    def clipping(self, x):
        self.W.data = np.clip(self.W.data, -1, 1)
        return x @ self.W

    W = np.full((4, 3), 5.0)
    getattr(Sequential([formula_of(clipping, W=W)]), method)(X, T)
    assert_array_equal(W, 1)


def test_a_graph_that_outlives_the_call_keeps_the_weights_as_they_were():
    model, codes = Sequential([affine(4, 3)]), Tensor(X)
    want = model.params["W1"].sum(axis=1)
    value, _ = value_and_grad(lambda model: model(codes).sum())(model)
    model.params["W1"] *= 0
    value.backward()
    assert_allclose(codes.grad[0], want)


def test_no_gradient_goes_back_through_frozen_first_layers(monkeypatch):
    network = Sequential([convolution(1, 2, 2).freeze(), Relu(), affine(2, 3)], loss=softmax_loss)
    images = X.reshape(-1, 1, 2, 2)
    want = Sequential(network.layers).gradient(images, T)
    monkeypatch.delattr(layers.fast, "convolve_backward")
    assert_same(network.gradient(images, T), want)


def test_a_models_params_stand_for_the_model():
    model = Sequential([affine(4, 3)])
    found = grad(lambda params: model.loss(X, T) + np.sum(params["W1"] ** 2))(model.params)
    assert_same(found, Sequential(model.layers, weight_decay_lambda=2).gradient(X, T))


def test_activations_under_grad():
    model = Sequential([affine(4, 3), Tanh()])
    assert_allclose(grad(lambda m: m.activations(X)["Affine1"].sum())(model)["b1"], len(X))


def test_a_view_that_was_made_before_the_call_is_refused():
    layer = affine(4, 3)
    turned = layer.W.T
    with pytest.raises(TypeError, match="Make the view inside"):
        grad(lambda model: np.sum(model(X) @ turned))(layer)
    assert type(turned) is np.ndarray


def test_a_deep_copy_reads_its_own_weights():
    class Keeps(AutoLayer):
        def __init__(self):
            self.W = np.random.randn(4, 3)
            self.steps = [lambda x: x @ self.W]

        def formula(self, x):
            return self.steps[0](x)

    original = Sequential([Keeps()])
    twin, want = copy.deepcopy(original), original.gradient(X, T)
    original.params["W1"] *= 0
    assert_same(twin.gradient(X, T), want)


def test_a_layer_on_computed_weights():
    def formula(self, x):
        W = self.W / np.linalg.norm(self.W)
        images = Convolution(W, self.b, pad=1)(x.reshape(-1, 1, 2, 2))
        return Sequential([Affine(self.V * 2, 0), Tanh()])(images)

    W, V = np.random.randn(2, 1, 3, 3), np.random.randn(8, 3)
    layer = formula_of(formula, W=W, b=np.ones(2), V=V, param_names=("W", "b", "V"))
    assert_right(Sequential([layer]))


def test_a_parameter_that_the_first_call_makes_is_kept():
    def formula(self, x):
        if self.W is None:
            self.W = np.random.randn(x.shape[1], 3)
        return x @ self.W

    def lazy():
        return Sequential([affine(4, 4), formula_of(formula, W=None, param_names=("W",))])

    network = lazy()
    assert_array_equal(network(X), network.predict(X))
    assert_right(network)
    with pytest.raises(ValueError, match=r"Mine\.W was made during the call"):
        lazy().gradient(X, T)


def test_a_formulas_only_array_is_learned_under_the_books_names():
    shift = formula_of(lambda self, x: x * self.beta + self.b, beta=np.ones(3), b=np.zeros(3))
    weighted = formula_of(lambda self, x: x * self.beta, beta=4.0)
    network = Sequential([make(), shift, weighted])
    assert list(network.params)[-2:] == ["b3", "beta2"] and len(network.params) == 8
    assert_right(network)


def test_a_subclasss_backward_runs_wherever_its_class_is():
    class Mine(Affine):
        __module__ = "common.mine"

        def backward(self, dout):
            dx = super().backward(dout)
            self.dW = 0 * self.dW
            return dx

    for loss in (None, softmax_loss):
        grads = Sequential([Mine(np.ones((4, 3)), np.arange(3.0))], loss=loss).gradient(X, T)
        assert grads["b1"].any() and not grads["W1"].any()


# --------------------------------------------- Modes ---------------------------------------------


def test_outside_grad_a_call_is_inference_on_plain_arrays():
    def formula(self, x):
        x += 1
        assert not (x @ self.W).inputs
        return self.drop(x - x.data.mean() * self.W.data.max())

    layer, x = formula_of(formula, W=np.eye(4), drop=Dropout(0.5)), X.copy()
    for model in (layer, Sequential([layer])):
        assert_allclose(model(x), (X - X.mean()) / 2)
        assert type(model(x)) is np.ndarray and (model(x, train_flg=True) == 0).any()
    assert_array_equal(x, X)


@pytest.mark.parametrize("way", ["function", "loss", "formula", "outer network"])
def test_only_the_model_that_is_differentiated_is_in_training_mode(way):
    generator, critic = Sequential([affine(4, 4), batch_norm(4)]), make()
    critic.forward(OTHER)
    before = critic.snapshot()
    if way == "function":
        grad(lambda model: critic(model(X)).mean())(generator)
    elif way == "loss":
        Sequential([generator], loss=lambda y, t: critic(y).mean()).gradient(X, None)
    elif way == "formula":
        Sequential([generator, formula_of(lambda self, x: critic(x))]).gradient(X, T)
    else:
        grad(lambda _: Sequential([generator, critic])(X).mean())(generator)
    assert_same(critic.snapshot(), before)
    assert generator.snapshot()["running_mean1"].any()
    grad(lambda model: critic(model(X), train_flg=True).mean())(generator)
    assert not np.array_equal(critic.snapshot()["running_mean1"], before["running_mean1"])


def test_neighbours_in_a_network_have_modes_of_their_own():
    trained, other = batch_norm(4), batch_norm(4)
    network = Sequential([trained, other])
    grad(lambda _: np.sum(network(X) ** 3))(trained)
    assert trained.running_mean.any() and not other.running_mean.any()


def test_a_layer_that_a_formula_makes_has_its_mode_or_is_refused():
    dropping = formula_of(lambda self, x: Dropout(0.5)(x))
    assert (dropping.forward(X) == 0).any() and dropping(X).all()
    hidden = SimpleNamespace(inner=affine(4, 4))
    for layer in [
        formula_of(lambda self, x: affine(4, 4)(x)),
        formula_of(lambda self, x: self.hidden.inner(x), hidden=hidden),
    ]:
        with pytest.raises(ValueError, match="never be trained"):
            layer(X)


def test_a_loss_that_runs_its_network_again_does_so_in_its_own_mode():
    def consistent(y, t):
        return softmax_loss(y, t) + np.mean((y - network(OTHER)) ** 2)

    network = make(loss=consistent)
    want = network.gradient(X, T)
    for backward in (Sequential.backward, own_loop):
        network.loss(X, T, train_flg=True), backward(network, network.last_layer.backward())
        assert_same(network.grads, want)
    before = network.snapshot()
    assert value_and_grad(Sequential.loss)(network, X, T)[0] == network.loss(X, T)
    assert_same(network.snapshot(), before)


def test_a_networks_own_methods_work_under_grad():
    network = make(weight_decay_lambda=0.1)
    want = network.gradient(X, T)
    assert_same(grad(lambda model: model.loss(X, T, train_flg=True))(network), want)
    assert_same(
        grad(lambda model: model.last_layer(model.forward(X), T))(make()), make().gradient(X, T)
    )
    assert_allclose(grad(lambda x: network.loss(x, T))(X), network.input_gradient(X, T))


# --------------------------------------- Second derivatives ---------------------------------------


def test_calls_nest_to_any_order_and_do_not_confuse_their_variables():
    assert grad(grad(grad(grad(np.sin))))(0.5) == pytest.approx(np.sin(0.5))
    assert grad(grad(grad(lambda x: x**2)))(3.0) == 0
    assert grad(lambda x: x * grad(lambda y: x + y)(x))(3.0) == 1
    assert grad(lambda x: x * grad(lambda y: x * y * y)(2.0))(3.0) == 24
    w = Tensor(3.0)
    (grad(lambda x: w * x**2)(2.0) ** 2).backward()
    assert w.grad == 96


def slope_along(function, direction, h=1e-5):
    """d/ds of function(s * direction) at 0, by central differences."""
    return (function(h * direction) - function(-h * direction)) / (2 * h)


def trained_norm(kind, size):
    layer = kind(np.ones(size), np.zeros(size))
    layer.running_mean, layer.running_var = np.full(size, 0.1), np.full(size, 0.7)
    return layer


def conv(kind, *sliding, channels=2):
    return kind(np.random.randn(8, channels, 3, 3) / 3, np.random.randn(8), *sliding)


VECTORS, IMAGES, STEPS = (5, 4), (2, 2, 6, 6), (2, 3, 4)
LAYERS = {
    "Affine": (lambda kit: kit.Affine(np.random.randn(4, 3), np.random.randn(3)), VECTORS),
    "BatchNormalization": (lambda kit: trained_norm(kit.BatchNormalization, 4), VECTORS),
    "Convolution": (lambda kit: conv(kit.Convolution, 2, 1), IMAGES),
    "Pooling": (lambda kit: kit.Pooling(3, 2, 2, 1), IMAGES),
    "Relu": (lambda kit: kit.Relu(), VECTORS),
    "LeakyRelu": (lambda kit: kit.LeakyRelu(0.3), VECTORS),
    "Sigmoid": (lambda kit: kit.Sigmoid(), VECTORS),
    "Tanh": (lambda kit: kit.Tanh(), VECTORS),
    "Reshape": (lambda kit: kit.Reshape(2, 2), VECTORS),
    "Dropout": (lambda kit: kit.Dropout(0.4), VECTORS),
    "AveragePooling": (lambda kit: kit.AveragePooling(3, 3, 2, 1), IMAGES),
    "Upsampling": (lambda kit: kit.Upsampling(2), IMAGES),
    "LSTM": (lambda kit: kit.LSTM(4, 3), STEPS),
    "GRU": (lambda kit: kit.GRU(4, 3), STEPS),
    "TransposedConvolution": (
        lambda kit: kit.TransposedConvolution(np.random.randn(2, 3, 4, 3), np.ones(3), 2, 1),
        IMAGES,
    ),
    "RNN": (lambda kit: kit.RNN(4, 3, last_only=True), STEPS),
    "LayerNorm": (lambda kit: kit.LayerNorm(4), STEPS),
    "SelfAttention": (lambda kit: kit.SelfAttention(4, 2, causal=True), STEPS),
    "TimeAffine": (lambda kit: kit.TimeAffine(4, 2), STEPS),
}
CASES = {
    f"{kit.__name__}.{name}": (functools.partial(make_layer, kit), shape)
    for kit in (layers, sequence_layers, plain)
    for name, (make_layer, shape) in LAYERS.items()
    if name in vars(kit)
} | {
    "Winograd": (lambda: conv(Convolution, 1, 1, channels=8), (2, 8, 4, 4)),
    "per channel": (
        lambda: Sequential([convolution(2, 3, 3), batch_norm(3), affine(48, 2)]),
        IMAGES,
    ),
}


def assert_right_to_the_second_order(model, function, x):
    """The gradient of the gradient's length, by the weights and by x, along a random direction."""
    weights = {key: value.copy() for key, value in model.params.items()}

    def penalty(both):
        np.random.seed(1)  # the same dropout
        by_weights, by_x = grad(lambda both: function(*both))(both)
        return np.sum(by_x**2) + sum(np.sum(g**2) for g in by_weights.values())

    def moved(step, key):
        model.params.update({k: w + step if k == key else w for k, w in weights.items()})
        return penalty((model, x + step if key == "x" else x))

    by_weights, by_x = grad(penalty)((model, x))
    for key, found in (by_weights | {"x": by_x}).items():
        direction = np.random.default_rng(2).normal(size=found.shape)
        want = slope_along(functools.partial(moved, key=key), direction)
        assert_allclose(np.sum(found * direction), want, rtol=1e-4, atol=1e-6, err_msg=key)


@pytest.mark.parametrize("train_flg", [True, False])
@pytest.mark.parametrize("name", CASES)
def test_second_derivatives_of_every_layer(name, train_flg):
    if name == "per channel" and not train_flg:
        (model := CASES[name][0]()).forward(np.random.randn(*IMAGES) * 30)
    else:
        model = CASES[name][0]()

    def function(model, x):
        return np.sum(np.sin(model(np.sin(x), train_flg=train_flg) + 1))

    assert_right_to_the_second_order(model, function, np.random.randn(*CASES[name][1]))


@pytest.mark.parametrize("kind", ["SoftmaxWithLoss", "SigmoidWithLoss", "SquaredError"])
@pytest.mark.parametrize("target", [lambda x: np.eye(3)[T], lambda x: np.sin(x[:, :3]) ** 2 / 3])
def test_second_derivatives_of_every_loss(kind, target):
    loss = getattr(layers, kind)()
    assert_right_to_the_second_order(
        affine(4, 3), lambda model, x: loss(model(x / 3), target(x)), X
    )


def test_a_hand_written_backward_gives_the_first_order_only():
    model = Sequential([affine(4, 4), own_layers.PReLU(4), affine(4, 3)])

    def slope(model):
        return grad(lambda x: model(x).sum())(X)

    with pytest.raises(TypeError, match=r"PReLU.*first derivatives only.*AutoLayer"):
        grad(lambda model: np.sum(slope(model) ** 2))(model)
    attacked = X + np.sign(slope(model))
    want = grad(lambda model: model(attacked).sum())(model)
    assert_same(grad(lambda model: model(X + np.sign(slope(model))).sum())(model), want)


def test_a_rule_that_draws_is_not_run_again_in_silence():
    @operation
    def noisy(x):
        mask = np.random.rand(*x.shape)
        return x * mask, lambda dout: dout * mask

    with pytest.raises(ValueError, match="random numbers outside the rule"):
        grad(lambda x: grad(lambda y: np.sum(noisy(y) ** 2))(x).sum())(X)


def test_backward_inside_a_formula_points_to_grad():
    def by_backward(self, x):
        mix = Tensor(x.data)
        self.inner(mix).sum().backward()

    def by_grad(self, x):
        return self.inner(x) + np.sum(grad(lambda x: np.sum(self.inner(x) ** 2))(x) ** 2) / 100

    with pytest.raises(RuntimeError, match=r"grad\(function\)"):
        Sequential([formula_of(by_backward, inner=affine(4, 3))]).gradient(X, T)
    assert_right(Sequential([affine(4, 4), formula_of(by_grad, inner=affine(4, 3))]))


@pytest.mark.parametrize("loss", [None, softmax_loss])
@pytest.mark.parametrize(
    "back", [lambda net: net.backward(np.ones((6, 3))), lambda net: net.last_layer.backward()]
)
def test_going_back_by_hand_inside_grad_points_to_grad(loss, back):
    with pytest.raises(RuntimeError, match=r"grad\(function\)"):
        grad(lambda network: network.loss(X, T) + np.sum(back(network) ** 2))(make(loss=loss))


@pytest.mark.parametrize("first", [lambda model: model, lambda model: model.params])
def test_maml_goes_through_its_inner_step(first):
    model = Sequential([affine(4, 5), Tanh(), affine(5, 3)])

    def loss(params, x):
        return softmax_loss(functional_call(model, params, x), T)

    def after_a_step(start):
        params = getattr(start, "params", start)
        grads = grad(loss)(params, X)
        return loss({key: params[key] - 0.5 * grads[key] for key in params}, OTHER)

    found, direction = grad(after_a_step)(first(model)), np.random.randn(4, 5)
    want = slope_along(
        lambda d: after_a_step(model.params | {"W1": model.params["W1"] + d}), direction
    )
    assert_allclose(np.sum(found["W1"] * direction), want, rtol=1e-4)
    assert type(functional_call(model, {"b2": np.ones(3)}, X)) is np.ndarray


def test_the_gradient_flows_through_a_deep_copy_of_the_model():
    def loss_after_a_step(model):
        fast = copy.deepcopy(model)
        for key, slope in grad(lambda fast: softmax_loss(fast(X), T))(fast).items():
            fast.params[key] = fast.params[key] - 0.5 * slope
        return softmax_loss(fast(OTHER), T)

    model = Sequential([affine(4, 3)])
    for key, found in grad(loss_after_a_step)(model).items():
        want = numerical_gradient(lambda _: loss_after_a_step(model), model.params[key])
        assert_allclose(found, want, atol=1e-7)


def test_a_snapshot_is_a_constant():
    layer = affine(4, 3)
    assert_allclose(
        grad(lambda layer: np.sum(layer.W * layer.snapshot()["W1"]))(layer)["W1"], layer.W
    )


def test_a_deep_copy_of_a_programs_own_tensor_is_independent():
    weight = Tensor(X.copy())
    twin = copy.deepcopy(weight)
    np.sum(twin**2).backward()
    twin.data[:] = 0
    assert weight.grad is None and weight.data.any()
    assert_allclose(twin.grad, 2 * X)


def test_stop_gradient():
    assert grad(lambda x: x * stop_gradient(x))(3.0) == 3
    assert_array_equal(stop_gradient({"x": X})["x"], X)


# ----------------------------------- Nothing is left behind -----------------------------------


def test_ctrl_c_at_any_line_of_the_swap_leaves_the_arrays():
    layer = formula_of(storing)
    network = Sequential([affine(4, 3), layer])
    W, held, count = network.params["W1"], [network.params["W1"]], 0
    want = grad(lambda model: model(X).sum() + held[0].sum())(network)

    def interrupt(frame, event, _):
        nonlocal lines_left
        if Path(frame.f_code.co_filename).name not in ("scope.py", "swap.py", "references.py"):
            return None
        lines_left -= event == "line"
        if lines_left == 0:
            raise KeyboardInterrupt
        return interrupt

    lines_left = 0
    while lines_left <= 0:
        count += 7
        lines_left, earlier = count, sys.gettrace()
        sys.settrace(interrupt)
        try:
            grad(lambda model: model(X).sum() + held[0].sum())(network)
        except KeyboardInterrupt:
            pass
        finally:
            sys.settrace(earlier)
        assert network.layers[0].W is held[0] is W and "forward" not in vars(layer), count
    assert count > 100
    assert_same(grad(lambda model: model(X).sum() + held[0].sum())(network), want)


def test_a_tensor_that_gets_away_is_a_plain_value():
    losses = []

    def escaping():
        while True:
            losses.append((yield))

    away = escaping()
    next(away)
    grad(lambda x: (away.send(x.sum()), x.sum())[1])(X)
    assert float(losses[0]) == np.mean(np.array(losses)) == X.sum()
    assert type(grad(lambda x: x * losses[0])(1.0)) is np.float64


@pytest.mark.parametrize("loss", [None, softmax_loss])
def test_a_part_predicts_in_another_thread_while_the_whole_trains(loss):
    network = Sequential([affine(4, 4).freeze(), Relu(), affine(4, 3)], loss=loss)
    part, done, interval = (
        Sequential(network.layers[:2]),
        threading.Event(),
        sys.getswitchinterval(),
    )
    want, gradient = part.predict(OTHER), network.gradient(X, T)

    def predict():
        while not done.is_set():
            assert_array_equal(part.predict(OTHER), want)
            assert type(network.params["W2"]) is np.ndarray

    sys.setswitchinterval(1e-5)
    with ThreadPoolExecutor() as pool:
        predicting = pool.submit(predict)
        try:
            for _ in range(200):
                assert_same(network.gradient(X, T), gradient)
        finally:
            done.set(), sys.setswitchinterval(interval)
        predicting.result()


def test_a_graph_is_freed_without_the_cycle_collector():
    W, x = np.random.randn(866, 866) / 30, np.random.randn(32, 866)  # 6 MB
    inner = own_layers.Residual(Sequential([Tanh()]))
    layer = formula_of(lambda self, x: self.call(self.inner, Relu()(x @ self.W)), W=W, inner=inner)
    network = Sequential([layer], loss=lambda y, t: np.mean(y**2))
    network.gradient(x, None)
    gc.disable()
    tracemalloc.start()
    try:
        for _ in range(20):
            SGD().update(network.params, network.gradient(x, None))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
        gc.enable()
    assert peak < 40e6


def calls_in_a_step(network):
    calls, earlier = [], sys.getprofile()
    network.gradient(X, T)
    sys.setprofile(lambda frame, event, _: event == "call" and calls.append(frame.f_code))
    try:
        network.gradient(X, T)
    finally:
        sys.setprofile(earlier)
    return calls


@pytest.mark.parametrize("entry", [0.5, [0.5] * 300, np.ones(3), (1, 0.5)])
def test_a_long_log_is_not_searched(entry):
    counts = [
        len(calls_in_a_step(Sequential([affine(4, 3), formula_of(storing, log=[entry] * length)])))
        for length in (0, 12_000)
    ]
    assert counts[1] < counts[0] + 300


@pytest.mark.parametrize("kind", [list, functools.partial(collections.deque, maxlen=12_000)])
def test_of_a_growing_log_only_the_new_entries_are_searched(kind):
    def logging(self, x):
        self.log += [("mean", x.mean()), "done " + str(len(self.log))]
        return x

    class ByHand(own_layers.PReLU):
        def forward(self, x):
            self.log.append(("mean", x.mean()))
            return super().forward(x)

    def calls(length):
        formula, by_hand = formula_of(logging), ByHand(3)
        formula.log, by_hand.log = (kind([("mean", 0.5)] * length) for _ in range(2))
        count = len(calls_in_a_step(Sequential([affine(4, 3), formula, by_hand])))
        assert type(formula.log[-2][1]) is np.ndarray and type(by_hand.log[-1][1]) is np.float64
        return count

    assert calls(12_000) < calls(0) + 300


def test_the_gradient_of_hand_written_layers_is_a_short_way_with_no_tape():
    calls = set(calls_in_a_step(MultiLayerNet(4, [2000, 50], 3)))
    ours = [code for code in calls if Path(code.co_filename).is_relative_to(ROOT / "common")]
    assert len([code for code in ours if not code.co_name.startswith("<")]) <= 39
    assert not {code.co_name for code in ours} & {"apply", "run_in_scope"}
