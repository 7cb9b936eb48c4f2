"""The loader and common each have an unpickler. Both must give what pickle.load gives."""

import pickle
import tracemalloc
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst

import mnist
from common._storage.unpickle import unpickle as by_common
from dataset.formats import read
from tests.support import put


def by_the_loader(content):
    return {key: mnist.as_array(value) for key, value in mnist.unpickle(content).items()}


both = pytest.mark.parametrize("unpickle", [by_the_loader, by_common])


@both
@given(
    array=npst.arrays(
        st.sampled_from(["u1", "<i4", ">i2", "<f4", ">f8", "?"]),
        npst.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=4),
        fill=st.nothing(),
    ),
    protocol=st.integers(0, 5),
    writable=st.booleans(),
    data=st.data(),
)
def test_every_layout_and_protocol(unpickle, array, protocol, writable, data):
    array = array.transpose(data.draw(st.permutations(range(array.ndim))))
    if array.ndim:
        array = array[:: data.draw(st.sampled_from([1, 1, 2, -1]))]
    array.flags.writeable = writable
    content = pickle.dumps({"a": array}, protocol)
    got, want = np.asarray(unpickle(content)["a"]), pickle.loads(content)["a"]
    got = got.astype(want.dtype, casting="equiv", copy=False)  # only the byte order may differ
    assert (got.dtype, got.shape, got.tobytes()) == (want.dtype, want.shape, want.tobytes())
    assert got.flags.writeable


def test_transposed_images_read_as_they_were_pickled(digits):
    x, t = digits[2][:20].copy().transpose(0, 2, 1), digits[3][:20]
    path = put(Path("data.pkl"), pickle.dumps({"x_train": x, "y_train": t}, 5))
    assert np.array_equal(read(path)[0][0], x)


@both
@pytest.mark.parametrize("content", ["80 02 7d 72 80 d1 f0 08 2e", "80 05 96 00000080 00000000 2e"])
def test_a_few_bytes_cannot_claim_gigabytes(unpickle, content):
    tracemalloc.start()
    with suppress(EOFError, ValueError):
        unpickle(bytes.fromhex(content))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1e6


@both
def test_arrays_of_objects_are_refused(unpickle):
    with pytest.raises((ValueError, TypeError), match=r"(?i)object"):
        unpickle(pickle.dumps({"a": np.array([{}, 1], object)}))
