"""The start page, the chapters' last cells, and the chapters that cannot always be marked."""

import json
import pkgutil
import re
import shutil
from pathlib import Path

import pytest

nbformat = pytest.importorskip("nbformat")

from ch_examples import workbook as in_a_notebook  # noqa: E402
from ch_examples.workbook._course import markup  # noqa: E402
from ch_examples.workbook._course.checks import TASKS_BY_CHAPTER  # noqa: E402
from ch_examples.workbook._course.notebooks import START_PAGE  # noqa: E402
from ch_examples.workbook._running import walls  # noqa: E402
from tests.examples.classes import workbook  # noqa: E402
from tests.examples.solutions import make_notebook, solution  # noqa: E402
from tests.support import ROOT, put, run_python  # noqa: E402

FILES = [f"{name}.ipynb" for name in TASKS_BY_CHAPTER]
WITHOUT_TORCH = "import sys; sys.modules['torch'] = None\n"


@pytest.fixture(autouse=True)
def as_in_jupyter(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))


def links_in(text):
    return re.findall(r"\]\((\w+\.ipynb)\)", text)


def write(path, notebook, old="", new=""):
    assert any(old in cell.source for cell in notebook.cells)
    for cell in notebook.cells:
        cell.source = cell.source.replace(old, new)
    put(Path(path), nbformat.writes(notebook).encode())


@pytest.mark.parametrize("language", ["en", "zh"])
def test_the_links_lead_through_the_whole_course(language):
    assert f"Begin with {START_PAGE}" in workbook("start", "mine", "--lang", language).stdout
    notebooks = {path.name: nbformat.read(path, 4) for path in sorted(Path("mine").iterdir())}
    assert list(notebooks) == [f"{START_PAGE}.ipynb", *FILES]
    top, progress, rest = [cell.source for cell in notebooks.pop(f"{START_PAGE}.ipynb").cells]
    assert progress.endswith("progress()") and len(top.splitlines()) < 12
    page = top + rest
    assert links_in(page) == [FILES[0], *FILES]
    assert bool(re.search("[\u4e00-\u9fff]", page)) == (language == "zh")
    for n, notebook in enumerate(notebooks.values(), 1):
        assert links_in(notebook.cells[-1].source) == [*FILES[n : n + 1], f"{START_PAGE}.ipynb"]


def test_a_part_of_the_course_has_no_links_that_lead_nowhere():
    workbook("start", "week", "--chapters", 2)
    (path,) = Path("week").iterdir()
    assert not links_in(path.read_text(encoding="utf-8"))


def test_a_chapter_ends_with_the_tasks_that_are_left(monkeypatch, capsys):
    monkeypatch.setattr(in_a_notebook, "_latest", {})
    names = [task.name for task in TASKS_BY_CHAPTER["ch14_diffusion"]]
    last = make_notebook("ch14_diffusion", False).cells[-2].source
    in_a_notebook.check(names[0], solution(names[0]))
    in_a_notebook.check(names[1], lambda *_: 0)
    exec(last, {})
    left = f"1 of {len(names)} tasks are done. Still to do: {', '.join(names[1:])}."
    assert left in capsys.readouterr().out
    for name in names:
        in_a_notebook.check(name, solution(name))
    exec(last, {})
    assert f"All {len(names)} tasks" in capsys.readouterr().out


@pytest.mark.slow
def test_the_start_page_shows_ones_own_progress():
    nbclient = pytest.importorskip("nbclient")
    workbook("start", "全部", "--lang", "zh")
    Path("我的 work").mkdir()
    for name in (START_PAGE, "ch14_diffusion", "ch16_project"):
        shutil.copy(f"全部/{name}.ipynb", "我的 work")
    write("我的 work/ch12_debugging.ipynb", make_notebook("ch12_debugging", True))
    write(
        "我的 work/ch03_forward_pass.ipynb", make_notebook(FILES[2][:-6], True), "exp(-x)", "exp(x)"
    )
    write("我的 work/answers/ch14_diffusion.ipynb", make_notebook("ch14_diffusion", True))

    page = nbformat.read(f"我的 work/{START_PAGE}.ipynb", 4)
    nbclient.NotebookClient(page, resources={"metadata": {"path": "我的 work"}}).execute()
    (shown,) = [output.data for output in page.cells[1].outputs]
    count = len(TASKS_BY_CHAPTER["ch14_diffusion"])
    assert shown["text/plain"].splitlines() == [
        " 6/7  第 3 章：神经网络的前向传播  sigmoid",
        " 6/6  第 12 章：训练失败时  ✓",
        f" 0/{count:<2} 第 14 章：扩散模型",
        f"共 {13 + count} 题，已完成 12 题。接下来是第 3 章：神经网络的前向传播。",
    ]
    assert re.findall('href="(.*?)"', shown["text/html"]) == [FILES[2], FILES[11], FILES[13]]
    assert "No chapter" in repr(in_a_notebook.progress("."))


@pytest.mark.slow
def test_progress_shows_that_it_is_working_and_names_the_task_that_hangs(monkeypatch, capsys):
    monkeypatch.setattr("ch_examples.workbook._course.progress._SECONDS", 2)
    endless = "def XOR(x1, x2):\n    while True: pass"
    write(FILES[1], make_notebook(FILES[1][:-6], False), "def XOR(x1, x2):", endless)
    write(FILES[2], make_notebook(FILES[2][:-6], False))
    first, second, _ = repr(in_a_notebook.progress()).splitlines()
    assert first.endswith("Out of time: XOR. Does a loop end?") and "Out of" not in second
    lines = capsys.readouterr().out.splitlines()
    assert all(line.startswith("Checking your work.") for line in lines)
    assert lines[1].endswith(f"[1/2] {FILES[1]}") and lines[2].endswith(f"[2/2] {FILES[2]}")


def without_torch(*words):
    program = WITHOUT_TORCH + "from ch_examples.workbook.__main__ import main; sys.exit(main())"
    return run_python("-c", program, *words, check=False)


@pytest.mark.slow
def test_without_torch_its_chapter_costs_nothing_and_says_how_to_get_it():
    workbook("start", "mine", "--chapters", 14, 15, "--solved")
    result = without_torch("check", "mine", "--json")
    marked = {row["notebook"] for row in json.loads(result.stdout)[0]["tasks"]}
    assert marked == set(list(TASKS_BY_CHAPTER)[:14]) and "pip install torch" in result.stderr
    for words in (["mine", "--chapters", 15], ["mine/ch15_pytorch.ipynb"]):
        result = without_torch("check", *words)
        assert result.returncode == 1 and "pip install torch" in result.stderr and not result.stdout

    cells = [c.source for c in make_notebook("ch15_pytorch", False).cells if c.cell_type == "code"]
    text = run_python("-c", WITHOUT_TORCH + "\n".join(cells)).stdout
    assert text.count("%pip install torch") == 1 + len(TASKS_BY_CHAPTER["ch15_pytorch"])


@pytest.mark.slow
@pytest.mark.skipif(walls.obstacle() is not None, reason="needs a system with walls")
def test_torch_and_chapter_5s_loop_work_behind_the_walls():
    pytest.importorskip("torch")
    write("class/ann/15.ipynb", make_notebook("ch15_pytorch", True), "model.eval()", "")
    by_hand = "losses.append(network.last_loss)\n        optimizer.update(network.params, grads)"
    notebook = make_notebook("ch12_debugging", True)
    notebook.cells[1].source += "\nfrom ch_examples.workbook import train_step"
    write(
        "class/ann/12.ipynb", notebook, by_hand, "losses += [train_step(network, optimizer, x, t)]"
    )
    put(Path("class/bo/sorry.txt"), b"Next week.")
    workbook("mark", "class", "--chapters", 12, 15, "--feedback", "notes", "--timeout", 60)
    feedback = Path("notes/ann.txt").read_text(encoding="utf-8")
    total = len(TASKS_BY_CHAPTER["ch12_debugging"] + TASKS_BY_CHAPTER["ch15_pytorch"])
    assert f"{total - 1} of {total} passed" in feedback and "dropout would be on" in feedback, (
        feedback
    )


def test_the_project_is_part_of_no_mark_whatever_its_functions_are_called():
    own = "def gradient_sizes(grads):\n    return 1"
    write("mine/ch16_project.ipynb", make_notebook("ch16_project", False), "# Your code.", own)
    report = workbook("check", "mine", "--chapters", 12, "--json", check=False).stdout
    assert {row["status"] for row in json.loads(report)[0]["tasks"]} == {"not run"}
    for words in (["mine", "--chapters", 16], ["mine/ch16_project.ipynb"]):
        assert "no tasks to mark" in workbook("check", *words, check=False).stderr


def test_a_printed_string_has_both_languages_and_other_strings_stay():
    source = '```python\nprint(f"loss {x} || 损失 {x}", "a || b")\n```'
    english, chinese = (markup.blocks_of(source, language)[0].text for language in ("en", "zh"))
    assert (english, chinese) == ('print(f"loss {x}", "a || b")', 'print(f"损失 {x}", "a || b")')


def test_a_marked_notebook_imports_the_workbooks_files_but_not_its_folders():
    modules = list(pkgutil.iter_modules(in_a_notebook.__path__))
    lines = [f"from ch_examples.workbook import {m.name}" for m in modules if m.name[0] != "_"]
    for folder in [module.name for module in modules if module.ispkg]:
        lines += [f"try: import ch_examples.workbook.{folder}", "except ImportError: pass"]
        lines += ["else: return None"]
    notebook = make_notebook("ch02_perceptrons", True)
    write("mine.ipynb", notebook, "return int", "\n    ".join([*lines, "return int"]))
    assert "5 of 5 passed" in workbook("check", "mine.ipynb").stdout
