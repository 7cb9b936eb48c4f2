"""Scripts that know nothing of this project, under `run` and `patch`."""

import os
from pathlib import Path

import numpy as np
import pytest

from dataset.adapters import patch
from tests.support import FASHION, official, put, put_official, run_python

SUMS = "print(x.shape, int(x.sum(dtype='i8')), t[:3].tolist())"
SCRIPTS = {
    "torchvision": """
from torch.utils.data import DataLoader
from torchvision import datasets, transforms
data = datasets.{Class}("../data", train=False, transform=transforms.PILToTensor())
if __name__ == "__main__":
    assert type(data).__module__ == "torchvision.datasets.mnist"
    batches = DataLoader(data, 10000, num_workers=1, multiprocessing_context="spawn")
    x, t = (tensor.squeeze().numpy() for tensor in next(iter(batches)))
    {SUMS}
""",
    "keras": "import keras\n_, (x, t) = keras.datasets.{module}.load_data()\n{SUMS}",
    "paddle": """
import numpy, paddle
data = paddle.vision.datasets.{Class}(mode="test")
x, t = numpy.reshape(data.images, (-1, 28, 28)), numpy.ravel(data.labels)
{SUMS}
""",
    "sklearn": """
from sklearn.datasets import fetch_openml
data = fetch_openml("{openml}", version=1)
assert data.data.columns[-1] == "pixel784" and data.target.dtype == "category"
assert isinstance(data.target[0], str) and len(data.frame) == 70000
x, t = data.data.to_numpy()[60000:].reshape(-1, 28, 28), data.target.to_numpy(int)[60000:]
{SUMS}
""",
}
NAMES = {
    "mnist": {"Class": "MNIST", "module": "mnist", "openml": "mnist_784"},
    "fashion": {"Class": "FashionMNIST", "module": "fashion_mnist", "openml": "Fashion-MNIST"},
}
OFFLINE = "import socket; socket.getaddrinfo = None\n"


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("framework", SCRIPTS)
def test_a_tutorial_runs_unchanged_and_offline(framework, name, digits, tmp_path, monkeypatch):
    pytest.importorskip(framework)
    if name == "fashion" and not FASHION.is_dir():
        pytest.skip("Fashion-MNIST is not on disk")
    if name == "fashion":
        monkeypatch.setenv(
            "MNIST_DIR", str(put_official(tmp_path / "usual/fashion", FASHION).parent)
        )
    x, t = (official(FASHION) if name == "fashion" else digits)[2:]
    put(Path("a/main.py"), (OFFLINE + SCRIPTS[framework].format(SUMS=SUMS, **NAMES[name])).encode())
    output = run_python("-m", "dataset", "run", "main.py", cwd="a").stdout
    assert output.endswith(f"{x.shape} {x.sum(dtype='i8')} {t[:3].tolist()}\n")
    assert list(Path().rglob("*.pkl")) == []


def test_patch_in_a_notebook_and_undo(digits):
    datasets = pytest.importorskip("torchvision").datasets
    fetch_openml = pytest.importorskip("sklearn.datasets").fetch_openml
    before = dict(vars(datasets.MNIST))
    with patch():
        assert patch() is patch()
        assert np.array_equal(datasets.MNIST("data", download=True).data, digits[0])
        x, t = fetch_openml(data_id=554, return_X_y=True, as_frame=False)
        assert np.array_equal(x[:60000], digits[0].reshape(-1, 784)) and list(t[:2]) == ["5", "0"]
        with pytest.raises(RuntimeError, match="not found"):
            datasets.KMNIST("data")
    assert dict(vars(datasets.MNIST)) == before and os.listdir("data") == ["MNIST"]
    with pytest.raises(RuntimeError, match="not found"):
        datasets.MNIST("elsewhere")
