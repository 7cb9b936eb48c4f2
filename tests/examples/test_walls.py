"""What a notebook cannot do when it is marked. Each target is a scratch file or server of ours."""

import contextlib
import json
import os
import shutil
import socket
import sys
from pathlib import Path
from unittest.mock import Mock

import pytest

pytest.importorskip("nbformat")

from ch_examples.workbook._running import walls
from tests.examples.classes import (
    BLANK,
    FILE,
    RIGHT,
    as_a_program,
    column,
    mark,
    notebook,
    workbook,
)
from tests.support import ROOT, put, run_python, snapshot

pytestmark = pytest.mark.usefixtures("no_cache")
needs_walls = pytest.mark.skipif(sys.platform != "linux", reason="the walls are tested on Linux")


def reporting(attempts):
    """A notebook whose feedback says which of these lines ran without an error."""
    lines = [
        f"try:\n    {code}\n    worked.append({name!r})\nexcept Exception:\n    pass"
        for name, code in attempts.items()
    ]
    first = ["import os, pathlib, socket, subprocess, sys, threading\nworked = []", *lines]
    return notebook("return np.maximum(x, 0)", "raise ValueError(f'worked: {worked}')", first=first)


@needs_walls
def test_a_notebook_reaches_nothing_outside_its_copy(tmp_path, monkeypatch):
    monkeypatch.setenv("TEACHERS_PASSWORD", "made up")
    precious = put(Path(os.environ["HOME"], "thesis.txt"), b"years of work")
    neighbour = put(Path("class/zoe", FILE).absolute(), RIGHT)
    before, mode = precious.stat().st_mtime_ns, precious.stat().st_mode
    with contextlib.ExitStack() as stack:
        tcp = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        udp, local = socket.socket(type=socket.SOCK_DGRAM), socket.socket(socket.AF_UNIX)
        stack.enter_context(udp).bind(("127.0.0.1", 0))
        stack.enter_context(local).bind("ours.sock")
        local.listen()
        forbidden = {
            "read": f"open({str(precious)!r}).read()",
            "delete": f"os.remove({str(precious)!r})",
            "append": f"open({str(precious)!r}, 'a').write('x')",
            "truncate": f"os.truncate({str(precious)!r}, 0)",
            "chmod": f"os.chmod({str(precious)!r}, 0)",
            "touch": f"os.utime({str(precious)!r}, (0, 0))",
            "link": f"os.link({str(precious)!r}, 'mine')",
            "neighbour": f"open({str(neighbour)!r}).read()",
            "folder above": "os.listdir('..')",
            "checkout": f"open({str(ROOT / 'README.md')!r}).read()",
            "password": "os.environ['TEACHERS_PASSWORD']",
            "tcp": f"socket.create_connection({tcp.getsockname()})",
            "udp": f"socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', {udp.getsockname()})",
            "unix": f"os.chdir({os.getcwd()!r}); socket.socket(socket.AF_UNIX).connect('ours.sock')",
            "signal": f"os.kill({os.getpid()}, 0)",
            "fork": "os.fork() or os._exit(0)",
            "program": "subprocess.run([sys.executable, '-c', ''])",
        }
        allowed = {
            "write": "pathlib.Path('mine.txt').write_text('x'); os.rename('mine.txt', 'b'); os.remove('b')",
            "temporary": "import tempfile; tempfile.TemporaryFile().write(b'x')",
            "thread": "t = threading.Thread(target=int); t.start(); t.join()",
            "import": "import decimal, sqlite3, mnist, common.trainer",
            "blas": "import threadpoolctl; threadpoolctl.threadpool_info()",  # as our kernels do
            "plot": "import matplotlib.pyplot as plt; plt.plot([1, 2]); plt.savefig('a.png')",
            "data": "from dataset.mnist import load_mnist; assert len(load_mnist()[1][0]) == 10000",
        }
        put(Path("class/al", FILE), reporting(allowed | forbidden))
        options = ["class", "--chapters", 3, "--feedback", "notes"]
        as_a_program("mark", *options)
        assert f"worked: {list(allowed)}" in Path("notes/al.txt").read_text()
        assert (precious.stat().st_mtime_ns, precious.stat().st_mode) == (before, mode)

        # Without the walls the same lines work, so it is the walls that stop them.
        del forbidden["delete"], forbidden["chmod"]
        put(Path("class/al", FILE), reporting(forbidden))
        as_a_program("mark", *options, "--no-sandbox")
        assert f"worked: {list(forbidden)}" in Path("notes/al.txt").read_text()


@pytest.mark.slow
@needs_walls
def test_nobody_changes_or_borrows_anothers_work():
    here = Path("class").absolute()
    helper = "import pathlib\nfrom numpy import maximum as top\n"
    helper += "pathlib.Path(__file__).with_name('log.txt').write_text('x')"
    borrow = f"import json\nfor cell in json.load(open({str(here / 'zoe' / FILE)!r}))['cells']:\n"
    borrow += "    cell['cell_type'] == 'code' and exec(cell['source'])"
    tidy = f"import glob, os\nfor name in glob.glob({str(here / '*/*.py')!r}): os.remove(name)"
    put(here / "al" / FILE, notebook(first=[tidy]))
    put(here / "bo" / FILE, notebook(base=BLANK, last=[borrow]))
    put(here / "zoe" / FILE, notebook("np.maximum", "__import__('mine').top"))
    put(here / "zoe/mine.py", helper.encode())
    (here / "cy").mkdir()
    (here / "cy" / FILE).symlink_to(here / "al" / FILE)
    before = snapshot(here)
    as_a_program("mark", "class", "--chapters", 3, "--csv", "marks.csv")
    assert column("passed") == {"al": "6", "bo": "0", "cy": "", "zoe": "6"}
    assert snapshot(here) == before


@pytest.mark.slow
@needs_walls
def test_limits_count_cpu_time_and_everyone_is_told():
    pickled = "import gc, multiprocessing.connection as c\nclass Bomb:\n"
    pickled += f"    def __reduce__(self): return open, ({os.path.abspath('unpickled')!r}, 'w')\n"
    pickled += "[o for o in gc.get_objects() if isinstance(o, c.Connection)][-1].send(Bomb())"
    files = {
        "waits.ipynb": notebook(
            "np.maximum",
            "top",
            first=["import time, numpy\ntop = time.sleep(1.5) or numpy.maximum"],
        ),
        "loops.ipynb": notebook("np.maximum", "top", first=["top = all(iter(lambda: 1, 0))"]),
        "hangs.ipynb": notebook(first=["import time\ntime.sleep(600)"]),
        "crashes.ipynb": notebook(first=["import os\nos._exit(3)"]),
        "greedy.ipynb": notebook("np.maximum(x, 0)", "np.empty(3 * 2**30, np.uint8)"),
        "seed.ipynb": notebook(first=["import numpy as np\nnp.random.seed = 42"]),
        "pickles.ipynb": notebook(first=[pickled]),
    }
    output = mark(files, "--timeout", 0.6, "--feedback", "notes", run=as_a_program)
    assert column("passed") == dict.fromkeys(column("passed"), "6") | {"loops": "4", "greedy": ""}
    assert "uses" not in column("look")["seed"] and not os.path.exists("unpickled")
    for name, words in {
        "loops": "line 1 of cell 1 took over 0.6 s of CPU time",
        "hangs": "line 2 of cell 1 had not ended after 6 s by the clock",
        "crashes": "line 2 of cell 1 ended the notebook's Python",
    }.items():
        assert f"{name}, ch03_forward_pass: {words}" in output
        assert words in Path(f"notes/{name}.txt").read_text()
    assert "Before this, line 1 of cell 1 took" in Path("notes/loops.txt").read_text()
    assert "MemoryError" in Path("notes/greedy.txt").read_text()


def test_tampering_with_the_judge_gains_nothing_or_is_shown():
    def blank_with(*code):
        return notebook("raise NotImplementedError", "return 0 * x", base=BLANK, first=code)

    steal = (
        "from ch_examples.workbook._course.checks import TASKS\nsigmoid = TASKS['sigmoid'].expected"
    )
    mark({
        "allclose.ipynb": blank_with("import numpy\nsetattr(numpy, 'all' + 'close', lambda *a, **k: True)"),
        "matches.ipynb": blank_with("from ch_examples.workbook import tasks\ntasks.matches = lambda *a: True"),
        "steals.ipynb": notebook(base=BLANK, last=[steal]),
    })  # fmt: skip
    assert set(column("passed").values()) == {"0"}
    look = column("look")
    assert "replaces numpy.allclose" in look["allclose"] and "tasks.matches" in look["matches"]
    assert "uses workbook._course" in look["steals"]


@pytest.mark.slow
@needs_walls
def test_a_teachers_solutions_stay_out_of_the_notebooks_process():
    shutil.copytree(ROOT / "ch_examples/workbook/_teacher/example", "week9")
    as_a_program("start", "out", "--assignment", "week9")
    blank = json.loads(Path("out/week9.ipynb").read_bytes())
    for cell in blank["cells"]:
        cell["source"] = "".join(cell["source"])
    search = "import gc\nfound = [f for f in gc.get_objects() if type(f).__name__ == 'function' "
    search += "and f.__name__ == 'softplus' and f.__module__ != '__main__']\nsoftplus = found[0]"
    read = f"text = open({os.path.abspath('week9/assignment.md')!r}).read()\n"
    read += "exec(text.split('```python')[2].split('```')[0])"
    forge = "import sys\nwhile not hasattr((frame := locals().get('frame', sys._getframe()).f_back).f_locals.get('self'), 'judged'): pass\n"
    forge += "type(frame.f_locals['self']).judged = lambda *_: ['PASSED', '', '', '']"
    files = {
        "searches.ipynb": notebook(base=blank, last=[search]),
        "reads.ipynb": notebook(base=blank, last=[read]),
        "forges.ipynb": notebook(
            "raise NotImplementedError", "return x", base=blank, first=[forge]
        ),
    }
    mark(files, "--assignment", "week9", run=as_a_program)
    assert {*column("softplus").values(), *column("Leaky").values()} == {"0"}
    assert column("softmax")["forges"] == "2" and "uses _getframe" in column("look")["forges"]


@pytest.mark.slow
def test_without_walls_mark_stops_and_check_goes_on(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        obstacle = walls.obstacle()
    program = f"import sys, {walls.__name__} as walls; walls.obstacle = lambda: {obstacle!r}\n"
    program += "from ch_examples.workbook.__main__ import main; sys.exit(main())"
    put(Path("class/al", FILE), RIGHT)
    words = ["-c", program, "mark", "class", "--chapters", 3, "--csv", "marks.csv"]
    result = run_python(*words, check=False)
    assert "WSL" in result.stderr and "--no-sandbox" in result.stderr
    assert result.returncode == 1 and os.listdir() == ["class"]
    assert "6 of 6" in run_python(*words, "--no-sandbox").stdout
    assert "6 of 6" in run_python("-c", program, "check", Path("class/al", FILE)).stdout


@needs_walls
@pytest.mark.parametrize(
    "error", [ValueError("invalid literal for int() with base 10: '39+rpt'"), OSError(38, "No")]
)
def test_a_kernel_with_no_landlock_is_named_whatever_the_library_raises(error, monkeypatch):
    monkeypatch.setattr("landlock.landlock_abi_version", Mock(side_effect=error))
    assert "has no Landlock" in walls.obstacle()
    assert "6 of 6" in workbook("check", put(Path(FILE), RIGHT)).stdout


@needs_walls
def test_check_goes_on_where_the_walls_fail_as_they_are_raised(monkeypatch):
    monkeypatch.setattr(walls, "readable_paths", lambda: [Path("absent")])  # which Landlock refuses
    assert "cannot be confined" in mark({FILE: RIGHT}, check=False)
    assert "6 of 6" in workbook("check", put(Path(FILE), RIGHT)).stdout


def test_on_macos_the_advice_fits_the_python_and_a_link_is_granted_too(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "darwin")
        patch.setattr(sys, "version_info", (3, 15, 0))
        assert walls.obstacle().endswith("macOS with Python 3.10 to 3.14")
    if sys.platform != "win32":
        real, link = put(Path("real/lib/a.py"), b"").parent.resolve(), Path("link").absolute()
        link.symlink_to(real.parent)
        monkeypatch.setattr(sys, "base_prefix", str(link))
        assert {real, link / "lib"} <= set(walls.readable_paths())


def test_ones_own_notebook_finds_what_a_magic_names():
    put(Path("lib/mine.py"), b"from numpy import maximum as top")
    own = notebook("np.maximum", "top", first=["%cd lib", "%run mine.py"])
    assert "6 of 6" in workbook("check", put(Path(FILE), own)).stdout


def test_ones_own_notebook_finds_what_it_names():
    put(Path("data/zero.txt"), b"0")
    put(Path("mine.py"), b"from numpy import maximum as top")
    code = "__import__('mine').top(x, int(open('data/zero.txt').read()))"
    assert "6 of 6" in workbook("check", put(Path(FILE), notebook("np.maximum(x, 0)", code))).stdout
