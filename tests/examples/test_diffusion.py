"""Chapter 14: sound answers pass, unsound ones get a true hint, and its text's claims hold."""

import re

import pytest

nbformat = pytest.importorskip("nbformat")

from ch_examples.workbook._course.checks import TASKS, TASKS_BY_CHAPTER  # noqa: E402
from ch_examples.workbook._language import speaking  # noqa: E402
from ch_examples.workbook.tasks import Status, judge  # noqa: E402
from tests.examples.solutions import make_notebook, solution  # noqa: E402
from tests.support import ROOT  # noqa: E402

CHAPTER = "ch14_diffusion"
NAMES = [task.name for task in TASKS_BY_CHAPTER[CHAPTER]]

COUNTED_STEPS = "for step in range(steps):\n        now, later = step / steps, (step + 1) / steps"
ADDED_STEPS = "later = 0\n    while later < 1:\n        now, later = later, later + 1 / steps"
BATCH = "clean, noise, time, digits = training_batch(images, labels, batch_size)"
GRADIENT = "loss, grads = value_and_grad(denoising_loss)(denoiser, clean, noise, time, digits)"
RATE, UPDATE = "optimizer.lr = schedule(step / steps)", "optimizer.update(denoiser.params, grads)"
SLIPS = [
    ("add_noise", "time[:, None]", "1 - time[:, None]", "wrong way"),
    ("add_noise", "time[:, None]", "time", "Make it a column"),
    ("denoising_loss", "np.mean", "np.sum", "not a sum"),
    ("denoising_loss", "add_noise(clean, noise, time)", "clean", "Give it the mix"),
    ("denoising_loss", "(guessed -", "(np.array(guessed) -", "gradient is lost"),
    ("denoising_loss", "- clean)", "- noise)", "not the noise"),
    ("time_waves", "arange(count)", "arange(1, count + 1)", "k = 0"),
    ("time_waves", "np.pi * ", "", "factor π"),
    ("time_waves", "[:, None]", "", "Make it a column"),
    ("time_waves", "time[:, None]", "np.array(time)[:, None]", "not on tensors"),
    ("training_batch", "np.random.randn", "np.random.rand", "mean 0"),
    ("training_batch", "randn(*clean.shape)", "randn(size, 1)", "noise should be an array"),
    ("training_batch", "randn(*clean.shape)", "randn(size, 1) + 0 * clean", "noise repeats"),
    ("training_batch", "), np.random.rand(size)", "), np.random.randn(size)", "lie evenly"),
    ("training_batch", "), np.random.rand(size)", "), np.random.rand()", "time should be an array"),
    (
        "training_batch",
        "), np.random.rand(size)",
        "), np.full(size, np.random.rand())",
        "same time",
    ),
    ("training_batch", "< 0.1", "> 0.1", "One label in ten"),
    ("training_batch", "< 0.1", "< 0", "but 0% did"),
    ("training_batch", "rand(size) < 0.1", "rand() < 0.1", "whole batch|but 0% did"),
    ("training_batch", "0.1, 10,", "0.1, 10.0,", "must be integers"),
    ("training_batch", "labels[rows]", "labels[:size]", "another image's label"),
    ("training_batch", "len(images)", "size", "from all of them"),
    ("training_batch", "rows = ", "np.random.seed(0); rows = ", "set no seed"),
    ("training_batch", "return", "labels[rows] = digits; return", "It changed"),
    ("training_batch", "images[rows]", "2 * images[rows] - 1", "as they are"),
    ("training_batch", "return clean, ", "return ", "four arrays"),
    ("train_denoiser", BATCH, f"if not step: {BATCH}", "again and again"),
    ("train_denoiser", GRADIENT, f"if not step: {GRADIENT}", "gradient anew"),
    ("train_denoiser", "denoiser, clean, noise", "denoiser, noise, clean", "clean images must"),
    ("train_denoiser", "labels, batch_size)", "labels, 200)", "For a batch of 4"),
    ("train_denoiser", RATE, "pass", "set optimizer.lr"),
    ("train_denoiser", "step / steps", "step", "share of the run"),
    ("train_denoiser", f"{RATE}\n        {UPDATE}", f"{UPDATE}; {RATE}", "Before each update"),
    ("train_denoiser", "optimizer.update", "Adam().update", "count was 0"),
    ("train_denoiser", "denoiser.params", "denoiser", "The update is"),
    ("train_denoiser", "denoiser.params, grads", "grads, denoiser.params", "The update is"),
    ("train_denoiser", "    return losses", "        return losses", "count was 1"),
    ("train_denoiser", "return losses", "return loss", "every step"),
    ("train_denoiser", "return ", "", "`return`"),
    ("step_towards", " / (1 - now)", "", "never arrive"),
    ("step_towards", "(later - now)", "later", "does not begin at time 0"),
    ("step_towards", "return x + speed * (later - now)", "return x", "Expected"),
    ("draw_images", "len(x), now", "len(x), later", "step's start"),
    ("draw_images", "denoiser(x", "denoiser(noise", "latest x"),
    ("draw_images", "np.full(len(x), now)", "now", "a time and a digit for each"),
    ("draw_images", COUNTED_STEPS, ADDED_STEPS, "Count the steps"),
    ("draw_images", "x = noise", "x = noise.clip(-1, 1)", "Expected"),
    ("guided_guess", "np.full_like(digits, 10)", "np.full_like(time, 10)", "must be integers"),
    ("guided_guess", "-1, 1)", "-9, 9)", "Clip the result"),
    ("guided_guess", "(without +", "(with_label +", "ignore the label"),
    ("guided_guess", "+ strength", "+ int(strength)", "Expected"),
]
CLOCK = "self.clock(time_waves(time, 8))"
UNSOUND_DENOISERS = [
    ("(AutoLayer)", "", "inherit from AutoLayer"),
    ("affine(width, pixels)", "affine(width, width)", "the same shape"),
    ("return np.tanh(self.last(h))", "np.tanh(self.last(h))", "`return`"),
    ("Embedding(11", "Embedding(10", "11 rows"),
    ("x * time", "x / time", "exactly 0"),
    ("self.first(x", "affine(*self.first.W.shape)(x", "make it in __init__"),
    ("self.first(x", "self.first(np.random.randn(*x.shape) + x", "another guess each time"),
    ("np.tanh", "relu", "background is -1"),
    ("time_waves(time, 8)", "time_waves(time[:1], 8)", "its own time"),
    ("x * time", "0 * x * time", "not depend on x"),
    ("condition = ", "time = 0 * time + 1; condition = ", "not depend on the time"),
    (" + self.label(digits)", "", "labels give the same"),
    ("label(digits)", "label(digits % 10)", "labels give the same"),
    (f"{CLOCK} + ", "", "No gradient reaches clock.W"),
    ("h = h + body", "y = h + body", "labels give the same"),
    ("in self.bodies:", "in self.bodies[:1]:", "No gradient reaches bodies.1"),
    ("x * time[:, None]", "x * (1 - time[:, None])", "At time 0.95"),
    ("return np.tanh", "return 0.5 * np.tanh", "reach both -1 and 1"),
    ("label(digits)", "label(digits) * time[:, None]", "At time 0, "),
]


def require_hint(task, answer, words, seeds):
    for seed in seeds:
        status, message = judge(TASKS[task], answer, seed)
        assert status is Status.FAILED and re.search(words, message), message


@pytest.mark.parametrize(("task", "old", "new", "words"), SLIPS, ids=[slip[0] for slip in SLIPS])
def test_each_slip_gets_its_own_hint(task, old, new, words):
    answer = solution(task, old, new)
    require_hint(task, answer, words, range(3))
    with speaking("zh"):
        require_hint(task, answer, "^.*[\u4e00-\u9fff]", [0])


def test_no_hint_is_left_untried():
    for task in TASKS_BY_CHAPTER[CHAPTER]:
        tried = [slip[3] for slip in SLIPS if slip[0] == task.name]
        for hint in [*task.slips, *task.error_slips]:
            assert any(words in hint.en for words in tried), hint


@pytest.mark.slow
@pytest.mark.parametrize(("old", "new", "words"), UNSOUND_DENOISERS)
def test_an_unsound_denoiser_is_told_why(old, new, words):
    require_hint("Denoiser", solution("Denoiser", old, new), words, [0])


@pytest.mark.parametrize(
    ("task", "old", "new"),
    [
        ("time_waves", "time[:, None] * np.arange(count)", "np.outer(time, range(count))"),
        ("training_batch", "randint(len(images), size=size)", "permutation(len(images))[:size]"),
        ("training_batch", "np.random.randn(*", "np.random.default_rng().normal(size="),
        ("training_batch", "np.random.rand(size) < 0.1", "np.arange(size) < size // 10"),
        ("train_denoiser", "step / steps", "(step + 1) / steps"),
        ("train_denoiser", "return losses", "return np.array(losses)"),
        ("train_denoiser", "losses.append", "print(step, f'{loss:.3f}'); losses.append"),
        ("draw_images", COUNTED_STEPS, ADDED_STEPS.replace("< 1", "< 1 - 0.5 / steps")),
        (
            "draw_images",
            "step / steps, (step + 1) / steps",
            "np.linspace(0, 1, steps + 1)[step:][:2]",
        ),
    ],
)
def test_a_right_answer_in_another_style_passes(task, old, new):
    for seed in range(3):
        status, message = judge(TASKS[task], solution(task, old, new), seed)
        assert status is Status.PASSED, message


JOINED = """
class Own(AutoLayer):
    def __init__(self, pixels, width):
        layers = [affine(pixels + 12, width), Relu(), affine(width, width), Relu()]
        self.net = Sequential([*layers, affine(width, pixels)])

    def formula(self, x, time, digits):
        return self.net(np.concatenate([x, time[:, None], np.eye(11)[digits]], axis=1))
"""
GATED_FROM_ZERO = """
class Own(AutoLayer):
    param_names = ("table",)

    def __init__(self, pixels, width):
        self.table, self.norm = np.random.randn(11, width), LayerNorm(width)
        self.parts = {"in": affine(pixels, width), "out": affine(width, pixels)}
        self.parts |= {name: affine(width, width) for name in ("gate", "shift", "inner", "time")}
        for name in ("gate", "shift", "out"):
            self.parts[name].W *= 0

    def formula(self, x, time, digits):
        p = self.parts
        condition = relu(p["time"](time_waves(time, len(self.table.T))) + self.table[digits])
        h = p["in"](x)
        h = h + p["gate"](condition) * relu(p["inner"](self.norm(h) + p["shift"](condition)))
        return p["out"](h)
"""
GUESSING_THE_SPEED = """
from common.build import batch_norm
from common.layers import Dropout

class Own(AutoLayer):
    def __init__(self, pixels, width):
        self.first, self.clock = affine(pixels, width), affine(4, width)
        self.label = Embedding(11, width)
        self.rest = Sequential([batch_norm(width), Relu(), Dropout(0.1), affine(width, pixels)])

    def formula(self, x, time, digits):
        h = self.first(x) + self.clock(time_waves(time, 4)) + self.label(digits)
        return x + (1 - time[:, None]) * (self.rest(h) - x)
"""
CONVOLUTIONAL = """
from common.build import convolution

class Own(AutoLayer):
    def __init__(self, pixels, width):
        self.side = int(pixels**0.5)
        self.label, self.clock = Embedding(11, pixels), affine(4, 8)
        self.first, self.last = convolution(2, 8, 3, pad=1), convolution(8, 1, 3, pad=1)

    def formula(self, x, time, digits):
        maps = np.stack([x, self.label(digits)], axis=1).reshape(-1, 2, self.side, self.side)
        h = relu(self.first(maps) + self.clock(time_waves(time, 4))[:, :, None, None])
        return np.tanh(self.last(h)).reshape(x.shape)
"""


def designed(source):
    names = solution("Denoiser").__init__.__globals__
    exec(source, names)
    return names["Own"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "source", [JOINED, GATED_FROM_ZERO, GUESSING_THE_SPEED, CONVOLUTIONAL], ids=range(4)
)
def test_a_denoiser_of_another_design_passes(source):
    status, message = judge(TASKS["Denoiser"], designed(source), seed=0)
    assert status is Status.PASSED, message


@pytest.mark.slow
def test_the_two_touches_are_a_matter_of_taste_but_some_activation_is_needed():
    for old, new in [("x * time[:, None]", "x"), ("*= 0.1", "*= 1")]:
        assert judge(TASKS["Denoiser"], solution("Denoiser", old, new), 0).status is Status.PASSED
    require_hint("Denoiser", designed(JOINED.replace(", Relu()", "")), "linear in x", [0])


def in_a_kernel(language, steps, claims, monkeypatch):
    """What the solved notebook prints. `claims` is run after it."""
    nbclient = pytest.importorskip("nbclient")
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.delenv("MPLBACKEND")
    notebook, code = make_notebook(CHAPTER, True, language), nbformat.v4.new_code_cell
    for cell in notebook.cells if steps else ():
        cell.source = re.sub(r"STEPS = \d+", f"STEPS = {steps}", cell.source)
    notebook.cells = [code("import numpy; numpy.random.seed(0)"), *notebook.cells, code(claims)]
    nbclient.NotebookClient(notebook, timeout=900).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    texts = [o.get("text") or o.get("data", {}).get("text/plain", "") + "\n" for o in outputs]
    text = "".join(texts)
    assert re.findall(r"^(\w+): (?:passed|通过)$", text, re.M) == NAMES and "Warning" not in text
    assert sum("image/png" in output.get("data", {}) for output in outputs) == 5
    return text


CLAIMS = """
def gap(a, b):
    return np.mean((a - b) ** 2)

assert abs(images.var(axis=0).mean() - 0.2) < 0.01 and abs(np.mean(losses[-50:]) - 0.075) < 0.005
averages = np.array([images[labels == digit].mean(axis=0) for digit in range(10)])
guesses = denoiser(mixes, times, digits)
assert gap(guesses[0], averages[digits[0]]) < 0.02
assert gap(guesses[9], clean) < gap(guesses[0], clean) / 4
assert gap(clocks["always 0"], averages) < 0.02 < gap(clocks["true time"], averages)
assert gap(clocks["always 0.95"], averages) > 1.3 * gap(clocks["true time"], averages)
"""


@pytest.mark.slow
@pytest.mark.longest
def test_the_solved_chapter_shows_what_its_text_claims(monkeypatch):
    text = in_a_kernel("en", None, CLAIMS, monkeypatch)
    shares, spreads = zip(*re.findall(r"as asked: (\d+)%, spread ([\d.]+)", text))
    ranges = [(5, 16), (80, 98), (96, 100), (96, 100)]
    assert len(shares) == 4 and all(a <= int(n) <= b for n, (a, b) in zip(shares, ranges)), text
    assert min(map(float, spreads[:3])) > 15 and float(spreads[3]) < 1, text


@pytest.mark.slow
@pytest.mark.longest
def test_the_chinese_chapter_runs(monkeypatch):
    assert in_a_kernel("zh", 20, "", monkeypatch).count("符合要求") == 4
