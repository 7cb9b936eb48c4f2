"""What a student is told after a restart, after a slip of the keyboard, and when they print."""

import builtins
import re
import sys

import numpy as np
import pytest

nbformat = pytest.importorskip("nbformat")

from ch_examples import workbook  # noqa: E402
from ch_examples.workbook._course.checks import TASKS_BY_CHAPTER  # noqa: E402
from ch_examples.workbook._course.checks.ch16 import MILESTONES  # noqa: E402
from ch_examples.workbook._judge import display  # noqa: E402
from ch_examples.workbook._language import speaking  # noqa: E402
from tests.examples.solutions import make_notebook, solution  # noqa: E402


@pytest.fixture
def after_a_restart(monkeypatch, capsys, tmp_path):
    """Gives a function that runs cells in a shell that knows nothing, and returns their output."""
    interactive = pytest.importorskip("IPython.core.interactiveshell")
    settings = pytest.importorskip("traitlets.config").Config(HistoryManager={"enabled": False})
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])  # a shell replaces these
    for name in ("__IPYTHON__", "display"):
        monkeypatch.setattr(builtins, name, None, raising=False)
    shell = interactive.InteractiveShell(config=settings, ipython_dir=str(tmp_path), user_ns={})
    monkeypatch.setattr("IPython.get_ipython", lambda: shell)
    display.explain_errors_in_cells()  # as the workbook's first import does

    def run(*cells):
        monkeypatch.setattr(workbook, "_latest", {})
        shell.user_ns.clear()
        shell.init_user_ns()
        with speaking("en"):
            for cell in cells:
                shell.run_cell(cell)
        return capsys.readouterr().out

    return run


@pytest.mark.slow
@pytest.mark.parametrize("language", ["en", "zh"])
def test_after_a_restart_each_cell_works_or_says_what_to_run(after_a_restart, language):
    advice = {"en": "Run All Above|restarted", "zh": "重启"}[language]
    for chapter in TASKS_BY_CHAPTER:
        cells = [cell.source for cell in make_notebook(chapter, True, language).cells]
        cells = [c for c in cells if c.startswith("from ch_examples.workbook import")]
        assert len(cells) > 2 + len(TASKS_BY_CHAPTER[chapter])
        for cell in [cell for cell in cells if "tasks_left" not in cell]:
            said = after_a_restart(cell)
            assert not re.search(rf"name '({'|'.join(workbook.__all__)})' is not", said), cell
            has_worked = "guess(" in cell and "Error" not in said
            assert has_worked or re.search(advice, said), (cell, said)


def test_a_hint_works_wherever_a_verdict_offers_it(after_a_restart):
    cells = [cell.source for cell in make_notebook("ch05_backpropagation", False).cells]
    task, check = (cell for cell in cells if re.search(r'^class Tanh|check\("Tanh"', cell))
    said = after_a_restart(task, check, 'hint("Tanh")')
    assert 'run hint("Tanh")' in said and "Hint 1 of 3" in said


@pytest.mark.parametrize(
    ("cell", "words"),
    [
        ('guess("overflow", c)', 'Put it between quotes: "c".'),
        ('guess("overflow", \uff42)', 'Put it between quotes: "b".'),
        ("hint(Tanh)", 'Put it between quotes: "Tanh".'),
        ('guess("overflow", “b”)', "plain quotes"),
        ('guess("overflow", "\uff42")', "The code prints"),
        ('guess("overflow", "B?")', "The code prints"),
        ('guess("overflow", "?")', "First put one of"),
        ("class Tanh: pass\nhint(Tanh)", "Hint 1 of 3"),
        ('hint("case_1")', "examine(case_1)"),
        ('hint("overflow")', "is a question"),
        ('hint("Tahn")', "Or do you mean 'Tanh'?"),
        *[(f'hint("{name}")', "Hint 1 of") for name in MILESTONES],
    ],
)
def test_a_slip_in_asking_for_help_gets_help(after_a_restart, cell, words):
    assert words in after_a_restart("from ch_examples.workbook import guess, hint", cell)


def printed_by(answer, capsys, task="relu"):
    workbook.check(task, answer)
    before, verdict = capsys.readouterr().out.split(f"{task}: ", 1)
    return before.splitlines(), verdict


def test_only_what_the_failing_input_printed_is_shown(capsys):
    def relu(x):
        print(x.shape, np.size(x))
        return np.maximum(x, 0) + (np.size(x) > 4)

    (line,), verdict = printed_by(relu, capsys)
    shape, size = line.rsplit(" ", 1)
    assert int(size) > 4 and f"x, of shape {shape}" in verdict


def test_a_failing_helper_is_tried_in_silence(capsys):
    predict = solution("predict", "    return", "    print('here')\n    return")
    exec("def relu(x):\n    print('there')\n    return x", predict.__globals__)
    lines, verdict = printed_by(predict, capsys, "predict")
    assert "This uses relu" in verdict and lines[-1] == "here" and lines.count("here") == 1


def test_the_lines_of_a_loop_are_cut_short_and_outlive_an_interrupt(capsys):
    def relu(x):
        for step in range(10_000):
            print(step)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        workbook.check("relu", relu)
    lines = capsys.readouterr().out.splitlines()
    assert "left out" in lines[0] and lines[1:] == [str(n) for n in range(9970, 10_000)]
