"""Each rule against numerical gradients, and each way to lose a gradient."""

import gc
import math
import operator
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, basic_indices, mutually_broadcastable_shapes
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal

from common import autograd, gradient_rules
from common import functions as F
from common.autograd import Tensor, graph_of, operation, rule
from common.gradient import numerical_gradient
from common.optimizer import SGD

WIDENS_SCALARS = (np.float32(1) + 1.0).dtype == np.float64  # as NumPy 1 does
few = settings(max_examples=12)


def arrays(*shapes, positive=False):
    """No two values are close, and none is near 0, so that no kink is within a nudge."""
    rng, sizes = np.random.default_rng(0), [math.prod(shape) for shape in shapes]
    values = rng.permutation(np.linspace(0.2, 1.3, sum(sizes)))
    values = values if positive else values * rng.choice([-1, 1], len(values))
    return [part.reshape(shape) for part, shape in zip(np.split(values, np.cumsum(sizes)), shapes)]


def assert_right(function, *values):
    want = function(*values)
    dout = np.random.default_rng(1).normal(size=np.shape(want))
    numerical = [numerical_gradient(lambda _: np.sum(function(*values) * dout), v) for v in values]
    for dtype, tolerance in ((np.float64, 1e-4), (np.float32, 2e-3)):
        tensors = [Tensor(value.astype(dtype)) for value in values]
        out = function(*tensors)
        assert out.shape == np.shape(want)
        assert out.dtype == dtype or (WIDENS_SCALARS and values[0].ndim == 0)
        assert_allclose(out.data, want, rtol=tolerance, atol=1e-5)
        out.backward(dout)
        for tensor, grad in zip(tensors, numerical):
            assert type(tensor.grad) is np.ndarray and tensor.grad.flags.writeable
            assert (tensor.grad.shape, tensor.grad.dtype) == (tensor.shape, dtype)
            assert_allclose(tensor.grad, grad, rtol=tolerance, atol=tolerance)
    assert_second_derivatives_are_right(function, values, dout)


def assert_second_derivatives_are_right(function, values, dout):
    """How the gradient changes along one direction. The square makes dout a tensor too."""
    slopes = autograd.grad(lambda values: np.sum((function(*values) + 1) ** 2 * dout))
    steps = [np.random.default_rng(2).normal(size=value.shape) for value in values]
    found = autograd.grad(lambda values: sum(np.sum(g * d) for g, d in zip(slopes(values), steps)))
    above, below = (slopes([v + h * d for v, d in zip(values, steps)]) for h in (1e-6, -1e-6))
    for second, a, b in zip(found(list(values)), above, below):
        want = (a - b) / 2e-6
        assert_allclose(second, want, rtol=1e-4, atol=1e-5 * max(np.abs(want).max(initial=0), 1))


UNARY = "exp expm1 square reciprocal abs sin cos tan arctan sinh cosh tanh negative positive copy"
UNARY += " arcsinh exp2"
OF_POSITIVES = "log log1p log2 log10 sqrt"
ANY_SHAPE = {
    **{name: getattr(np, name) for name in UNARY.split()},
    "numbers": lambda x: (2 - x) / np.sqrt(3) + 1 / x + x**2 + x**3 + 2.0**x + x**0,
    "clip": lambda x: np.clip(x, -0.6543, 0.7654) + x.clip(None, 0.1),
    "where": lambda x: np.where(x > 0, x, 0.1 * x),
    "mask": lambda x: x[x > 0],
    "branch": lambda x: x * x + np.maximum(x, x),
    "transpose": lambda x: x.T + x.transpose() + x.transpose(*range(x.ndim)[::-1]),
    "flat": lambda x: x.ravel() + x.flatten() + x.reshape(-1) + np.reshape(x, (x.size,)),
    "squeeze": lambda x: np.squeeze(np.expand_dims(np.atleast_2d(x), 0), 0),
    "broadcast": lambda x: np.broadcast_to(x, (2, *x.shape)),
    "tile": lambda x: np.roll(np.flip(np.tile(x, 2)), 1),
    "norm": np.linalg.norm,
    "inverses": lambda x: (
        np.arcsin(x / 2) * np.arccos(x / 2) + np.arctanh(x / 2) + np.arccosh(x + 3)
    ),
    "smooth relus": lambda x: F.gelu(x) + F.silu(2 * x),
    "full": lambda x: np.full_like(x, 2) * x + np.zeros_like(a=x) + np.round(x * 0.3),
    "append": lambda x: np.append(x, x * x) + np.concatenate([x, 2 * x], axis=None),
    "activations": lambda x: F.sigmoid(x) + F.relu(x) + F.sigmoid_grad(x) + F.identity_function(x),
}


@pytest.mark.parametrize("name", [*ANY_SHAPE, *OF_POSITIVES.split()])
@few
@given(array_shapes(min_dims=0, max_dims=3, max_side=3))
def test_functions_of_one_array(name, shape):
    function = ANY_SHAPE.get(name) or getattr(np, name)
    assert_right(function, *arrays(shape, positive=name not in ANY_SHAPE))


BINARY = [operator.add, operator.sub, operator.mul, operator.truediv, operator.pow]
BINARY += [np.arctan2, np.hypot, np.maximum, np.minimum, np.logaddexp, F.sum_squared_error]
BINARY += [lambda a, b: np.where(a > b, a, b * b), lambda a, b: np.clip(a, b, b + 0.3333)]


@pytest.mark.parametrize("function", BINARY)
@settings(max_examples=25)
@given(mutually_broadcastable_shapes(num_shapes=2, max_dims=3, max_side=3))
def test_broadcasting(function, shapes):
    assert_right(function, *arrays(*shapes.input_shapes, positive=True))


@given(mutually_broadcastable_shapes(signature=np.matmul.signature, max_dims=2, max_side=3))
def test_products(shapes):
    a, b = arrays(*shapes.input_shapes)
    assert_right(operator.matmul, a, b)
    assert_right(np.dot if b.ndim < 3 else np.matmul, a, b)
    assert_right(np.outer, a, b)


@pytest.mark.parametrize("name", ["sum", "mean", "max", "min", "prod", "var"])
@settings(max_examples=25)
@given(array_shapes(max_dims=3, max_side=3), st.booleans(), st.data())
def test_reductions(name, shape, keepdims, data):
    axis = data.draw(st.sampled_from([None, 0, -1, tuple(range(0, len(shape), 2))]))
    assert_right(lambda x: getattr(np, name)(x, axis=axis, keepdims=keepdims), *arrays(shape))
    assert_right(lambda x: getattr(x, name)(axis), *arrays(shape))


ALONG_AN_AXIS = {
    "concatenate": lambda x, axis: np.concatenate([x, np.ones_like(x), x * x], axis),
    "stack": lambda x, axis: np.stack((x, np.ones_like(x), x * x), axis=axis),
    "hstack": lambda x, axis: np.vstack([np.hstack([x, x])] * 2),
    "split": lambda x, axis: np.split(x, [1], axis)[1] * np.split(x, x.shape[axis], axis)[0],
    "cumsum": lambda x, axis: x.cumsum(axis) + np.cumsum(x).reshape(x.shape),
    "std": lambda x, axis: x.std(axis, ddof=1),
    "axes": lambda x, axis: np.transpose(np.moveaxis(x.swapaxes(0, axis), 0, -1), (-1, 0, 1)),
    "take": lambda x, axis: np.take(x.repeat(2, axis), [0, 0, 3], axis),
    "sorted": lambda x, axis: np.take_along_axis(x, np.argsort(x, axis), axis),
    "repeated integers": lambda x, axis: x[[0, 1, 0], :, [1, 1, 1]],
    "triangles": lambda x, axis: np.tril(x) - np.triu(x) + np.diag(x[0]).sum(),
    "windows": lambda x, axis: sliding_window_view(x, 2, axis),
    "pad": lambda x, axis: np.pad(x, [(0, 0), (1, 2), (2, 0)], constant_values=3),
    "reflect": lambda x, axis: np.pad(x, 1, "reflect") * np.pad(x, 1, mode="edge"),
    "sort": lambda x, axis: np.sort(x, axis) * np.sort(x, axis=None).reshape(x.shape),
    "diff": lambda x, axis: np.diff(np.append(x, x**2, axis), 2, axis),
    "diagonals": lambda x, axis: np.diagonal(x, 1).sum() * np.trace(x) + x.trace(0, 1, 2)[0],
    "average": lambda x, axis: (
        np.average(x, axis, np.arange(1, x.shape[axis] + 1))
        * np.average(x)
        * np.average(x, weights=x**2)
    ),
    "array_split": lambda x, axis: np.array_split(np.repeat(x, 2, axis), 3, axis)[1],
    "column_stack": lambda x, axis: np.column_stack([x[0, :, 0], x[1], np.ones(x.shape[1], "f4")]),
    "flips": lambda x, axis: np.rot90(np.fliplr(x) * np.flipud(x), axis),
    "vector norms": lambda x, axis: sum(
        np.linalg.norm(x, order, axis) for order in (None, 0, 1, 2, 3, -1, np.inf, -np.inf)
    ),
    "matrix norms": lambda x, axis: sum(
        np.linalg.norm(x**3, order, (2, 1), keepdims=True) for order in ("fro", 1, -1, np.inf)
    ),
    "tensordot": lambda x, axis: (
        np.tensordot(x, x**2, (axis, axis)).sum(0)[0, 0, 0] * np.tensordot(x, x, 3)
        + np.tensordot(x[0, 0], x[1], 0) * np.tensordot(x, x.T, ([0, 2], [2, 0]))[0, 1]
        + np.dot(x, x.swapaxes(1, 2))[0, 1, 1, 0]
    ),
    "logarithms": lambda x, axis: F.log_softmax(x, axis) * F.logsumexp(x, axis, keepdims=True),
    "cumprod": lambda x, axis: x.cumprod(axis) + np.cumprod(x).reshape(x.shape),
    "average over axes": lambda x, axis: (
        np.average(x, np.int64(axis), np.arange(1, x.shape[axis] + 1)).sum()
        * np.average(x, (2, 0), 1 + x[:, 0].T ** 2)
        if np.lib.NumpyVersion(np.__version__) >= "2.0.0"
        else np.average(x, np.int64(axis), np.arange(1, x.shape[axis] + 1))
    ),
    "padded loss": lambda x, axis: F.softmax_loss(x, np.eye(*x.shape[:2], dtype=int) - 1, -1),
    "softmax": lambda x, axis: F.softmax(x),
    "losses": lambda x, axis: (
        F.softmax_loss(x[0], np.ones(x.shape[1], int))
        + F.cross_entropy_error(F.softmax(x[1]), F.softmax(x[0]))
    ),
}


@pytest.mark.parametrize("name", ALONG_AN_AXIS)
@few
@given(array_shapes(min_dims=3, max_dims=3, min_side=2, max_side=3), st.integers(-3, 2))
def test_functions_along_an_axis(name, shape, axis):
    assert_right(lambda x: ALONG_AN_AXIS[name](x, axis), *arrays(shape))


@pytest.mark.parametrize(
    ("subscripts", "shapes"),
    [
        ("ij,jk->ik", [(2, 3), (3, 4)]),
        ("kj, ji", [(2, 3), (3, 4)]),
        ("nhtd,nhsd->nhts", [(2, 1, 3, 2), (2, 2, 4, 2)]),
        ("...i,...i->...", [(2, 3, 4), (3, 4)]),
        ("a...i,i", [(2, 3, 4), (4,)]),
        ("ij,ij->i", [(2, 3), (2, 1)]),
        ("ij->", [(2, 3)]),
        ("ii", [(3, 3)]),
        ("iij->ji", [(3, 3, 2)]),
        ("i,ij,j,k", [(2,), (2, 3), (3,), (2,)]),
    ],
)
def test_einsum(subscripts, shapes):
    assert_right(lambda *operands: np.einsum(subscripts, *operands), *arrays(*shapes))


@pytest.mark.parametrize("stack", [(), (2,)])
@pytest.mark.parametrize("right_side", [(3, 2), (2, 3, 1), (3,)])
def test_linear_algebra(stack, right_side):
    a, b = arrays((*stack, 3, 3), right_side)
    a += 2 * np.diag([1, -1, 1])
    assert_right(np.linalg.inv, a)
    assert_right(lambda a: np.prod(np.linalg.slogdet(a)[0]) * np.linalg.slogdet(a)[1], a)
    if b.ndim >= a.ndim or not stack:  # NumPy 1 and 2 read the other shapes differently
        assert_right(np.linalg.solve, a, b)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    "function",
    [
        lambda x: np.full_like(x, 2.5, dtype=int),
        lambda x: np.var(x, ddof=9),
        lambda x: np.atleast_1d(x[0, 0], x[1])[0],
        lambda x: np.atleast_2d(x[0], 3.0)[1],
        lambda x: x.transpose(None),
        lambda x: x[0, 0].sum(0),
        lambda x: np.cumprod(x * [0, 1, 1], axis=1),
    ],
)
def test_unusual_arguments_give_numpys_results(function):
    (x,) = arrays((2, 3))
    found, want = function(Tensor(x)), function(x)
    assert_array_equal(autograd.stop_gradient(found), want)
    assert found.dtype == want.dtype
    if isinstance(found, Tensor):
        found.sum().backward()


def test_softmax_loss_is_exact_and_leaves_out_padding():
    assert F.softmax_loss([[30, 0, 0]], [1]) == pytest.approx(30)
    assert F.softmax_loss([[0, -np.inf]], [0]) == 0
    (x,), t = arrays((2, 3, 4)), np.array([[1, -1, 3], [-1, -1, 0]])
    assert F.softmax_loss(x, t, ignore_index=-1) == pytest.approx(
        F.softmax_loss(x[t >= 0], t[t >= 0])
    )
    assert F.softmax_loss(x, 0 * t, ignore_index=0) == 0
    with pytest.raises(ValueError, match="a label for each row"):
        F.softmax_loss(x, x, ignore_index=0)


def test_results_with_no_gradient_are_plain():
    values = np.array([[0.4, np.inf], [-1.6, 0]])
    for function in [
        *(np.isinf, np.any, np.all, np.round, np.rint, np.count_nonzero, np.logical_not),
        lambda x: np.full_like(x, 3),
        lambda x: x[:, 0].astype(int),
        lambda x: x.round(1),
        lambda x: x.any(axis=0),
    ]:
        result = function(Tensor(values))
        assert not isinstance(result, Tensor)
        assert_array_equal(result, function(values))


def test_the_new_functions_against_their_definitions():
    x = np.array([[-2.0, 0.5, 3.0], [1000.0, 0.0, -np.inf]])
    assert_allclose(F.logsumexp(x), [np.log(np.exp(x[0]).sum()), 1000])
    assert_allclose(F.log_softmax(x), [np.log(F.softmax(x[0])), [0, -1000, -np.inf]])
    assert_allclose(F.silu(x[0]), x[0] / (1 + np.exp(-x[0])))
    exact = [value * (1 + math.erf(value / math.sqrt(2))) / 2 for value in x[0]]
    assert_allclose(F.gelu(x[0]), exact, atol=5e-4)


def test_numbers_never_widen_a_tensor():
    x = Tensor(np.array([-1, 0.5, 2], np.float32))
    for y in (np.clip(x, 0, np.sqrt(2)), x.clip(0), x.clip(max=1), x * np.arange(3)):
        assert y.dtype == np.float32
    assert x.clip(0).data.tolist() == [0, 0.5, 2]


def test_an_empty_batch_has_a_gradient_of_zero():
    w = Tensor(np.ones((3, 2)))
    y = np.zeros((0, 3)) @ w
    (y.mean(axis=1).sum() + y.var(axis=1).sum()).backward()
    assert_array_equal(w.grad, np.zeros((3, 2)))


@pytest.mark.parametrize("changed", ["mask", "buffer", "data", "given array", "result"])
def test_a_change_in_place_before_backward_does_not_reach_the_graph(changed):
    values, mask, buffer = np.array([1.0, 2, 3]), np.array([True, True, False]), np.full(3, 2.0)
    w = Tensor(values)
    y = np.exp(w * buffer)
    loss = np.sum(np.where(mask, y, w * w))
    target = {"mask": mask, "buffer": buffer, "given array": values, "data": w, "result": y}[
        changed
    ]
    (target.data if isinstance(target, Tensor) else target)[:] = 0
    loss.backward()
    assert_allclose(w.grad, [2 * np.exp(2), 2 * np.exp(4), 6])


def test_slices_of_a_long_sequence_make_one_gradient_array():
    x = Tensor(np.ones((200, 1000))) * 1.0
    loss = sum(x[step].sum() for step in range(200))
    backs = [back for tensor in graph_of(loss) for source, back in tensor.inputs if source is x]
    assert len(backs) == 200 and backs[0](np.ones(1000)).values.size == 1000
    loss.backward()
    assert_array_equal(x.grad, 1)


@given(basic_indices((3, 4, 2), allow_newaxis=True))
def test_slices(index):
    assert_right(lambda x: x[index], *arrays((3, 4, 2)))


def test_awkward_points():
    for function, at, want in [
        (F.sigmoid, [-1000, 1000], [0, 0]),
        (F.relu, [0], [0]),
        (np.max, [2, 2], [0.5, 0.5]),
        (np.prod, [0, 3, 2], [6, 0, 0]),
        (lambda x: x**0 + x**1, [0], [1]),
        (lambda x: F.softmax_loss(x, 0), [-100, 100], [-1, 1]),
        (lambda x: F.softmax_loss(x, Tensor([0, 1])), [100, -100], [1, -1]),
        (np.std, [2, 2], [0, 0]),
        (lambda x: np.linalg.norm(x[:, None, None] - x[:, None], axis=-1), [0, 2], [-2, 2]),
    ]:
        x = Tensor(at)
        np.sum(function(x)).backward()
        assert_array_equal(x.grad, want)


def test_second_derivatives_at_awkward_points():
    for function, at, want in [
        (np.prod, [0.0, 0, 2], [2, 2, 0]),
        (lambda x: x[0] ** x[1], [2.0, 0], [0.5, 0.5 + np.log(2) ** 2]),
        (lambda x: x[0] ** x[1], [1.0, 2], [3, 1]),
        (np.linalg.norm, [0.0, 0], [0, 0]),
    ]:
        slopes = autograd.grad(function)
        assert_allclose(autograd.grad(lambda x, f: f(x).sum())(np.array(at), slopes), want)


def test_each_backward_sets_grad_anew_and_augmented_assignment_makes_a_new_tensor():
    w = Tensor(np.array([1.0, 2.0]))
    for _ in range(2):
        y = w
        y += w
        y *= w
        loss = y.sum()
        loss.backward()
        assert w.grad.tolist() == [4, 8] and w.data.tolist() == [1, 2]
    assert (f"{loss:.1f}", loss.item(), np.argmax(w), len(w)) == ("10.0", 10, 1, 2)


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("np.median(x)", "median has no gradient rule.*autograd.rule"),
        ("np.add.reduce(x)", "no gradient rule"),
        ("np.asarray(x)", "np.stack.*tensor.data"),
        ("np.array([x, x])", "np.stack"),
        ("math.exp(x[0])", r"tensor\.item"),
        ("plain[:] = x", "np.stack"),
        ("plain[0] = x[0]", "np.stack"),
        ("plain += x", r"a = a \+ x"),
        ("x[0] = 1", "in place"),
        ("x * [x[0], x[1]]", "np.stack"),
        ("np.clip(x, a_min=x, a_max=9)", "by position"),
        ("x.tobytes()", "tensor.data.tobytes"),
        ("x.relu()", r"relu\(tensor\).*common.functions"),
        ("x.exp()", r"np.exp\(tensor\)"),
        ("x.detach()", r"write tensor.data\.$|write tensor.data\. None"),
        ("x.zero_grad()", "sets grad anew"),
        ("x.sum().backward(); x -= x.grad", r"w\.data -="),
        ("x.sum().backward(); SGD().update({'w': x}, {'w': x.grad})", r"w\.data -="),
        ("np.clip(x, 0, 1, out=plain)", "out="),
        ("np.clip(x, 0, 1, maks=1)", r"clip\(.*maks=.*does not work on tensors"),
        ("np.sum(x, dtype=float)", "astype"),
        ("np.sum(a=x)", "by position"),
        ("np.linalg.norm(np.outer(x, x), 2)", "ord=2 over 2 axes"),
        ("x.backward()", "one number"),
        ("y = x * 2; y.sum().backward(); y.mean().backward()", "freed"),
    ],
)
def test_no_gradient_is_lost_in_silence(code, words):
    with pytest.raises((TypeError, ValueError, AttributeError, RuntimeError)) as caught:
        exec(code, {"np": np, "math": math, "SGD": SGD, "x": Tensor([1, 2]), "plain": np.zeros(2)})
    caught.value.args = (f"{caught.value} {caught.value.__cause__}",)  # NumPy wraps one of ours
    caught.match(words)


def test_a_user_adds_a_rule(monkeypatch):
    monkeypatch.setitem(gradient_rules.RULES, np.cbrt, None)  # so that it is taken out again

    @rule(np.cbrt)
    def cbrt(x):
        return np.cbrt(x), lambda dout: dout / (3 * np.cbrt(x) ** 2)

    @operation
    def cube(x):
        return x**3, lambda dout: 3 * x**2 * dout

    assert_right(lambda x: cube(np.cbrt(x) + 1), *arrays((2, 3)))


def test_a_long_chain_needs_no_recursion():
    x = y = Tensor(1.0)
    for _ in range(10_000):
        y = y + x
    assert len(graph_of(y)) == 10_001
    y.backward()
    assert x.grad == 10_001


def test_memory_is_flat_even_if_every_loss_is_kept():
    x, w, losses = np.ones((200, 50)), Tensor(np.zeros(50)), []
    gc.disable()
    tracemalloc.start()
    try:
        for _ in range(1000):
            losses.append(np.mean(np.tanh(x * w - 1) ** 2))
            losses[-1].backward()
            w.data -= 0.1 * w.grad
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
        gc.enable()
    assert peak < 2e6 and losses[-1].data < losses[0].data  # one step's graph takes 0.3 MB
