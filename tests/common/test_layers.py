import copy

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from common import plain
from common.gradient import numerical_gradient
from common.layers import (
    Affine,
    BatchNormalization,
    Convolution,
    Dropout,
    Pooling,
    Relu,
    Sigmoid,
    SoftmaxWithLoss,
)
from tests.common.reference import loop_convolution, loop_pooling
from tests.common.strategies import laid_out, small_numbers, windows

# The strategies' arrays are read-only, so a layer that changed its input would fail here.


@pytest.mark.parametrize("kind", [Convolution, plain.Convolution])
@settings(max_examples=150)
@given(windows(), st.integers(1, 6), st.sampled_from(["f4", "f8"]), st.data())
def test_convolution_against_loops(kind, case, count, dtype, data):
    x, FH, FW, stride, pad = case
    W = data.draw(small_numbers((count, x.shape[1], FH, FW), dtype))
    b = data.draw(small_numbers((count,), dtype))
    layer = kind(W, b, stride, pad)
    layer.forward(x + 1)  # nothing of this pass may linger
    out = layer.forward(x)
    dout = data.draw(small_numbers(out.shape, out.dtype))
    results = (out, layer.backward(dout), layer.dW, layer.db)
    for got, want in zip(results, loop_convolution(x, W, b, stride, pad, dout)):
        assert got.shape == want.shape and got.dtype == np.result_type(x, W)
        assert_array_equal(got, want)


@pytest.mark.parametrize("kind", [Pooling, plain.Pooling])
@settings(max_examples=150)
@given(windows(pooling=True), st.data())
def test_pooling_against_loops(kind, case, data):
    x, *geometry = case
    layer = kind(*geometry)
    out = layer.forward(x)
    dout = data.draw(small_numbers(out.shape, x.dtype))
    for got, want in zip((out, layer.backward(dout)), loop_pooling(x, *geometry, dout)):
        assert got.shape == want.shape and got.dtype == x.dtype
        assert_array_equal(got, want)


@given(windows(), st.data())
def test_affine_and_activations_against_loops(case, data):
    x = case[0]
    W, b = data.draw(small_numbers((x[0].size, 2), x.dtype)), np.array([1, 2], x.dtype)
    want = [[sum(v * w for v, w in zip(image.flat, W[:, k])) + b[k] for k in (0, 1)] for image in x]
    assert_array_equal(Affine(W, b).forward(x), want)
    assert Relu().forward(x).ravel().tolist() == [max(v, 0) for v in x.flat]
    assert_allclose(Sigmoid().forward(x).ravel(), [1 / (1 + np.e**-v) for v in x.flat], rtol=1e-6)


def every_layer(x, FH, FW, stride, pad, dtype="f8"):
    def random(*shape):
        return np.random.default_rng(0).standard_normal(shape).astype(dtype)

    C, size = x.shape[1], x[0].size
    yield from (Relu(), Sigmoid(), Affine(random(size, 3), random(3)))
    yield from (BatchNormalization(random(count), random(count)) for count in (C, size))
    yield from (
        Convolution(random(2, C, FH, FW), random(2), stride, pad),
        Pooling(FH, FW, stride, pad),
    )


@settings(max_examples=15)
@given(windows(pooling=True), st.data())
def test_every_layer_against_numerical_gradients(case, data):
    rng, shape = np.random.default_rng(1), case[0].shape
    x = (rng.permutation(case[0].size).reshape(shape) - 2.5) / 7  # no ties, and no kink within h
    for layer in every_layer(*case):
        dout = rng.standard_normal(layer.forward(data.draw(laid_out(x))).shape)
        found = [(layer.backward(dout), x)]
        names = [name for name in ("W", "b", "gamma", "beta") if hasattr(layer, name)]
        found += [(getattr(layer, "d" + name), getattr(layer, name)) for name in names]
        for grad, value in found:
            want = numerical_gradient(lambda _, f=layer.forward, d=dout: np.sum(f(x) * d), value)
            assert_allclose(grad, want, rtol=1e-4, atol=1e-5)


@given(windows(pooling=True))
def test_results_keep_their_type_and_survive_later_calls(case):
    x = case[0]
    for layer in [*every_layer(*case, dtype=x.dtype), Dropout()]:
        out = layer.forward(x)
        dout = np.ones_like(out)
        results = [out, layer.backward(dout)]
        results += [getattr(layer, n) for n in ("dW", "db", "dgamma", "dbeta") if hasattr(layer, n)]
        kept = copy.deepcopy(results)
        layer.backward(layer.forward(1 - x) + 5)
        for result, before in zip(results, kept):
            assert result.dtype == x.dtype and not np.shares_memory(result, x)
            assert_array_equal(result, before)
        assert np.all(dout == 1)


def test_weights_are_shared_and_may_be_changed_or_rebound():
    x = np.ones((1, 1, 2, 2))
    for kind, W in [(Affine, np.ones((4, 1))), (Convolution, np.ones((1, 1, 2, 2)))]:
        layer = kind(W, np.zeros(1))
        assert layer.W is W and layer.forward(x).item() == 4
        W *= 2
        assert layer.forward(x).item() == 8
        layer.W = W * 3
        assert layer.forward(x).item() == 24


def test_a_picture_with_the_int_0_as_bias():
    picture = np.random.default_rng(0).integers(0, 256, (1, 1, 256, 256), dtype=np.uint8)
    out = Convolution(np.array([[[[1, -1]]]]), 0).forward(picture)
    assert_array_equal(out, -np.diff(picture.astype(float)))


def test_float16_images_meet_float64_weights():
    x = np.ones((2, 1, 3, 3), np.float16)
    assert Convolution(np.ones((1, 1, 2, 2)), np.zeros(1)).forward(x).dtype == np.float64
    assert Affine(np.ones((9, 1)), np.zeros(1)).forward(x).dtype == np.float64


def test_relu_at_zero():
    layer = Relu()
    layer.forward(np.array([-1.0, 0.0, 1.0]))
    assert layer.mask.tolist() == [True, True, False]
    assert layer.backward(np.ones(3)).tolist() == [0, 0, 1]


def test_padding_never_wins_a_pool():
    out = Pooling(2, 2, 2, 1).forward(-np.ones((1, 1, 4, 4)))
    assert_array_equal(out, -np.ones((1, 1, 3, 3)))


def test_softmax_with_loss():
    y, layer = np.array([[0.9, 0.1], [0.2, 0.8]]), SoftmaxWithLoss()
    for t in (np.array([0, 1]), np.array([[0], [1]]), np.eye(2)):
        assert layer.forward(np.log(y), t) == layer.loss == pytest.approx(0.164252, abs=1e-6)
        assert layer.t is t
        assert_allclose(layer.backward(), (y - np.eye(2)) / 2)
        assert_allclose(layer.backward(5), 5 * (y - np.eye(2)) / 2)
    for t in (np.array([0, 1]), np.array(1), np.array([[1]])):
        layer.forward(np.log(y[0]), t)
        assert_allclose(layer.backward(), [0.9, -0.9])


@pytest.mark.parametrize("dtype", ["u1", "i1", "u8", "i8", "f4"])
def test_labels_give_what_their_one_hot_rows_give(dtype):
    scores = np.random.default_rng(0).normal(size=(100, 3, 4)).astype("f4").T  # not contiguous
    labels, by_label, by_row = np.arange(12).reshape(4, 3) * 9, SoftmaxWithLoss(), SoftmaxWithLoss()
    loss = by_label.forward(scores, labels.astype(dtype))
    assert loss == pytest.approx(by_row.forward(scores, np.eye(100)[labels])) and loss.dtype == "f4"
    assert_array_equal(by_label.backward(), by_row.backward())
    for wrong in (labels + 1, labels - 1):
        with pytest.raises(ValueError, match="labels from 0 to 99"):
            by_label.forward(scores, wrong.astype(dtype))


def test_dropout_draws_as_the_book():
    x, layer = np.full((4, 5), 2.0), Dropout(0.3)
    np.random.seed(0)
    kept = np.random.rand(4, 5) > 0.3
    np.random.seed(0)
    assert_array_equal(layer.forward(x), 2 * kept)
    assert_array_equal(layer.mask, kept)
    assert_array_equal(layer.backward(x), 2 * kept)
    assert_allclose(layer.forward(x, train_flg=False), 1.4)
    assert_allclose(layer.backward(x), 1.4)


@pytest.mark.parametrize(("count", "axes"), [(3, (0, 2, 3)), (24, (0,))])
@pytest.mark.parametrize("samples", [1, 5])
def test_batch_normalization(count, axes, samples):
    x = np.random.default_rng(0).normal(3, 2, (samples, 3, 2, 4))
    mean, var = x.mean(axes, keepdims=True), x.var(axes, keepdims=True)
    layer = BatchNormalization(np.full(count, 2.0), np.ones(count))
    assert_allclose(layer.forward(x), 2 * (x - mean) / np.sqrt(var + 1e-6) + 1)
    assert_allclose(layer.running_mean, 0.1 * mean.ravel())
    want = 2 * (x - 0.1 * mean) / np.sqrt(0.1 * var + 1e-6) + 1
    assert_allclose(layer.forward(x, train_flg=False), want)
    assert_allclose(
        layer.backward(x), 2 * x / np.sqrt(0.1 * var + 1e-6)
    )  # the statistics are fixed


def test_wrong_shapes_say_what_was_expected():
    flat = np.ones((2, 784))
    for layer, words in [
        (Convolution(np.ones((2, 1, 3, 3)), 0), r"\(N, 1, H, W\).*\(2, 784\).*flatten=False"),
        (Pooling(2, 2), "flatten=False"),
        (Affine(np.ones((10, 2)), 0), r"\(N, 10\).*\(2, 784\)"),
        (BatchNormalization(np.ones(3), np.ones(3)), r"3 values.*\(2, 784\)"),
    ]:
        with pytest.raises(ValueError, match=words):
            layer.forward(flat)


@given(
    sizes=st.tuples(st.integers(1, 3), st.integers(8, 11), st.integers(8, 10)),
    sides=st.tuples(st.sampled_from([2, 4, 7, 18, 40]), st.integers(1, 9)),
    pad=st.integers(1, 2),
    dtype=st.sampled_from(["f4", "f8"]),
)
def test_3x3_filters_on_many_channels_give_the_plain_layers_numbers(sizes, sides, pad, dtype):
    """Whole numbers, so that every method must agree exactly."""
    (N, C, FN), rng = sizes, np.random.default_rng(0)
    shapes = [(N, C, *sides), (FN, C, 3, 3), (FN,), (N, FN, *np.add(sides, 2 * pad - 2))]
    x, W, b, dout = (rng.integers(-4, 5, shape).astype(dtype) for shape in shapes)
    ours, theirs = (
        [layer.forward(x), layer.backward(dout), layer.dW, layer.db]
        for layer in (Convolution(W, b, 1, pad), plain.Convolution(W, b, 1, pad))
    )
    for got, want in zip(ours, theirs):
        assert got.dtype == want.dtype
        assert_array_equal(got, want)


def test_a_blank_window_gives_exactly_0(digits):
    x = np.repeat(digits[2][:4, None] / 255, 8, axis=1)
    W = np.random.default_rng(0).normal(size=(8, 8, 3, 3))
    got, want = (kind(W, 0, 1, 1).forward(x) for kind in (Convolution, plain.Convolution))
    assert_array_equal(got == 0, want == 0)
