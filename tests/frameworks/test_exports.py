import shutil

import numpy as np
import pytest

from dataset.cli import main
from tests.support import NAMES


@pytest.mark.parametrize("framework", ["torchvision", "paddle", "keras"])
def test_the_frameworks_read_our_exports(framework, digits, private_home):
    module = pytest.importorskip(framework)
    if framework == "torchvision":
        main(["export", "out", "--to", "torchvision"])
        x = module.datasets.MNIST("out", train=False).data.numpy()
    elif framework == "paddle":
        main(["export", "out", "--to", "idx"])
        x = module.vision.datasets.MNIST(*(f"out/{name}" for name in NAMES[2:])).images
    else:  # Keras holds mnist.npz to one file's checksum, but reads Fashion's IDX files as they are
        folder = private_home / ".keras/datasets/fashion-mnist"
        main(["export", str(folder), "--to", "idx", "--force"])
        x = module.datasets.fashion_mnist.load_data()[1][0]
        shutil.rmtree(private_home / ".keras/datasets")
    assert np.array_equal(np.reshape(x, (-1, 28, 28)), digits[2])
