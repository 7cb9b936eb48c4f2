import json
import lzma
import os
import pickle
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from common.multi_layer_net import MultiLayerNet
from common.trainer import Trainer
from dataset.cli import main
from dataset.formats._forms import WRITERS
from dataset.formats._readers import idx
from mnist import __version__, load_mnist
from tests.support import (
    FASHION,
    NAMES,
    ROOT,
    assert_holds,
    idx_bytes,
    needs_fashion,
    official,
    own_data,
    packed,
    put,
    put_arrays,
    put_official,
    run_python,
    snapshot,
)


@pytest.fixture
def cli(capsys, monkeypatch, tmp_path):
    monkeypatch.setenv("MNIST_DIR", str(tmp_path / "usual"))

    def run(*words, code=0):
        assert main(list(map(str, words))) == code
        return "".join(capsys.readouterr())

    return run


def follow(output):
    """Make the call that the command printed."""
    call = re.search(r"load_mnist\((.*)\)", output)[1]
    return eval(f"load(False, {call})", {"load": load_mnist})


def test_help_version_and_exit_codes():
    assert "doctor" in run_python("-m", "dataset", "--help").stdout
    assert __version__ in run_python("-m", "dataset", "--version").stdout
    for words, code in [
        ([], 2),
        (["export"], 2),
        (["import", "absent"], 1),
        (["fetch", "--name", "fashion", "--data-dir", "."], 1),
    ]:
        result = run_python("-m", "dataset", *words, check=False)
        assert (
            result.returncode == code
            and "error: " in result.stderr
            and "Traceback" not in result.stderr
        )


def test_fetch(cli, as_mnist):
    assert_holds(follow(cli("fetch", "--data-dir", "数据 1")), as_mnist)
    assert sorted(os.listdir("数据 1")) == sorted([*NAMES, "mnist.pkl"])


@pytest.mark.slow
def test_the_whole_of_mnist_out_and_in_again(cli, digits):
    cli("export", "--to", "torchvision")
    output = cli("import", "mnist-torchvision", "--data-dir", "again")
    assert "the official MNIST" in output and "verify" not in output
    assert_holds(follow(output), digits)


@pytest.mark.slow
@pytest.mark.parametrize("form", ["idx", "npz", "csv"])
def test_the_official_test_set_out_and_in_again(cli, digits, form):
    data = [digits[0][:10], digits[1][:10], *digits[2:]]
    cli("export", "--to", form, "--no-verify", "--data-dir", put_arrays(Path("part"), data))
    output = cli("import", f"mnist-{form}", "--data-dir", "again")
    assert "test images of 28x28: MNIST's own" in output
    assert_holds(follow(output), data)


@pytest.mark.slow
@pytest.mark.longest
@pytest.mark.parametrize("form", ["idx", "npz", "csv"])
def test_all_of_mnist_out_and_in_again(cli, digits, form):
    cli("export", "--to", form)
    assert_holds(follow(cli("import", f"mnist-{form}", "--data-dir", "again")), digits)


@pytest.mark.parametrize("form", WRITERS)
def test_own_data_out_and_in_again(cli, as_mnist, form):
    data = own_data(size=(6, 6))
    cli("export", "out", "--to", form, "--no-verify", "--data-dir", put_arrays(Path("own"), data))
    output = cli("import", "out")
    assert "not a whole official" in output
    assert_holds(follow(output), data)
    assert len(load_mnist()[0][0]) == len(as_mnist[0])


@pytest.mark.slow
@needs_fashion
def test_import_knows_fashion(cli):
    output = cli("import", FASHION)
    assert "official Fashion-MNIST" in output
    assert_holds(follow(output), official(FASHION))


def test_import_with_a_part_missing(cli):
    x, t, x_test, _ = own_data()
    output = cli("import", put_arrays(Path("kaggle"), [x, t, x_test]))
    assert "test images have no labels" in output
    assert_holds(follow(output), [x, t, x[:0], t[:0]])
    assert "both images and their labels" in cli("import", Path("kaggle", NAMES[0]), code=1)


def test_nothing_is_overwritten_without_force(cli, as_mnist):
    put_arrays(Path("own"), own_data())
    for words, name in [
        (["import", "own", "--data-dir", "a"], f"a/{NAMES[1]}"),
        (["export", "b", "--to", "torchvision"], f"b/MNIST/raw/{NAMES[3][:-3]}"),
        (["copy", "c", "--with-data"], "c/mnist.py"),
        (["show", "--out", "d/digits.png"], "d/digits.png"),
    ]:
        put(Path(name), b"mine")
        assert "--force" in cli(*words, code=1)
        assert list(snapshot(Path(name[0])).values()) == [b"mine"]
        cli(*words, "--force")
        assert Path(name).read_bytes() != b"mine"
        cli(*words)  # the same content again is no conflict


def test_an_interrupted_export_leaves_nothing(cli, monkeypatch):
    def interrupt(path, array):
        path.write_bytes(b"half")
        raise KeyboardInterrupt

    monkeypatch.setattr(idx, "write_idx", interrupt)
    cli("export", "out", "--to", "idx", code=130)
    assert os.listdir("out") == []


def test_a_copy_with_data_works_alone(cli, no_cache, monkeypatch):
    cli("copy", "project", "--with-data")
    monkeypatch.setenv("MNIST_DIR", os.path.abspath("fresh"))
    assert Path("project/mnist.py").read_bytes() == (ROOT / "mnist.py").read_bytes()
    assert os.path.abspath("project") in run_python("project/mnist.py", path="").stdout


def test_show(cli):
    cli("show", "--out", "digits.png")
    assert np.asarray(Image.open("digits.png").convert("L")).std() > 50
    assert "--out" in cli("show")
    program = (
        "import sys; sys.modules['matplotlib'] = None; from dataset.cli import main; main(['show'])"
    )
    output = run_python("-c", program).stdout
    assert "@@@@" in output and "5923" in output and "pip install matplotlib" in output


def test_doctor_names_each_file_and_changes_nothing(cli, as_mnist, bundled):
    folder = Path("data")
    put(folder / NAMES[0], packed(NAMES[0])[:5000])
    put(folder / NAMES[1], b"<!doctype html>")
    put(folder / NAMES[3], packed(NAMES[3], bundled))
    put_arrays(folder / "kmnist", own_data()[:1], NAMES[2:])
    put(folder / "digits.csv", b"1," * 784 + b"1\n")
    put(folder / "MNIST/processed/training.pt", b"\x80\x02\x8a\x0al\xfc\x9cF\xf9 j\xa8P\x19.")
    put(folder / "mnist.pkl", b"")
    put(folder / "notes.txt", b"unrelated")
    before = snapshot(Path())
    report = json.loads(cli("doctor", folder, "--json", code=1))
    assert {Path(file["path"]).name: file["kind"] for file in report["places"][0]["files"]} == {
        NAMES[0]: "cut short",
        NAMES[1]: "web page",
        NAMES[2]: "another data set",
        NAMES[3]: "official",
        "digits.csv": "to import",
        "training.pt": "torchvision processed",
    }
    assert report["cache"]["state"] == "damaged"
    text = cli("doctor", folder, code=1)
    assert all(words in text for words in ("Delete", "dataset import", "raw", "would fail"))
    assert snapshot(Path()) == before


def test_doctors_verdicts(cli, as_mnist, bundled):
    assert "works offline" in cli("doctor", put_official(Path("good"), bundled))
    assert "would have to download" in cli("doctor", "good", "--name", "fashion", code=1)
    assert "verify=False" in cli("doctor", put_arrays(Path("own"), own_data()), code=1)
    put(Path("common.py"), b"")
    names = json.loads(cli("doctor", "--json", code=1))["names"]
    assert {name: found["ours"] for name, found in names.items()} == {
        "mnist": True,
        "dataset": True,
        "common": False,
    }


def test_run_leaves_the_script_as_python_would(tmp_path, monkeypatch):
    put(Path("tutorial/dataset.py"), b"own = 'its own dataset.py'")
    script = """
import sys, dataset
print(sys.argv, __name__, dataset.own, {"numpy", "torch", "mnist"} & set(sys.modules))
sys.exit(3) if "--help" in sys.argv else 1 / 0
"""
    put(Path("tutorial/main.py"), script.encode())
    for arguments in (["--help", "--", "-x"], ["a b"]):
        ours, plain = (
            run_python(*command, "tutorial/main.py", *arguments, check=False)
            for command in (["-m", "dataset", "run"], [])
        )
        assert (ours.returncode, ours.stdout, ours.stderr) == (
            plain.returncode,
            plain.stdout,
            plain.stderr,
        )
    assert "ZeroDivisionError" in ours.stderr and "set()" in ours.stdout
    assert (
        "no file absent.py" in run_python("-m", "dataset", "run", "absent.py", check=False).stderr
    )


def test_import_says_what_it_took_and_takes_the_settling_arguments(cli):
    x, t, x_test, t_test = own_data(size=(4, 4))
    np.savez("~a.npz", scans=x, answer=t, fold=t[::-1])
    np.savez("b.npz", scans=x_test, answer=t_test)
    assert "--label" in cli("import", "./~a.npz", code=1)
    output = cli("import", "--train", "./~a.npz", "--test", "b.npz", "--label", "answer")
    assert "from b.npz" in output and "0: 7, 1: 7, 2: 6" in output
    assert_holds(follow(output), own_data(size=(4, 4)))
    np.savez("c.npz", x=x, y=t.astype(np.int64) + 2**32)
    assert "Number the classes" in cli("import", "c.npz", code=1)


def test_force_loses_nothing_in_silence(cli, monkeypatch):
    for seed, classes in [(0, 3), (1, 2)]:
        put_arrays(Path(str(seed)), own_data(seed, classes))
    cli("export", "out", "--to", "png", "--no-verify", "--data-dir", "0")
    cli("import", "0", "--data-dir", "kept")
    np.savez("lone.npz", x_test=own_data()[2], y_test=own_data()[3])
    before = snapshot(Path())
    words = ["export", "out", "--to", "png", "--no-verify", "--data-dir", "1", "--force"]
    assert "empty folder" in cli(*words, code=1)
    assert "would be lost" in cli("import", "lone.npz", "--data-dir", "kept", "--force", code=1)

    replace = os.replace
    for allowed in range(8):
        calls = iter(range(99))

        def interrupt(source, target, calls=calls, allowed=allowed):
            if not source.name.endswith(".part") and next(calls) == allowed:
                raise KeyboardInterrupt
            replace(source, target)

        monkeypatch.setattr(os, "replace", interrupt)
        cli("import", "1", "--data-dir", "kept", "--force", code=130)
        assert snapshot(Path()) == before


def test_show_with_a_large_label(cli):
    x, t, *test = own_data()
    put_arrays(Path("own"), [x, t.astype(np.int32) * 10000, *test])
    assert "20000" in cli("show", "--no-verify", "--data-dir", "own")


@pytest.mark.skipif(os.name == "nt", reason="the commands are quoted for a POSIX shell")
def test_each_command_that_doctor_prints_works(cli, as_mnist):
    x, t, x_test, t_test = own_data(size=(4, 4))
    put(Path("data/labels-idx2-int.xz"), lzma.compress(idx_bytes(np.ones((5, 8), np.int32))))
    put(Path("data/mnist.pkl"), pickle.dumps([(x, t), (x, t), (x_test, t_test)]))
    np.save("data/X_mine.npy", x)
    np.save("data/y_mine.npy", t)
    header = "label," + ",".join(f"p{n}" for n in range(16))
    np.savetxt("data/my$1.csv", np.c_[t_test, x_test.reshape(10, -1)], "%d", ",", header=header)
    text = cli("doctor", "data", code=1)
    assert "X_mine.npy looks like your own data" in text
    commands = re.findall(r"To use .* run: python -m dataset (.*)", text)
    assert len(commands) == 3 and "Delete" not in text and "damaged" not in text
    for command in commands:
        cli(*shlex.split(command))


def test_doctor_sees_a_readers_own_common(cli, as_mnist, monkeypatch):
    put(Path("common/layers.py"), b"")
    os.mkdir("ch03")
    monkeypatch.chdir("ch03")
    assert f"runs your own {Path.cwd().parent / 'common'}" in cli("doctor")


def test_import_says_that_dark_digits_on_white_are_inverted(cli, digits):
    x, t = digits[2][:600], digits[3][:600]
    np.savez("light.npz", x=x, y=t)
    np.savez("dark.npz", x=255 - x, y=t)
    assert "PROBLEM" not in cli("import", "light.npz")
    assert "PROBLEM in the training images, inverted" in cli("import", "dark.npz")
    for name, count, share in [("few.npz", 12, "2%"), ("most.npz", 480, "80%")]:
        np.savez(name, x=np.concatenate([255 - x[:count], x[count:]]), y=t)
        assert f"inverted: {share} of the images have a light background" in cli("import", name)


def test_versions_are_imported_to_places_of_their_own(cli):
    for seed, name in enumerate(["v1.0", "v1.1"]):
        assert_holds(follow(cli("import", put_arrays(Path(name), own_data(seed)))), own_data(seed))
        x, t, *_ = own_data(seed)
        np.savez(f"set{name}.npz", x=x, y=t)
        assert f'set{name}"' in cli("import", f"set{name}.npz")


def test_doctor_goes_by_the_cause_and_not_by_words(cli):
    put(Path("data/a.csv"), b"1," * 784 + b"1\n" + b"1," * 784 + b"1\n" + b"1," * 784 + b"web page")
    put(Path("data/b.csv"), b"version https://git-lfs.github.com/spec/v1")
    report = json.loads(cli("doctor", "data", "--json", code=1))
    assert [file["kind"] for file in report["places"][0]["files"]] == ["Git LFS pointer", "damaged"]
    assert not any("Delete" in step for step in report["next"])


def test_a_changed_framework_is_an_error_and_not_a_download():
    put(Path("sklearn/__init__.py"), b"")
    put(Path("sklearn/datasets.py"), b"def fetch_openml(name): print('downloading')")
    put(Path("main.py"), b"import sklearn.datasets as d; print('imported'); d.fetch_openml('a')")
    result = run_python("-m", "dataset", "run", "main.py", check=False)
    assert result.stdout == "imported\n" and "cannot serve this version" in result.stderr


def test_a_training_set_alone_trains(cli):
    call = cli("import", put_arrays(Path("mine"), own_data()[:2])).splitlines()[-1]
    (x, t), (x_test, t_test) = eval(call.strip())
    network = MultiLayerNet(35, [20], 3)
    before = network.loss(x, t)
    Trainer(network, x, t, x_test, t_test, 20, 10, "adam", verbose=False).train()
    assert network.loss(x, t) < before
