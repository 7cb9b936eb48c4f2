"""Small programs, written against the releases, whose results must never change."""

import numpy as np

from common import layers, optimizer
from common.autograd import AutoLayer
from common.build import affine, batch_norm
from common.convnets import DeepConvNet, SimpleConvNet, SmallConvNet
from common.multi_layer_net import MultiLayerNet
from common.multi_layer_net_extend import MultiLayerNetExtend
from common.network import Sequential
from common.schedules import WarmupCosine
from common.sequence_layers import LSTM, Embedding, LayerNorm, Residual, SelfAttention
from common.trainer import Trainer
from dataset import augment, subsets
from dataset.batches import Batches
from dataset.transforms import Compose, Standardize


def normalised_cnn(seed):
    rng = np.random.default_rng(seed)
    return Sequential(
        [
            layers.Convolution(rng.normal(size=(2, 1, 5, 5)), np.zeros(2), stride=3, pad=1),
            layers.BatchNormalization(np.ones(2), np.zeros(2)),
            layers.Relu(),
            layers.Pooling(3, 3, stride=3),
            layers.Affine(rng.normal(size=(18, 10)), np.zeros(10)),
            layers.BatchNormalization(np.ones(10), np.zeros(10)),
            layers.Dropout(0.1),
        ],
        rng=seed,
    )


def seeded_results(x, t):
    """From the first 200 training images (N, 28, 28) and their labels."""
    results = {}
    changes = [augment.RandomAffine(10, 0.1, (0.9, 1.1)), augment.ElasticDistortion()]
    prepare = Compose([*changes, augment.GaussianNoise(), Standardize.of("mnist")])
    batches = Batches(x / 255, t, 2, seed=3, transform=prepare, shard=(1, 2))
    results["augmented images"], results["augmented labels"] = batches.batch(1, 7)
    batches = Batches(np.arange(200), t, 64, seed=5)
    results["two epochs"] = np.concatenate([rows for _ in range(2) for rows, _ in batches])
    results["split"] = subsets.split_validation(np.arange(200), t, 0.2, seed=1)[1][0]
    results["sample"] = subsets.stratified_sample(np.arange(200), t, 30, seed=2)[0]

    x = x[:, None] / 255
    for name in ("sgd", "momentum", "nesterov", "adagrad", "rmsprop", "adam"):
        np.random.seed(0)
        network = MultiLayerNetExtend(784, [8], 10, "relu", "he", 0.01, True, 0.2, True)
        trainer = Trainer(network, x, t, x, t, 2, 64, name, verbose=False)
        trainer.train()
        results[f"the book's run with {name}"] = trainer.train_loss_list + trainer.test_acc_list
    for network in (normalised_cnn(0), SmallConvNet(rng=0), DeepConvNet(rng=0)):
        batches, schedule = Batches(x[:24], t[:24], 8, seed=0), WarmupCosine(0.01)
        trainer = Trainer(network, epochs=2, batches=batches, schedule=schedule, verbose=False)
        trainer.train()
        results[f"batches through {type(network).__name__}"] = trainer.train_loss_list
    return results


def used_objects(x, t):
    """One of each kind of object, after some use, so that its attributes are all there."""
    x, t = x[:4, None] / 255, t[:4]
    networks = [normalised_cnn(0), SimpleConvNet(), MultiLayerNet(784, [3], 10, "sigmoid")]
    networks.append(MultiLayerNetExtend(784, [3], 10))
    names = ("SGD", "Momentum", "Nesterov", "AdaGrad", "RMSprop", "Adam")
    objects = [*networks, *(getattr(optimizer, name)() for name in names), Batches(x, t)]
    for network in networks:
        objects.append(Trainer(network, x, t, x, t, 1, verbose=False))
        objects[-1].train()
        network.gradient(x, t)
    objects += [*networks[0].layers, networks[0].last_layer, *networks[2].layers.values()]
    return {type(item).__name__: item for item in objects}


def trainers_to_pickle(x, t):
    """Each release pickled these after one `train`, and recorded the losses after a second."""
    x, t = x[:16, None] / 255, t[:16].copy()
    batches = [(x[:8], t[:8]), (x[8:], t[8:])]
    mlp = MultiLayerNetExtend(784, [2], 10, use_dropout=True, use_batchnorm=True, rng=0)
    return [
        Trainer(normalised_cnn(0), x, t, x, t, 2, 8, "adam", verbose=False, rng=0),
        Trainer(mlp, epochs=2, optimizer="momentum", batches=batches, verbose=False),
    ]


RUNS = ("book", "book with rng", "batches", "frozen")


def trainer_for(run, x, t, seed):
    """As release ef73859 built it. It saved its state after 7 steps with seed 0, and went on."""
    np.random.seed(seed)
    x, t, network = x[:40, None] / 255, t[:40], normalised_cnn(seed)
    options = {
        "book": {"optimizer": "adam"},
        "book with rng": {"optimizer": "momentum", "rng": seed},
        "batches": {"optimizer": "muon", "batches": Batches(x, t, 8, seed=seed)},
        "frozen": {"optimizer": "adam"},
    }[run]
    if run == "frozen":
        network = normalised_cnn(0)  # that release did not save frozen weights
        del network.params["W1"]
    schedule = WarmupCosine(0.02)
    return Trainer(network, x, t, x, t, 3, 8, verbose=False, schedule=schedule, **options)


class Gated(AutoLayer):
    param_names = ("W",)

    def __init__(self):
        self.W, self.drop = np.random.randn(4, 4), layers.Dropout(0.2)  # which is not declared

    def formula(self, x):
        return x * np.tanh(self.call(self.drop, x) @ self.W)


def formula_trainer(seed, tied):
    """As release 6004aa2 built it. It saved and pickled this after 3 steps with seed 0."""
    np.random.seed(seed)
    tokens, t = np.random.default_rng(0).integers(5, size=(12, 3)), np.arange(12) % 4
    first, second = affine(4, 4), affine(4, 4)
    if tied:  # that release gave the one array two keys, which comes to the same under SGD
        second.W = first.W
    block = Residual(LayerNorm(4), SelfAttention(4, 2))
    parts = [Embedding(5, 4), block, LSTM(4, 4, last_only=True), Gated(), first, batch_norm(4)]
    network = Sequential([*parts, second])
    del network.params["Wq1"]
    batches, name = Batches(tokens, t, 6, seed=0), "sgd" if tied else "adam"
    return Trainer(network, tokens, t, epochs=4, optimizer=name, batches=batches, verbose=False)


class Shift(AutoLayer):
    def __init__(self):
        self.beta = np.full(4, 0.5)  # which release 802e8e7 took for a constant

    def formula(self, x):
        return x + self.beta


class Decoder(AutoLayer):
    def __init__(self, encoder):
        self.encoder, self.norm = encoder, batch_norm(4)

    def formula(self, x):
        return self.norm(self.encoder(x)) @ self.encoder.W.T


def mean_square(y, t):
    return np.mean((y - t) ** 2)


def tied_trainer(seed, shift=False):
    """As release 802e8e7 built it. It saved and pickled this after 3 steps with seed 0."""
    np.random.seed(seed)
    x = np.random.default_rng(0).normal(size=(12, 4))
    trunk, first, second = Sequential([affine(4, 4), layers.Tanh()]), affine(4, 4), affine(4, 4)
    second.W = first.W
    parts = [trunk.freeze(), *[Shift()] * shift, first, layers.Dropout(0.1), Decoder(first), second]
    network = Sequential(parts, loss=mean_square, weight_decay_lambda=0.01)
    batches = Batches(x, x, 6, seed=0, keep_targets=True)
    return Trainer(network, x, x, epochs=4, optimizer="adam", batches=batches, verbose=False)
