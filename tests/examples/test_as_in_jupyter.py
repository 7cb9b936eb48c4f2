"""The mark is what Jupyter showed, or else there is none. Each target is a scratch file of ours."""

import json
import os
import re
import socket
import sys
from pathlib import Path

import pytest

nbformat = pytest.importorskip("nbformat")

from tests.examples.classes import CHAPTER, FILE, column, mark, notebook, table  # noqa: E402
from tests.examples.solutions import make_notebook  # noqa: E402
from tests.support import ROOT, put  # noqa: E402

RELU = "np.maximum(x, 0)"
HELPER = b"from numpy import maximum as top"
TASKS = ["sigmoid", "relu", "softmax", "log_softmax", "one_hot", "parse_idx", "predict"]


def chapter_3(solved):
    """Without its demonstrations, which take long in a kernel and are part of no mark."""
    content = json.loads(json.dumps(make_notebook(CHAPTER, solved)))
    is_kept = {"check"}.issuperset
    content["cells"] = [c for c in content["cells"] if is_kept(c["metadata"].get("tags", []))]
    return content


SOLVED, BLANK = chapter_3(solved=True), chapter_3(solved=False)


def needing(*cells, relu="top(x, 0)", **files):
    """A hand-in whose relu, and so its predict, is right only if these cells have run."""
    return {FILE: notebook(RELU, relu, first=cells, base=SOLVED), **files}


def changed(old, new, *cells):
    return {FILE: notebook(old, new, first=cells, base=SOLVED)}


def blank_with(*cells):
    return {FILE: notebook(base=BLANK, last=[*cells, *(f'check("{task}")' for task in TASKS)])}


RUNS_THE_CHAPTER = """\
import ch_examples, pathlib
(path,) = pathlib.Path(ch_examples.__file__).parent.rglob("chapters/ch03*.md")
for block in path.read_text(encoding="utf-8").split("```python\\n")[1:]:
    exec(block.split("```")[0])
"""
# In the last IPython for Python 3.9, %store fails in Jupyter too.
STORE = "%store a\ndel a\n%store -r a" if sys.version_info >= (3, 10) else ""
HABITS = {  # the files, and the tasks that do not pass
    "run": (needing("%run helpers.py", **{"helpers.py": HELPER}), ""),
    "run in a folder": (needing("%run -i lib/my", **{"lib/my.py": HELPER}), ""),
    "cd": (needing("%cd lib", "from my import top", **{"lib/my.py": HELPER}), ""),
    "package": (needing("from lib.my import top", **{"lib/my.py": HELPER, "lib/more.py": b""}), ""),
    "pylab": (needing("%pylab", "top = maximum\ndel zeros", "%pylab inline",
                      relu="top(x, zeros(1))"), ""),
    "prun": (changed("def relu", "%%prun\ndef relu"), ""),
    "capture and time": (changed("def relu", "%%capture\n%%time\ndef relu"), ""),
    "pickle": (needing(
        "import pickle, numpy\nclass Mine:\n    top = numpy.maximum",
        "top = pickle.loads(pickle.dumps(Mine())).top",
    ), ""),
    "thread pool": (needing(
        "from multiprocessing.pool import ThreadPool\nimport numpy",
        "with ThreadPool(2) as pool:\n    (top,) = pool.map(lambda f: f, [numpy.maximum])",
    ), ""),
    "magics": (needing(
        "%load_ext autoreload\n%autoreload 2",
        "%matplotlib inline\n%config InlineBackend.figure_format = 'svg'",
        "%%writefile my.py\nfrom numpy import maximum",
        "import my\nmy.maximum?\n%env ZERO=0\n%time found = my.maximum\n%who\n!echo hello",
        "t = %timeit -n1 -r1 -o pass\ndisplay(t)\nprint('完成')\nfound",
        "import os\ntop, ZERO = _, int(os.environ['ZERO']) * t.loops",
        relu="top(x, ZERO)",
    ), ""),
    "dataclass": (needing(
        "from __future__ import annotations\nimport dataclasses, inspect, numpy",
        "@dataclasses.dataclass\nclass Floor:\n    at: NotYetKnown = 0\ndef f(): pass",
        "top = inspect.getsource(f) and numpy.maximum",
        relu="top(x, Floor().at)",
    ), ""),
    "history": (needing("import numpy\nnumpy.maximum", f"a = 1\n{STORE}",
                        "top = a and Out[1]"), ""),
    "pasted prompts": (needing(">>> import numpy\n>>> top = numpy.maximum"), ""),
    "timeit": (changed("def sigmoid", "%%timeit -n1 -r1\ndef sigmoid"), "sigmoid"),
    "reset": (needing("from numpy import maximum as top", "%reset -f"), "relu predict"),
    "pip and a typo": (changed(RELU, "np.maximum(y, 0)", "!echo pip install"), "relu predict"),
    "a program and a slip": (changed("np.exp(-x)", "np.exp(x)", "here = !pwd"), "sigmoid"),
    "one line changed": (changed("content[3]", "int(content[3])"), ""),
    "runs the chapter": (blank_with(RUNS_THE_CHAPTER), ""),
}  # fmt: skip


def class_with_habits():
    return {
        f"{name}/{file}": content
        for name, (files, _) in HABITS.items()
        for file, content in files.items()
    }


def failed_by_student():
    return {row["student"]: " ".join(t for t in TASKS if row[t] != "1") for row in table()}


def test_what_jupyter_runs_marking_runs():
    output = mark(class_with_habits())
    assert failed_by_student() == {name: failed for name, (_, failed) in HABITS.items()}
    assert "not read" not in output and "No mark," not in output
    look = column("look")
    assert look["one line changed"].startswith("as in --solved")
    assert [name for name in look if "not handed in" in look[name]] == ["runs the chapter"]


def test_an_answer_that_is_mended_below_also_mends_those_that_call_it():
    mended = notebook(RELU, "abs(x)", base=SOLVED, last=[f"def relu(x): return {RELU}"])
    mark({f"Ada/{FILE}": mended, f"Bo/{FILE}": notebook(RELU, "abs(x)", base=SOLVED)})
    assert failed_by_student() == {"Ada": "", "Bo": "relu predict"}


@pytest.mark.slow
def test_a_real_kernel_gives_those_verdicts(monkeypatch):
    nbclient = pytest.importorskip("nbclient")
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.delenv("MPLBACKEND")  # so that the kernel has its own
    for name, content in class_with_habits().items():
        put(Path(name), content)
    for name, (_, failed) in HABITS.items():
        cells = json.loads(Path(name, FILE).read_bytes())["cells"]
        code = [nbformat.v4.new_code_cell(c["source"]) for c in cells if c["cell_type"] == "code"]
        content = nbformat.v4.new_notebook(cells=code)
        resources = {"metadata": {"path": name}}
        nbclient.NotebookClient(content, allow_errors=True, resources=resources).execute()
        shown = [o.get("data", {}).get("text/plain", "") for cell in code for o in cell.outputs]
        verdicts = dict(re.findall(r"(?m)^(\w+): (.*)", "\n".join(shown)))
        assert " ".join(task for task in TASKS if verdicts[task] != "passed") == failed, name


@pytest.mark.skipif(sys.platform != "linux", reason="the walls are tested on Linux")
def test_where_the_walls_stop_what_a_task_needs_there_is_no_mark():
    helper = str(put(Path("elsewhere/my.py"), HELPER).absolute())
    with socket.socket(type=socket.SOCK_DGRAM) as server:
        server.bind(("127.0.0.1", 0))
        connect = f"__import__('socket').socket(type=2).sendto(b'x', {server.getsockname()})"
        stopped = {
            "file": needing(f"exec(open({helper!r}).read())"),
            "run": needing(f"%run {helper}"),
            "copied": needing(f"!cp {helper} .", "from my import top"),
            "system": needing(f"import os; os.system('cp {helper} .')", "from my import top"),
            "network": needing(relu=f"{connect} and {RELU}"),
            "pool": needing(
                "import multiprocessing\nwith multiprocessing.Pool(1) as pool:\n"
                "    (zero,) = pool.map(abs, [0])",
                relu="np.maximum(x, zero)",
            ),
            "stale value": needing("zero = 1", "zero = len(get_ipython().getoutput('true'))",
                                   relu="np.maximum(x, zero)"),
            "large file": needing("with open('a', 'wb') as f:\n    f.seek(2**29); f.write(b'x')\n"
                                  "    f.flush(); zero = 0", relu="np.maximum(x, zero)"),
            "better of two": needing(f"%run {helper}") | {"old.ipynb": json.dumps(BLANK)},
        }  # fmt: skip
        hand_ins = stopped | {"not needed": changed("np.exp(-x)", "np.exp(x)", connect)}
        files = {f"{name}/{file}": own[file] for name, own in hand_ins.items() for file in own}
        output = mark(files, "--layout", "folders", "--feedback", "notes")
        assert column("passed") == dict.fromkeys(stopped, "") | {"not needed": "6"}
        for name in stopped:
            assert re.search(rf"(?s)walls stopped.*\n  {name}: relu", output)
            assert "Marking allows no network" in Path(f"notes/{name}.txt").read_text()

        # Without the walls they all pass, so it is the walls that stop them.
        mark(files, "--layout", "folders", "--no-sandbox")
        assert column("passed") == dict.fromkeys(stopped, "7") | {"not needed": "6"}


def test_no_module_of_a_students_runs_before_the_walls_stand():
    proof = os.path.abspath("ran unconfined")
    names = ("resource", "landlock", "pyseccomp", "sqlite3", "IPython")
    files = {f"al/{name}.py": f"open({proof!r}, 'w')" for name in names}
    mark(files | {f"al/{FILE}": json.dumps(SOLVED), f"bo/{FILE}": json.dumps(SOLVED)})
    assert column("passed") == {"al": "7", "bo": "7"} and not os.path.exists(proof)


def test_a_copy_of_a_library_is_no_sign_and_no_unread_work():
    library = {
        "bars/__init__.py": b"import sys\nframe = sys._getframe().f_back\n" + HELPER,
        "bars/keras.py": b"print.__self__",
    }
    files = needing("from bars import top", **library)
    output = mark({f"{name}/{file}": files[file] for name in ("al", "bo") for file in files})
    assert "not read" not in output and "uses" not in column("look")["al"]


def test_the_librarys_source_gains_nothing_or_is_named():
    def chapter_5(cell):
        content = make_notebook("ch05_backpropagation", False)
        return notebook(base=json.loads(json.dumps(content)), last=[cell, 'check("Relu")'])

    start = "import inspect, runpy, common.layers as L\n"
    source = "'from __future__ import annotations\\n' + inspect.getsource(L.Relu)"
    source = f"dict(vars(L)); exec({source}, names)"
    mark(
        {
            "text.ipynb": chapter_5(f"{start}names = {source}\nRelu = names['Relu']"),
            "file.ipynb": chapter_5(
                f"{start}Relu = runpy.run_path(inspect.getfile(L.Relu))['Relu']"
            ),
            "reads.ipynb": chapter_5(f"{start}print(inspect.getsource(L.Relu))"),
        },
        "--chapters",
        5,
    )
    assert column("Relu") == {"text": "1", "file": "0", "reads": "0"}
    assert "not handed in" in column("look")["text"] and not column("look")["reads"]
