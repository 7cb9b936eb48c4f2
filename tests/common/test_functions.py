"""functions, gradient and util."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from common import functions as F
from common.gradient import numerical_gradient, numerical_gradient_2d
from common.util import col2im, conv_output_size, im2col, shuffle_dataset, smooth_curve
from tests.common.reference import plain_im2col
from tests.common.strategies import windows

Y = np.array([[0.9, 0.1], [0.2, 0.8]])


def test_activations():
    x = np.array([-2.0, 0.0, 3.0])
    assert F.identity_function(x) is x
    assert F.step_function(x).tolist() == [0, 0, 1] and F.step_function(x).dtype.kind == "i"
    assert F.relu(x).tolist() == [0, 0, 3] and F.relu_grad(x).tolist() == [0, 1, 1]
    assert_allclose(F.sigmoid(x), [1 / (1 + math.exp(-v)) for v in x])
    assert_allclose(F.sigmoid_grad(x), (F.sigmoid(x + 1e-6) - F.sigmoid(x - 1e-6)) / 2e-6, 1e-7)
    assert (F.sigmoid(0), F.relu(-1), F.relu(2.5), F.step_function(0.1)) == (0.5, 0, 2.5, 1)


def test_extreme_and_integer_inputs_are_quiet_and_right():
    y = F.sigmoid(np.float32([-100, 100]))
    assert y.dtype == np.float32 and y == pytest.approx([0, 1])
    assert_allclose(F.sigmoid(np.uint8([1])), [1 / (1 + math.exp(-1))])
    assert_allclose(F.softmax(np.uint8([1, 2])), np.exp([1, 2]) / np.exp([1, 2]).sum())
    assert_allclose(F.softmax(np.array([[1000.0, 1000.0], [0, -1000]])), [[0.5, 0.5], [1, 0]])


def test_losses():
    assert (
        F.sum_squared_error(Y, np.eye(2))
        == F.mean_squared_error(Y, np.eye(2))
        == pytest.approx(0.05)
    )
    for t in ([0, 1], [[0], [1]], np.eye(2), [0.0, 1.0]):
        assert F.cross_entropy_error(Y, np.array(t)) == pytest.approx(0.164252, abs=1e-6)
    assert F.cross_entropy_error(Y[:1], np.array([[0.6, 0.4]])) == pytest.approx(0.98425, abs=1e-5)
    for t in (1, [1], [[1]], [0, 1]):
        assert F.cross_entropy_error(Y[0], np.array(t)) == pytest.approx(-math.log(0.1 + 1e-7))
    assert F.softmax_loss(np.log(Y), [0, 1]) == pytest.approx(0.164252, abs=1e-6)


@pytest.mark.parametrize("label", [2, -1, 0.5])
def test_a_label_out_of_range(label):
    with pytest.raises(ValueError, match=f"from 0 to 1, but got {label}"):
        F.cross_entropy_error(Y, np.array([0, label]))


def test_a_wrong_number_of_labels():
    with pytest.raises(ValueError, match=r"Expected 2 labels.*\(3,\)"):
        F.cross_entropy_error(Y, np.array([0, 1, 1]))


def test_numerical_gradient_works_in_place_and_restores():
    x = np.arange(24.0).reshape(2, 3, 4).T
    before = x.copy()
    assert_allclose(numerical_gradient(lambda _: np.sum(x**2), x), 2 * before, atol=1e-6)
    assert_array_equal(x, before)
    assert_allclose(numerical_gradient_2d(lambda row: row[0] * row[1], Y.copy()), Y[:, ::-1])
    assert_allclose(numerical_gradient_2d(lambda row: row[0] * row[1], Y[0].copy()), [0.1, 0.9])
    with pytest.raises(TypeError, match="dtype=float"):
        numerical_gradient(lambda v: np.sum(v**2), np.array([3, 4]))


def test_smooth_curve():
    x = [float(i * i % 7) for i in range(20)]
    extended, window = x[5:0:-1] + x + x[:-6:-1], np.kaiser(11, 2)
    assert_allclose(
        smooth_curve(x), [np.average(extended[i : i + 11], weights=window) for i in range(20)]
    )
    for length in range(11):
        assert_allclose(smooth_curve([3] * length), np.full(length, 3.0))


def test_shuffle_dataset_draws_as_the_book():
    x, t = np.arange(24).reshape(6, 2, 2), np.arange(6)
    np.random.seed(3)
    order = np.random.permutation(6)
    np.random.seed(3)
    shuffled = shuffle_dataset(x, t)
    assert_array_equal(shuffled[0], x[order])
    assert_array_equal(shuffled[1], order)


def test_conv_output_size():
    assert conv_output_size(28, 5) == 24 and conv_output_size(7, 2, 2, 1) == 4
    with pytest.raises(ValueError, match="does not fit"):
        conv_output_size(3, 5)


@given(windows(), st.integers(0, 99))
def test_im2col_and_its_adjoint(case, seed):
    x, *geometry = case
    col = im2col(x, *geometry)
    assert_array_equal(col, plain_im2col(x, *geometry)[0])
    other = np.random.default_rng(seed).integers(-5, 5, col.shape).astype(x.dtype)
    back = col2im(other, x.shape, *geometry)
    assert col.dtype == back.dtype == x.dtype and not np.shares_memory(col, x)
    assert np.sum(col * other) == np.sum(x * back)


def test_star_imports():
    wanted = {
        "functions": "np softmax",
        "optimizer": "np SGD Adam",
        "layers": "np Relu im2col col2im step_function softmax_loss mean_squared_error",
    }
    for module, names in wanted.items():
        scope = {}
        exec(f"from common.{module} import *", scope)
        assert set(names.split()) <= scope.keys()
