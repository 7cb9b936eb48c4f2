"""Named weights, groups of weights, and the layers that real projects reach for."""

import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from common import layers, optimizer, plain
from common.autograd import AutoLayer, grad
from common.build import affine, batch_norm, convolution, transposed_convolution
from common.checks import check_layer
from common.functions import softmax_loss
from common.multi_layer_net_extend import MultiLayerNetExtend
from common.network import Sequential
from common.optimizer import SGD, Adam, AdamW, Groups, Muon
from common.schedules import WarmupCosine
from common.sequence_layers import GRU, LSTM, RNN
from common.trainer import Trainer
from dataset.batches import Batches
from tests.common.test_models import OTHER, T, X, assert_same, formula_of, make


@pytest.fixture(autouse=True)
def seeded():
    np.random.seed(0)


class Pair(AutoLayer):
    def __init__(self, order=("query", "key"), extra=None):
        for name in order:
            setattr(self, name, affine(4, 3))
        self.extra = extra

    def formula(self, x):
        return self.query(x) - 2 * self.key(x)


# ----------------------------------------- Named weights -----------------------------------------


def test_every_array_has_the_name_of_its_path():
    first, tied = affine(4, 4), affine(4, 4)
    tied.W = first.W
    pair = Pair(extra={"norms": [batch_norm(3).freeze()]})
    network = Sequential([first, Sequential({"tied": tied}), pair])
    named = network.named_weights()
    assert set(named) == {
        *("layers.0.W", "layers.0.b", "layers.1.layers.tied.b"),
        *(f"layers.2.{layer}.{name}" for layer in ("query", "key") for name in "Wb"),
        *(f"layers.2.extra.norms.0.{n}" for n in ("gamma", "beta", "running_mean", "running_var")),
    }
    assert named["layers.2.query.W"] is pair.query.W is pair.named_weights()["query.W"]
    assert type(pickle.loads(pickle.dumps(named))) is dict


def test_an_average_of_weights_is_a_short_loop():
    network = make()
    average, seen = copy.deepcopy(network), []
    ours, averages = network.named_weights(), average.named_weights()
    for step in range(1, 5):
        SGD(0.5).update(network.params, network.gradient(X, T))
        seen.append(network.snapshot())
        for name, w in averages.items():
            w += (ours[name] - w) / step
    assert_same(average.snapshot(), {k: np.mean([s[k] for s in seen], axis=0) for k in seen[0]})


@pytest.mark.parametrize(
    "around",
    [
        lambda pair: Sequential([pair]),
        lambda pair: Sequential([layers.Dropout(0), pair]),
        lambda pair: pair,
    ],
)
def test_weights_load_by_name_whatever_the_order_in_init(around):
    saved, loaded = Sequential([Pair()]), around(Pair(order=("key", "query")))
    saved.save_params("w.npz")
    loaded.load_params("w.npz")
    assert_array_equal(loaded(X), saved(X))
    assert list(np.load("w.npz")) == list(saved.params)


def test_without_the_same_names_weights_load_by_key_unless_the_names_object():
    saved = Pair(order=("query", "key"))
    saved.save_params("w.npz")
    renamed = Pair(order=("q", "key"))
    renamed.load_params("w.npz")
    assert_array_equal(renamed.q.W, saved.query.W)
    for order in [("key", "q"), ("k", "q")]:
        with pytest.raises(ValueError, match=r"has query\.W, and this.*partial=True"):
            Pair(order).load_params("w.npz")


def test_a_tied_file_fills_both_layers_and_an_untied_one_is_not_halved():
    tied, untied = Pair(), Pair()
    tied.key.W = tied.query.W
    untied.save_params("untied.npz"), tied.save_params("tied.npz")
    with pytest.raises(ValueError, match="shares one"):
        tied.load_params("untied.npz")
    untied.load_params("tied.npz")
    assert_array_equal(untied(X), tied(X))


def test_a_network_may_be_kept_under_the_name_of_a_bias():
    pair = Pair()
    pair.b = Sequential([affine(3, 3)])
    assert pair.named_weights()["b.layers.0.W"] is pair.b.layers[0].W
    assert len(pair.params) == 6


def test_a_run_of_a_reordered_model_is_refused():
    saved, other = (
        Trainer(Sequential([Pair(order)]), X, T, optimizer="adam", verbose=False)
        for order in (("query", "key"), ("key", "query"))
    )
    saved.save_state("run.npz")
    with pytest.raises(ValueError, match="another order"):
        other.load_state("run.npz")


@pytest.mark.parametrize(("name", "last"), [("w.npz", "layers.3.{}"), ("w.pkl", "{}2")])
def test_a_trunk_loads_under_a_new_head(name, last):
    saved, network = make(), Sequential([affine(4, 5), batch_norm(5), layers.Tanh(), affine(5, 2)])
    saved.gradient(X, T), saved.save_params(name)
    head = network.layers[-1].W.copy()
    with pytest.raises(ValueError, match="Parameter W2"):
        network.load_params(name)
    left_out = network.load_params(name, partial=True)
    assert left_out.not_loaded == ["layers.3.W", "layers.3.b"]
    assert left_out.not_used == [last.format("W"), last.format("b")]
    assert_array_equal(network.activations(X)["Tanh1"], saved.activations(X)["Tanh1"])
    assert_array_equal(network.layers[-1].W, head)
    with pytest.raises(ValueError, match="No weight"):
        Sequential([affine(2, 2)]).load_params(name, partial=True)


def test_assigning_does_not_thaw():
    network = make()
    network.layers[0].freeze()
    network.params["W1"] = new = np.ones((4, 5))
    network.params.update(b1=np.ones(5))
    network.params = network.params | {"W1": new}
    assert network.layers[0].W is new and not {"W1", "b1"} & set(network.params)
    with pytest.raises(KeyError, match=r"W1 is frozen.*unfreeze"):
        network.params["W1"]
    assert network.params.get("W1") is None


# ------------------------------------------- Optimizers -------------------------------------------


@pytest.mark.parametrize(
    "name", ["SGD", "Momentum", "Nesterov", "AdaGrad", "RMSprop", "AdamW", "Muon"]
)
def test_a_layer_never_gets_anothers_gradient(name):
    trunk, head, kind = (
        Sequential([affine(4, 4)]),
        Sequential([affine(4, 4)]),
        getattr(optimizer, name),
    )
    whole, twin = Sequential([trunk, head]), copy.deepcopy(head)
    kind().update(twin.params, twin.gradient(trunk(X), T))
    kind().update(head.params, whole.gradient(X, T))
    assert_same(head.params, twin.params)
    for params, grads in [
        (head.params, dict(whole.gradient(X, T))),
        (whole.params, head.gradient(X, T)),
        (whole.params, grad(lambda model: model(X).sum())(head)),
    ]:
        with pytest.raises(ValueError, match="another model's"):
            kind().update(params, grads)
    kind().update(head.params, twin.gradient(X, T))  # a copy's gradients are meant


def grouped_run():
    network = make()
    trunk = network.layers[0]
    groups = Groups(
        AdamW(0.02, weight_decay=0.5),
        ([trunk, "*.gamma"], SGD(0.2)),
        ("*.b", AdamW(weight_decay=0)),
    )
    batches, schedule = Batches(X, T, 3, seed=0), WarmupCosine(0.04)
    return Trainer(
        network, epochs=3, optimizer=groups, batches=batches, schedule=schedule, verbose=False
    )


def test_groups_have_their_own_rate_and_decay_under_a_schedule():
    trainer, network = grouped_run(), make()
    trainer.train()
    by_hand = [("W1 b1 gamma1", SGD(), 10), ("b2", AdamW(weight_decay=0), 0.05)]
    by_hand.append(("W2 beta1", AdamW(weight_decay=0.5), 1))
    batches = Batches(X, T, 3, seed=0)
    for step, (x, t) in enumerate(batch for _ in range(3) for batch in batches):
        grads = network.gradient(x, t)
        for keys, one, ratio in by_hand:
            one.lr = ratio * WarmupCosine(0.04)((step + 0.5) / 6)
            one.update({key: network.params[key] for key in keys.split()}, grads)
    assert_same(trainer.network.snapshot(), network.snapshot())


def test_a_groups_rate_can_be_set_by_hand_and_a_pattern_fits_the_models_own_weight():
    layer, of_biases = affine(2, 2), SGD(1.0)
    groups = Groups(SGD(0.5), ("*.b", of_biases))
    of_biases.lr = 4.0
    for rate, total in [(0.5, 4), (0, 4), (1, 12)]:
        groups.lr = rate
        groups.update(layer.params, {"W1": np.ones((2, 2)), "b1": np.ones(2)})
        assert_array_equal(layer.b, [-total, -total])


def test_a_run_with_groups_resumes():
    unbroken, resumed = grouped_run(), grouped_run()
    for _ in range(3):
        unbroken.train_step()
    unbroken.save_state("run.npz"), resumed.load_state("run.npz")
    unpickled = pickle.loads(pickle.dumps(unbroken))
    for trainer in (unbroken, resumed, unpickled):
        trainer.train()
        assert_same(trainer.network.snapshot(), unbroken.network.snapshot())
    resumed.optimizer = Groups(Adam())
    with pytest.raises(ValueError, match="Groups of SGD, AdamW, AdamW"):
        resumed.load_state("run.npz")


def test_a_group_may_be_frozen_for_a_while_and_muon_knows_the_last_layer():
    network, muon = Sequential([affine(4, 4), affine(4, 4), affine(4, 3)]), Muon()
    groups = Groups(SGD(), (network.layers[:2], muon))
    for change in (network.layers[0].freeze, network.layers[0].unfreeze):
        change()
        groups.update(network.params, network.gradient(X, T))
    assert set(muon.v) == {"W1", "W2"}


def test_mistakes_with_groups_are_named():
    network, adam = make(), Adam()
    for call, words in [
        (lambda: Groups(Adam(), network.layers[0]), "pairs"),
        (lambda: Groups(Adam(), ("W1", 0.1)), "pairs"),
        (lambda: Groups(adam, ("W1", adam)), "of its own"),
        (lambda: Groups(Adam(), ("*.bias", Adam())), "no weight of this model"),
        (lambda: Groups(Adam(), (affine(4, 5), Adam())), "no weight of this model"),
    ]:
        with pytest.raises((TypeError, ValueError), match=words):
            call().update(network.params, network.gradient(X, T))


# --------------------------------------------- Layers ---------------------------------------------


@pytest.mark.parametrize(
    ("make_layer", "shape"),
    [
        (lambda: transposed_convolution(2, 3, 4, 2, 1), (2, 2, 3, 2)),
        (lambda: transposed_convolution(1, 2, 2, 3), (1, 1, 2, 2)),
        (lambda: GRU(3, 2), (2, 4, 3)),
        (lambda: GRU(3, 2, last_only=True), (2, 1, 3)),
    ],
)
def test_the_new_layers_pass_check_layer_and_keep_float32(make_layer, shape):
    x = np.random.randn(*shape)
    assert check_layer(make_layer(), x).problems == []
    network = Sequential([make_layer()], dtype="f4", loss=lambda y, t: y.sum())
    arrays = [network(x), *network.gradient(x, None).values(), network.input_gradient(x, x)]
    assert {array.dtype for array in arrays} == {np.dtype("f4")}


@pytest.mark.parametrize("kind", [RNN, LSTM, GRU, plain.LSTM])
def test_a_sequence_goes_on_from_its_last_state(kind):
    layer, x = kind(3, 2), np.random.randn(2, 5, 3)

    def step_by_step(layer):
        state, outputs = None, []
        for t in range(5):
            out, state = layer(x[:, t : t + 1], state, return_state=True)
            outputs.append(out)
        return np.concatenate(outputs, axis=1)

    assert_allclose(step_by_step(layer), layer(x), atol=1e-12)
    want = grad(lambda layer: np.sum(layer(x) ** 2))(layer)
    assert_same(grad(lambda layer: np.sum(step_by_step(layer) ** 2))(layer), want)
    with pytest.raises(ValueError, match=r"state.*\(2, 2\)"):
        layer(x, np.zeros((2, 3)))


@pytest.mark.parametrize(
    "norm", [batch_norm, lambda n: plain.BatchNormalization(np.ones(n), np.zeros(n))]
)
def test_batch_normalisation_with_no_statistics_or_one_sample(norm):
    for network in (Sequential([norm(4)]), Sequential([norm(4)]).freeze()):
        for _ in range(2):
            assert_allclose(network.predict(X), X, atol=1e-5)
    assert_allclose(network.forward(X), X, atol=1e-5)
    with pytest.raises(ValueError, match=r"one sample.*drop_last"):
        Sequential([affine(4, 3), norm(3)]).gradient(X[:1], T[:1])
    assert MultiLayerNetExtend(4, [3], 3, use_batchnorm=True).gradient(X[:1], T[:1])["b2"].any()


@pytest.mark.parametrize("batch_size", [None, 4])
def test_the_accuracy_of_a_tuple_is_that_of_its_first_part(batch_size):
    body = Sequential([affine(4, 3)])
    layer = formula_of(
        lambda self, x: (self.body(x), np.sum(self.body.params["W1"] ** 2)), body=body
    )
    network = Sequential([layer], loss=lambda y, t: softmax_loss(y[0], t) + y[1])
    assert network.accuracy(OTHER, T, batch_size) == body.accuracy(OTHER, T) > 0


def test_tuples_for_sizes_and_strides_are_named():
    for call in [
        lambda: convolution(1, 2, (3, 3)),
        lambda: convolution(1, 2, 3, stride=(2, 2)),
        lambda: transposed_convolution(1, 2, 3, pad=[1, 1]),
        lambda: layers.Pooling((2, 2), 2),
        lambda: layers.AveragePooling(2, 2, (2, 2)),
    ]:
        with pytest.raises(TypeError, match="one whole number"):
            call()
