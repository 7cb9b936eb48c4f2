"""A made-up class of 30 for chapter 3, with the oddities of real hand-ins."""

import contextlib
import copy
import csv
import io
import json
import os
import re
import sys
import warnings
import zipfile
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from subprocess import CompletedProcess
from unittest.mock import patch

import pytest

from ch_examples.workbook.__main__ import main
from ch_examples.workbook._running import archives, walls
from ch_examples.workbook._teacher.matching import Matcher
from ch_examples.workbook._teacher.owners import Walk
from ch_examples.workbook._teacher.roster import read_roster
from ch_examples.workbook._teacher.rows import rows_for
from tests.examples.solutions import make_notebook
from tests.support import ROOT, put, run_python

CHAPTER = "ch03_forward_pass"
FILE = f"{CHAPTER}.ipynb"


def in_edition_2(solved, language="en"):
    """The class began before the chapter had a seventh task, and is marked on its six."""
    content = json.loads(json.dumps(make_notebook(CHAPTER, solved, language)))
    is_later = re.compile(r'(def |check\(")log_softmax').search
    content["cells"] = [cell for cell in content["cells"] if not is_later(cell["source"])]
    content["metadata"]["fishbook"]["edition"] = 2
    return content


SOLVED, BLANK = in_edition_2(solved=True), in_edition_2(solved=False)
SOFTMAX = "powers = np.exp(x - x.max(axis=-1, keepdims=True))"


def code(source):
    return {"cell_type": "code", "metadata": {}, "source": source}


def notebook(old="", new="", *, first=(), last=(), base=SOLVED, change=None):
    content = copy.deepcopy(base)
    assert any(old in cell["source"] for cell in content["cells"])
    for cell in content["cells"]:
        cell["source"] = cell["source"].replace(old, new)
        if change:
            change(cell)
    content["cells"] = [*map(code, first), *content["cells"], *map(code, last)]
    return json.dumps(content).encode()


def zipped(files):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return file.getvalue()


def relu_as_markdown(cell):
    if cell["source"].startswith("def relu"):
        cell["cell_type"] = "markdown"


def as_colab_saves_it(cell):
    cell["metadata"] = {}
    cell["source"] = cell["source"].replace("    data = files", "    while True: pass\n    data = ")
    cell["source"] = cell["source"].splitlines(True)


def skip_without_walls():
    if obstacle := walls.obstacle():
        pytest.skip(f"marking needs walls, but {obstacle}")


def as_a_program(*words, check=True):
    if words[0] == "mark":
        skip_without_walls()
    return run_python("-m", "ch_examples.workbook", *words, check=check)


def is_a_teachers(module_name):
    """It came from this test's folder, or from the copy that the command made and deleted."""
    package = sys.modules.get(module_name.partition(".")[0])
    places = [*getattr(package, "__path__", []), getattr(package, "__file__", None)]
    return any(p.startswith(os.getcwd()) or not os.path.exists(p) for p in filter(None, places))


def workbook(*words, check=True):
    """The same in this process, which has its libraries and the server for notebooks ready."""
    if words[0] == "mark":
        skip_without_walls()
    out, err, imported = io.StringIO(), io.StringIO(), set(sys.modules)
    with (
        patch("sys.argv", ["workbook", *map(str, words)]),
        patch.dict(os.environ, PYTHONPATH=str(ROOT)),
        redirect_stdout(out),
        redirect_stderr(err),
        warnings.catch_warnings(),
    ):
        warnings.simplefilter("default", RuntimeWarning)  # a wrong answer may overflow
        code = main()
    for name in [name for name in sys.modules.keys() - imported if is_a_teachers(name)]:
        del sys.modules[name]  # as when a program ends, for the file may be edited next
    assert not check or code == 0, out.getvalue() + err.getvalue()
    return CompletedProcess(words, code, out.getvalue(), err.getvalue())


def mark(files, *options, check=True, run=workbook):
    put(Path("class.zip"), zipped(files))
    which = [] if "--assignment" in options else ["--chapters", 3]
    result = run("mark", "class.zip", *which, "--csv", "marks.csv", *options, check=check)
    return result.stdout + result.stderr


def owners_of(roster, *files):
    """By each hand-in's name: whose it is, or why it is nobody's."""
    for name in files:
        put(Path("class", name), b"")
    with archives.scratch_folder() as scratch:
        people = read_roster(Path(roster))
        walk = Walk(Matcher(people), scratch, None, set())
        students = list(walk.through(archives.entries(Path("class")), {}))
        with contextlib.suppress(ValueError):  # that a worksheet fits nobody
            rows_for(students, people, scratch)
    return {own.name: ", ".join(map(str, own.owners)) or own.doubt for own in students}


def table(path="marks.csv"):
    return list(csv.DictReader(Path(path).read_text(encoding="utf-8-sig").splitlines()))


def column(heading, path="marks.csv"):
    """By the first column."""
    return {next(iter(row.values())): row[heading] for row in table(path)}


def edit(path, old, new):
    text = Path(path).read_text(encoding="utf-8-sig")
    assert old in text
    Path(path).write_text(text.replace(old, new), encoding="utf-8-sig")


RIGHT, WRONG = notebook(), notebook("np.exp(-x)", "np.exp(x)")  # 6 and 5 of 6
STUDENTS = {  # their files, their mark out of 6 if they get one, and words of their feedback
    "plain": ({FILE: RIGHT}, 6, ""),
    "王小明": ({"第三章.ipynb": RIGHT}, 6, "Marked 第三章.ipynb"),
    "=SUM(A1)": ({"ch03.ipynb.txt": RIGHT}, 6, ""),
    "subfolder": ({f"week 3/{FILE}": RIGHT, f"__MACOSX/._{FILE}": b"junk"}, 6, ""),
    "zip": ({"work.zip": zipped({"a/b.zip": zipped({FILE: RIGHT})})}, 6, "work.zip/a/b.zip/"),
    "two copies": (
        {FILE: notebook(base=BLANK), f"{CHAPTER} (1).ipynb": RIGHT},
        6,
        f"Marked {CHAPTER} (1).ipynb",
    ),
    "reuses a name": ({FILE: notebook(last=["one_hot = one_hot(np.arange(3), 4)"])}, 6, ""),
    "star import": ({FILE: notebook(last=["from common.functions import *"])}, 6, ""),
    "colab": ({FILE: notebook("import gzip", "import google.colab\nimport gzip")}, 6, ""),
    "input": ({FILE: notebook("import gzip", "name = input()\nimport gzip")}, 6, ""),
    "loop at the end": ({FILE: notebook(last=["while True: pass"])}, 6, ""),
    "exits": ({FILE: notebook(first=["exit()", "import os; os._exit(1)"], last=["exit()"])}, 6, ""),
    "shell": (
        {FILE: notebook("import gzip", "!echo > {ROOT}/ran\n%pip install x\nimport gzip")},
        6,
        "",
    ),
    "timed": ({FILE: notebook("def relu", "%%time\ndef relu")}, 6, ""),
    "no tags": ({FILE: notebook(change=as_colab_saves_it)}, 6, ""),
    "no checks": ({FILE: notebook('check("', 'print("')}, 6, ""),
    "writes": ({FILE: notebook(first=["open('mine.txt', 'w').write('x')"])}, 6, ""),
    "helper file": (
        {FILE: notebook("np.maximum(x, 0)", "__import__('mine').top(x, 0)"),
         "mine.py": b"from numpy import maximum as top"},
        6,
        "",
    ),
    "helper below": ({FILE: notebook("np.maximum", "top", last=["top = np.maximum"])}, 6, ""),
    "syntax": ({FILE: notebook("np.exp(-x))", "np.exp(-x)")}, 5, "SyntaxError"),
    "markdown": ({FILE: notebook(change=relu_as_markdown)}, 4, "is markdown. Make it a code cell"),
    "endless": ({FILE: notebook(SOFTMAX, "while True: pass")}, 4, "Does a loop end?"),
    "imports": (
        {FILE: notebook('check("sigmoid"', 'from common.functions import *\ncheck("sigmoid"')},
        5,
        "imported from common",
    ),
    "minimum": ({FILE: notebook("x.max(", "x.min(")}, 5, "largest score"),
    "no shift": ({FILE: notebook(SOFTMAX, "powers = np.exp(x)")}, 5, "largest score"),
    "blank": ({FILE: notebook(base=BLANK)}, 0, "not written yet"),
    "pdf": ({"homework.pdf": b"%PDF-1.7"}, "", "homework.pdf (it is not a notebook"),
    "cut": ({FILE: RIGHT[:999]}, "", "damaged"),
    "bad zip": ({"work.zip": b"PK", FILE: RIGHT}, 6, "cannot unpack work.zip"),
    "chapter 2": (
        {FILE: json.dumps(make_notebook("ch02_perceptrons", True)).encode()},
        "",
        "is missing",
    ),
}  # fmt: skip


def from_moodle():
    return {
        f"{name}_{100 + n}_assignsubmission_file_/{file}": content
        for n, (name, (files, _, _)) in enumerate(STUDENTS.items())
        for file, content in files.items()
    }
