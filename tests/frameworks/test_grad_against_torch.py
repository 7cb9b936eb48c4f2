"""Programs with gradients of gradients, against torch's in float64."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from common.autograd import functional_call, grad, value_and_grad
from common.build import affine, batch_norm, convolution, transposed_convolution
from common.functions import log_softmax, softmax_loss
from common.layers import AveragePooling, LeakyRelu, Pooling, Reshape, Sigmoid, Tanh, Upsampling
from common.network import Sequential
from common.sequence_layers import GRU, LSTM, LayerNorm, SelfAttention

torch = pytest.importorskip("torch")
F = torch.nn.functional


def dense(p, x):
    return torch.tanh(x @ p["W1"] + p["b1"]) @ p["W2"] + p["b2"]


def convolutional(p, x):
    x = F.conv2d(x.reshape(-1, 1, 4, 4), p["W1"], p["b1"], padding=1)
    x = F.batch_norm(x, None, None, p["gamma1"], p["beta1"], training=True, eps=1e-6)
    x = F.interpolate(F.max_pool2d(F.leaky_relu(x, 0.2), 2), scale_factor=2)
    x = F.avg_pool2d(torch.sigmoid(F.conv2d(x, p["W2"], p["b2"], stride=2, padding=1)), 2)
    return x.flatten(1) @ p["W3"] + p["b3"]


def sequential(p, x):
    x = F.layer_norm(x.reshape(-1, 4, 4), (4,), p["gamma1"], p["beta1"])
    q, k, v = ((x @ p[f"W{n}1"]).reshape(-1, 4, 2, 2).transpose(1, 2) for n in "qkv")
    weights = torch.softmax(q @ k.transpose(2, 3) / 2**0.5, dim=-1)
    x = (weights @ v).transpose(1, 2).reshape(-1, 4, 4) @ p["Wo1"]
    h = c = torch.zeros(len(x), 3, dtype=x.dtype)
    for step in x.unbind(1):
        i, f, g, o = (step @ p["Wx1"] + h @ p["Wh1"] + p["b1"]).chunk(4, dim=1)
        c = torch.sigmoid(f) * c + torch.sigmoid(i) * torch.tanh(g)
        h = torch.sigmoid(o) * torch.tanh(c)
    return h


def ours(peer):
    np.random.seed(0)
    images = [Reshape(1, 4, 4), convolution(1, 2, 3, pad=1), batch_norm(2), LeakyRelu(0.2)]
    images += [Pooling(2, 2), Upsampling(), convolution(2, 3, 3, 2, 1), Sigmoid()]
    layers = {
        dense: [affine(16, 5), Tanh(), affine(5, 3)],
        convolutional: [*images, AveragePooling(2, 2), affine(3, 3)],
        sequential: [Reshape(4, 4), LayerNorm(4), SelfAttention(4, 2), LSTM(4, 3, last_only=True)],
    }
    model = Sequential(layers[peer])
    return model, {key: torch.tensor(w, requires_grad=True) for key, w in model.params.items()}


def assert_same(value, grads, their_value, their_params):
    assert value == pytest.approx(their_value.item(), abs=1e-10)
    wanted = torch.autograd.grad(their_value, list(their_params.values()))
    for (key, found), want in zip(grads.items(), wanted):
        assert_allclose(found, want, atol=1e-9, err_msg=key)


each_model = pytest.mark.parametrize("peer", [dense, convolutional, sequential])


@each_model
def test_a_critic_with_a_gradient_penalty(peer):
    def critic_loss(critic, real, fake, mixed):
        slope = grad(lambda x: np.sum(critic(x)))(mixed)
        penalty = np.mean((np.linalg.norm(slope, axis=1) - 1) ** 2)
        return np.mean(critic(fake)) - np.mean(critic(real)) + 10 * penalty

    (critic, p), data = ours(peer), np.random.randn(3, 6, 16)
    real, fake, mixed = (torch.tensor(x, requires_grad=True) for x in data)
    (slope,) = torch.autograd.grad(peer(p, mixed).sum(), mixed, create_graph=True)
    want = peer(p, fake).mean() - peer(p, real).mean() + 10 * ((slope.norm(dim=1) - 1) ** 2).mean()
    assert_same(*value_and_grad(critic_loss)(critic, *data), want, p)


@each_model
def test_maml_with_two_inner_steps(peer):
    (model, p), (support, query), t = ours(peer), np.random.randn(2, 6, 16), np.arange(6) % 3

    def loss(params, x):
        return -np.mean(log_softmax(functional_call(model, params, x))[np.arange(6), t])

    def after_two_steps(model):
        params = model.params
        for _ in range(2):
            grads = grad(loss)(params, support)
            params = {key: params[key] - 0.3 * grads[key] for key in params}
        return loss(params, query)

    def their_loss(params, x):
        return F.cross_entropy(peer(params, torch.tensor(x)), torch.tensor(t))

    fast = p
    for _ in range(2):
        grads = torch.autograd.grad(their_loss(fast, support), [*fast.values()], create_graph=True)
        fast = {key: w - 0.3 * g for (key, w), g in zip(fast.items(), grads)}
    assert_same(*value_and_grad(after_two_steps)(model), their_loss(fast, query), p)


def their_gru(x, h, Wx, Wh, b, bh):
    weights = {"weight_ih_l0": Wx.T, "weight_hh_l0": Wh.T, "bias_ih_l0": b}
    weights["bias_hh_l0"] = F.pad(bh, (2 * len(bh), 0))
    module = torch.nn.GRU(len(Wx), len(Wh), batch_first=True).double()
    return torch.func.functional_call(module, weights, (x, h[None]))[0]


def their_lstm(x, h, c, Wx, Wh, b):
    weights = {"weight_ih_l0": Wx.T, "weight_hh_l0": Wh.T, "bias_ih_l0": b, "bias_hh_l0": 0 * b}
    module = torch.nn.LSTM(len(Wx), len(Wh), batch_first=True).double()
    return torch.func.functional_call(module, weights, (x, (h[None], c[None])))[1][1][0]


def on(layer, weights, *inputs, **options):
    return functional_call(layer, dict(zip(layer.params, weights)), *inputs, **options)


LABELS = np.array([[0, -100, 2], [-100, 1, 1]])
PAIRS = {
    "transposed convolution": (
        [(2, 2, 3, 4), (2, 3, 4, 4), (3,)],
        lambda x, *weights: on(transposed_convolution(2, 3, 4, 2, 1), weights, x),
        lambda x, W, b: F.conv_transpose2d(x, W, b, 2, 1),
    ),
    "GRU": (
        [(2, 4, 3), (2, 5), (3, 15), (5, 15), (15,), (5,)],
        lambda x, h, *weights: on(GRU(3, 5), weights, x, h),
        their_gru,
    ),
    "LSTM's last memory": (
        [(2, 4, 3), (2, 5), (2, 5), (3, 20), (5, 20), (20,)],
        lambda x, h, c, *weights: on(LSTM(3, 5), weights, x, (h, c), return_state=True)[1][1],
        their_lstm,
    ),
    "ignore_index": (
        [(2, 3, 4)],
        lambda x: softmax_loss(x, LABELS, ignore_index=-100),
        lambda x: F.cross_entropy(x.flatten(0, 1), torch.tensor(LABELS).flatten()),
    ),
    "solve": ([(2, 3, 3), (2, 3, 2)], np.linalg.solve, torch.linalg.solve),
    "inv": ([(3, 3)], np.linalg.inv, torch.linalg.inv),
    "slogdet": ([(2, 3, 3)], lambda a: np.linalg.slogdet(a).logabsdet, lambda a: a.slogdet()[1]),
    "cumprod": ([(2, 5)], lambda x: np.cumprod(x, 1), lambda x: x.cumprod(1)),
}


@pytest.mark.parametrize("name", PAIRS)
def test_to_the_second_order(name):
    (shapes, our_function, their_function), rng = PAIRS[name], np.random.default_rng(0)
    arrays = [rng.normal(size=shape) for shape in shapes]
    tensors = [torch.tensor(array, requires_grad=True) for array in arrays]
    value = their_function(*tensors).sin().sum()
    first = torch.autograd.grad(value, tensors, create_graph=True)
    second = torch.autograd.grad(sum((g**2).sum() for g in first), tensors)

    slopes = value_and_grad(lambda arrays: np.sum(np.sin(our_function(*arrays))))
    our_value, our_first = slopes(arrays)
    our_second = grad(lambda arrays: sum(np.sum(g**2) for g in slopes(arrays)[1]))(arrays)
    for found, want in zip([our_value, *our_first, *our_second], [value, *first, *second]):
        assert_allclose(found, want.detach(), rtol=1e-8, atol=1e-9)
