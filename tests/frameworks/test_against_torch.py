"""Layers and optimizers that the book does not have, against torch's."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from common.layers import AveragePooling, Upsampling
from common.optimizer import AdamW, clip_grads
from common.sequence_layers import (
    LSTM,
    RNN,
    Embedding,
    LayerNorm,
    Residual,
    SelfAttention,
    TimeAffine,
)

torch = pytest.importorskip("torch")
nn = torch.nn


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def assert_same_pass(layer, function, x, rng):
    """Returns after torch's backward pass, so that the caller can compare the weights'."""
    tensor = torch.tensor(x, requires_grad=x.dtype.kind == "f")
    want = function(tensor)
    assert_allclose(layer.forward(x), want.detach(), atol=1e-10)
    dout = rng.normal(size=want.shape)
    want.backward(torch.tensor(dout))
    dx = layer.backward(dout)
    if tensor.requires_grad:
        assert_allclose(dx, tensor.grad, atol=1e-10)


@pytest.mark.parametrize(
    ("layer", "module"),
    [
        (AveragePooling(2, 2), nn.AvgPool2d(2)),
        (AveragePooling(3, 2, 1, 1), nn.AvgPool2d((3, 2), 1, 1)),
        (Upsampling(), nn.Upsample(scale_factor=2)),
        (Upsampling(3), nn.Upsample(scale_factor=3)),
    ],
)
def test_image_layers(layer, module, rng):
    assert_same_pass(layer, module, rng.normal(size=(2, 3, 7, 6)), rng)
    out = layer.forward(np.ones((1, 1, 4, 4), "f4"))
    assert out.dtype == layer.backward(out).dtype == np.float32


@pytest.mark.parametrize("max_norm", [0.5, 100])
def test_adamw_with_clipping(max_norm, rng):
    params = {"W": rng.normal(size=(4, 3)), "b": rng.normal(size=3)}
    theirs = [torch.tensor(value, requires_grad=True) for value in params.values()]
    ours, peer = AdamW(lr=0.01, weight_decay=0.3), torch.optim.AdamW(theirs, 0.01, weight_decay=0.3)
    for _ in range(20):
        grads = {key: rng.normal(size=value.shape) for key, value in params.items()}
        for tensor, grad in zip(theirs, grads.values()):
            tensor.grad = torch.tensor(grad)
        norm = nn.utils.clip_grad_norm_(theirs, max_norm).item()
        assert clip_grads(grads, max_norm) == pytest.approx(norm)
        assert_allclose(grads["W"], theirs[0].grad, rtol=1e-5)
        ours.update(params, grads), peer.step()
    for value, tensor in zip(params.values(), theirs):
        assert_allclose(value, tensor.detach(), atol=1e-4)  # the book's epsilon is not torch's


def assert_same_layer(layer, function, theirs, x, rng):
    """`theirs` has, for each of our parameters, torch's, as a function that gives it our shape."""
    for name, (parameter, view) in theirs.items():
        setattr(layer, name, view(parameter.detach()).numpy())
    assert_same_pass(layer, function, x, rng)
    for name, (parameter, view) in theirs.items():
        assert_allclose(getattr(layer, "d" + name), view(parameter.grad), atol=1e-10)


@pytest.mark.parametrize("last_only", [False, True])
@pytest.mark.parametrize(("kind", "peer"), [(RNN, nn.RNN), (LSTM, nn.LSTM)])
def test_recurrent_layers(kind, peer, last_only, rng):
    m, steps = peer(3, 5, batch_first=True).double(), -1 if last_only else slice(None)
    nn.init.zeros_(m.bias_hh_l0)
    theirs = {"Wx": m.weight_ih_l0, "Wh": m.weight_hh_l0, "b": m.bias_ih_l0}
    theirs = {name: (parameter, torch.t) for name, parameter in theirs.items()}
    layer, x = kind(3, 5, last_only=last_only), rng.normal(size=(2, 7, 3))
    assert_same_layer(layer, lambda x: m(x)[0][:, steps], theirs, x, rng)


@pytest.mark.parametrize(("heads", "causal"), [(1, False), (3, False), (2, True)])
def test_self_attention(heads, causal, rng):
    m = nn.MultiheadAttention(6, heads, bias=False, batch_first=True).double()
    mask = torch.ones(4, 4).triu(1).bool() if causal else None
    theirs = {"Wo": (m.out_proj.weight, torch.t)}
    for n, name in enumerate(["Wq", "Wk", "Wv"]):
        theirs[name] = (m.in_proj_weight, lambda W, n=n: W.chunk(3)[n].T)
    layer, x = SelfAttention(6, heads, causal=causal), rng.normal(size=(2, 4, 6))
    assert_same_layer(layer, lambda x: m(x, x, x, attn_mask=mask)[0], theirs, x, rng)
    assert_allclose(layer.attention.sum(axis=-1), np.ones((2, heads, 4)))


def test_the_short_layers(rng):
    x, tokens = rng.normal(size=(2, 4, 6)), rng.integers(3, size=(2, 4))
    m = nn.LayerNorm(6).double()
    nn.init.normal_(m.weight), nn.init.normal_(m.bias)
    theirs = {"gamma": (m.weight, torch.t), "beta": (m.bias, torch.t)}
    assert_same_layer(norm := LayerNorm(6), m, theirs, x, rng)
    assert_same_pass(Residual(norm), lambda x: x + m(x), x, rng)
    m = nn.Linear(6, 2).double()
    assert_same_layer(
        TimeAffine(6, 2), m, {"W": (m.weight, torch.t), "b": (m.bias, torch.t)}, x, rng
    )
    m = nn.Embedding(3, 5).double()
    assert_same_layer(Embedding(3, 5), m, {"W": (m.weight, torch.clone)}, tokens, rng)
