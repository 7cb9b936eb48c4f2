"""The notebooks in a real kernel, the checks' hints, and marking a class."""

import codecs
import csv
import json
import os
import re
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

nbformat = pytest.importorskip("nbformat")

from ch_examples.workbook._course.chapter import built_in_chapters  # noqa: E402
from ch_examples.workbook._course.checks import TASKS, TASKS_BY_CHAPTER  # noqa: E402
from ch_examples.workbook._course.editions import obstacle_to_marking  # noqa: E402
from ch_examples.workbook._running import archives, hand_ins  # noqa: E402
from ch_examples.workbook.tasks import Status, judge  # noqa: E402
from common import layers, optimizer  # noqa: E402
from tests.examples import classes  # noqa: E402
from tests.examples.claims import CLAIMS  # noqa: E402
from tests.examples.classes import as_a_program, workbook  # noqa: E402
from tests.examples.solutions import SOLVED, make_notebook, solution  # noqa: E402
from tests.support import ROOT, put, snapshot  # noqa: E402

MARKED = [c.name for c in built_in_chapters().values() if not obstacle_to_marking(c)]


@pytest.fixture(autouse=True)
def as_in_jupyter(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.delenv("MPLBACKEND")


def execute(notebook):
    """Each cell's outputs. An error in any cell fails the test."""
    pytest.importorskip("nbclient").NotebookClient(notebook, timeout=300).execute()
    return [cell.get("outputs", []) for cell in notebook.cells]


def text_and_pictures(cells):
    outputs = [output for cell in cells for output in cell]
    pictures = sum("image/png" in output.get("data", {}) for output in outputs)
    texts = [o.get("text") or o.get("data", {}).get("text/plain", "") + "\n" for o in outputs]
    return "".join(texts), pictures


WORDS = {"en": ("passed", "Right. ", "reached the goal"), "zh": ("通过", "正确。", "已达到目标")}
FIGURES = dict(zip(CLAIMS, [2, 1, 1, 2, 1, 3, 2, 4, 1, 2, 1]))


@pytest.mark.slow
@pytest.mark.longest
@pytest.mark.parametrize(("seed", "language"), [(0, "en"), (1, "zh")])
@pytest.mark.parametrize("chapter", CLAIMS)
def test_a_solved_notebook_passes_and_shows_what_it_claims(chapter, seed, language):
    notebook, code = make_notebook(chapter, True, language), nbformat.v4.new_code_cell
    seeding = f"import numpy; numpy.random.seed({seed}); real = numpy.random.default_rng\n"
    seeding += (
        f"numpy.random.default_rng = lambda seed=None: real({seed} if seed is None else seed)"
    )
    notebook.cells = [code(seeding), *notebook.cells, code(CLAIMS[chapter])]
    text, pictures = text_and_pictures(execute(notebook))
    passed, right, reached = WORDS[language]
    assert "Warning" not in text and pictures == FIGURES[chapter]
    assert re.findall(rf"(\w+): {passed}", text) == [t.name for t in TASKS_BY_CHAPTER[chapter]]
    assert text.count(right) in (2, 3) and (reached in text) == (chapter[:4] in ("ch06", "ch07"))
    assert language == "en" or "accuracy" not in text


@pytest.mark.slow
def test_untouched_notebooks_run_to_the_end_with_nothing_passed_and_nothing_red():
    cells = []
    for name in TASKS_BY_CHAPTER:
        cells += [nbformat.v4.new_code_cell("%reset -f"), *make_notebook(name, solved=False).cells]
    outputs = execute(nbformat.v4.new_notebook(cells=cells))
    text, pictures = text_and_pictures(outputs)
    unwritten = [name for name in re.findall(r"(\w+): not written yet", text) if name in TASKS]
    assert unwritten == [task.name for name in MARKED for task in TASKS_BY_CHAPTER[name]]
    assert not re.findall(r"\w+: (?:FAILED|passed)|Traceback|\w+Error:", text)
    assert all(output.get("name") != "stderr" for cell in outputs for output in cell)
    assert text.count("Not yet: the") == 2
    assert pictures == 0 and not any("SOLUTION" in cell.source for cell in cells)


@pytest.mark.parametrize("task", ["Relu", "BatchNorm", "Convolution", "Pooling"])
def test_forward_is_judged_before_backward_is_written(task):
    class Half(solution(task)):
        def backward(self, dout):
            raise NotImplementedError

    class WrongHalf(Half):
        def forward(self, x):
            return super().forward(x) + 1

    status, message = judge(TASKS[task], Half, seed=0)
    assert status is Status.UNWRITTEN and re.search("forward is right.*in backward", message)
    assert judge(TASKS[task], WrongHalf, seed=0).status is Status.FAILED


class ReluThatWritesIntoDout:
    def forward(self, x):
        self.mask = x <= 0
        return np.where(self.mask, 0, x)

    def backward(self, dout):
        dout[self.mask] = 0
        return dout


def test_a_relu_that_writes_into_dout_passes_with_a_remark():
    status, message = judge(TASKS["Relu"], ReluThatWritesIntoDout)
    assert status is Status.PASSED and "changed dout" in message


@pytest.mark.parametrize(
    ("task", "old", "new"),
    [
        ("sigmoid", "1 / (1 + np.exp(-x))", "(1 + np.tanh(x / 2)) / 2"),
        ("cross_entropy", "y + 1e-7", "np.clip(y, 1e-12, 1)"),
        ("SoftmaxWithLoss", "dout * (self.y", "(self.y"),
        ("AdaGrad", "np.sqrt(self.h[key]) + 1e-7", "np.sqrt(self.h[key] + 1e-8)"),
        ("BatchNorm", "1e-6", "1e-5"),
        ("Dropout", "np.random.rand(*x.shape)", "np.random.default_rng().random(x.shape)"),
        ("Sigmoid", "return dout * self.y", "dout *= self.y; return dout"),
        ("mini_batches", "return batches", "yield from batches"),
        ("to_patches", "return blocks", "return np.array(list(blocks))"),
        ("backpropagate", "np.zeros_like(variable.data)", "0"),
        ("train_step", "network.backward(", "network.layers[-1].backward("),
    ],
)
def test_a_right_answer_in_another_style_passes(task, old, new):
    assert judge(TASKS[task], solution(task, old, new), seed=0).status is Status.PASSED


def test_inverted_dropout_passes():
    class Inverted(solution("Dropout")):
        def forward(self, x, train_flg=True):
            return super().forward(x, train_flg) / (1 - self.ratio)

    assert judge(TASKS["Dropout"], Inverted, seed=0).status is Status.FAILED
    Inverted.backward = lambda self, dout: dout * self.kept / (1 - self.ratio)
    assert judge(TASKS["Dropout"], Inverted, seed=0).status is Status.PASSED


@pytest.mark.parametrize(("epsilon", "status"), [("1e-5", Status.PASSED), ("1e-3", Status.FAILED)])
def test_an_epsilon_gets_one_verdict_whatever_the_inputs(epsilon, status):
    answer = solution("SoftmaxWithLoss", "1e-7", epsilon)
    verdicts = [judge(TASKS["SoftmaxWithLoss"], answer, seed) for seed in range(20)]
    assert {verdict.status for verdict in verdicts} == {status}
    assert all(("too large" in v.hint) == (status is Status.FAILED) for v in verdicts)


@pytest.mark.parametrize(
    "task", ["Affine", "Convolution", "Pooling", "Momentum", "Adam", "Dropout"]
)
def test_the_librarys_own_fails_imported_or_inherited(task):
    theirs = getattr(layers, task, None) or getattr(optimizer, task)
    assert "imported from common" in judge(TASKS[task], theirs).message
    assert "inherits it" in judge(TASKS[task], type(task, (theirs,), {})).message


@pytest.mark.parametrize(
    ("task", "code", "is_own"),
    [
        ("softmax", "import common.functions as F\ndef f(x): return F.softmax(x)", False),
        ("softmax", "def f(x):\n from common.functions import softmax as s\n return s(x)", False),
        ("relu", "from common.layers import Relu\ng = Relu().forward\nf = lambda x: g(x)", False),
        ("sigmoid", "from scipy.special import expit\ndef f(x): return expit(x)", False),
        ("softmax", "import scipy.special\nf = lambda x: scipy.special.softmax(x, axis=1)", False),
        ("sigmoid", "from common.functions import *\nf = lambda x: 1 / (1 + np.exp(-x))", True),
        ("matmul", "import scipy.special\nf = SOLUTION", True),
        (
            "Sigmoid",
            "from common.functions import sigmoid\nclass f(SOLUTION):\n"
            " def forward(self, x):\n  self.y = sigmoid(x)\n  return self.y",
            True,
        ),
    ],
)
def test_an_answer_that_only_calls_a_librarys_fails(task, code, is_own):
    if "scipy" in code:
        pytest.importorskip("scipy")
    namespace = {"__name__": "notebook", "SOLUTION": solution(task)}
    exec(code, namespace)
    status, message = judge(TASKS[task], namespace["f"], seed=0)
    assert status is Status.PASSED if is_own else "Write your own" in message, message


def test_a_memorised_answer_fails():
    remembered, right = {}, solution("sigmoid")

    def learn(x):
        return remembered.setdefault(x.tobytes(), right(x))

    assert judge(TASKS["sigmoid"], learn).status is Status.PASSED
    assert judge(TASKS["sigmoid"], lambda x: remembered[x.tobytes()]).status is Status.FAILED


def edit(path, change):
    notebook = nbformat.read(path, as_version=4)
    notebook.cells = change(notebook.cells)
    nbformat.write(notebook, path)


@pytest.mark.slow
def test_start_never_overwrites_and_check_marks_a_class():
    workbook("start", "小明 1", "--solved")
    for name in TASKS_BY_CHAPTER:
        path = Path("小明 1", f"{name}.ipynb")
        edit(path, lambda cells: [c for c in cells if "check" not in c.metadata.get("tags", [])])
    before = snapshot(Path("小明 1"))
    assert workbook("start", "小明 1").stdout.count("kept") == 1 + len(TASKS_BY_CHAPTER)
    count = sum(len(TASKS_BY_CHAPTER[name]) for name in MARKED)
    assert workbook("check", "小明 1").stdout.endswith(f"{count} of {count} passed\n\n")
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
    result = workbook("check", "b", "absent", "--json", "--timeout", 3, check=False)
    marked, absent = json.loads(result.stdout)
    statuses = {name: set() for name in TASKS_BY_CHAPTER}
    for row in marked["tasks"]:
        statuses[row["notebook"]].add(row["status"])
    assert list(statuses.values())[1:5] == [{"passed"}] * 3 + [{"not run"}]
    assert statuses["ch07_convolution"] == {"not written yet", "failed"}
    assert (result.returncode, marked["passed"], absent["passed"]) == (1, 20, 0)


def test_one_chapter_and_one_notebook():
    workbook("start", "week", "--chapters", 3, 7, "--solved")
    assert sorted(os.listdir("week")) == ["ch03_forward_pass.ipynb", "ch07_convolution.ipynb"]
    assert "7 of 7 passed" in workbook("check", "week", "--chapters", 3).stdout
    renamed = Path("week/ch07_convolution.ipynb").rename("mine.ipynb")
    assert "7 of 7 passed" in workbook("check", renamed).stdout
    text = renamed.read_text(encoding="utf-8")
    assert "](data:image/png;base64,iVBOR" in text and "attachment" not in text


def gradebook():
    content = Path("marks.csv").read_bytes()
    assert content.startswith(codecs.BOM_UTF8)
    return list(csv.DictReader(content.decode("utf-8-sig").splitlines()))


@pytest.mark.slow
def test_a_class_from_moodle():
    here = os.getcwd().encode().replace(b"\\", b"/")
    files = {name: data.replace(b"{ROOT}", here) for name, data in classes.from_moodle().items()}
    put(Path("class.zip"), classes.zipped(files))
    options = ["--chapters", "3", "--csv", "marks.csv", "--feedback", "notes", "--timeout", "2"]
    output = workbook("mark", "class.zip", *options).stdout
    assert sorted(os.listdir()) == ["class.zip", "marks.csv", "notes"]
    rows = {row["student"].removeprefix("'"): row for row in gradebook()}
    assert rows["=SUM(A1)"]["student"] == "'=SUM(A1)" and len(rows) == 30
    assert list(rows["endless"].values())[:11] == [
        *["endless", "4", "6", "1", "1", "0", "1", "1", "0", "121"],
        "",
    ]
    assert list(rows["plain"])[:4] == ["student", "passed", "total", "sigmoid"]
    for name, (_, mark, words) in classes.STUDENTS.items():
        feedback = Path("notes", f"{name}.txt").read_text(encoding="utf-8")
        assert rows[name]["passed"] == str(mark) and words in feedback, feedback
    assert "[30/30]" in output and re.search(r"softmax, by 4 of 27\n +2 x exp overflowed", output)


@pytest.mark.slow
def test_a_class_from_canvas_in_a_folder_gets_the_same_marks_twice():
    wrong = classes.notebook("np.exp(-x)", "np.exp(x)")
    for name, content in {
        "liwei_11_501_ch03.ipynb": classes.notebook(base=classes.BLANK),
        "liwei_LATE_11_502_ch03-1.ipynb": classes.RIGHT,
        "liwei_12_503_my_2_1_work.ipynb": wrong,
        "zhao_LATE_13_504_all.zip": classes.zipped({"../../up.ipynb": classes.RIGHT}),
        "qian_14_text.html": b"<p>Sorry",
    }.items():
        put(Path("download/submissions", name), content)
    options = ["--chapters", 3, "--csv", "marks.csv", "--feedback", "notes"]
    before, results = snapshot(Path("download")), []
    for _ in range(2):
        as_a_program("mark", "download", *options)
        results.append(snapshot(Path("notes")))
    marks = {row["student"]: row["passed"] for row in gradebook()}
    assert marks == {"liwei (11)": "6", "liwei (12)": "5", "qian": "", "zhao": "6"}
    assert results[0] == results[1] and snapshot(Path("download")) == before


def test_a_zip_past_the_limit_is_refused(monkeypatch, tmp_path):
    monkeypatch.setattr(archives, "MAX_BYTES", 1000)
    path = put(Path("work.zip"), classes.zipped({"a": bytes(1001)}))
    with pytest.raises(ValueError, match="more than the limit"):
        archives.unpacked(path, tmp_path, Counter())
    assert "the limit" in hand_ins.HandIn([path], tmp_path).unread[0].text.en


@pytest.mark.slow
def test_lessons_plots_and_checks_in_a_notebook():
    sources = [
        "from dataset import plot; from dataset.checks import check; from mnist import load_mnist\n"
        "x, t = load_mnist()[1]",
        "plot.grid(x, t, count=2)",
        "figure = plot.grid(x, t, count=2)",
        "check(x, t)",
        "report = check(x, t, verbose=False); report",
        "%run -m ch_examples.ch02_perceptron -- --quick --out mine",
        "from ch_examples import workbook\ndef relu(x): return '<b>'\nworkbook.check('relu')",
    ]
    cells = execute(nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, sources))))
    assert [len(outputs) for outputs in cells[1:5]] == [1, 1, 1, 1]
    assert text_and_pictures(cells[3:5])[0].count("no problem found") == 2
    assert Path("mine/ch02_gates.png").exists()
    (verdict,) = [output["data"]["text/html"] for output in cells[6]]
    assert "✗ relu: FAILED" in verdict and "&lt;b&gt;" in verdict and "<b>" not in verdict
