"""The Python examples of each page run, in order, as one program."""

import re
import shutil

import pytest
from PIL import Image

from tests.support import BUNDLED, ROOT, run_python

PAGES = ["README.md", *(f"docs/{path.name}" for path in sorted(ROOT.glob("docs/*.md")))]


def examples(page):
    return re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.S)


def run_examples(page):
    run_python("-c", "\n".join(examples(page)))


@pytest.mark.parametrize("page", [p for p in PAGES if examples(p) and p != "docs/frameworks.md"])
def test_examples(page, digits):
    shutil.make_archive("archive", "zip", BUNDLED)  # the reader's own files
    Image.fromarray(255 - digits[2][0]).resize((200, 200)).save("my_digit.png")
    run_examples(page)


@pytest.mark.parametrize("page", PAGES)
def test_links(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", (ROOT / page).read_text(encoding="utf-8"))
    assert [target for target in targets if not ((ROOT / page).parent / target).exists()] == []


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    assert [page for page in PAGES[1:] if f"({page})" not in readme] == []
