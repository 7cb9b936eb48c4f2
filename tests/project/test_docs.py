"""The docs' examples run, their links lead somewhere, and the messages that they quote exist."""

import ast
import json
import re
import shlex
import shutil
import textwrap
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


def our_sources():
    patterns = ["mnist.py", "common/**/*.py", "dataset/**/*.py", "ch_examples/workbook/**/*.py"]
    return sorted(path for pattern in patterns for path in ROOT.glob(pattern))


def fenced(text, language):
    return re.findall(rf"```{language}\n(.*?)```", text, re.S)


def examples(page, language):
    return fenced(text_of(page), language)


def page_programs():
    """A page's examples run one after another. Where a reader picks one section, so do we."""
    for page in PAGES:
        is_picked_from = page in (*READMES, "docs/recipes.md")
        parts = text_of(page).split("\n## ") if is_picked_from else [text_of(page)]
        for number, part in enumerate(parts):
            if blocks := fenced(part, "python"):
                yield pytest.param("\n".join(blocks), id=f"{page}-{number}")


def docstring_examples():
    """The text of each `Example::`, with the name of its file."""
    for path in our_sources():
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, (ast.Module, ast.ClassDef, ast.FunctionDef)):
                docstring = f"{ast.get_docstring(node)}\n"
                for block in re.findall(r"Example::\n((?:\n|    .*\n)+)", docstring):
                    yield path.relative_to(ROOT).as_posix(), textwrap.dedent(block).strip()


def reference_programs():
    for name, code in docstring_examples():
        if not code.startswith("python -m"):  # test_commands runs the guides' own
            yield pytest.param(code, id=name)


def put_the_readers_files(digits):
    shutil.make_archive("archive", "zip", BUNDLED)
    Image.fromarray(255 - digits[2][0]).resize((200, 200)).save("my_digit.png")
    images, labels = digits[0][:200], digits[1][:200]
    Path("kaggle").mkdir()
    np.savetxt("kaggle/train.csv", np.column_stack([labels, images.reshape(200, 784)]), "%d", ",")
    np.savetxt("kaggle/test.csv", images[:9].reshape(9, 784), "%d", ",")
    for label, name in enumerate(["cat", "dog"]):
        Path("pictures", name).mkdir(parents=True)
        for number, image in enumerate(images[labels == label]):
            Image.fromarray(image).save(f"pictures/{name}/{number}.png")


@pytest.mark.slow
@pytest.mark.parametrize("program", [*page_programs(), *reference_programs()])
def test_examples_run_as_pasted(program, digits):
    without_comments = ast.unparse(ast.parse(program))
    for library in ("torch", "torchvision", "paddle", "keras", "sklearn", "jax", "onnx"):
        if library in without_comments:
            pytest.importorskip(library)
    put_the_readers_files(digits)
    run_python("-c", program)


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
    for path in our_sources():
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


def numbers_in(text):
    return [int(number) for number in re.findall(r"\d+", text)]


def test_the_terms_plans_have_the_start_pages_hours_and_need_only_earlier_chapters():
    start_page = text_of("ch_examples/workbook/_course/chapters/start.md")
    hours = {int(n): int(h) for n, h in re.findall(r"(?m)^\| \[(\d+)\..* (\d+) \|$", start_page)}
    needs, plans = {}, []
    for section in text_of("docs/term.md").split("\n## ")[1:3]:
        done = []
        for week in re.findall(r"(?m)^\| \d+ \| (.*) \|$", section):
            chapters, _, *first, estimate = week.split(" | ")
            assert int(estimate) == sum(hours[n] for n in numbers_in(chapters)), week
            assert set(needs.setdefault(chapters, numbers_in("".join(first)))) <= set(done), week
            done += numbers_in(chapters)
        assert f"about {sum(hours[n] for n in done)} hours" in section
        plans.append(sorted(done))
    assert plans[0] == list(hours) == list(range(1, 17))
    assert f"--chapters {' '.join(map(str, plans[1]))}`" in section


def test_the_terms_grade_and_its_rubric_add_up_to_100():
    *_, grade, rubric = text_of("docs/term.md").split("\n## ")
    assert sum(map(int, re.findall(r"(\d+)% \|", grade))) == 100
    assert sum(map(int, re.findall(r"\| (\d+) \|", rubric))) == 100
