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


def a_skip():
    branch = Branch()
    return [branch, affine(3, 3), Merge(branch)]


def of_kind(kind):
    return lambda: [kind(np.random.randn(3, 3), np.zeros(3))]


LAYERS = {
    **{k.__name__: of_kind(k) for k in (SumsSquares, LimitsInPlace, LimitsAnew, Perturbs)},
    "undeclared": lambda: [UndeclaredPReLU(3)],
    "a skip": a_skip,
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
            found.append(gradient(network, x))
            SGD(0.1).update(network.params, found[-1])
        return [*found, network.snapshot(), seen, {"log": first.log}]

    by_hand = trained(lambda layers: Sequential(layers, loss=SquaredError()), by_gradient)
    for got, want in zip(trained(*WAYS[way]), by_hand):
        assert_same(got, want)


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
