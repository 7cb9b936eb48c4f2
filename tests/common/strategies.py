import numpy as np
from hypothesis import strategies as st

from common.layers import BatchNormalization, Dropout, Relu, Sigmoid
from common.network import Sequential
from tests.common.own_layers import Centre, PReLU, Residual, affine


@st.composite
def laid_out(draw, array):
    """The same values, with the axes in any order in memory and perhaps gaps. Read-only."""
    order = draw(st.permutations(range(array.ndim)))
    stored = np.repeat(array.transpose(order), 2, axis=-1)[..., ::2]
    view = (stored if draw(st.booleans()) else stored.copy()).transpose(np.argsort(order))
    view.flags.writeable = False
    return view


@st.composite
def small_numbers(draw, shape, dtype):
    """Whole numbers, so that sums are exact and ties are common."""
    values = np.random.default_rng(draw(st.integers(0, 999))).integers(-3, 4, shape)
    return draw(laid_out(values.astype(dtype)))


@st.composite
def windows(draw, pooling=False):
    """x, window height, window width, stride, pad"""
    FH, FW, stride = (draw(st.integers(1, 4)) for _ in range(3))
    pad = draw(st.integers(0, min(FH, FW) - 1 if pooling else 4))
    H, W = (draw(st.integers(max(side - 2 * pad, 1), 8)) for side in (FH, FW))
    shape = (draw(st.integers(1, 3)), draw(st.sampled_from([1, 3, 4, 5])), H, W)
    return draw(small_numbers(shape, draw(st.sampled_from(["f4", "f8"])))), FH, FW, stride, pad


def recipes(kinds=("affine", "sigmoid", "prelu", "norm", "relu", "dropout", "centre")):
    """Descriptions of nested networks: a list of kinds, in which (wrapper, list) is a block."""

    def blocks(inner):
        wrappers = st.sampled_from(["residual", "sequential"])
        return st.tuples(wrappers, st.lists(inner, min_size=1, max_size=3))

    return st.lists(st.recursive(st.sampled_from(kinds), blocks, max_leaves=4), max_size=3)


def build(recipe, seed):
    """A network from 4 inputs to 3 classes."""
    rng = np.random.default_rng(seed)
    makers = {
        "affine": lambda: affine(rng, 4, 4),
        "sigmoid": Sigmoid,
        "relu": Relu,
        "prelu": lambda: PReLU(4),
        "norm": lambda: BatchNormalization(rng.uniform(1, 2, 4), rng.normal(size=4)),
        "dropout": lambda: Dropout(0.2),
        "centre": lambda: Centre(4),
    }

    def make(item):
        if isinstance(item, str):
            return makers[item]()
        body = Sequential(map(make, item[1]))
        return Residual(body) if item[0] == "residual" else body

    return Sequential([*map(make, recipe), affine(rng, 4, 3)], rng=seed if seed % 2 else None)
