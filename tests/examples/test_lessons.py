"""Each lesson runs with --quick, and must show what its text says."""

import io
import re
import runpy
from contextlib import redirect_stdout
from pathlib import Path
from unittest.mock import patch

import matplotlib.pyplot as plt
import numpy as np
import pytest
from PIL import Image

from ch_examples import _samples
from tests.support import FASHION, ROOT, needs_fashion, put, put_official, run_python


@pytest.fixture(autouse=True)
def closed_figures():
    yield
    plt.close("all")


def run_lesson(name, *options):
    """As a script, but in this process, which has imported NumPy and matplotlib already."""
    path, printed = str(ROOT / "ch_examples" / f"{name}.py"), io.StringIO()
    with patch("sys.argv", [path, "--quick", "--out", "a/b", *options]), redirect_stdout(printed):
        runpy.run_path(path, run_name="__main__")
    output = printed.getvalue()
    figures = list(Path("a/b").glob("*.png"))
    assert figures and all(np.asarray(Image.open(path).convert("L")).std() > 5 for path in figures)
    return output


def accuracy(output):
    return float(re.fullmatch(r"test accuracy: (\d+\.\d\d)%", output.splitlines()[-1])[1])


def numbers_after(words, output):
    return [float(n) for n in re.findall(rf"{words} ([\d.]+(?:e[+-]\d+)?)", output)]


LEARNERS = {
    "quickstart": 93,
    "ch03_inference": 97,
    "ch04_two_layer_net": 55,
    "ch05_backprop": 88,
    "ch06_hyperparameters": 80,
    "ch07_convnet": 88,
    "ch08_deep_convnet": 88,
    "ch09_autograd": 88,
    "ch10_recurrent": 80,
    "ch11_attention": 80,
    "frameworks_numpy": 88,
    "train_reader": 88,
}


@pytest.mark.slow
@pytest.mark.parametrize("name", LEARNERS)
def test_it_learns(name):
    output = run_lesson(name)
    assert accuracy(output) > LEARNERS[name]
    if name == "ch05_backprop":
        assert max(numbers_after("mean difference", output)) < 1e-6
    if name == "ch09_autograd":
        assert max(numbers_after("largest difference", output)) < 1e-12


@pytest.mark.slow
def test_ch01_data():
    output = run_lesson("ch01_data")
    assert "(60000, 1, 28, 28)" in output and "80.9%" in output


def test_ch02_perceptron():
    *gates, one_layer, two_layers = re.findall(r"(\d) of 4", run_lesson("ch02_perceptron"))
    assert gates == ["4"] * 3 and one_layer < two_layers == "4"


def test_ch04_gradient_descent():
    crawls, arrives, flies_off = numbers_after("height", run_lesson("ch04_gradient_descent"))
    assert arrives < 0.01 < crawls < 28 < flies_off


@pytest.mark.slow
def test_ch06_optimizers():
    sgd, *others = numbers_after("final loss", run_lesson("ch06_optimizers"))
    assert len(others) == 6 and max(others) < 0.5 < sgd < 2.2 and min(others) == others[-1]


@pytest.mark.slow
def test_seeds_give_the_mean_and_deviation_of_single_runs():
    def losses(*options):
        return run_lesson("ch06_initialisation", *options)

    singles = [numbers_after("final loss", losses("--seed", seed)) for seed in "34"]
    both = losses("--seed", "3", "--seeds", "2")
    assert numbers_after("final loss", both) == pytest.approx(np.mean(singles, 0), abs=0.002)
    assert numbers_after(r"\+/-", both) == pytest.approx(np.std(singles, 0, ddof=1), abs=0.002)


@pytest.mark.longest
@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        path.stem
        for path in sorted(ROOT.glob("ch_examples/*.py"))
        if b"compares=True" in path.read_bytes()
    ],
)
def test_a_comparison_takes_seeds(name):
    assert "+/-" in run_lesson(name, "--seeds", "2")


@pytest.mark.slow
def test_ch06_initialisation():
    tiny, xavier, he = numbers_after("final loss", run_lesson("ch06_initialisation"))
    assert he < xavier < tiny and he < 1.2 and tiny > 2.29


@pytest.mark.slow
def test_ch06_batch_norm():
    scores = numbers_after("validation accuracy", run_lesson("ch06_batch_norm"))
    assert min(scores[1::2]) > 60 and max(scores[2::2]) < 20


@pytest.mark.slow
def test_ch06_overfitting():
    output = run_lesson("ch06_overfitting")
    plain, *remedies = numbers_after("validation loss", output)
    assert numbers_after("training loss", output)[0] < 0.2 and max(remedies) < plain
    plain, *remedies = numbers_after("validation accuracy", output)
    assert min(remedies) > plain + 0.05


@pytest.mark.slow
def test_ch06_input_scaling():
    raw, twice, scaled, standardised = numbers_after("accuracy", run_lesson("ch06_input_scaling"))
    assert max(raw, twice) < 50 and min(scaled, standardised) > 80


@pytest.mark.slow
def test_ch06_augmentation():
    none, *augmented = numbers_after("accuracy", run_lesson("ch06_augmentation"))
    assert max(augmented) > none + 1 > 80


@pytest.mark.slow
def test_ch07_im2col():
    differences = numbers_after("largest difference", run_lesson("ch07_im2col"))
    assert len(differences) == 3 and max(differences) < 1e-9


@pytest.mark.slow
def test_a_seed_repeats_a_run_and_saved_weights_load():
    runs = [
        run_lesson("ch05_backprop", "--seed", seed, "--save-weights", "w.npz") for seed in "112"
    ]
    assert runs[0] == runs[1] != runs[2]
    shipped = np.load(ROOT / "ch_examples/weights/mlp.npz")
    assert {k: v.shape for k, v in np.load("w.npz").items()} == {
        k: v.shape for k, v in shipped.items()
    }


@pytest.mark.slow
@needs_fashion
def test_fashion(monkeypatch, tmp_path):
    monkeypatch.setenv("MNIST_DIR", str(put_official(tmp_path / "data", FASHION)))
    assert 70 < accuracy(run_lesson("quickstart", "--name", "fashion")) < 90


def test_predict_goes_on_past_a_bad_picture(digits):
    for name, image in zip(["七 7.png", "two.jpg"], digits[2]):
        Image.fromarray(255 - image).resize((300, 300), Image.Resampling.BICUBIC).save(name)
    Image.new("RGB", (50, 50), "white").save("blank.png")
    put(Path("notes.png"), b"text")
    pictures = ["七 7.png", "blank.png", "notes.png", "absent.png", "*.jpg"]
    result = run_python("-m", "ch_examples.predict", *pictures, "--out", "seen", check=False)
    assert re.fullmatch(r"七 7\.png: 7 \(\d+\.\d%\)\ntwo\.jpg: 2 \(\d+\.\d%\)\n", result.stdout)
    assert result.returncode == 1 and Path("seen/predict.png").exists()
    for words in (
        "blank.png: it looks blank",
        "notes.png: it is not a picture",
        "absent.png: No such",
    ):
        assert words in result.stderr


@pytest.mark.slow
def test_experiment_forgetting():
    output = run_lesson("experiment_forgetting")
    first, (plain, replay) = numbers_after("at first", output)[0], numbers_after("at last", output)
    assert plain + 10 < replay < first


@pytest.mark.slow
def test_experiment_vae():
    output = run_lesson("experiment_vae")
    (whole,), (drawing,), (kl,) = (numbers_after(w, output) for w in ("test loss", "drawing", "KL"))
    assert whole == pytest.approx(drawing + kl, abs=0.11) and kl > 3 and whole < 190


@pytest.mark.longest
@pytest.mark.slow
@pytest.mark.parametrize(("name", "least"), [("ch13_language_model", 18), ("ch14_diffusion", 50)])
def test_a_generator_learns_and_saves(name, least):
    output = run_lesson(name, "--save-weights", "w.npz")
    assert numbers_after("read as asked:", output)[0] > least  # by chance, it is 10
    assert min(numbers_after("ratio", output)) > 0.3
    again = run_lesson(name, "--load-weights", "w.npz")
    assert "epoch" not in again and numbers_after("read as asked:", again)[0] > least


def test_the_judge_of_samples_sees_copying_and_collapse(digits, capsys):
    x, t, x_test, t_test = digits[0][:3000] / 255, digits[1][:3000], digits[2] / 255, digits[3]
    asked = np.arange(100) % 10

    def of_each_class(images, labels):
        return np.stack([images[labels == d][:10] for d in range(10)], axis=1).reshape(-1, 28, 28)

    fresh = of_each_class(x_test[5000:], t_test[5000:])
    for images in (fresh, of_each_class(x, t), np.tile(fresh[:10], (10, 1, 1)), fresh[::-1]):
        _samples.report(images, asked, x, x_test, t_test)
    output = capsys.readouterr().out
    distances, spreads = np.reshape(numbers_after("ratio", output), (4, 2)).T
    assert (distances > 0.85).tolist() == [True, False, True, True]
    assert (spreads > 0.65).tolist() == [True, True, False, True]
    assert [share > 95 for share in numbers_after("asked:", output)] == [True, True, True, False]


@pytest.mark.slow
def test_experiment_gan():
    output = run_lesson("experiment_gan")
    assert 0 < numbers_after("discriminator loss", output)[-1] < 0.75
    assert "only shows that the code runs" in output


@pytest.mark.longest
@pytest.mark.slow
def test_experiment_wgan():
    output = run_lesson("experiment_wgan")
    assert all(0 < gap < 20 for gap in numbers_after("gap", output))  # with no penalty it runs away
    assert sum(numbers_after(r"\d:", output.splitlines()[-1])) == pytest.approx(100, abs=5)


@pytest.mark.longest
@pytest.mark.slow
def test_experiment_maml():
    plain, tuned, maml = numbers_after("squared error", run_lesson("experiment_maml"))
    assert maml < 0.8 * min(plain, tuned)
