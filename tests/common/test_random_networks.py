"""Random networks with nesting, ties, freezing, reuse, outer names and inference in between.

The reference is the central difference of the loss, at each array that some layer holds.
"""

import pickle

import numpy as np
from hypothesis import example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from common.autograd import AutoLayer, grad
from common.build import affine, batch_norm
from common.functions import log_softmax
from common.gradient import numerical_gradient
from common.layers import Sigmoid, Tanh
from common.network import Sequential
from common.sequence_layers import LayerNorm, Residual
from tests.common import own_layers

WIDTH = 3
X, OTHER = np.random.default_rng(0).normal(size=(2, 5, WIDTH))
T = np.arange(5) % WIDTH


class Twice(AutoLayer):
    def __init__(self, layers):
        self.parts = {"all": layers}

    def formula(self, x):
        for layer in self.parts["all"] * 2:
            x = np.tanh(self.call(layer, x))
        return x


class Borrows(AutoLayer):
    """Calls a layer that has its place elsewhere, and holds its weight under another name too."""

    def __init__(self, layer):
        self.weights, self.layer = [layer.W], layer

    def formula(self, x):
        return np.tanh(self.layer(x) @ self.weights[0].T)


def reading(W, layer):
    """A formula that holds nothing, and reaches a weight and a layer by outer names."""

    class Reads(AutoLayer):
        def formula(self, x):
            self.activity = np.mean(x**2)
            return np.tanh(x @ W + layer.b)

    return Reads()


BLOCKS = {
    "network": lambda layers: Sequential(layers, weight_decay_lambda=0.1),
    "residual": Residual,
    "twice": Twice,
    "by hand": lambda layers: own_layers.Residual(Sequential(layers)),
}
LEAVES = ["affine", "tied", "borrows", "norm", "layer norm", "tanh", "sigmoid"]
INFERENCE = {
    "a call": lambda network: network(OTHER),
    "accuracy": lambda network: network.accuracy(OTHER[:3], T[:3]),
    "input_gradient": lambda network: network.input_gradient(OTHER, T),
    "summary": lambda network: network.summary((WIDTH,)),
    "pickle": pickle.dumps,
}
is_frozen = st.sampled_from([False, False, False, True])
recipes = st.recursive(
    st.tuples(st.sampled_from(LEAVES), st.none(), is_frozen),
    lambda inner: st.tuples(
        st.sampled_from(list(BLOCKS)), st.lists(inner, min_size=1, max_size=3), is_frozen
    ),
    max_leaves=4,
)


class Builder:
    def __init__(self):
        self.rng, self.affines, self.norms, self.to_freeze = np.random.default_rng(0), [], [], []

    def build(self, recipe):
        """Gives the layer, and the arrays that are in it."""
        kind, parts, frozen = recipe
        if kind in BLOCKS:
            layers, arrays = zip(*map(self.build, parts))
            layer, arrays = BLOCKS[kind](list(layers)), [a for held in arrays for a in held]
        else:
            layer, arrays = self.leaf(kind)
        if frozen and hasattr(layer, "freeze"):
            self.to_freeze.append((layer, arrays))
        return layer, arrays

    def leaf(self, kind):
        if kind in ("tanh", "sigmoid"):
            return {"tanh": Tanh, "sigmoid": Sigmoid}[kind](), []
        if "norm" in kind:
            layer = (batch_norm if kind == "norm" else LayerNorm)(WIDTH)
            if kind == "norm":
                layer.running_mean, layer.running_var = np.zeros(WIDTH), np.ones(WIDTH)
            return layer, [layer.gamma, layer.beta]
        if kind == "borrows" and self.affines:
            return Borrows(self.affines[-1]), [self.affines[-1].W, self.affines[-1].b]
        layer = affine(WIDTH, WIDTH, rng=self.rng)
        if kind == "tied" and self.affines:
            layer.W = self.affines[0].W
        self.affines.append(layer)
        return layer, [layer.W, layer.b]


@settings(max_examples=40)
@given(
    st.lists(recipes, min_size=1, max_size=3),
    st.lists(st.sampled_from(list(INFERENCE)), max_size=2),
)
@example([("by hand", [("residual", [("layer norm", None, False)], False)], False)], [])
def test_every_gradient_is_the_numerical_one(recipe, calls):
    builder = Builder()
    layers, arrays = zip(*map(builder.build, [("affine", None, False), *recipe]))
    network = Sequential([*layers, Tanh()])  # huge scores would meet the 1e-7 in the logarithm
    for layer, _ in builder.to_freeze:
        layer.freeze()
    frozen = {id(array) for _, held in builder.to_freeze for array in held}
    learning = {id(array) for held in arrays for array in held} - frozen
    assert sorted(map(id, network.params.values())) == sorted(learning)

    direct = network.gradient(X, T)
    network.loss(X, T, train_flg=True)
    before = network.snapshot()
    for name in calls:
        INFERENCE[name](network)
    dx = network.backward(network.last_layer.backward())
    grads = network.grads
    for key, value in network.snapshot().items():
        assert_array_equal(value, before[key])

    def assert_is_the_gradient(found, array):
        """Along one random direction, which is enough to see any wrong entry."""
        direction, start = builder.rng.normal(size=array.shape) / 100, array.copy()

        def loss_at(distance):
            array[...] = start + distance * direction
            return network.loss(x, T, train_flg=True)

        slope = numerical_gradient(loss_at, np.zeros(()))
        array[...] = start
        assert_allclose(np.sum(found * direction), slope, rtol=2e-3, atol=1e-7)

    x = X.copy()
    assert_is_the_gradient(dx, x)
    assert list(grads) == list(direct) == list(network.params)
    for key, array in network.params.items():
        assert_allclose(direct[key], grads[key], atol=1e-10)
        assert_is_the_gradient(grads[key], array)


def has_a_block_by_hand(recipe):
    kind, parts, _ = recipe
    return kind == "by hand" or any(map(has_a_block_by_hand, parts or ()))


@settings(max_examples=30)
@given(st.lists(recipes, min_size=1, max_size=3), st.integers(0, 9))
def test_weights_reached_from_outside_and_second_derivatives(recipe, choice):
    builder = Builder()
    layers, _ = zip(*map(builder.build, [("affine", None, False), *recipe]))
    first, chosen = builder.affines[0], builder.affines[choice % len(builder.affines)]
    reads, held = reading(chosen.W, first), {"W": chosen.W}
    network = Sequential([*layers, reads])
    for layer, _ in builder.to_freeze:
        layer.freeze()
    first.unfreeze()
    has_second_order = not any(map(has_a_block_by_hand, recipe))

    def loss(network):
        total = -np.mean(log_softmax(network(X, train_flg=True))[np.arange(5), T])
        total = total + reads.activity + np.sum(np.sin(held["W"] @ first.W))
        if has_second_order:
            slope = grad(lambda x: np.sum(network(x, train_flg=True) ** 2))(X)
            total = total + np.mean(slope**2)
        return total

    grads = grad(loss)(network)
    assert list(grads) == list(network.params)
    for key, array in network.params.items():
        direction, start = builder.rng.normal(size=array.shape) / 1000, array.copy()

        def loss_at(distance, array=array, direction=direction, start=start):
            array[...] = start + distance * direction
            return loss(network)

        slope = numerical_gradient(loss_at, np.zeros(()))
        array[...] = start
        assert_allclose(np.sum(grads[key] * direction), slope, rtol=1e-3, atol=1e-8)
