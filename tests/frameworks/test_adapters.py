"""Against the real frameworks. Each test is skipped if its framework is not installed."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from dataset.augment import GaussianNoise, RandomAffine
from dataset.batches import Batches
from dataset.transforms import Compose, Standardize, ToNCHW
from tests.support import (
    BUNDLED,
    FASHION,
    NAMES,
    ROOT,
    idx_bytes,
    needs_fashion,
    own_data,
    put,
    put_arrays,
    run_python,
    unpacked,
)

DATA_SETS = [
    pytest.param("MNIST", BUNDLED, id="mnist"),
    pytest.param("FashionMNIST", FASHION, id="fashion", marks=needs_fashion),
]


def adapter(framework):
    pytest.importorskip(framework)
    return __import__(f"dataset.adapters.{framework}", fromlist=["loader"])


@pytest.fixture
def make_batches(digits):
    transform = Compose([RandomAffine(10, 0.1), GaussianNoise(), Standardize.of(), ToNCHW()])
    return lambda: Batches(digits[0][:300], digits[1][:300], 64, seed=3, transform=transform)


def as_bytes(epoch):
    arrays = [[np.asarray(part) for part in batch] for batch in epoch]
    assert all((x.dtype, t.dtype, t.ndim) == (np.float32, np.int64, 1) for x, t in arrays)
    return [(x.tobytes(), t.tobytes()) for x, t in arrays]


@pytest.mark.parametrize(
    ("framework", "options"),
    [
        ("torch", {}),
        ("torch", {"num_workers": 2}),
        ("torch", {"num_workers": 2, "persistent_workers": True, "pin_memory": True}),
        ("paddle", {}),
        ("keras", {}),
    ],
)
def test_two_epochs_are_bit_identical_to_numpys(framework, options, make_batches):
    loader, batches = adapter(framework).loader(make_batches(), **options), make_batches()
    epochs = [list(loader) for _ in range(2)]
    assert len(loader) == 5 and as_bytes(epochs[0]) != as_bytes(epochs[1])
    assert [as_bytes(epoch) for epoch in epochs] == [as_bytes(batches) for _ in range(2)]
    assert tuple(epochs[0][0][0].shape) == (
        (64, 28, 28, 1) if framework == "keras" else (64, 1, 28, 28)
    )


@pytest.mark.parametrize("framework", ["torch", "paddle", "keras"])
def test_a_look_at_one_batch_takes_an_epoch_everywhere(framework, make_batches):
    loader, batches = adapter(framework).loader(make_batches()), make_batches()
    for source in (loader, batches):
        next(iter(source))
    assert batches.epoch == 1 and as_bytes(loader) == as_bytes(batches)


def test_keras_fit_sees_each_epoch_in_turn(make_batches):
    loader, batches = adapter("keras").loader(make_batches()), make_batches()
    import keras

    seen = []

    class Watching(keras.Sequential):
        def train_step(self, data):
            seen.append((data[0], data[1].long()))  # Keras narrows the labels to int32
            return super().train_step(data)

    model = Watching([keras.layers.Flatten(), keras.layers.Dense(10, "softmax")])
    model.compile("sgd", "sparse_categorical_crossentropy")
    for source in (loader, batches):
        next(iter(source))
    model.fit(loader, epochs=2, shuffle=False, verbose=0)
    model.fit(loader, epochs=1, verbose=0)
    assert as_bytes(seen[:10]) == as_bytes(batches) + as_bytes(batches)
    assert sorted(as_bytes(seen[10:])) == sorted(as_bytes(batches))


def test_an_unshuffled_keras_source_stays_so(digits):
    loader = adapter("keras").loader(
        Batches(digits[2][:100] / 255, digits[3][:100], 32, shuffle=False)
    )
    import keras

    model = keras.Sequential([keras.layers.Flatten()])
    for _ in range(2):
        assert_allclose(
            model.predict(loader, verbose=0), digits[2][:100].reshape(100, -1) / 255, 1e-6
        )


@pytest.mark.parametrize(("kind", "files"), DATA_SETS)
@pytest.mark.parametrize("train", [True, False])
def test_the_torchvision_drop_in(kind, files, train, tmp_path):
    ours = getattr(adapter("torch"), kind)
    vision = pytest.importorskip("torchvision")
    import torch

    for name in NAMES:
        put(tmp_path / kind / "raw" / name[:-3], unpacked(name, files))
    steps = vision.transforms.Compose([vision.transforms.Resize(32), vision.transforms.ToTensor()])
    sets = [
        cls(tmp_path, train, steps, lambda t: t + 1)
        for cls in (ours, getattr(vision.datasets, kind))
    ]
    assert sets[0].classes == sets[1].classes and sets[0].class_to_idx == sets[1].class_to_idx
    for name in ("data", "targets"):
        torch.testing.assert_close(getattr(sets[0], name), getattr(sets[1], name))
    for data in sets:
        data.data, data.targets = data.data[data.targets < 2], data.targets[data.targets < 2]
    assert len(sets[0]) == len(sets[1]) and type(sets[0][0][1]) is int
    torch.testing.assert_close(
        *(next(iter(torch.utils.data.DataLoader(data, 50))) for data in sets)
    )


def test_the_torch_drop_in_needs_no_download(digits):
    image, label = adapter("torch").MNIST("./data", download=True)[0]
    assert (image.mode, label) == ("L", 5) and np.array_equal(image, digits[0][0])


@pytest.mark.parametrize(("kind", "files"), DATA_SETS)
@pytest.mark.parametrize("backend", ["pil", "cv2"])
def test_the_paddle_drop_in(kind, files, backend, tmp_path):
    ours = getattr(adapter("paddle"), kind)
    import paddle

    shutil.copytree(files, tmp_path / "data")
    transforms = paddle.vision.transforms
    steps = transforms.Compose([transforms.ToTensor(), transforms.Normalize([0.5], [0.5])])
    options = {"mode": "test", "backend": backend, "transform": steps}
    paths = [str(files / name) for name in NAMES[2:]]
    sets = [getattr(paddle.vision.datasets, kind)(*paths, **options), ours(*paths, **options)]
    sets.append(ours(data_dir=tmp_path / "data", **options))
    want, *others = (next(iter(paddle.io.DataLoader(data, batch_size=50))) for data in sets)
    assert {len(data) for data in sets} == {10000} and want[1].shape == [50, 1]
    for got in others:
        for a, b in zip(got, want):
            assert_array_equal(a.numpy(), b.numpy(), strict=True)


def test_the_keras_drop_in(digits, tmp_path, monkeypatch):
    ours = adapter("keras")
    from keras.src.datasets import mnist as real

    np.savez("mnist.npz", **dict(zip(["x_train", "y_train", "x_test", "y_test"], digits)))
    monkeypatch.setattr(real, "get_file", lambda **_: "mnist.npz")  # in place of its download
    for got in (ours.mnist.load_data(), ours.load_data(os.path.abspath("mnist.npz"))):
        for got_part, want_part in zip(got, real.load_data()):
            for a, b in zip(got_part, want_part):
                assert_array_equal(a, b, strict=True)


@needs_fashion
def test_the_keras_fashion_drop_in(monkeypatch):
    ours = adapter("keras")
    from keras.src.datasets import fashion_mnist as real

    folder = shutil.copytree(FASHION, Path.home() / ".keras/datasets/fashion-mnist")
    monkeypatch.setattr(real, "get_file", lambda name, **_: folder / name)  # for its download
    loaded = ours.fashion_mnist.load_data(), real.load_data()
    for got, want in zip(*loaded):
        for a, b in zip(got, want):
            assert_array_equal(a, b, strict=True)


@pytest.mark.parametrize("framework", ["torch", "paddle"])
@pytest.mark.parametrize("shape", [(-1, 784), (-1, 28, 28), (-1, 1, 28, 28), (-1, 28, 28, 1)])
def test_array_datasets_suit_to_tensor(framework, shape, digits):
    ArrayDataset, module = adapter(framework).ArrayDataset, sys.modules[framework]
    if framework == "torch":
        transforms, DataLoader = (
            pytest.importorskip("torchvision").transforms,
            module.utils.data.DataLoader,
        )
        chains = [[transforms.ToTensor()], [transforms.ToPILImage(), transforms.ToTensor()]]
    else:
        transforms, DataLoader = module.vision.transforms, module.io.DataLoader
        chains = [[transforms.ToTensor()]]
    x, t = digits[2][:8], digits[3][:8]
    for steps in [None, *map(transforms.Compose, chains)]:
        for images in (x, x / 255):
            got, labels = next(
                iter(DataLoader(ArrayDataset(images.reshape(shape), t, steps), batch_size=8))
            )
            assert_allclose(
                got.numpy(), x.reshape((-1, 1, 28, 28) if steps else shape) / 255, atol=0.004
            )
            assert got.numpy().dtype == np.float32
            assert_array_equal(labels.numpy(), t.astype(np.int64), strict=True)


@pytest.mark.parametrize("framework", ["torch", "paddle"])
def test_tensors_can_be_plotted_and_checked(framework, digits):
    module = pytest.importorskip(framework)
    from dataset import checks, plot

    x, t = digits[2][:4, None] / 255, digits[3][:4].astype(np.int64)
    if framework == "torch":
        x, t = module.tensor(x, requires_grad=True), module.tensor(t)
    else:
        x, t = module.to_tensor(x, stop_gradient=False), module.to_tensor(t)
    assert [axes.get_title() for axes in plot.grid(x, t, t).axes] == ["7", "2", "1", "0"]
    assert checks.check(x, t).ok


@pytest.mark.parametrize(
    ("framework", "others"),
    [("torch", "paddle keras"), ("paddle", "torch keras"), ("keras", "paddle")],
)
def test_each_adapter_imports_only_its_framework(framework, others):
    pytest.importorskip(framework)
    program = (
        f"import sys, dataset.adapters.{framework}; print(set({others.split()}) & set(sys.modules))"
    )
    assert run_python("-c", program).stdout == "set()\n"


DISTRIBUTED = """
import json, sys, numpy, torch.distributed as dist
from dataset.adapters.torch import loader
from dataset.batches import Batches
from mnist import load_mnist

rank = int(sys.argv[1])
dist.init_process_group("gloo", init_method=sys.argv[2], rank=rank, world_size=2)
(x, _), _ = load_mnist(normalize=False, data_dir="empty")
mine = [ids for _, ids in loader(Batches(x, numpy.arange(len(x)), 500, seed=1, shard=(rank, 2)))]
import torch
everyone = [torch.empty(30000, dtype=torch.int64) for _ in range(2)]
dist.all_gather(everyone, torch.cat(mine))
print(json.dumps(torch.cat(everyone).tolist()))
dist.destroy_process_group()
"""


def test_two_processes_cover_an_epoch_once():
    pytest.importorskip("torch")
    loopback = "lo" if sys.platform == "linux" else "lo0"
    environment = {**os.environ, "PYTHONPATH": str(ROOT), "GLOO_SOCKET_IFNAME": loopback}
    workers = [
        subprocess.Popen(
            [sys.executable, "-c", DISTRIBUTED, rank, Path("meeting").absolute().as_uri()],
            env=environment,
            stdout=subprocess.PIPE,
        )
        for rank in "01"
    ]
    try:
        ids = [
            json.loads(worker.communicate(timeout=300)[0].splitlines()[-1]) for worker in workers
        ]
    finally:
        for worker in workers:
            worker.kill()
    assert ids[0] == ids[1] != sorted(ids[0]) == list(range(60000))
    assert os.listdir("empty") == ["mnist.pkl"]


def test_the_torch_drop_in_is_torchvisions_class(digits):
    ours, vision = adapter("torch"), pytest.importorskip("torchvision")
    data = ours.MNIST("data", False, vision.transforms.ToTensor(), download=True)
    assert not os.path.exists("data")
    data.download()
    theirs = vision.datasets.MNIST("data", False, vision.transforms.ToTensor())
    assert (repr(data), data.raw_folder) == (repr(theirs), theirs.raw_folder)
    assert vision.datasets.wrap_dataset_for_transforms_v2(data)[0][1] == 7

    class Inverted(ours.MNIST):
        def _load_data(self):
            x, t = vision.datasets.MNIST._load_data(self)
            return 255 - x, t

    class Other(ours.MNIST):
        mirrors, resources = [], [(name, "0" * 32) for name in NAMES]

    assert np.array_equal(Inverted("data", train=False).data, 255 - digits[2])
    with pytest.raises(RuntimeError, match="not found"):
        Other("data")


def test_the_advice_for_own_files_works():
    ours = adapter("torch")
    put_arrays(Path("own"), own_data())
    with pytest.raises(RuntimeError, match="verify=False"):
        ours.MNIST("own")
    assert np.array_equal(ours.MNIST("own", verify=False).data, own_data()[0])
    for name, array in zip(NAMES, own_data()):
        put(Path("root/MNIST/raw", name[:-3]), idx_bytes(array))
    with pytest.warns(UserWarning, match="not hold the official data"):
        assert np.array_equal(ours.MNIST("root").data, own_data()[0])


def test_the_torch_drop_in_without_torchvision():
    pytest.importorskip("torch")
    program = """
import sys; sys.modules["torchvision"] = None
from dataset.adapters.torch import MNIST
data = MNIST("data", train=False, download=True)
print(data, data[0][1], data.classes[0])
"""
    assert run_python("-c", program).stdout.endswith("10000 7 0 - zero\n")


def test_the_paddle_drop_in_has_paddles_attributes():
    data = adapter("paddle").MNIST(mode="test")
    theirs = sys.modules["paddle"].vision.datasets.MNIST(data.image_path, data.label_path)
    assert isinstance(data, type(theirs)) and data.dtype == theirs.dtype
    assert np.array_equal(data.images, theirs.images) and np.array_equal(data.labels, theirs.labels)


@pytest.mark.parametrize(("batch_size", "workers"), [(4, 2), (40, 1)])
def test_each_keras_pass_is_one_whole_epoch(batch_size, workers):
    def make():
        return Batches(np.arange(40.0)[:, None], np.zeros(40), batch_size, seed=0)

    loader, batches, seen = adapter("keras").loader(make()), make(), []
    import keras

    class Watching(keras.Sequential):
        def train_step(self, data):
            seen.extend(data[0].ravel().tolist())
            return super().train_step(data)

    model, loader.workers = Watching([keras.layers.Dense(1)]), workers
    model.compile("adam", "mse")
    model.fit(loader, epochs=3, shuffle=False, verbose=0)
    assert seen == [value for _ in range(3) for x, _ in batches for value in x.ravel()]


def test_the_samplers_set_epoch_resumes(make_batches):
    loader, batches = adapter("torch").loader(make_batches()), make_batches()
    loader.sampler.set_epoch(2)
    batches.epoch = 2
    assert as_bytes(loader) == as_bytes(batches)


@pytest.mark.parametrize("framework", ["torch", "paddle", "keras"])
def test_batches_without_labels(framework, digits):
    (x,) = next(iter(adapter(framework).loader(Batches(digits[2][:9], shuffle=False))))
    assert np.array_equal(np.squeeze(np.asarray(x)), digits[2][:9])
