"""The table "Which data you get" of docs/loader.md."""

import io
import itertools
import warnings
import zipfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dataset.cli import main
from mnist import load_mnist
from tests import support
from tests.loader.conftest import import_afresh
from tests.support import (
    NAMES,
    ROOT,
    assert_holds,
    own_data,
    packed,
    put,
    put_arrays,
    put_official,
    run_python,
    snapshot,
)

HEADER = ",".join(["label", *(f"pixel{n}" for n in range(784))])
TABLE = "\n".join([HEADER, *(f"{n % 3}" + f",{100 + n}" * 784 for n in range(30))]).encode()
SERIAL = itertools.count()


def zipped(name, content):
    with zipfile.ZipFile(memory := io.BytesIO(), "w") as archive:
        archive.writestr(name, content)
    return memory.getvalue()


def saved(save, array):
    save(memory := io.BytesIO(), array)
    return memory.getvalue()


OTHER_FORMS = {  # the file that the error names comes first
    "Kaggle's files": {"train.csv": TABLE, "test.csv": TABLE, "submission.csv": b"Id,Label\n1,0"},
    "Kaggle's folder": {"digit-recognizer/train.csv": TABLE},
    "Kaggle's zip": {"digit-recognizer.zip": zipped("train.csv", TABLE)},
    "arrays": {"x_train.npy": b""},
    "an array under any name": {"x.npy": saved(np.save, np.zeros((12, 784), "u1"))},
    "an npz under any name": {"mine.npz": saved(np.savez, np.zeros((12, 1, 14, 14)))},
    "loose pictures": {f"img_{n:02}_{n % 3}.png": b"" for n in range(20)},
    "pictures": {f"{name}/{n}.png": b"" for name in ("circle", "square") for n in range(3)},
}
UNRELATED = {
    "cifar-10-batches-py/data_batch_1": b"\x80\x02}q\x01.",
    "titanic/train.csv": b"PassengerId,Survived,Name\n1,0,Braund",
    "titanic.zip": zipped("train.csv", b"PassengerId,Survived\n1,0"),
    "notes.txt": b"Some notes",
    "weights.npz": saved(np.savez, np.zeros((16, 16, 3, 3))),
    "W.npy": saved(np.save, np.zeros((100, 784))),
}


def put_files(folder, files):
    for name, content in files.items():
        put(folder / name, content)


@settings(max_examples=50)
@given(
    official=st.sampled_from([None, None, ".", "MNIST/raw", "downloads"]),
    own=st.sampled_from([None, None, "MNIST", "mine", "mine/raw"]),
    table=st.sampled_from([None, None, "Kaggle's files", "Kaggle's folder", "Kaggle's zip"]),
    damaged=st.booleans(),
    unrelated=st.booleans(),
    was_used_before=st.booleans(),
    verifies=st.tuples(st.booleans(), st.booleans()),
)
def test_two_loads_from_any_mixture(
    small_project, official, own, table, damaged, unrelated, was_used_before, verifies
):
    mnist, bundled = import_afresh(small_project / "mnist.py"), small_project / "dataset/data"
    folder, digits = Path(f"folder {next(SERIAL)}"), support.official(bundled)
    if was_used_before:
        mnist.load_mnist(False, data_dir=folder)
    if official:
        put_official(folder / official, bundled)
    if own:
        put_arrays(folder / own, own_data())
    if damaged:
        put(folder / "old" / NAMES[1], packed(NAMES[1], bundled)[:50])
    if unrelated:
        put_files(folder, UNRELATED)
        put_arrays(folder / "KMNIST/raw", own_data(1))
    put_files(folder, OTHER_FORMS.get(table, {}))

    for verify in verifies:
        if verify:
            is_refused = own == "MNIST" or (not official and (own or table))
        else:
            is_refused = damaged or not (own or official)
        before = snapshot(folder)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Passed over damaged data")
            if is_refused:
                with pytest.raises(mnist.MnistError, match=folder.name):
                    mnist.load_mnist(False, data_dir=folder, verify=verify)
            else:
                loaded = mnist.load_mnist(False, data_dir=folder, verify=verify)
                assert_holds(loaded, own_data() if own and not verify else digits)
        after = snapshot(folder)
        if verify and not is_refused:
            before[Path("mnist.pkl")] = after[Path("mnist.pkl")]
        assert after == before


@pytest.mark.parametrize("name", ["mnist", "fashion"])
@pytest.mark.parametrize("form", OTHER_FORMS)
def test_data_in_another_form_is_named_with_its_remedy(mnist, folder, form, name):
    put_files(folder, OTHER_FORMS[form])
    before, first = snapshot(folder), Path(next(iter(OTHER_FORMS[form])))
    for _ in range(2):
        with pytest.raises(mnist.MnistError, match="dataset import") as caught:
            mnist.load_mnist(name=name, data_dir=folder)
        assert str(folder / first) in str(caught.value) and snapshot(folder) == before


def test_own_idx_files_under_other_names(mnist, folder):
    put_arrays(folder, own_data(), [f"my-{name}" for name in NAMES])
    with pytest.raises(mnist.MnistError, match=r"my-train.*dataset import"):
        mnist.load_mnist(data_dir=folder)


def test_a_projects_figures_are_no_data_set(mnist, folder, digits):
    put_files(folder, UNRELATED | {"figures/loss.png": b"", "images/logo.png": b""})
    assert_holds(mnist.load_mnist(False, data_dir=folder), digits)


def test_images_that_a_program_saves_afterwards_are_no_data_set(mnist, folder, digits):
    mnist.load_mnist(False, data_dir=folder)
    np.save(folder / "adversarial.npy", digits[0][:50])
    assert_holds(mnist.load_mnist(False, data_dir=folder), digits)


def test_own_arrays_need_only_numpy(mnist, folder):
    folder.mkdir(exist_ok=True)
    np.savez(
        folder / "mnist.npz", **dict(zip(["x_train", "y_train", "x_test", "y_test"], own_data()))
    )
    assert_holds(mnist.load_mnist(False, data_dir=folder, verify=False), own_data())


def test_a_warm_load_reads_no_other_file(mnist, bundled, folder, digits):
    put_arrays(put_official(folder / "downloads", bundled).parent / "mine", own_data())
    mnist.load_mnist(False, data_dir=folder)
    mnist.read_arrays = None
    assert_holds(mnist.load_mnist(False, data_dir=folder), digits)


def test_import_passes_over_a_cache_beside_the_data(folder, capsys):
    load_mnist(False, data_dir=folder)
    put_files(folder, OTHER_FORMS["Kaggle's files"])
    assert main(["import", str(folder), "--data-dir", "mine"]) == 0
    assert len(load_mnist(data_dir="mine", verify=False)[0][0]) == 30


@pytest.mark.parametrize("has_mnist_dir", [False, True])
def test_verify_false_without_a_folder(mnist, bundled, folder, has_mnist_dir, monkeypatch):
    if has_mnist_dir:
        monkeypatch.setenv("MNIST_DIR", str(folder))
    mnist.init_mnist()
    put_arrays(Path("data"), own_data())
    put_arrays(mnist.Plan().folder / "imported/other", own_data(1))
    with pytest.raises(mnist.MnistError, match="Pass their folder as data_dir"):
        mnist.load_mnist(verify=False)


def test_verify_false_does_not_join_two_sets(mnist, bundled, folder):
    put_official(folder / "MNIST/raw", bundled)
    put_arrays(folder / "mine", own_data()[:2])
    with pytest.raises(mnist.MnistError, match=f"mine lacks {NAMES[2]}"):
        mnist.load_mnist(data_dir=folder, verify=False)


def test_verify_false_does_not_give_digits_for_fashion(mnist, bundled, folder):
    with pytest.raises(mnist.MnistError, match="does not hold Fashion-MNIST"):
        mnist.load_mnist(name="fashion", data_dir=put_official(folder, bundled), verify=False)


@pytest.mark.parametrize("arguments", [["fashion"], [Path("data")], [True, "fashion"], [1000]])
def test_a_name_or_a_folder_in_a_flags_place(mnist, home, arguments):
    with pytest.raises(mnist.MnistError, match=r'name="fashion".*data_dir='):
        mnist.load_mnist(*arguments)
    assert not home.exists()


def test_the_scripts_arguments(lone_file):
    put_arrays(Path("mine"), own_data())
    assert "(20, 35)" in run_python(lone_file, "--data-dir", "mine", "--no-verify").stdout
    assert "Cannot get Fashion" in run_python(lone_file, "--name", "fashion", check=False).stderr
    assert "--name" in run_python(lone_file, "fashion", check=False).stderr


@pytest.mark.parametrize("copy", ["mnist", "dataset.mnist"])
@pytest.mark.parametrize("order", ["{}, dataset.formats", "dataset.formats, {}"])
def test_a_copy_shares_its_error_and_its_rows(copy, order):
    put(Path(copy.replace(".", "/") + ".py"), (ROOT / "mnist.py").read_bytes())
    program = f"""
import {order.format(copy)}
from dataset.transforms import Standardize
{copy}.DATASETS["mine"] = {copy}.DataSet("Mine", (), {{}}, (), 0.5, 0.25)
try:
    dataset.formats.read("nothing")
except {copy}.MnistError:
    print(Standardize.of("mine") == Standardize(0.5, 0.25), {copy}.__file__)
"""
    answer, file = run_python("-c", program).stdout.strip().split(" ", 1)
    assert answer == "True" and Path.cwd() in Path(file).absolute().parents


def test_renewing_a_copy_keeps_each_old_file():
    for text in (b"# my rows", b"# more rows"):
        put(Path("mine/mnist.py"), text)
        for _ in range(2):
            assert main(["copy", "mine", "--force"]) == 0
    assert snapshot(Path("mine")) == {
        Path("mnist.py"): (ROOT / "mnist.py").read_bytes(),
        Path("mnist_old_1.py"): b"# my rows",
        Path("mnist_old_2.py"): b"# more rows",
    }
