"""Randomly built networks, against the real frameworks and onnxruntime."""

import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from common import exchange, layers, plain
from common._storage import weights
from common.build import affine, batch_norm, convolution
from common.convnets import DeepConvNet, SmallConvNet
from common.network import Sequential
from tests.common.own_layers import PReLU
from tests.support import snapshot

FRAMEWORKS = ["torch", "paddle", "keras", "onnx"]
IMAGE_KINDS = ["conv", "plain conv", "pool", "channel norm", "reshape", "average", "upsample"]
ANY_KINDS = ["relu", "sigmoid", "dropout", "norm", "nested", "tanh", "leaky"]


def scores_in(framework, network, x):
    """The converted model, and what it gives, by the framework's own means."""
    module = pytest.importorskip("onnxruntime" if framework == "onnx" else framework)
    if framework == "onnx":
        exchange.save_onnx(network, "model.onnx")
        pytest.importorskip("onnx").checker.check_model("model.onnx", full_check=True)
        return None, module.InferenceSession("model.onnx").run(None, {"x": x})[0]
    model = getattr(exchange, f"to_{framework}")(network)
    if framework == "keras":
        return model, model.predict(x.transpose(0, 2, 3, 1) if x.ndim == 4 else x, verbose=0)
    tensor = module.tensor(x) if framework == "torch" else module.to_tensor(x)
    return model, model(tensor).detach().numpy()


def build(kinds, shape_seed, seed):
    sizes, rng = np.random.default_rng(shape_seed), np.random.default_rng(seed)
    x, stack = np.zeros((1, 2, 9, 8)), []

    def norm(size):
        gamma, beta, mean, var = rng.uniform(0.5, 1.5, (4, size))
        return layers.BatchNormalization(gamma, beta - 1, 0.9, mean - 1, var)

    for kind in kinds:
        h, w = (int(sizes.integers(1, min(side, 3) + 1)) for side in (*x.shape, 1, 1)[2:4])
        stride, pad = int(sizes.integers(1, 3)), int(sizes.integers(min(h, w)))
        if kind.endswith("conv"):
            W = rng.normal(size=(3, x.shape[1], h, w)) / 3
            layer = (layers if kind == "conv" else plain).Convolution(
                W, W[:, 0, 0, 0].copy(), stride, pad
            )
        elif kind == "affine":
            layer = layers.Affine(rng.normal(size=(x.size, 5)) / x.size**0.5, rng.normal(size=5))
        elif kind == "pool":
            layer = layers.Pooling(h, w, stride, pad)
        elif kind == "average":
            layer = layers.AveragePooling(h, w, stride, pad)
        elif kind == "upsample":
            layer = layers.Upsampling(stride + 1)
        elif kind.endswith("norm"):
            layer = norm(x.size if kind == "norm" else x.shape[1])
        elif kind == "reshape":
            layer = Sequential([layers.Reshape(-1), layers.Reshape(*x.shape[:0:-1])])
        elif kind == "leaky":
            layer = layers.LeakyRelu(0.2)
        elif kind == "nested":
            layer = Sequential([layers.Dropout(0.1), layers.Relu()])
        else:
            layer = getattr(layers, kind.title())()
        stack.append(layer)
        x = Sequential([layer]).predict(x)
    return Sequential(stack, input_shape=(2, 9, 8))


@pytest.mark.parametrize("framework", FRAMEWORKS)
@settings(max_examples=40)
@given(
    first=st.lists(st.sampled_from(IMAGE_KINDS + ANY_KINDS), max_size=5),
    last=st.lists(st.sampled_from(["affine", *ANY_KINDS]), max_size=4),
    seed=st.integers(0, 99),
)
def test_scores_agree_both_ways(framework, first, last, seed):
    kinds = [*first, "affine", *last]
    network, other = build(kinds, seed, 0), build(kinds, seed, 1)
    x = np.random.default_rng(2).normal(size=(3, 2, 9, 8)).astype(np.float32) - 1
    model, scores = scores_in(framework, network, x)
    assert_allclose(scores, network.predict(x), rtol=0, atol=1e-4)
    if model is not None:
        exchange.copy_weights(model, other)
        assert_allclose(other.predict(x), scores, rtol=0, atol=1e-4)


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_the_books_deep_network_on_real_digits(framework, digits):
    network, x = DeepConvNet(rng=0), digits[2][:7, None].astype(np.float32) / 255
    assert_allclose(scores_in(framework, network, x)[1], network.predict(x), rtol=0, atol=1e-4)


def hand_built_twin():
    rng = np.random.default_rng(0)
    return Sequential(
        [
            layers.Convolution(rng.normal(size=(4, 1, 3, 3)), np.zeros(4), stride=2),
            layers.Dropout(0.3),
            layers.BatchNormalization(np.ones(4), np.zeros(4)),
            layers.Relu(),
            layers.Dropout(0.2),
            layers.Affine(rng.normal(size=(676, 10)), np.zeros(10)),
        ]
    )


def test_a_trained_torch_model_of_the_users_own_comes_back(digits):
    torch = pytest.importorskip("torch")
    nn, x = torch.nn, digits[2][:50, None].astype(np.float32) / 255
    model = nn.Sequential(
        nn.Conv2d(1, 4, 3, 2, bias=False), nn.Dropout(0.3), nn.BatchNorm2d(4), nn.ReLU(),
        nn.Dropout(0.2), nn.Flatten(), nn.Linear(676, 10), nn.LogSoftmax(1),
    )  # fmt: skip
    optimizer, network = torch.optim.Adam(model.parameters(), 0.01), hand_built_twin()
    for _ in range(20):
        optimizer.zero_grad()
        nn.functional.nll_loss(
            model(torch.tensor(x)), torch.tensor(digits[3][:50]).long()
        ).backward()
        optimizer.step()
    exchange.copy_weights(model, network)
    assert model.training
    want = model.eval()[:-1](torch.tensor(x)).detach()
    assert_allclose(network.predict(x), want, rtol=0, atol=1e-4)

    model[3] = nn.Tanh()
    nn.init.normal_(model[6].weight)
    with pytest.raises(ValueError, match="different outputs"):
        exchange.copy_weights(model, network)
    assert_allclose(network.predict(x), want, rtol=0, atol=1e-4)
    with pytest.raises(ValueError, match="2 Affine layers, but the model has 1"):
        exchange.copy_weights(model, SmallConvNet())
    torch.save(model.state_dict(), "model.pt")
    with pytest.raises(ValueError, match="torch checkpoint"):
        network.load_params("model.pt")


@pytest.mark.parametrize("permutes", [False, True])
def test_a_keras_model_of_the_users_own_comes_back(digits, permutes):
    keras = pytest.importorskip("keras")
    L, x = keras.layers, digits[2][:50, :, :, None] / 255
    stack = [keras.Input((28, 28, 1)), L.Conv2D(4, 3, 2), L.BatchNormalization(), L.ReLU()]
    stack += [L.Permute((3, 1, 2))] if permutes else []
    model, network = keras.Sequential([*stack, L.Flatten(), L.Dense(10)]), hand_built_twin()
    model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    model.fit(x, digits[3][:50], epochs=3, verbose=0)
    exchange.copy_weights(model, network)
    assert_allclose(
        network.predict(x.transpose(0, 3, 1, 2)), model.predict(x, verbose=0), atol=1e-4
    )


def test_what_cannot_be_converted_is_named():
    torch = pytest.importorskip("torch")

    class Leaky(layers.Relu):
        def forward(self, x):
            return np.maximum(x, x / 10)

    for layer in (PReLU(3), Leaky()):
        with pytest.raises(ValueError, match=f"{type(layer).__name__} cannot be converted"):
            exchange.to_torch(Sequential([Sequential([layer])]), (3,))
    state = torch.random.get_rng_state()
    exchange.to_torch(SmallConvNet())
    assert_array_equal(torch.random.get_rng_state(), state)


@pytest.mark.parametrize("data_format", ["channels_last", "channels_first"])
def test_a_keras_model_with_padded_pooling_loads_again(data_format):
    keras = pytest.importorskip("keras")
    stack = [layers.Reshape(1, 28, 28), convolution(1, 2, 3, pad=1), layers.Pooling(3, 3, 2, 1)]
    network, x = Sequential([*stack, affine(392, 3)]), -np.random.default_rng(0).random((2, 784))
    keras.config.set_image_data_format(data_format)
    try:
        exchange.to_keras(network).save("model.keras")
        model = keras.saving.load_model("model.keras")
        assert_allclose(model.predict(x, verbose=0), network.predict(x), atol=1e-4)
        exchange.copy_weights(model, network)
    finally:
        keras.config.set_image_data_format("channels_last")


def test_a_failed_save_onnx_keeps_the_earlier_file(monkeypatch):
    def write_to_a_full_disk(path, mode):
        file = open(path, mode)  # noqa: SIM115
        file.write = lambda content: os.write(-1, content)
        return file

    pytest.importorskip("onnx")
    exchange.save_onnx(SmallConvNet(), "model.onnx")
    before = snapshot(Path())
    monkeypatch.setattr(weights, "open", write_to_a_full_disk, raising=False)
    with pytest.raises(OSError):
        exchange.save_onnx(SmallConvNet(), "model.onnx")
    assert snapshot(Path()) == before


@pytest.mark.parametrize("framework", FRAMEWORKS[:3])
def test_what_is_frozen_stays_so_in_training(framework):
    module, x = pytest.importorskip(framework), np.random.default_rng(0).random((8, 4), "f4")
    trunk = Sequential([affine(4, 4, rng=0), batch_norm(4)])
    network = Sequential([trunk, affine(4, 3, rng=1)])
    for _ in range(9):
        network.forward(x)
    trunk.freeze(), network.params.pop("b2")
    model, before = getattr(exchange, f"to_{framework}")(network), network.snapshot()
    if framework == "keras":
        model.compile("sgd", "mse")
        model.fit(x, np.ones((8, 3)), verbose=0)
    else:
        model.train()
        is_torch = framework == "torch"
        kind = module.optim.SGD if is_torch else module.optimizer.SGD
        sgd = kind(model.parameters(), 0.1) if is_torch else kind(0.1, model.parameters())
        (model((module.tensor if is_torch else module.to_tensor)(x)) ** 2).sum().backward()
        sgd.step()
    exchange.copy_weights(model, network)
    after = network.snapshot()
    assert [key for key in before if not np.allclose(before[key], after[key], atol=1e-5)] == ["W2"]
