"""The two promises: programs written against a release keep working, and its files keep opening.

Everything in a release_*/ folder was written by that commit. Never write it again with later code.
A release's surface.json has the names that its docs, or the book, show and no earlier one's did.
"""

import functools
import gzip
import importlib
import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import mnist
from dataset.transforms import load_transform
from tests.promises import programs, surface
from tests.support import assert_holds, run_python

COMMITS = ("4db1b66", "ef73859", "6bfee9b", "6004aa2", "802e8e7")
RELEASES = [Path(__file__).parent / f"release_{commit}" for commit in COMMITS]
FIRST, SECOND, THIRD, FOURTH, FIFTH = RELEASES
each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder.name)


def recorded(section):
    """Each release's (name, record) pairs."""
    records = [json.loads((folder / "surface.json").read_bytes())[section] for folder in RELEASES]
    return [pytest.param(*pair, id=pair[0]) for record in records for pair in record.items()]


def skip_without_its_framework(module):
    for framework in ("torch", "paddle", "keras"):
        if module.endswith(framework):
            pytest.importorskip(framework)


@pytest.mark.parametrize(("module", "names"), recorded("names"))
def test_names_and_signatures(module, names):
    skip_without_its_framework(module)
    for name, released in names.items():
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
    for kind, names in (pair.values for pair in recorded("attributes")):
        assert [name for name in names.split() if not hasattr(objects[kind], name)] == [], kind


@pytest.mark.filterwarnings("ignore:.*found in sys.modules:RuntimeWarning")
@pytest.mark.parametrize(("program", "flags"), recorded("flags"))
def test_flags(program, flags):
    skip_without_its_framework(program)
    assert set(flags) <= set(surface.flags_of(program))


def test_a_seed_gives_the_same_values(digits):
    results = programs.seeded_results(digits[0][:200], digits[1][:200])
    with np.load(FIRST / "seeded.npz") as released:
        for name, values in released.items():
            tolerance = 1e-4 if values.dtype == np.float32 else 1e-7
            assert_allclose(results[name], values, rtol=0, atol=tolerance, err_msg=name)


@each_release
def test_cache_1_opens(release, tmp_path, monkeypatch, digits):
    (folder,) = release.glob("custom-*")
    cache = shutil.copytree(folder, tmp_path / folder.name) / "mnist.pkl"
    monkeypatch.setattr(mnist, "key_file", {key: f"few-{key}.gz" for key in mnist.key_file})
    loaded = mnist.load_mnist(False, data_dir=tmp_path, download=False)
    assert_holds(loaded, [array[:count] for array, count in zip(digits, (6, 6, 2, 2))])
    assert cache.read_bytes() == (folder / "mnist.pkl").read_bytes()


@each_release
@pytest.mark.parametrize("name", ["weights.npz", "weights.pkl"])
def test_weights_open_with_their_running_values(release, name, digits):
    network = programs.normalised_cnn(seed=1)
    network.load_params(release / name)
    with np.load(release / "outputs.npz") as released:
        assert_allclose(network.predict(digits[2][:5, None] / 255), released["scores"], atol=1e-9)


def test_preprocessing_1_opens(digits):
    prepare = load_transform(FIRST / "preprocessing.json")
    with np.load(FIRST / "outputs.npz") as released:
        assert_allclose(prepare(digits[2][:2]), released["preprocessed"], atol=1e-6)


@each_release
def test_whole_pickled_trainers_and_their_networks_go_on(release):
    trainers = pickle.loads(gzip.decompress((release / "trainers.pkl.gz").read_bytes()))
    for trainer, want in zip(trainers, json.loads((release / "trainers_losses.json").read_text())):
        trainer.train()
        assert_allclose(trainer.train_loss_list, want, atol=1e-7)


@pytest.mark.parametrize("release", RELEASES[1:], ids=COMMITS[1:])
@pytest.mark.parametrize("run", programs.RUNS)
def test_trainer_state_1_resumes_to_the_same_end(release, run, digits):
    trainer = programs.trainer_for(run, *digits[:2], seed=1)
    trainer.load_state(release / f"state_{run.replace(' ', '_')}.npz")
    trainer.train()
    with np.load(release / "outputs.npz") as released:
        assert_allclose(trainer.train_loss_list, released[f"{run} losses"], atol=1e-7)
        scores = trainer.network.predict(digits[2][:5, None] / 255)
        assert_allclose(scores, released[f"{run} scores"], atol=1e-6)


@pytest.mark.parametrize("kind", ["plain", "tied"])
def test_formulas_open_with_their_ties_and_frozen_weights(kind):
    resumed, loaded = (programs.formula_trainer(seed, kind == "tied") for seed in (1, 2))
    loaded.network.load_params(FOURTH / f"formulas_{kind}_weights.npz")
    with np.load(FOURTH / "outputs.npz") as released:
        scores, losses = released[f"{kind} formulas scores"], released[f"{kind} formulas losses"]
    assert_allclose(loaded.network.predict(loaded.x_train), scores, atol=1e-9)

    resumed.load_state(FOURTH / f"formulas_{kind}_state.npz")
    generator = np.random.get_state()
    for trainer in (resumed, pickle.loads((FOURTH / f"formulas_{kind}.pkl").read_bytes())):
        np.random.set_state(generator)
        trainer.train()
        assert_allclose(trainer.train_loss_list, losses, atol=1e-7)
        assert "Wq1" not in trainer.network.params


@pytest.mark.parametrize("kind", ["tied", "shift"])
def test_weights_and_runs_with_frozen_and_tied_layers_open(kind):
    resumed, loaded = (programs.tied_trainer(seed, kind == "shift") for seed in (1, 2))
    loaded.network.load_params(FIFTH / f"{kind}_weights.npz")
    resumed.load_state(FIFTH / f"{kind}_state.npz")
    unpickled, generator = pickle.loads((FIFTH / f"{kind}.pkl").read_bytes()), np.random.get_state()
    released = dict(np.load(FIFTH / "outputs.npz"))
    for trainer in (loaded, resumed, unpickled):
        outputs = trainer.network.predict(trainer.x_train)
        assert_allclose(outputs, released[f"{kind} outputs"], atol=1e-9)
        assert "W1" not in trainer.network.params
    for trainer in (resumed, unpickled):
        np.random.set_state(generator)
        trainer.train()
        assert len(trainer.train_loss_list) == 8
        if kind == "tied":  # the shift is now learned, so that run goes on differently
            assert_allclose(trainer.train_loss_list, released["tied losses"], atol=1e-7)


@pytest.mark.parametrize("release", [SECOND, THIRD], ids=COMMITS[1:3])
def test_workbook_notebooks_1_are_marked(release):
    pytest.importorskip("nbclient")
    shutil.unpack_archive(release / "solved_workbook.zip", "solved")
    assert "36 of 36 passed" in run_python("-m", "ch_examples.workbook", "check", "solved").stdout
