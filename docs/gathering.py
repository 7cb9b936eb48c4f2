"""Gathers the manual's pages: those in docs/, the Chinese README and the workbook's chapters.

Sphinx reads only one folder. That is a new one in the build, so the checkout stays as it is.
"""

from __future__ import annotations

import re
import shutil
from pathlib import Path
from typing import Any

from chapter_pages import PICTURES, course_pages
from sphinx.application import Sphinx

from ch_examples.workbook._language import LANGUAGES

DOCS = Path(__file__).parent


def _gather(app: Sphinx, config: Any) -> None:
    folder = app.doctreedir / "gathered"
    if folder.exists():
        shutil.rmtree(folder)
    shutil.copytree(DOCS / "images", folder / "images")
    for page in DOCS.glob("*.md"):
        shutil.copy2(page, folder)
    readme = (DOCS.parent / "README.zh.md").read_text(encoding="utf-8")
    readme = "# 中文说明\n" + readme.partition("\n")[2]  # its own title is the front page's
    (folder / "readme_zh.md").write_text(_with_the_manuals_links(readme), encoding="utf-8")
    for language in LANGUAGES:
        course = folder / "course" / language
        course.mkdir(parents=True)
        for name, text in course_pages(language).items():
            (course / name).write_text(text, encoding="utf-8")
    for picture in PICTURES:
        shutil.copy2(picture, folder / "course")
    app.srcdir = folder


def _with_the_manuals_links(readme: str) -> str:
    """The front page stands for the English README. Other files outside docs/ get no link."""
    readme = re.sub(r"\]\(README\.md[^)]*\)", "](docs/index.md)", readme)
    readme = re.sub(r"\[([^\[\]]*)\]\((?!http|docs/|#)[^)]*\)", r"\1", readme)
    return readme.replace("](docs/", "](")


def _mark_chinese(app: Sphinx, page: str, template: str, context: dict[str, Any], _: Any) -> None:
    """A browser may otherwise draw the characters in their Japanese forms."""
    if "zh" in re.split("[/_]", page):
        context["language"] = "zh-Hans"


def setup(app: Sphinx) -> None:
    app.connect("config-inited", _gather)
    app.connect("html-page-context", _mark_chinese)
