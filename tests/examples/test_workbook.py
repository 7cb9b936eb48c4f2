"""The notebooks in a real kernel, the checks' hints, and marking a class."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("jupytext")
nbclient, nbformat = pytest.importorskip("nbclient"), pytest.importorskip("nbformat")

from ch_examples.workbook._judge import Status, judge  # noqa: E402
from ch_examples.workbook._notebooks import make_notebook  # noqa: E402
from ch_examples.workbook._tasks import TASKS, TASKS_BY_CHAPTER  # noqa: E402
from tests.support import ROOT, run_python, snapshot  # noqa: E402


@pytest.fixture(autouse=True)
def as_in_jupyter(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.delenv("MPLBACKEND")


def execute(notebook):
    """Each cell's outputs. An error in any cell fails the test."""
    nbclient.NotebookClient(notebook, timeout=300).execute()
    return [cell.get("outputs", []) for cell in notebook.cells]


def text_and_pictures(cells):
    outputs = [output for cell in cells for output in cell]
    pictures = sum("image/png" in output.get("data", {}) for output in outputs)
    return "".join(output.get("text", "") for output in outputs), pictures


RESULTS = {  # how many figures, and the lowest result that is right
    "ch02_perceptrons": (1, 99),
    "ch03_forward_pass": (1, 98),
    "ch04_learning": (2, 75),
    "ch05_backpropagation": (1, 97),
    "ch06_training": (3, 85),
    "ch07_convolution": (2, 90),
    "ch08_going_further": (3, 93),
}


@pytest.mark.parametrize("chapter", TASKS_BY_CHAPTER)
def test_a_solved_notebook_passes_and_works_on_mnist(chapter):
    notebook = make_notebook(chapter, solved=True)
    seed = "import numpy; numpy.random.seed(0); real = numpy.random.default_rng\n"
    seed += "numpy.random.default_rng = lambda seed=None: real(0 if seed is None else seed)"
    notebook.cells.insert(0, nbformat.v4.new_code_cell(seed))
    text, pictures = text_and_pictures(execute(notebook))
    assert re.findall(r"(\w+): passed", text) == [task.name for task in TASKS_BY_CHAPTER[chapter]]
    percentages = [float(number) for number in re.findall(r": ([\d.]+)%", text)]
    assert pictures == RESULTS[chapter][0] and max(percentages) >= RESULTS[chapter][1]
    assert chapter != "ch08_going_further" or percentages[-1] < 40


def test_unsolved_notebooks_run_to_the_end_and_pass_nothing():
    cells = [cell for name in TASKS_BY_CHAPTER for cell in make_notebook(name, solved=False).cells]
    text, pictures = text_and_pictures(execute(nbformat.v4.new_notebook(cells=cells)))
    assert re.findall(r"(\w+): not written yet", text) == list(TASKS) and 30 <= len(TASKS) <= 40
    assert pictures == 0 and not any("SOLUTION" in cell.source for cell in cells)


def solution(task, old="", new=""):
    """A task's solved cell, with one change, among its chapter's other solutions."""
    chapter = next(name for name, tasks in TASKS_BY_CHAPTER.items() if TASKS[task] in tasks)
    namespace = {}
    for cell in SOLVED[chapter].cells:
        if cell.cell_type == "code" and not cell.metadata.get("tags"):
            is_the_task = re.match(rf"(def|class) {task}\b", cell.source)
            assert not is_the_task or old in cell.source
            exec(cell.source.replace(old, new) if is_the_task else cell.source, namespace)
    return namespace[task]


SOLVED = {chapter: make_notebook(chapter, solved=True) for chapter in TASKS_BY_CHAPTER}
TO_EVERY_TIE = "self.arg_max = rows.argmax(axis=1); self.ties = rows == rows.max(1)[:, None]"
SLIPS = [
    ("perceptron", "> 0", ">= 0", "Use >"),
    ("XOR", "AND(OR", "OR(OR", r"XOR\(0, 0\) should be 0"),
    ("softmax", "axis=-1", "axis=0", "wrong axis"),
    ("softmax", "sum(axis=-1", "sum(axis=0", "wrong axis"),
    ("softmax", " - x.max(axis=-1, keepdims=True)", "", "overflowed"),
    ("softmax", "x.max(axis=-1, keepdims=True)", "x.max()", "each row's largest"),
    ("softmax", "sum(axis=-1, keepdims=True)", "sum()", "whole batch"),
    ("softmax", "powers = np.exp(x -", "x -= 1; powers = np.exp(x -", "changed x"),
    ("relu", "return ", "", "`return`"),
    ("relu", "np.maximum", "np.maximun", "raised AttributeError"),
    ("parse_idx", '">u4"', '"<u4"', "raised"),
    ("cross_entropy", " / len(y)", "", r"y, of shape \(2, 3\).*Divide by the batch size"),
    ("squared_error", " / len(y)", "", "Divide by the batch size"),
    ("numerical_gradient", "(2 * h)", "h", "2h"),
    ("gradient_descent", "x = x - ", "x -= ", "one array"),
    ("mini_batches", "np.random.permutation", "np.arange", "shuffle"),
    ("MulNode", "dout * self.y, dout * self.x", "dout * self.x, dout * self.y", "other input"),
    ("Affine", "dout.sum", "dout.mean", "do not average"),
    ("Affine", "self.dW = ", 'self.dW = getattr(self, "dW", 0) + ', "state left"),
    ("SoftmaxWithLoss", " / len(self.y)", "", "Divide by the batch size"),
    ("Momentum", "self.v.get(key, 0)", "0", "Keep the state"),
    ("Adam", "m_hat / (np.sqrt(v_hat)", "self.m[key] / (np.sqrt(self.v[key])", "bias correction"),
    ("he_weights", "2 / inputs", "1 / inputs", "Xavier"),
    ("BatchNorm", " - self.dbeta / N", "", "three terms"),
    ("Dropout", "> self.ratio", "< self.ratio", "should drop"),
    ("should_stop", ">= patience", "> patience", "Count the epochs"),
    ("col2im", "+=", "=", r"Use `\+=`"),
    (
        "Convolution",
        "reshape(N, OH, OW, FN).transpose(0, 3, 1, 2)",
        "reshape(N, FN, OH, OW)",
        "Reshape",
    ),
    ("Residual", "dout + ", "", "shortcut"),
    ("Residual", "forward(x, train_flg)", "forward(x)", "pass train_flg on"),
    ("adversarial_example", "x + epsilon", "x - epsilon", "lower the loss"),
]


@pytest.fixture
def seeded(monkeypatch):
    real = np.random.default_rng
    monkeypatch.setattr(np.random, "default_rng", lambda seed=None: real(seed or 0))
    np.random.seed(0)


@pytest.mark.parametrize(("task", "old", "new", "words"), SLIPS, ids=[slip[0] for slip in SLIPS])
def test_each_slip_gets_its_own_hint(seeded, task, old, new, words):
    status, message = judge(TASKS[task], solution(task, old, new))
    assert status is Status.FAILED and re.search(words, message, re.S), message


def test_a_gradient_to_every_tied_maximum_gets_its_hint(seeded):
    right = solution("Pooling", "self.arg_max = rows.argmax(axis=1)", TO_EVERY_TIE)
    col2im = solution("col2im")

    class Pooling(right):
        def backward(self, dout):
            drows = self.ties * dout.transpose(0, 2, 3, 1).reshape(-1, 1)
            return col2im(drows, self.x_shape, self.pool_h, self.pool_w, self.stride)

    assert "every tied maximum" in judge(TASKS["Pooling"], Pooling).message


def test_a_memorised_answer_fails():
    remembered, right = {}, solution("sigmoid")

    def learn(x):
        return remembered.setdefault(x.tobytes(), right(x))

    assert judge(TASKS["sigmoid"], learn).status is Status.PASSED
    assert judge(TASKS["sigmoid"], lambda x: remembered[x.tobytes()]).status is Status.FAILED


def workbook(*words, **options):
    return run_python("-m", "ch_examples.workbook", *words, **options)


def edit(path, change):
    notebook = nbformat.read(path, as_version=4)
    notebook.cells = change(notebook.cells)
    nbformat.write(notebook, path)


def test_start_never_overwrites_and_check_marks_a_class():
    workbook("start", "小明 1", "--solved")
    for name in TASKS_BY_CHAPTER:
        path = Path("小明 1", f"{name}.ipynb")
        edit(path, lambda cells: [c for c in cells if "check" not in c.metadata.get("tags", [])])
    before = snapshot(Path("小明 1"))
    assert workbook("start", "小明 1").stdout.count("kept") == 7
    assert workbook("check", "小明 1").stdout.endswith(f"{len(TASKS)} of {len(TASKS)} passed\n\n")
    assert snapshot(Path("小明 1")) == before

    Path("b").mkdir()
    code = nbformat.v4.new_code_cell
    troubles = {
        "ch02_perceptrons": [code("while True: pass")],
        "ch03_forward_pass": [code("import os; os._exit(1)")],
        "ch04_learning": [code("1 / 0"), code("def (")],
    }
    for name, cells in troubles.items():
        nbformat.write(
            nbformat.v4.new_notebook(cells=cells + SOLVED[name].cells), f"b/{name}.ipynb"
        )
    Path("b/ch05_backpropagation.ipynb").write_text("{")
    unsolved = make_notebook("ch07_convolution", solved=False)
    unsolved.cells.append(code("check = print; from common.layers import Pooling"))
    nbformat.write(unsolved, "b/ch07_convolution.ipynb")
    result = workbook("check", "b", "absent", "--json", "--timeout", 15, check=False)
    marked, absent = json.loads(result.stdout)
    statuses = {name: set() for name in TASKS_BY_CHAPTER}
    for row in marked["tasks"]:
        statuses[row["notebook"]].add(row["status"])
    assert list(statuses.values())[:4] == [{"out of time"}, {"not run"}, {"passed"}, {"not run"}]
    assert statuses["ch07_convolution"] == {"not written yet", "failed"}
    assert (result.returncode, marked["passed"], absent["passed"]) == (1, 5, 0)


def test_lessons_plots_and_checks_in_a_notebook():
    sources = [
        "from dataset import plot; from dataset.checks import check; from mnist import load_mnist\n"
        "x, t = load_mnist()[1]",
        "plot.grid(x, t, count=2)",
        "figure = plot.grid(x, t, count=2)",
        "check(x, t)",
        "report = check(x, t, verbose=False); report",
        "%run -m ch_examples.ch02_perceptron -- --quick --out mine",
    ]
    cells = execute(nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, sources))))
    assert [len(outputs) for outputs in cells[1:5]] == [1, 1, 1, 1]
    assert text_and_pictures(cells[3:5])[0].count("no problem found") == 2
    assert Path("mine/ch02_gates.png").exists()
