"""Models that are put together as a term project would: with ties, reuse, freezing and tuples."""

import copy
import functools
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.random import default_rng
from numpy.testing import assert_allclose, assert_array_equal

from common import exchange, optimizer, plain
from common.autograd import AutoLayer, FunctionLoss, Tensor, grad
from common.build import affine, batch_norm
from common.checks import check_layer
from common.functions import log_softmax, relu, softmax_loss
from common.layers import Affine, Dropout, Relu, Sigmoid, SoftmaxWithLoss, SquaredError, Tanh
from common.multi_layer_net import MultiLayerNet
from common.network import Sequential
from common.optimizer import SGD, Adam, Muon
from common.sequence_layers import RNN, Embedding, SelfAttention, TimeAffine
from common.trainer import Trainer
from dataset.batches import Batches
from tests.common.own_layers import PReLU, Residual

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
X, OTHER, T = *default_rng(0).normal(size=(2, 6, 4)), np.arange(6) % 3
DOUT = default_rng(1).normal(size=(6, 3))


@pytest.fixture(autouse=True)
def seeded():
    np.random.seed(0)


def make(**options):
    return Sequential([affine(4, 5, rng=0), batch_norm(5), Tanh(), affine(5, 3, rng=1)], **options)


def mean_square(y, t):
    return np.mean((y - t) ** 2)


def formula_of(formula, **attributes):
    layer = type("Mine", (AutoLayer,), {"formula": formula})()
    vars(layer).update(attributes)
    return layer


def assert_same(first, second, atol=1e-12):
    assert list(first) == list(second)
    for key in first:
        assert_allclose(first[key], second[key], atol=atol, err_msg=key)


def assert_right(network, x=X, t=T):
    usual = network.last_layer
    if isinstance(usual, SoftmaxWithLoss):  # without the 1e-7 in its logarithm
        rows = np.eye(3)[t] if np.ndim(t) == 1 else t
        network.last_layer = FunctionLoss(lambda y, _: -np.sum(rows * log_softmax(y)) / len(y))
    numerical = network.numerical_gradient(x, t)
    network.last_layer = usual
    assert_same(network.gradient(x, t), numerical, atol=2e-5)


def own_loop(network, dout):
    for layer in reversed(network.layers):
        dout = layer.backward(dout)
    return dout


@pytest.mark.parametrize("layer", [TimeAffine(3, 3, rng=0), Sequential([affine(3, 3, rng=0)])])
def test_grads_follow_a_programs_own_loops(layer):
    network = Sequential([affine(4, 3), layer])
    network.gradient(OTHER, T)
    network.last_layer.forward(network.layers[1].forward(network.layers[0].forward(X)), T)
    own_loop(network, network.last_layer.backward())
    assert_same(dict(network.grads), network.gradient(X, T))


@pytest.mark.parametrize("loss", [None, softmax_loss])
def test_gradient_leaves_no_earlier_graph_to_go_back_through(loss):
    network = Sequential([affine(4, 3), TimeAffine(3, 3)], loss=loss)
    network.loss(OTHER, T)
    network.gradient(X, T)
    with pytest.raises(ValueError, match="needs a forward"):
        network.backward(network.last_layer.backward())


class Table:
    """As pandas and torch do, it gives NumPy its values, and has a `dtype` of its own kind."""

    def __init__(self, values):
        self.values, self.dtype = values, "a library's type"

    def __array__(self, dtype=None, copy=None):
        return np.asarray(self.values, dtype)

    def __len__(self):
        return len(self.values)

    def __getitem__(self, rows):
        return Table(self.values[rows])


@pytest.mark.parametrize("t", [T, np.eye(3)[T]], ids=["labels", "rows"])
@pytest.mark.parametrize("loss", [SoftmaxWithLoss(), FunctionLoss(softmax_loss)], ids=repr)
@pytest.mark.parametrize("layer", [affine(4, 3, rng=0), TimeAffine(4, 3, rng=0)], ids=repr)
def test_another_librarys_arrays_give_the_same_results(layer, loss, t):
    def results(given):
        network, x = Sequential([layer], loss=loss), given(X)
        grads = dict(network.gradient(x, given(t)))
        measures = {"loss": network.loss(x, given(t)), "accuracy": network.accuracy(x, given(t))}
        by_hand = {"y": layer.forward(x), "dx": layer.backward(DOUT), "called": layer(x)}
        by_hand |= {"value": loss.forward(given(DOUT), given(t)), "dy": loss.backward()}
        return grads | measures | by_hand | {"function": softmax_loss(given(DOUT), given(t))}

    assert_same(results(Table), results(np.asarray))


def test_a_loss_function_has_a_gradient_at_whole_scores():
    loss = FunctionLoss(mean_square)
    loss.forward(np.array([[3], [1]]), np.zeros((2, 1)))
    assert loss.backward().tolist() == [[3], [1]]


def test_labels_that_are_text_are_shown_as_text():
    with pytest.raises(ValueError, match="but got '0'"):
        make().gradient(X, T.astype(str).astype(object))  # as pandas holds text


# ------------------------------- Several inputs, and loss functions -------------------------------


class Denoiser(AutoLayer):
    def __init__(self, pixels=784, size=16):
        self.label = Embedding(10, size)
        self.first, self.last = affine(pixels, size), affine(size, pixels)

    def formula(self, x, digit):
        return self.last(relu(self.first(x) + self.label(digit)))


@pytest.mark.parametrize("way", ["batches", "the book's"])
def test_a_denoiser_learns_from_an_image_and_its_label(digits, way):
    clean, labels = digits[0][:700].reshape(-1, 784) / 255, digits[1][:700]
    x = clean + np.random.randn(*clean.shape) / 10, labels
    network = Sequential([Denoiser()], loss=mean_square, dtype=np.float32)
    before = network.loss(x, clean)
    batches = Batches(x, clean, 50, keep_targets=True) if way == "batches" else None
    trainer = Trainer(network, x, clean, x, clean, 4, 50, Adam(0.01), batches=batches)
    trainer.train()
    assert trainer.final_test_acc is None and trainer.final_test_loss < before / 2
    out = network.predict(x)  # in chunks
    assert out.dtype == np.float32
    assert_allclose(out[-1:], network.predict((x[0][-1:], labels[-1:])), atol=1e-5)
    assert [dx.shape for dx in network.input_gradient(x, clean)] == [(700, 784), (700,)]
    assert list(network.activations(x)) == ["Denoiser1"]
    table = network.summary(((784,), ())).splitlines()
    assert "(N, 784)" in table[1] and table[3].split()[-2:] == ["W2", "b2"]


def test_check_layer_takes_tuples_and_loss_functions():
    class Product:
        def __init__(self, slip):
            self.slip = slip

        def forward(self, x):
            self.a, self.b = x
            return self.a * self.b, self.a

        def backward(self, dout):
            return dout[0] * self.b + dout[1], self.slip * dout[0] * self.a

    assert check_layer(Denoiser(2, 2), (np.random.rand(2, 2), np.array([3, 3]))).ok
    assert check_layer(Product(1), (X, OTHER)).ok
    assert "dx[1] is wrong" in str(check_layer(Product(-1), (X, OTHER)))
    both = formula_of(lambda self, x: np.add(*self.call(self.inner, x, x**2)), inner=Product(1))
    assert check_layer(both, X).ok
    assert check_layer(mean_square, X, OTHER).ok


def test_a_siamese_pair_shares_its_weights_and_has_no_accuracy():
    def contrastive(y, t):
        distance = np.linalg.norm(y[0] - y[1], axis=1)
        return np.mean(t * distance**2 + (1 - t) * relu(3 - distance) ** 2)

    pair = formula_of(lambda self, a, b: (self.twin(a), self.twin(b)), twin=make())
    network = Sequential([pair], loss=contrastive)
    assert " ".join(network.params) == "W1 b1 W2 b2 gamma1 beta1"
    assert_right(network, (X, OTHER), T % 2)
    gap = formula_of(lambda self, a, b: self.twin(a) - self.twin(b), twin=make())
    network = Sequential([gap], loss=lambda y, t: contrastive((y, 0), t))
    with pytest.raises(ValueError, match="Accuracy needs"):
        network.accuracy((X, OTHER), T % 2)


def test_a_loss_function_for_classes_has_an_accuracy():
    ours, function = make(), make(loss=softmax_loss)
    assert_same(function.gradient(X, T), ours.gradient(X, T))
    assert function.accuracy(X, T) == ours.accuracy(X, T)
    assert_allclose(pickle.loads(pickle.dumps(function)).loss(X, T), ours.loss(X, T), 1e-5)


@pytest.mark.parametrize(
    ("loss", "words"),
    [
        (lambda y, t: (y[:, 0] - t) ** 2, "one number"),
        (lambda y, t: np.mean(y.data), "no gradient"),
        (mean_square, r"broadcast.*y\[:, 0\]"),
        (SquaredError, "brackets"),
    ],
)
def test_mistakes_in_a_loss_function_are_named(loss, words):
    with pytest.raises((TypeError, ValueError), match=words):
        Sequential([affine(4, 1)], loss=loss).gradient(X, X[:, 0])


def test_a_penalty_that_a_formula_returns_is_trained_on():
    def with_penalty(self, x):
        return self.body(x), sum(abs(p).sum() for p in self.body.params.values())

    network = Sequential(
        [formula_of(with_penalty, body=make())], loss=lambda y, t: y[0].var() + y[1]
    )
    assert_right(network)
    assert np.isfinite(network.loss(np.tile(X, (100, 1)), None))


def test_a_loss_that_holds_a_parameter_is_refused():
    scale = formula_of(lambda self, y, t: y.sum() * self.W, W=np.ones(1))
    with pytest.raises(ValueError, match="return out, "):
        Sequential([affine(4, 4)], loss=scale)


@pytest.mark.parametrize("formula", [lambda self, x: x @ x.T, lambda self, x: x - x.mean(axis=0)])
def test_chunks_never_change_a_result(formula):
    x = np.sort(np.random.randn(600, 4), axis=0)
    assert_allclose(Sequential([formula_of(formula)]).predict(x), formula(None, x))


def test_a_formula_runs_once_on_the_whole_batch_unless_it_may_be_cut():
    class Counting(AutoLayer):
        def formula(self, x):
            self.sizes.append(len(x))
            return x

    class Apart(Counting):
        keeps_samples_apart = True

    class Scaled(Apart):
        def formula(self, x):
            return super().formula(x / abs(x).max())

    for kind, batch_size, want in [
        (Counting, None, [600]),
        (Counting, 400, [400, 200]),
        (Apart, None, [100] * 6),
        (Scaled, None, [600]),
    ]:
        layer = kind()
        layer.sizes = []
        assert len(Sequential([layer]).predict(np.ones((600, 4)), batch_size=batch_size)) == 600
        assert layer.sizes == want


def test_attention_has_all_rows_or_none():
    attention, x = SelfAttention(4), np.random.randn(600, 2, 4)
    Sequential([attention]).predict(x)
    assert attention.attention is None
    Sequential([attention]).predict(x, batch_size=600)
    assert len(attention.attention) == 600


def test_the_trainer_measures_a_readers_formula_in_pieces():
    def counting(self, x):
        self.sizes.append(len(x))
        return x

    x, t, layer = np.tile(X, (200, 1)), np.tile(T, 200), formula_of(counting, sizes=[])
    network = Sequential([layer, affine(4, 3)])
    trainer = Trainer(network, x, t, x, t, 1, verbose=False, record_loss=True)
    trainer.train()
    assert max(layer.sizes) == 250 and trainer.final_test_acc == network.accuracy(x, t)
    assert trainer.final_test_loss == pytest.approx(network.loss(x, t))


def test_a_run_resumes_with_a_formulas_own_generator():
    def trainer():
        noisy = formula_of(lambda self, x: x + self.rng.normal(size=x.shape), rng=default_rng(0))
        network = Sequential([make(), noisy])
        return Trainer(network, X, T, epochs=3, batches=Batches(X, T, 3, seed=0), verbose=False)

    unbroken, resumed = trainer(), trainer()
    for _ in range(3):
        unbroken.train_step()
    unbroken.save_state("run.npz"), resumed.load_state("run.npz")
    unbroken.train(), resumed.train()
    assert_same(resumed.network.snapshot(), unbroken.network.snapshot())


def test_mistakes_with_several_inputs_are_named():
    network = Sequential([formula_of(lambda self, a, b: a * b)])
    for call, words in [
        (lambda: network.predict(X), "as one tuple"),
        (lambda: network.predict(X, OTHER), "as one tuple"),
        (lambda: network.layers[0].forward(X, OTHER), "as one tuple"),
        (lambda: network.predict((X, OTHER[1:])), r"\[6, 5\] rows"),
        (lambda: Batches((X, OTHER[1:]), T), "for each of the 6"),
        (lambda: Sequential([Relu()]).predict((X, OTHER)), "takes one array"),
        (lambda: network.predict([X, T]), "as one tuple"),
        (lambda: Trainer(network.layers[0], X, T), r"Sequential\(\[layer"),
        (lambda: Trainer(network, X, T), "nothing to learn"),
        (lambda: Trainer(make(), batches=Batches((X, X, X))).train(), "give zeros"),
    ]:
        with pytest.raises((TypeError, ValueError), match=words):
            call()


def test_batches_of_tuples_keep_their_rows_together_and_follow_the_global_seed():
    def first_batch():
        np.random.seed(3)
        rows = np.arange(50)
        batches = Batches((rows, -rows), (rows, 2 * rows), 9, transform=np.negative)
        return next(iter(pickle.loads(pickle.dumps(batches))))

    (a, b), (c, d) = first_batch()
    assert_array_equal([-a, -b, d / 2], [c] * 3)
    assert_array_equal(first_batch()[0][0], a)


# ---------------------------------- One parameter is one array ----------------------------------


class Aliases(AutoLayer):
    param_names = ("Wa", "Wb")

    def __init__(self):
        self.Wa, self.Wb = np.random.randn(2, 4, 4) / 2
        self.weights, self.blocks = [self.Wa, self.Wb], {"inner": [(affine(4, 4), Tanh())]}
        self.table = {"W": self.blocks["inner"][0][0].W}

    def formula(self, x):
        self.states = []
        for W in self.weights:
            for layer in self.blocks["inner"][0]:
                x = layer(x @ W)
            self.states.append(x)
        return x @ self.table["W"].T


@pytest.mark.parametrize("change", ["none", "float32", "pickle", "assignment"])
def test_a_weight_has_its_gradient_by_whatever_name_it_is_reached(change):
    network = Sequential([Aliases(), affine(4, 3)])
    want = network.numerical_gradient(X, T)
    assert all(map(np.any, want.values())) and len(want) == 6
    if change == "float32":
        network = Sequential(network.layers, dtype=np.float32)
    elif change == "pickle":
        network = pickle.loads(pickle.dumps(network))
    elif change == "assignment":
        network.params.update({key: value.copy() for key, value in network.params.items()})
    assert_same(network.gradient(X, T), want, atol=2e-5)
    assert [type(state) for state in network.layers[0].states] == [np.ndarray] * 2


def test_a_weight_that_a_stored_function_reaches():
    class Steps(AutoLayer):
        def __init__(self):
            self.W, self.inner = np.random.randn(4, 4), affine(4, 3)
            self.steps = [lambda x: x @ self.W, self.squash, self.inner.forward]

        def squash(self, x):
            return np.tanh(x @ self.W.T / 4)

        def formula(self, x):
            for step in self.steps:
                x = step(x)
            return x

    assert_right(Sequential([Steps()]))


def test_a_tie_is_one_parameter():
    a, b = affine(4, 4), affine(4, 4)
    b.W = a.W
    network, before = Sequential([a, Tanh(), b, affine(4, 3)]), a.W.copy()
    assert " ".join(network.params) == "W1 b1 b2 W3 b3"
    assert_right(network)
    Adam(0.1).update(network.params, network.gradient(X, T))
    assert_allclose(np.abs(b.W - before), 0.1, rtol=0.01)  # one step, and not two
    assert network.summary().splitlines()[3].split()[-2:] == ["W1", "b2"]
    other = Sequential(copy.deepcopy(network.layers), dtype=np.float32)
    other.restore(network.snapshot() | {"W2": before})  # as 0.3.0 saved it, under both keys
    assert other.layers[0].W is other.layers[2].W
    assert_allclose(other.layers[0].W, before, atol=1e-6)


@pytest.mark.parametrize("place", [0, 2])
def test_a_layer_in_the_list_that_a_formula_calls_too(place):
    shared = affine(4, 4)
    layers = [shared, Tanh()]
    layers.insert(place, formula_of(lambda self, x: self.it(x) @ self.it.W.T, it=shared))
    network = Sequential([*layers, formula_of(lambda self, x: self.it(x)[:, :3], it=shared)])
    assert_right(network)
    want = network.gradient(X, T)
    network.loss(X, T), network.backward(network.last_layer.backward())
    assert_same(network.grads, want)
    with pytest.raises(ValueError, match=r"shares a Affine.*gradient\(x, t\)"):
        network.loss(X, T), own_loop(network, network.last_layer.backward())
    with pytest.raises(ValueError, match="shares a Affine"):
        own_loop(network, functools.reduce(lambda x, layer: layer.forward(x), network.layers, X))


def test_an_embedding_tied_to_the_output():
    table = Embedding(3, 4)
    head = formula_of(lambda self, x: np.tanh(x) @ self.table.W.T, table=table)
    assert_right(Sequential([table, head]), T[::-1], T)


def test_what_cannot_be_a_parameter_is_refused():
    W = np.ones((4, 4))
    for layers, words in [
        ([Affine(W, np.zeros(4)), Affine(W.T, np.zeros(4))], r"write \.T in the formula"),
        ([formula_of(lambda self, x: x @ self.back, W=W, back=W.T)], r"write \.T in the formula"),
        ([formula_of(lambda self, x: x @ self.V, V=Tensor(W))], r"param_names = \('V',\)"),
    ]:
        with pytest.raises((TypeError, ValueError), match=words):
            Sequential(layers)


# -------------------------------------------- Freezing --------------------------------------------


@pytest.mark.parametrize("place", ["list", "formula", "hand-written block"])
@pytest.mark.parametrize("norm", [batch_norm, lambda n: plain.BatchNormalization(*np.ones((2, n)))])
def test_a_frozen_trunk_holds_still_until_it_is_unfrozen(place, norm):
    trunk = Sequential([affine(4, 4), norm(4), PReLU(4)])
    for _ in range(30):
        trunk.forward(OTHER)
    trunk = pickle.loads(pickle.dumps(trunk.freeze()))
    first = {"list": trunk, "formula": formula_of(lambda self, x: self.trunk(x), trunk=trunk)}
    network = Sequential([first.get(place, Residual(trunk)), affine(4, 3)])
    before, adam = trunk.snapshot(), Adam(0.1)
    assert list(network.params) == ["W2", "b2"] and "W1 (frozen)" in network.summary((4,))
    assert_right(network)
    for _ in range(50):
        adam.update(network.params, network.gradient(X, T))
    assert_same(trunk.snapshot(), before)
    trunk.unfreeze()
    adam.update(network.params, network.gradient(X, T))
    after = trunk.snapshot()
    assert_allclose(np.abs(after["gamma1"] - before["gamma1"]), 0.1, rtol=0.1)  # a first step
    assert not np.allclose(after["running_mean1"], before["running_mean1"])


@pytest.mark.parametrize("name", ["Momentum", "Nesterov", "AdaGrad", "RMSprop", "AdamW", "Muon"])
def test_a_deleted_key_stays_with_its_layer(name):
    body, chosen = Sequential([affine(4, 4)]), getattr(optimizer, name)()
    W = body.params.pop("W1")
    before, network = W.copy(), Sequential([body, affine(4, 3)])
    chosen.update(network.params, network.gradient(X, T))
    network.layers.insert(0, affine(4, 4))
    assert " ".join(network.params) == "W1 b1 b2 W3 b3"
    chosen.update(network.params, network.gradient(X, T))
    assert_array_equal(W, before)
    body.unfreeze()
    chosen.update(network.params, network.gradient(X, T))
    assert not np.array_equal(W, before)


def test_a_run_resumes_with_what_it_had_frozen():
    def trainer():
        def swap(trainer):
            if trainer.current_epoch == 1:
                layers[0].unfreeze(), layers[1].freeze()

        network = make()
        layers = network.layers
        layers[0].freeze()
        batches = Batches(X, T, 3, seed=0)
        return Trainer(network, epochs=3, optimizer="adam", batches=batches, on_epoch=swap)

    unbroken, resumed = trainer(), trainer()
    for _ in range(3):
        unbroken.train_step()
    unbroken.save_state("run.npz")
    unbroken.train()
    resumed.load_state("run.npz")
    resumed.train()
    assert_same(resumed.network.snapshot(), unbroken.network.snapshot())


def test_muon_leaves_the_last_layers_matrix_to_adam():
    network, muon = Sequential([RNN(4, 4, last_only=True), affine(4, 3)]), Muon()
    muon.update(network.params, network.gradient(X[:, None], T))
    assert set(muon.v) == {"Wx1", "Wh1"} and "W2" in muon.adam.m


# ---------------------------------- Which input backward is for ----------------------------------


def in_another_thread(function, *arguments):
    with ThreadPoolExecutor() as pool:
        return pool.submit(function, *arguments).result()


LEAVE_NO_TRACE = {
    "a call": lambda network: network(OTHER),
    "a layer's call": lambda network: [network.layers[0](OTHER), network.layers[-1](OTHER)],
    "accuracy": lambda network: network.accuracy(OTHER, T),
    "activations": lambda network: network.activations(OTHER),
    "summary": lambda network: network.summary(),
    "input_gradient": lambda network: network.input_gradient(OTHER, T[::-1]),
    "grad by an input": lambda network: grad(lambda x: network(x).sum())(OTHER),
    "another thread": lambda network: in_another_thread(network.predict, OTHER),
    "a part in another thread": lambda network: in_another_thread(network.layers[0].predict, OTHER),
}
TAKE_THE_LAYERS = {
    "predict": lambda network: network.predict(OTHER),
    "a smaller predict": lambda network: network.predict(OTHER[:2]),
    "the inner network": lambda network: network.layers[0].predict(OTHER),
    "another network": lambda network: Sequential(network.layers[:2]).predict(OTHER),
    "another thread's loss": lambda network: in_another_thread(network.loss, OTHER, T),
    "grad": lambda network: grad(lambda model: model(OTHER).sum())(network),
}


def by_hand():
    return Sequential([make(), Dropout(0.2, rng=0), Sigmoid()])


def nested():
    twice = formula_of(lambda self, x: self.inner(self.inner(x)), inner=affine(3, 3, rng=2))
    return Sequential([make(), twice, Dropout(0.2, rng=0), Sigmoid()])


def there_and_back(network, start, between, backward):
    if start == "forward":
        network.forward(X)[:] = 0
    else:
        network.loss(X, T, start == "training loss")
    between(network)
    dout = DOUT if start == "forward" else network.last_layer.backward()
    return {"x": backward(network, dout), **network.grads}


each_network = pytest.mark.parametrize("kind", [by_hand, nested])
each_start = pytest.mark.parametrize("start", ["forward", "loss", "training loss"])


@each_network
@each_start
@pytest.mark.parametrize("between", LEAVE_NO_TRACE)
def test_measuring_does_not_disturb_a_waiting_pass(kind, start, between):
    want = there_and_back(kind(), start, lambda _: None, Sequential.backward)
    for backward in (Sequential.backward, own_loop):
        assert_same(there_and_back(kind(), start, LEAVE_NO_TRACE[between], backward), want)


@each_network
@each_start
@pytest.mark.parametrize("between", TAKE_THE_LAYERS)
def test_a_backward_that_could_mean_two_inputs_is_refused(kind, start, between):
    with pytest.raises(ValueError, match=r"network\(x\), which leaves no trace"):
        there_and_back(kind(), start, TAKE_THE_LAYERS[between], Sequential.backward)


@each_network
def test_a_validation_loss_between_forward_and_backward_is_refused(kind):
    network = kind()
    network.forward(X), network.loss(OTHER, T)
    with pytest.raises(ValueError, match="two inputs"):
        network.backward(DOUT)


@each_network
@pytest.mark.parametrize(
    "calls",
    [
        lambda net: (net.predict(OTHER), net.backward(DOUT), net.loss(OTHER, T), net.predict(X)),
        lambda net: (net.forward(OTHER, False), net.forward(X, train_flg=False)),
        lambda net: (net.loss(OTHER, T), net.predict(X)),
    ],
)
def test_backward_is_for_the_latest_input(kind, calls):
    network, want = kind(), kind()
    for one in (network, want):
        one.gradient(X, T)  # for running statistics
    calls(network), want.predict(X)
    assert_allclose(network.backward(DOUT), want.backward(DOUT))
    assert_same(network.grads, want.grads)


def test_nothing_is_put_back_into_a_layer():
    drop, sigmoid = Dropout(0.5), Sigmoid()
    network = Sequential([drop, sigmoid])
    network.forward(X)
    assert_array_equal(network.predict(OTHER), sigmoid.out)
    network.forward(X, train_flg=False)
    drop.dropout_ratio = 0.25
    network.accuracy(OTHER, T), network.backward(X)
    assert drop.dropout_ratio == 0.25


@pytest.mark.parametrize("backward", [Sequential.backward, own_loop])
def test_a_logged_loss_does_not_take_over_a_later_pass(backward):
    network = make()
    Trainer(network, OTHER, T, epochs=9, mini_batch_size=6, verbose=False).train()
    want, loss = network.input_gradient(X, T), SoftmaxWithLoss()
    loss.forward(network.predict(X), T)
    assert_allclose(backward(network, loss.backward()), want)
    network.loss(OTHER, T)
    network.last_layer.forward(network.predict(X), T)
    assert_allclose(backward(network, network.last_layer.backward()), want)


def test_what_a_formula_stored_is_that_of_the_latest_call():
    attention = SelfAttention(4)
    network = Sequential([formula_of(lambda self, x: self.it(x), it=attention)])
    network.forward(X[None]), network.predict(OTHER.reshape(2, 3, 4))
    assert type(attention.attention) is np.ndarray and attention.attention.shape == (2, 1, 3, 3)


def test_a_second_backward_for_an_earlier_forward_is_refused():
    network = make()
    network.forward(X), network.backward(DOUT), network.backward(DOUT)  # of one pass, this is fine
    network.forward(X), network.forward(OTHER), network.backward(DOUT)
    with pytest.raises(ValueError, match=r"two inputs.*grad"):
        network.backward(DOUT)


@pytest.mark.parametrize("shared", [lambda: affine(4, 3, rng=0), make])
def test_one_layer_in_two_networks(shared):
    layer = shared()
    networks = [Sequential([layer, Tanh()]) for _ in range(2)]
    for network, x in zip(networks, (X, OTHER)):
        network.forward(x), network.backward(DOUT)
    for network, x in zip(networks, (X, OTHER)):
        alone = Sequential([shared(), Tanh()])
        alone.forward(x), alone.backward(DOUT)
        assert_same(network.grads, alone.grads)
    networks[0].forward(X), networks[1].forward(OTHER), networks[1].backward(DOUT)
    with pytest.raises(ValueError, match="Something else has run"):
        networks[0].backward(DOUT)


def test_training_while_another_thread_predicts():
    def train(network):
        for _ in range(60):
            SGD(0.1).update(network.params, network.gradient(X, T))
        return network.snapshot()

    def predict():
        while not done.is_set():
            network.predict(OTHER), network.layers[0].predict(OTHER[:2])
            assert len(network.params) == 8

    network, done = nested(), threading.Event()
    with ThreadPoolExecutor() as pool:
        predicting = pool.submit(predict)
        try:
            assert_same(train(network), train(nested()))
        finally:
            done.set()
        predicting.result()


def test_ctrl_c_inside_a_formula_leaves_plain_arrays():
    def interrupted(self, x):
        self.states.append(self.inner(x))
        raise KeyboardInterrupt

    network = Sequential([formula_of(interrupted, inner=make(), states=[])])
    before = network.snapshot()
    with pytest.raises(KeyboardInterrupt):
        network.gradient(X, T)
    assert [type(state) for state in network.layers[0].states] == [np.ndarray]
    assert_same(network.params, {key: before[key] for key in network.params})


def test_changes_in_place_do_not_reach_a_formulas_pass():
    layer, x = formula_of(lambda self, x: np.exp(x @ self.W), W=np.eye(4)), X.copy()
    layer.forward(x)[:] = x[:] = layer.W[:] = 0
    assert_allclose(layer.backward(np.ones((6, 4))), np.exp(X))
    assert_allclose(layer.dW, X.T @ np.exp(X))


# ------------------------------------- Modes and overrides -------------------------------------


def test_forward_inside_a_formula_follows_the_mode():
    layer = formula_of(lambda self, x: self.drop.forward(x), drop=Dropout(0.5))
    assert_array_equal(Sequential([layer]).predict(X), X / 2)
    assert (layer.forward(X) == 0).any()


def test_uint8_pixels_do_not_wrap_round():
    centre = formula_of(lambda self, x: (x - 128) / 128 * self.W, W=np.ones(2))
    out = Sequential([centre], dtype=np.float32).predict(np.array([[0, 192]], np.uint8))
    assert out.tolist() == [[-1, 0.5]] and out.dtype == np.float32


class ScalesItsInput(Sequential):
    def predict(self, x, train_flg=False):
        return super().predict(x / 4, train_flg)


class DividesItsScores(Sequential):
    def predict(self, x):
        for layer in self.layers:
            x = layer.forward(x)
        x /= 4
        return x


class AddsToItsLoss(Sequential):
    def loss(self, x, t, train_flg=False):
        return super().loss(x, t, train_flg) + np.abs(self.params["W1"]).sum()


def test_an_override_is_followed_or_refused():
    scaled, divided = ScalesItsInput([affine(4, 3)]), DividesItsScores([affine(4, 3)])
    assert_right(scaled)
    want = Sequential(scaled.layers).input_gradient(X / 4, T) / 4
    assert_allclose(scaled.input_gradient(X, T), want)
    for inner in (scaled, divided):
        assert_right(Sequential([formula_of(lambda self, x: self.inner(x), inner=inner)]))
        assert_allclose(inner(X), inner.predict(X))
    assert_right(AddsToItsLoss([formula_of(lambda self, x: x), affine(4, 3)]))
    for call in [
        lambda: scaled.activations(X),
        lambda: Sequential([scaled]),
        lambda: exchange.describe_network(scaled, None),
        lambda: divided.gradient(X, T),
        lambda: (divided.loss(X, T), divided.backward(divided.last_layer.backward())),
        lambda: AddsToItsLoss([affine(4, 3)]).gradient(X, T),
    ]:
        with pytest.raises((TypeError, ValueError), match=r"AutoLayer|def formula|loss=lambda"):
            call()


def test_a_subclass_with_its_own_backward_is_followed():
    class Tempered(DividesItsScores):
        def backward(self, dout):
            return super().backward(dout / 4)

    assert_right(Tempered([affine(4, 3)]))


# ----------------------------------------- The numbers -----------------------------------------


def test_an_inner_networks_weight_decay_counts():
    inner = Sequential([affine(4, 4)], weight_decay_lambda=0.5)
    network = Sequential([inner, affine(4, 3)], weight_decay_lambda=0.1)
    squares = [np.sum(network.params[key] ** 2) for key in ("W1", "W2")]
    plain_loss = SoftmaxWithLoss().forward(network.predict(X), T)
    assert network.loss(X, T) == pytest.approx(plain_loss + np.dot(squares, [0.25, 0.05]))
    assert_right(network)


def test_targets_that_do_not_add_up_to_one_get_their_own_gradient():
    assert_right(make(), X, np.eye(3)[T] + 0.4 * np.eye(3)[::-1][T])


def test_crossed_targets_are_refused():
    scores = np.zeros((2, 3, 5))
    assert SoftmaxWithLoss().forward(scores, np.zeros(6, int)) == pytest.approx(np.log(5))
    for loss, shape in [(SoftmaxWithLoss, (3, 2)), (SquaredError, (2, 5, 3))]:
        with pytest.raises(ValueError, match="but got shape"):
            loss().forward(scores, np.zeros(shape, int))


def test_trained_weights_without_their_running_statistics_are_refused():
    network, fresh = make(), make()
    fresh.save_params("untrained.npz"), fresh.load_params("untrained.npz")
    SGD(1).update(network.params, network.gradient(X, T))
    np.savez("bare.npz", **network.params)
    with pytest.raises(ValueError, match=r"running_mean1.*params\.update"):
        fresh.load_params("bare.npz")
    assert_array_equal(fresh.params["gamma1"], 1)


def test_a_step_with_nan_is_not_applied_and_ends_the_run():
    network, saved, batches = make(), [], [(X, T)]

    def save_and_spoil(trainer):
        saved.append(network.snapshot())
        batches[0] = X * np.nan, T

    trainer = Trainer(network, epochs=5, batches=batches, on_epoch=save_and_spoil)
    with pytest.warns(UserWarning, match=r"step 2.*not applied"):
        trainer.train()
    assert len(saved) == 1 and trainer.current_iter == 2
    assert_same(network.snapshot(), saved[0])


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_the_books_search_gets_a_value_for_each_epoch_of_a_run_that_diverges():
    network = MultiLayerNet(4, [9, 9], 3, rng=0)
    trainer = Trainer(network, X, T, X, T, 30, 2, "sgd", {"lr": 1e200}, verbose=False)
    with pytest.warns(UserWarning, match="too high a learning rate"):
        trainer.train()
    assert len(trainer.test_acc_list) == len(trainer.train_acc_list) == 30
    assert len(trainer.train_loss_list) < 5
