"""Finding the data on disk, and what happens when it is wrong. Nothing here has a mirror."""

import gzip
import hashlib
import os
import pickle
from pathlib import Path

import numpy as np
import pytest

from tests.support import (
    FASHION,
    NAMES,
    assert_holds,
    book_dict,
    needs_fashion,
    official,
    own_data,
    packed,
    put,
    put_arrays,
    put_official,
    snapshot,
    unpacked,
)


def dotted(name):
    return name[:-3].replace("-idx", ".idx")


LAYOUTS = {  # the standard name, the packed and the unpacked file -> its path and content
    "flat": lambda n, gz, idx: (n, gz),
    "torchvision": lambda n, gz, idx: (f"MNIST/raw/{n}", gz),
    "split": lambda n, gz, idx: (f"MNIST_Data/{'train' if 'train' in n else 'test'}/{n}", gz),
    "unpacked": lambda n, gz, idx: (n[:-3], idx),
    "unpacked but still .gz": lambda n, gz, idx: (n, idx),
    "7-Zip": lambda n, gz, idx: (dotted(n), idx),
    "packed twice": lambda n, gz, idx: (n, gzip.compress(gz, 1)),
    "Kaggle": lambda n, gz, idx: (f"archive/{n[:-3]}/{dotted(n)}", idx),
    "a browser's second copy": lambda n, gz, idx: (n.upper().replace(".GZ", " (1).gz"), gz),
    "renamed": lambda n, gz, idx: (f"我的 数据/{NAMES.index(n)}.bin", gz),
    "swapped names": lambda n, gz, idx: (NAMES[NAMES.index(n) - 2], gz),  # training for test
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_loads_and_is_left_as_it_was(alone, bundled, folder, digits, layout):
    for name in NAMES:
        path, content = LAYOUTS[layout](name, packed(name, bundled), unpacked(name, bundled))
        put(folder / path, content)
    before = snapshot(folder)
    assert_holds(alone.load_mnist(False, data_dir=folder), digits)
    after = snapshot(folder)
    del after[Path("mnist.pkl")]
    assert after == before


def put_keras(folder, arrays):
    folder.mkdir(parents=True, exist_ok=True)
    np.savez(folder / "mnist.npz", **dict(zip(["x_train", "y_train", "x_test", "y_test"], arrays)))


@pytest.mark.parametrize("place", ["beside", "data", "dataset", "keras", "KERAS_HOME", "paddle"])
def test_usual_places_are_read_only_when_no_folder_is_named(
    alone, bundled, lone_file, home, folder, tmp_path, digits, place, monkeypatch
):
    if place == "KERAS_HOME":
        monkeypatch.setenv("KERAS_HOME", str(tmp_path / "k"))
    where = {
        "beside": Path(lone_file).parent,
        "keras": home / ".keras/datasets",
        "KERAS_HOME": tmp_path / "k/datasets",
        "paddle": home / ".cache/paddle/dataset/mnist",
    }.get(place, Path(place).absolute())
    if "keras" in place.lower():
        put_keras(where, digits)
    elif place == "dataset":
        put(where / "mnist.pkl", pickle.dumps(book_dict(bundled)))
    else:
        put_official(where, bundled)
    before = snapshot(where)
    with pytest.raises(alone.MnistError):
        alone.load_mnist(data_dir=folder)
    assert_holds(alone.load_mnist(False), digits)
    assert snapshot(where) == before
    assert os.listdir(alone.dataset_dir) == ["mnist.pkl"]


@pytest.mark.slow
def test_a_large_folder_is_not_read_through(alone, bundled, folder, digits, monkeypatch):
    for number in range(1500):
        put(folder / f"album {number // 3}" / f"day {number}" / "photo.jpg", b"photo")
    put_official(folder / "work" / "MNIST" / "raw", bundled)
    put_official(folder / "zz" / "mnist", bundled)
    listed, scandir = [], os.scandir
    monkeypatch.setattr(os, "scandir", lambda path: listed.append(path) or scandir(path))
    with pytest.raises(alone.MnistError):
        alone.load_mnist(name="fashion", data_dir=folder)
    assert len(listed) <= 300
    put_official(folder / "MNIST" / "raw", bundled)
    assert_holds(alone.load_mnist(False, data_dir=folder), digits)


@pytest.mark.parametrize("length", [0, 1, 100_000, -4])
def test_a_cut_file_is_named_once_and_kept(mnist, bundled, alone, folder, digits, length):
    cut = put(put_official(folder, bundled) / NAMES[2], packed(NAMES[2], bundled)[:length])
    with pytest.raises(alone.MnistError, match=f"(?s)Damaged files.*{NAMES[2]}"):
        alone.load_mnist(data_dir=folder)
    with pytest.warns(UserWarning, match=NAMES[2]) as caught:
        assert_holds(mnist.load_mnist(False, data_dir=folder), digits)
    assert len(caught) == 1
    assert_holds(mnist.load_mnist(False, data_dir=folder), digits)
    assert cut.read_bytes() == packed(NAMES[2], bundled)[:length]


def test_one_changed_byte_in_a_file_is_named(mnist, bundled, folder, digits):
    changed = bytearray(unpacked(NAMES[2], bundled))
    changed[5000] ^= 1
    for place in (folder / "a", folder / "b" / "downloads"):
        put(put_official(place, bundled) / NAMES[2], changed)
    for named in ("a", "b"):
        with pytest.raises(mnist.MnistError, match=f"{NAMES[2]}.*damaged"):
            mnist.load_mnist(data_dir=folder / named)
    put(put_official(Path(mnist.dataset_dir), bundled) / NAMES[2], changed)
    with pytest.warns(UserWarning, match=f"{NAMES[2]}.*checksum"):
        assert_holds(mnist.load_mnist(False), digits)


@pytest.mark.slow
@needs_fashion
def test_fashion_in_mnists_place_names_the_argument(mnist, folder):
    put_official(folder, FASHION)
    for _ in range(2):
        with pytest.raises(mnist.MnistError, match=r'Fashion-MNIST.*name="fashion"'):
            mnist.load_mnist(data_dir=folder)
        assert_holds(mnist.load_mnist(False, name="fashion", data_dir=folder), official(FASHION))


@pytest.mark.slow
@needs_fashion
@pytest.mark.parametrize("verify", [True, False])
def test_both_data_sets_share_a_folder(alone, bundled, folder, digits, verify):
    put_official(folder / "FashionMNIST/raw", FASHION)
    put_official(folder / "MNIST/raw", bundled)
    for name, want in [("mnist", digits), ("fashion", official(FASHION))] * 2:
        assert_holds(alone.load_mnist(False, name=name, data_dir=folder, verify=verify), want)


def test_own_files_are_never_replaced_by_mnist_or_a_stale_cache(mnist, folder):
    mnist.load_mnist(data_dir=folder)
    for seed in (0, 1):
        before = snapshot(put_arrays(folder, own_data(seed)))
        with pytest.raises(mnist.MnistError, match="verify=False"):
            mnist.load_mnist(data_dir=folder)
        assert_holds(mnist.load_mnist(False, data_dir=folder, verify=False), own_data(seed))
        assert snapshot(folder) == before


@pytest.mark.parametrize("place", ["MNIST/raw", "mnist", "raw", "MNIST_Data/train"])
@pytest.mark.parametrize("has_official_files", [False, True])
def test_own_files_in_mnists_subfolder_are_meant_too(
    mnist, bundled, folder, place, has_official_files
):
    if has_official_files:
        mnist.load_mnist(False, data_dir=put_official(folder, bundled))  # and a cache
    put_arrays(folder / "KMNIST/raw", own_data(1))
    put_arrays(folder / place, own_data())
    with pytest.raises(mnist.MnistError, match=r"it is not MNIST.*verify=False"):
        mnist.load_mnist(data_dir=folder)
    assert_holds(mnist.load_mnist(False, data_dir=folder, verify=False), own_data())


def test_own_files_in_any_subfolder_beat_torchvisions(mnist, bundled, folder):
    put_official(folder / "MNIST/raw", bundled)
    put_arrays(folder / "mine", own_data())
    assert_holds(mnist.load_mnist(False, data_dir=folder, verify=False), own_data())


def test_the_bundled_files_are_the_mirrors_very_bytes():
    published = [  # in torchvision's and Paddle's sources
        "f68b3c2dcbeaaa9fbdd348bbdeb94873",
        "d53e105ee54ea40749a09fcbcd1e9432",
        "9fb629c4189551a2d022fa330f9573f3",
        "ec29112dd5afa0611ce80d1b7f02629c",
    ]
    assert [hashlib.md5(packed(name)).hexdigest() for name in NAMES] == published


def test_own_files_beat_official_ones_beside_them(mnist, bundled, folder):
    put_arrays(put_official(folder, bundled), own_data(), [dotted(name) for name in NAMES])
    assert_holds(mnist.load_mnist(False, data_dir=folder, verify=False), own_data())


def test_own_npz_is_not_replaced(mnist, folder):
    put_keras(folder, own_data())
    with pytest.raises(mnist.MnistError, match="verify=False"):
        mnist.load_mnist(data_dir=folder)
    assert_holds(mnist.load_mnist(False, data_dir=folder, verify=False), own_data())


def test_other_data_elsewhere_is_passed_over(mnist, folder, digits):
    put_arrays(folder / "kmnist", own_data())
    put_arrays(folder / "KMNIST 2/raw", own_data())
    put_arrays(Path("data"), own_data())
    assert_holds(mnist.load_mnist(False, data_dir=folder), digits)
    assert_holds(mnist.load_mnist(False), digits)


def test_verify_false_never_guesses(mnist, folder):
    with pytest.raises(mnist.MnistError, match=f"lacks {NAMES[0]}"):
        mnist.load_mnist(data_dir=folder, verify=False)
    put_arrays(folder / "a", own_data(0))
    put_arrays(folder / "b", own_data(1))
    with pytest.raises(mnist.MnistError, match="differ"):
        mnist.load_mnist(data_dir=folder, verify=False)


def test_wrong_arguments(mnist, folder):
    with pytest.raises(mnist.MnistError, match='name="fashion"'):
        mnist.load_mnist(name="cifar")
    with pytest.raises(mnist.MnistError, match="is a file"):
        mnist.load_mnist(data_dir=put(folder / "mnist.npz", b""))


@pytest.mark.parametrize("place", ["MNIST_DIR", "user's folder"])
def test_a_named_folder_falls_back_before_the_network(
    alone, bundled, folder, tmp_path, serve, monkeypatch, digits, place
):
    if place == "MNIST_DIR":
        monkeypatch.setenv(
            "MNIST_DIR", str(put_official(tmp_path / "shared by the class", bundled))
        )
    else:
        put_official(Path(alone.dataset_dir), bundled)
    mirror = serve()
    assert_holds(alone.load_mnist(False, data_dir=folder, mirrors=[mirror.url]), digits)
    assert mirror.requests == []


def test_a_git_lfs_pointer_is_named(alone, folder):
    put(folder / NAMES[0], b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n")
    with pytest.raises(alone.MnistError, match=f"{NAMES[0]}: it is a Git LFS pointer.*lfs pull"):
        alone.load_mnist(data_dir=folder)
