"""Layers and optimizers that the book does not have, against torch's."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from common.layers import AveragePooling, Upsampling
from common.optimizer import AdamW, clip_grads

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
