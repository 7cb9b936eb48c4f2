"""The docs' examples run, their links lead somewhere, and the messages that they quote exist."""

import ast
import json
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.support import BUNDLED, ROOT, put, run_python

MANUAL = [f"docs/{path.name}" for path in sorted(ROOT.glob("docs/*.md"))]
READMES = ["README.md", "README.zh.md"]
PAGES = [*READMES, "CONTRIBUTING.md", *MANUAL]


def text_of(page):
    return (ROOT / page).read_text(encoding="utf-8")


def examples(page, language="python"):
    return re.findall(rf"```{language}\n(.*?)```", text_of(page), re.S)


def run_examples(page):
    run_python("-c", "\n".join(examples(page)))


@pytest.mark.slow
@pytest.mark.parametrize("page", [p for p in PAGES if examples(p) and p != "docs/frameworks.md"])
def test_examples(page, digits):
    shutil.make_archive("archive", "zip", BUNDLED)  # the reader's own files
    Image.fromarray(255 - digits[2][0]).resize((200, 200)).save("my_digit.png")
    images = digits[0][:200].reshape(200, 784)
    Path("kaggle").mkdir()
    np.savetxt("kaggle/train.csv", np.column_stack([digits[1][:200], images]), "%d", ",")
    np.savetxt("kaggle/test.csv", images[:9], "%d", ",")
    run_examples(page)


@pytest.mark.parametrize("page", PAGES)
def test_links(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", text_of(page))
    assert [target for target in targets if not ((ROOT / page).parent / target).exists()] == []


def test_the_readme_lists_every_page():
    assert [page for page in MANUAL if f"({page})" not in text_of("README.md")] == []


def test_the_readmes_give_the_same_commands():
    english, chinese = ("".join(examples(page, "sh")) for page in READMES)
    assert english == chinese.replace(" --lang zh", "")


def commands(page):
    """The arguments of each of our commands. .ci/run tries the installing, and the tests."""
    lines = "\n".join(examples(page, "sh")).splitlines()
    return [shlex.split(line)[1:] for line in lines if re.match("python -m (dataset|ch_ex)", line)]


def put_hand_in(zip_name, *start_options):
    """A zip as Moodle makes it, with one student's solved notebook."""
    folder = Path(f"{zip_name} files", "Ada Lee_7_assignsubmission_file")
    run_python("-m", "ch_examples.workbook", "start", folder, "--solved", *start_options)
    shutil.make_archive(zip_name, "zip", folder.parent)


@pytest.mark.longest
@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if commands(page)])
def test_commands(page, digits):
    pytest.importorskip("nbclient")
    # The reader's own files:
    shutil.make_archive("my_digits", "zip", BUNDLED)
    Image.fromarray(255 - digits[2][0]).resize((200, 200)).save("my_digit.png")
    put(Path("main.py"), b"")
    notebook = {"cells": [], "metadata": {}, "nbformat": 4, "nbformat_minor": 4}
    put(Path("tutorial.ipynb"), json.dumps(notebook).encode())
    worksheet = "Identifier,Full name,Status,Grade,Maximum Grade\nParticipant 7,Ada Lee,,,10"
    put(Path("grades.csv"), worksheet.encode())
    Path("ch_examples/weights").mkdir(parents=True)

    for arguments in commands(page):
        if "jupyterlab" in arguments or "ch_examples.draw" in arguments:
            continue  # they wait for a person. test_notebooks.py and test_handwriting.py drive them
        if "hand-ins.zip" in arguments:
            put_hand_in("hand-ins", "--chapters", "3")
        if "week9-hand-ins.zip" in arguments:
            put_hand_in("week9-hand-ins", "--assignment", "week9")
        if "--save-weights" in arguments:
            arguments.append("--quick")
        result = run_python(*arguments, check=False)
        has_work_to_do = "check" in arguments  # of a workbook that nobody has filled in
        assert result.returncode == has_work_to_do, result.stdout + result.stderr


def our_strings():
    paths = [ROOT / "mnist.py", *ROOT.glob("common/**/*.py"), *ROOT.glob("dataset/**/*.py")]
    paths += ROOT.glob("ch_examples/workbook/**/*.py")
    for path in paths:
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Constant) and isinstance(node.value, str):
                yield node.value


def quoted_messages(page):
    first_cells = re.findall(r"(?m)^\| (`.*?) \|", text_of(page))
    return [quote for cell in first_cells for quote in re.findall("`(.*?)`", cell)]


PYTHONS_OWN = re.compile(r"cannot import name|No module named|'mnist' is not a|HTTP Error|refused")
FILLED_IN = re.compile(r"(?:Fashion-)?MNIST|\(N, 1, 28, 28\)|\b9$|matplotlib|pillow|scipy|pyarrow")


def test_the_remedies_quote_real_messages_in_both_languages():
    quotes = quoted_messages("docs/troubleshooting.md")
    assert quotes and set(quoted_messages("docs/zh.md")) <= set(quotes)
    source = "\n".join(our_strings())
    for quote in quotes:
        is_found = all(words in source for words in FILLED_IN.split(quote))
        assert is_found or PYTHONS_OWN.match(quote), quote
