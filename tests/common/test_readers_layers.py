"""A hand-written layer does on a tape just what it does by hand."""

import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose

from common.autograd import grad
from common.build import affine
from common.layers import Affine, SquaredError
from common.network import Sequential
from common.optimizer import SGD
from common.sequence_layers import Embedding
from tests.common.own_layers import UndeclaredPReLU
from tests.common.test_models import DOUT, OTHER, X, assert_same, formula_of


class Tap:
    """Shares a dict with other taps, as for a picture of what the network looks at."""

    def __init__(self, seen, name):
        self.seen, self.name, self.log = seen, name, []

    def forward(self, x):
        self.cache = (x, x.shape)
        return x

    def backward(self, dout):
        self.seen[self.name] = dout * self.cache[0]
        self.log.append(dout.sum())
        return dout


class SumsSquares(Affine):
    state_names = ("squares",)
    squares = 0

    def backward(self, dout):
        dx = super().backward(dout)
        self.squares += self.dW**2
        return dx / np.sqrt(1 + self.squares.mean())


class LimitsInPlace(Affine):
    def forward(self, x):
        np.clip(self.W, -0.5, 0.5, out=self.W)
        return super().forward(x)


class LimitsAnew(Affine):
    def forward(self, x):
        self.W = np.clip(self.W, -0.5, 0.5)
        return super().forward(x)


class Perturbs(Affine):
    def forward(self, x):
        self.clean, self.W = self.W, self.W + 0.1
        return super().forward(x)

    def backward(self, dout):
        dx, self.W = super().backward(dout), self.clean
        return dx


class Branch:
    other_way = 0

    def forward(self, x):
        self.x = x
        return x

    def backward(self, dout):
        return dout + self.other_way


class Merge:
    def __init__(self, branch):
        self.branch = branch

    def forward(self, x):
        return x + self.branch.x

    def backward(self, dout):
        self.branch.other_way = dout
        return dout


class FillsItsBuffer:
    def __init__(self, W, _):
        self.W, self.dW = W, np.zeros_like(W)
        self.grads = [self.dW]

    def forward(self, x):
        self.x = x
        return x @ self.W

    def backward(self, dout):
        self.grads[0][...] = self.x.T @ dout
        return dout @ self.W.T


class Fork:
    def forward(self, x):
        return [x, x + 1, x > 0]

    def backward(self, douts):
        return douts[0] + douts[1]


class Product:
    def forward(self, parts):
        self.a, self.b, self.mask = parts
        return self.a * self.b * self.mask

    def backward(self, dout):
        return [dout * self.b * self.mask, dout * self.a * self.mask, None]


class Steps:
    """Gives integers, and passes the gradient straight through."""

    def forward(self, x):
        return (x > 0).astype(int)

    def backward(self, dout):
        return dout


def a_skip():
    branch = Branch()
    return [branch, affine(3, 3), Merge(branch)]


def of_kind(kind):
    return lambda: [kind(np.random.randn(3, 3), np.zeros(3))]


LAYERS = {
    **{k.__name__: of_kind(k) for k in (SumsSquares, LimitsInPlace, LimitsAnew, Perturbs)},
    "undeclared": lambda: [UndeclaredPReLU(3)],
    "a skip": a_skip,
    "a buffer": of_kind(FillsItsBuffer),
    "lists": lambda: [Fork(), Product()],
    "integers": lambda: [Steps(), affine(3, 3)],
}


def half_square(y, t):
    return np.sum((y - t) ** 2) / (2 * len(y))


def through_a_formula(layers):
    def formula(self, x):
        for layer in self.steps:
            x = self.call(layer, x)
        return x

    return Sequential([formula_of(formula, steps=layers)], loss=SquaredError())


def by_backward(network, x):
    network.loss(x, DOUT, train_flg=True)
    network.backward(network.last_layer.backward())
    return network.grads


def by_gradient(network, x):
    return network.gradient(x, DOUT)


WAYS = {
    "a loss function": (lambda layers: Sequential(layers, loss=half_square), by_gradient),
    "a formula": (through_a_formula, by_gradient),
    "a formula, back later": (through_a_formula, by_backward),
    "grad": (Sequential, grad(lambda network, x: half_square(network(x), DOUT))),
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("name", LAYERS)
def test_three_steps_end_as_by_hand(name, way):
    def trained(make, gradient):
        np.random.seed(0)
        seen = {}
        first, last = Tap(seen, "first"), Tap(seen, "last")
        network, found = make([affine(4, 3), first, *LAYERS[name](), last]), []
        for x in (X, OTHER, X):
            found.append(copy.deepcopy(gradient(network, x)))
            SGD(0.1).update(network.params, found[-1])
        return [*found, network.snapshot(), seen, {"log": first.log}]

    by_hand = trained(lambda layers: Sequential(layers, loss=SquaredError()), by_gradient)
    for got, want in zip(trained(*WAYS[way]), by_hand):
        assert_same(got, want)


@pytest.mark.parametrize("way", WAYS)
def test_an_earlier_steps_gradients_stay_as_they_were(way):
    make, gradient = WAYS[way]
    network = make([affine(4, 3), UndeclaredPReLU(3)])
    kept = copy.deepcopy(first := gradient(network, X))
    gradient(network, OTHER)
    assert_same(first, kept)


@pytest.mark.parametrize("learns", [True, False])
def test_backward_runs_although_nothing_before_it_learns(learns):
    seen, last = {}, affine(4, 3)
    network = Sequential([Tap(seen, "x"), last if learns else last.freeze()], loss=half_square)
    network.gradient(X, DOUT)
    assert_allclose(seen["x"], X * network.input_gradient(X, DOUT))


def test_a_layer_may_add_up_its_gradients_until_a_program_clears_them():
    class Adding(FillsItsBuffer):
        def backward(self, dout):
            self.dW += self.x.T @ dout

    network = Sequential([Adding(np.ones((4, 3)), None)], loss=half_square)
    once = grad(Sequential.loss)(network, X, DOUT)["W1"]
    network.gradient(X, DOUT), network.gradient(X, DOUT)
    assert_allclose(network.layers[0].grads[0], 2 * once)
    assert_allclose(grad(Sequential.loss)(network, X, DOUT)["W1"], once)


def test_too_few_gradients_for_the_inputs_are_refused():
    class Short(Product):
        def backward(self, dout):
            return super().backward(dout)[:2]

    with pytest.raises(TypeError, match="2 gradients for 3 inputs"):
        Sequential([affine(4, 3), Fork(), Short()], loss=half_square).gradient(X, DOUT)


def test_a_layers_integers_can_be_looked_up():
    table = Embedding(2, 3)
    network = Sequential([Steps(), table], loss=lambda y, _: y.sum())
    assert_allclose(network.predict(X), table.W[(X > 0).astype(int)])
    assert_allclose(network.gradient(X, DOUT)["W1"][:, 0], [np.sum(X <= 0), np.sum(X > 0)])


def test_activations_under_grad_go_back_through_their_own_input():
    class Squares:
        def forward(self, x):
            self.cache = (x,)
            return x**2

        def backward(self, dout):
            return 2 * self.cache[0] * dout

    network = Sequential([affine(4, 3), Squares()], loss=SquaredError())
    want = grad(lambda network: network(X).sum())(network)
    network.gradient(OTHER, DOUT)
    assert_same(grad(lambda network: network.activations(X)["Squares1"].sum())(network), want)


def test_a_layer_may_hold_an_open_file(tmp_path):
    with open(tmp_path / "log.txt", "w") as file:
        tap = Tap({}, "x")
        tap.file = file
        Sequential([affine(4, 3), tap], loss=half_square).gradient(X, DOUT)
        assert len(tap.log) == 1 and not file.closed


def test_a_layer_with_slots_runs_once_in_a_step_or_is_refused():
    class Squares:
        __slots__ = ("x",)

        def forward(self, x):
            self.x = x
            return x**2

        def backward(self, dout):
            return 2 * self.x * dout

    network = Sequential([Squares()])
    assert_allclose(grad(lambda x: network(x).sum())(X), 2 * X)
    with pytest.raises(TypeError, match="Remove its __slots__"):
        grad(lambda x: network(network(x)).sum())(X)


def test_a_layer_that_assigns_its_weight_may_be_called_twice():
    layer = LimitsAnew(np.random.randn(4, 3), np.zeros(3))
    grads = grad(lambda layer: np.sum(layer(X) - layer(OTHER)))(layer)
    assert_allclose(grads["W1"][:, 0], np.sum(X - OTHER, axis=0))
    assert type(layer.W) is np.ndarray and abs(layer.W).max() == 0.5


@pytest.mark.parametrize("meanwhile", ["another input", "new weights"])
def test_a_formula_goes_back_through_the_call_that_it_made(meanwhile):
    inner = SumsSquares(np.random.randn(4, 3), np.zeros(3))
    layer = formula_of(lambda self, x: self.call(self.inner, x), inner=inner)
    untouched = copy.deepcopy(layer)
    layer.forward(X), untouched.forward(X)
    if meanwhile == "another input":
        inner.forward(OTHER)
    else:
        inner.W *= 2
    assert_allclose(layer.backward(DOUT), untouched.backward(DOUT))
    assert_allclose(inner.dW, X.T @ DOUT)
