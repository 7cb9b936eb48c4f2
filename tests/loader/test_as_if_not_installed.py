"""A program that asks for nothing that only we have behaves as if we were not installed.

Each small project runs twice, with and without us, and must print the same.
"""

import shutil
from pathlib import Path

import pytest

from tests.support import ROOT, put, run_python

NAMES = "__version__ = '7'\nthreads = 4\ndef mnist(): return 'their function'\nprint('it runs')\n"
SLOW = "import time\ntime.sleep(0.05)\nready = True\n"
PROJECTS = {  # NAME stands for common, and for dataset
    "a module": {"NAME.py": NAMES + SLOW},
    "a package": {
        "NAME/__init__.py": '"""Theirs."""\n' + NAMES + SLOW,
        "NAME/layers.py": "from . import threads\nvalue = threads",
        "NAME/mnist.py": "",
        "NAME/notes.txt": "their notes",
    },
    "a package that imports itself": {
        "NAME/__init__.py": "from NAME.layers import value\n__all__ = ['value', 'mnist']",
        "NAME/layers.py": "import NAME\nvalue = NAME.__name__",
        "NAME/threads.py": "",
        "NAME/mnist/__init__.py": "",
        "NAME/mnist/mnist.py": "value = 2",
    },
    "a package that fails": {"NAME/__init__.py": "raise KeyError('theirs')"},
    "a bare folder": {
        "NAME/layers.py": "value = 1",
        "NAME/mnist.py": "value = 2",
        "NAME/threads.py": "",
        "NAME/notes.txt": "their notes",
    },
    "bare folders in a bare folder": {
        "NAME/layers/x.py": "value = 1",
        "NAME/mnist/mnist.py": "value = 2",
        "NAME/threads/deeper/x.py": "",
    },
}
PATHS = {
    "the script's folder": "sys.path.insert(0, os.path.abspath('..'))",
    "appended": "sys.path.append(os.pardir)",
    "a library's folder": "sys.path.append(os.path.abspath('../../site-packages'))",
    "a zip": "sys.path.append('../../project.zip')",
}
TWO_THREADS = "with ThreadPoolExecutor(2) as pool: print(*pool.map(is_ready, [0, 0.02]))"
QUESTIONS = [
    "import NAME; print(sorted(vars(NAME).keys() - {'__path__', '__builtins__'}), type(NAME))",
    "print(NAME.__version__)",
    "print(NAME.__doc__, NAME.__package__, getattr(NAME, '__file__', None))",
    "print(NAME.__spec__.origin, list(NAME.__spec__.submodule_search_locations or ()))",
    "print(NAME.mnist())",
    "from NAME import threads; print(threads == 4)",
    "from NAME import mnist; print(type(mnist), mnist.__name__)",
    "from NAME import nothing",
    "names = {}; exec('from NAME import *', names); print(sorted(names))",
]
QUESTIONS_TO_A_FOLDER = [
    "print(list(NAME.__path__), [module.name for module in pkgutil.iter_modules(NAME.__path__)])",
    "print(importlib.util.find_spec('NAME.nothing'))",
    "print((importlib.resources.files('NAME') / 'notes.txt').read_text())",
    "import NAME.nothing",
    "from NAME.layers import value; print(value, type(NAME.layers.__loader__))",
    "from NAME.layers.x import value; print(value)",
    "from NAME.mnist.mnist import value; print(value)",
    "import NAME.mnist; print(NAME.mnist.__file__)",
]
SCRIPT = """
import importlib.resources, importlib.util, os, pkgutil, sys, time
from concurrent.futures import ThreadPoolExecutor
sys.path += sys.argv[1:]  # last, as site-packages is
{path}
def is_ready(delay):
    time.sleep(delay)
    return getattr(__import__(package), "ready", None)
for package in ("common", "dataset"):
    for question in {questions!r}:
        try:
            exec(question.replace("NAME", package))
        except Exception as error:
            print(repr(error))
"""


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize("project", PROJECTS)
def test_a_project_with_packages_of_our_names(project, path):
    for package in ("common", "dataset"):
        for name, text in PROJECTS[project].items():
            file = Path("project", name.replace("NAME", package))
            put(file, text.replace("NAME", package).encode())
    shutil.copytree("project", "site-packages")
    shutil.make_archive("project", "zip", "project")
    questions = [TWO_THREADS] * (path != "a zip")  # for which Python 3.9 itself does not wait
    questions += QUESTIONS + QUESTIONS_TO_A_FOLDER * (project != "a module")
    put(Path("project/ch05/a.py"), SCRIPT.format(path=PATHS[path], questions=questions).encode())

    without, with_us = (
        run_python("-S", "a.py", *ours, path="", cwd="project/ch05") for ours in ([], [ROOT])
    )
    assert "No module named 'common'" not in without.stdout
    assert (with_us.stdout, with_us.stderr) == (without.stdout, without.stderr)


def test_a_bare_folder_in_two_places_that_are_added_in_turn():
    put(Path("one/common/first.py"), b"")
    put(Path("other/common/layers.py"), b"print('theirs')")
    program = "import sys\nsys.path.append('one')\nimport common.first\n"
    program += "sys.path.append('other')\nimport common.layers"
    assert run_python("-c", program).stdout == "theirs\n"
