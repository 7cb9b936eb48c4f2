import numpy as np
from hypothesis import strategies as st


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
    shape = (draw(st.integers(1, 3)), draw(st.integers(1, 3)), H, W)
    return draw(small_numbers(shape, draw(st.sampled_from(["f4", "f8"])))), FH, FW, stride, pad
