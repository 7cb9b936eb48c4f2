"""The two promises: programs written against a release keep working, and its files keep opening.

Everything in release_4db1b66/ was written by that commit. Never write it again with later code.
"""

import functools
import importlib
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import mnist
from dataset.transforms import load_transform
from tests.promises import programs, surface
from tests.support import assert_holds

RELEASE = Path(__file__).parent / "release_4db1b66"
RECORD = json.loads((RELEASE / "surface.json").read_text(encoding="utf-8"))


def skip_without_its_framework(module):
    for framework in ("torch", "paddle", "keras"):
        if module.endswith(framework):
            pytest.importorskip(framework)


@pytest.mark.parametrize("module", RECORD["names"])
def test_names_and_signatures(module):
    skip_without_its_framework(module)
    for name, released in RECORD["names"][module].items():
        value = functools.reduce(getattr, name.split("."), importlib.import_module(module))
        if released is not None:
            current = surface.parameters(getattr(value, "__func__", value))
            assert surface.accepts_every_call(current, released), name


@pytest.mark.parametrize(
    "broken", ["b=1 | a | * | c=2", "a | b=3 | * | c=2", "a | b=1", "a | b=1 | * | c=2 | d"]
)
def test_a_changed_signature_would_be_noticed(broken):
    assert surface.accepts_every_call("a | b=1 | c=2 | * | d=4", "a | b=1 | * | c=2")
    assert not surface.accepts_every_call(broken, "a | b=1 | * | c=2")


def test_attributes(digits):
    objects = programs.used_objects(*digits[:2])
    for kind, names in RECORD["attributes"].items():
        # The release's manual calls working arrays private. This one held 100 MB for nothing.
        promised = set(names.split()) - ({"x"} if kind == "Pooling" else set())
        assert [name for name in promised if not hasattr(objects[kind], name)] == [], kind


@pytest.mark.filterwarnings("ignore:.*found in sys.modules:RuntimeWarning")
@pytest.mark.parametrize("program", RECORD["flags"])
def test_flags(program):
    skip_without_its_framework(program)
    assert set(RECORD["flags"][program]) <= set(surface.flags_of(program))


def test_a_seed_gives_the_same_values(digits):
    results = programs.seeded_results(digits[0][:200], digits[1][:200])
    with np.load(RELEASE / "seeded.npz") as released:
        for name, values in released.items():
            tolerance = 1e-4 if values.dtype == np.float32 else 1e-7
            assert_allclose(results[name], values, rtol=0, atol=tolerance, err_msg=name)


def test_cache_1_opens(tmp_path, monkeypatch, digits):
    (folder,) = RELEASE.glob("custom-*")
    cache = shutil.copytree(folder, tmp_path / folder.name) / "mnist.pkl"
    monkeypatch.setattr(mnist, "key_file", {key: f"few-{key}.gz" for key in mnist.key_file})
    loaded = mnist.load_mnist(False, data_dir=tmp_path, download=False)
    assert_holds(loaded, [array[:count] for array, count in zip(digits, (6, 6, 2, 2))])
    assert cache.read_bytes() == (folder / "mnist.pkl").read_bytes()


@pytest.mark.parametrize("name", ["weights.npz", "weights.pkl"])
def test_weights_open_with_their_running_values(name, digits):
    network = programs.normalised_cnn(seed=1)
    network.load_params(RELEASE / name)
    with np.load(RELEASE / "outputs.npz") as released:
        assert_allclose(network.predict(digits[2][:5, None] / 255), released["scores"], atol=1e-9)


def test_preprocessing_1_opens(digits):
    prepare = load_transform(RELEASE / "preprocessing.json")
    with np.load(RELEASE / "outputs.npz") as released:
        assert_allclose(prepare(digits[2][:2]), released["preprocessed"], atol=1e-6)
