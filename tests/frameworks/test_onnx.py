"""Any model as an ONNX file, run by onnxruntime at batch sizes that it was not written with."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from ch_examples.ch13_language_model import GPT
from ch_examples.ch14_diffusion import UNet
from common import functions as F
from common import plain, sequence_layers
from common.autograd import Tensor, operation, stop_gradient
from common.build import affine, batch_norm, transposed_convolution
from common.exchange import save_onnx
from common.layers import Convolution, Reshape
from common.network import Sequential
from tests.common import own_layers
from tests.common.test_autograd import ALONG_AN_AXIS, ANY_SHAPE, BINARY, OF_POSITIVES
from tests.common.test_models import formula_of

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")
RNG = np.random.default_rng(0)


def assert_agrees(model, x, **options):
    save_onnx(model, "model.onnx", **(options or {"example": x}))
    onnx.checker.check_model("model.onnx", full_check=True)
    session, parts = onnxruntime.InferenceSession("model.onnx"), x if type(x) is tuple else (x,)
    for rows in (slice(None), slice(-4, None)):
        given = [p[rows].astype("f4" if p.dtype.kind == "f" else "i8") for p in parts]
        found = session.run(None, {one.name: p for one, p in zip(session.get_inputs(), given)})
        want = model(*given)
        for a, b in zip(found, want if type(want) is tuple else [want]):
            assert a.shape == np.shape(b)
            assert_allclose(a, b, rtol=1e-4, atol=1e-4)


def test_the_gpt():
    np.random.seed(0)
    network = Sequential([GPT(20, 9)], dtype="f4")
    assert_agrees(network, RNG.integers(20, size=(17, 9)), input_shape=(9,))
    assert network.layers[0].blocks[0].attention.attention.shape[0] == 4  # and is a plain array


def test_the_u_net(digits):
    np.random.seed(0)
    x = digits[2][:17, None] / 255, RNG.random(17), digits[3][:17]
    assert_agrees(Sequential([UNet()], dtype="f4"), x, input_shape=((1, 28, 28), (), ()))


@pytest.mark.parametrize(
    "layers",
    [
        lambda: [sequence_layers.RNN(4, 3), sequence_layers.GRU(3, 5), affine(15, 2)],
        lambda: [sequence_layers.LSTM(4, 3, last_only=True), batch_norm(3)],
        lambda: [plain.LayerNorm(4), plain.SelfAttention(4, 2), plain.LSTM(4, 2)],
        lambda: [Reshape(2, 3, 2), transposed_convolution(2, 3, 4, 2, 1)],
        lambda: [own_layers.Residual(Sequential([own_layers.PReLU(4)])), own_layers.Centre(4)],
    ],
)
def test_layers(layers):
    np.random.seed(0)
    assert_agrees(Sequential(layers()), RNG.normal(size=(17, 3, 4)))


# These take their first axis for one that is not the batch's. Those below stand in for them.
ACROSS_THE_BATCH = {"losses", "padded loss", "tensordot", "sort", "cumprod", "average over axes"}
ACROSS_THE_BATCH |= {"column_stack", "diagonals", "reflect", "repeated integers"}
FORMULAS = {
    "copies": lambda x: (
        np.pad(x, [(0, 0), (1, 0), (2, 1)], "reflect") * x.trace(0, 1, 2)[:, None, None]
    ),
    "len": lambda x: x.reshape(len(x), -1) + np.zeros((len(x), 12)) + x.sum() / len(x),
    "two in each row": lambda x: x.reshape(2 * len(x), 6).reshape(len(x), 12),
    "arange": lambda x: x[np.arange(len(x)), x[:, :, 0].argmax(axis=1)],
    "masks": lambda x: np.where((x > 0) & ~(x > 1), x, x * (x != 0.5) + (x < 0).any(1)[:, None]),
    "values": lambda x: x - x.data.max(axis=1, keepdims=True) + stop_gradient(x) + np.floor(x),
    "slices": lambda x: x[:, ::-1, 1:][..., None, -1] + x[::-1, 0, :3, None] + x[-1, 0, 0],
    "arrays": lambda x: (
        x[:, [2, 0], None, [1, 1]].sum(0) + x[:, 0, np.array([1, 0, 1, 0], bool)].T.sum()
    ),
    "look-up": lambda x: Tensor(np.eye(9))[(abs(x) * 2).astype(int) % 9],
    "hash": lambda x: (((x > 0).astype(int) * 4 - 3) * 2654435761 // 7 % 11) * x,
    "pairs": lambda x: x[:, 0] @ x[:, 1].T * np.ones((len(x), len(x))),
    "several outputs": lambda x: (np.einsum("nij,nkj->nik", x, x), x.argmin(-1)),
    "a rule": lambda x: operation(lambda x: (np.round(x, 1), lambda d: d))(x),
    "made weights": lambda x: Convolution(x[:1, None, :2, :2], 0.5)(x[:, None]),
    **{
        f"any shape: {name}": f
        for name, f in ANY_SHAPE.items()
        if name not in ("mask", "tile", "append")
    },
    **{
        f"positive: {name}": lambda x, name=name: getattr(np, name)(abs(x))
        for name in OF_POSITIVES.split()
    },
    **{f"binary: {n}": lambda x, f=f: f(x + 2, x[:, ::-1]) for n, f in enumerate(BINARY)},
    **{
        f"axis: {name}": lambda x, name=name: ALONG_AN_AXIS[name](x, -1)
        for name in ALONG_AN_AXIS.keys() - ACROSS_THE_BATCH
    },
    "sort": lambda x: np.sort(x, axis=1) * np.cumprod(x, 2) * np.prod(x, 1, keepdims=True),
    "arctan2": lambda x: np.arctan2(x, x[:, ::-1]) + F.softmax(x, 1) + np.tile(x, 2)[..., 2:6],
}


@pytest.mark.parametrize("name", sorted(FORMULAS))
def test_formulas(name):
    x = np.random.default_rng(1).uniform(-1.3, 1.3, size=(17, 3, 4))
    assert_agrees(formula_of(lambda self, x: FORMULAS[name](x)), x)


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        (lambda x: x if x.mean() > -9 else -x, "depends on its data"),
        (lambda x: x * x.max().item(), "depends on its data"),
        (lambda x: x[x > 0], "depends on its data"),
        (lambda x: np.stack([row * 2 for row in x]), "other steps for another batch"),
        (lambda x: x + np.random.randn(*x.shape), "random numbers"),
        (lambda x: x * (1 / len(x)), "differs from predict"),
        (lambda x: x - x[:64].mean(axis=0), "differs from predict"),
        (lambda x: np.linalg.inv(x[:, :, :3]), "no operator for inv"),
    ],
)
def test_what_no_file_could_do_is_refused(formula, words):
    with pytest.raises(ValueError, match=words):
        save_onnx(formula_of(lambda self, x: formula(x)), "model.onnx", (3, 4))
    assert not Path("model.onnx").exists()


def test_a_formula_needs_its_inputs_shape():
    with pytest.raises(ValueError, match="example="):
        save_onnx(Sequential([sequence_layers.LayerNorm(3)]), "model.onnx")
