from pathlib import Path

import numpy as np
import pytest

from dataset.cli import main
from tests.support import NAMES


def test_torchvision_reads_our_export(digits):
    datasets = pytest.importorskip("torchvision").datasets
    main(["export", "out", "--to", "torchvision"])
    data = datasets.MNIST("out", train=False)
    assert np.array_equal(data.data, digits[2]) and np.array_equal(data.targets, digits[3])


def test_paddle_reads_our_export(digits):
    datasets = pytest.importorskip("paddle").vision.datasets
    main(["export", "out", "--to", "idx"])
    data = datasets.MNIST(*(f"out/{name}" for name in NAMES[2:]))
    assert np.array_equal(np.reshape(data.images, (-1, 28, 28)), digits[2])
    assert np.array_equal(np.ravel(data.labels), digits[3])


@pytest.mark.parametrize(("reader", "form"), [("mnist", "npz"), ("fashion_mnist", "idx")])
def test_keras_reads_our_export(reader, form, digits, monkeypatch):
    datasets = pytest.importorskip("keras").src.datasets
    main(["export", "out", "--to", form])
    # Keras's get_file takes one exact packing of each file, and downloads in place of any other.
    monkeypatch.setattr(
        getattr(datasets, reader), "get_file", lambda fname, **_: Path("out", fname)
    )
    train, test = getattr(datasets, reader).load_data()
    for got, want in zip((*train, *test), digits):
        np.testing.assert_array_equal(got, want, strict=True)
