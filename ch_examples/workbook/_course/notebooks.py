"""Makes each notebook from its chapter's Markdown."""

from __future__ import annotations

import json
import re
import textwrap
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ch_examples.workbook._course import markup
from ch_examples.workbook._course.chapter import (
    FOLDER,
    Chapter,
    built_in_chapters,
)
from ch_examples.workbook._course.editions import latest_edition
from ch_examples.workbook._course.pictures import with_pictures
from ch_examples.workbook._language import Text
from dataset._extras import needs

with needs("nbformat", "The workbook"):
    import nbformat
    from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

START_PAGE = "00_start_here"  # first in a list of files
_KERNEL = {"name": "python3", "display_name": "Python 3", "language": "python"}
_CALL = re.compile(r"(?<![.\w])(challenge|guess|mended|milestone|passed|progress|tasks_left)\(")
_PREDICT = Text("**Say what will happen.** ", "**思考题**　")
_HOW = Text(
    "Put your letter in place of the `?` below, and then run the cell.",
    "把下面的 `?` 换成你选的字母，再运行该单元格。",
)


def course_notebooks(chapters: list[Chapter], solved: bool, language: str) -> dict[str, Any]:
    """By name. Only the whole course has a start page, and links from chapter to chapter."""
    is_whole = len(chapters) == len(built_in_chapters())
    notebooks = {c.name: chapter_notebook(c, solved, language, is_whole) for c in chapters}
    return {START_PAGE: start_page(language), **notebooks} if is_whole else notebooks


def start_page(language: str) -> Any:
    cells = [
        new_markdown_cell(block.text)
        if block.kind == "prose"
        else new_code_cell(_standing_alone(block.text, language))
        for block in markup.blocks_of((FOLDER / "start.md").read_text(encoding="utf-8"), language)
    ]
    return _notebook(cells, False, language)


def chapter_notebook(chapter: Chapter, solved: bool, language: str, has_links: bool) -> Any:
    notebook = notebook_from(chapter.source, FOLDER, solved, language)
    if chapter.tasks:  # by name, since a later release may give the chapter more
        call = f"tasks_left({json.dumps(chapter.task_names)[1:-1]})"
        indent = " " * len("tasks_left(")
        notebook.cells.append(_code_cell(textwrap.fill(call, 100, subsequent_indent=indent), "end"))
    for cell in notebook.cells:
        if cell.metadata.get("tags"):
            cell.source = _standing_alone(cell.source, language)
    if has_links:
        notebook.cells.append(new_markdown_cell(_links_from(chapter, language)))
    return notebook


def _standing_alone(code: str, language: str) -> str:
    """With its own import of our functions, so that after a restart they can say what to run."""
    if not (names := sorted(set(_CALL.findall(code)))):
        return code
    if language != "en":
        names, code = [*names, "set_language"], f'set_language("{language}")\n{code}'
    return f"from ch_examples.workbook import {', '.join(names)}\n\n{code}"


def _links_from(chapter: Chapter, language: str) -> str:
    home = Text("The start page, and your progress", "起始页与学习进度").in_(language)
    links = [f"[{home}]({START_PAGE}.ipynb)"]
    for later in [c for c in built_in_chapters().values() if c.name > chapter.name][:1]:
        links.insert(0, f"**→ [{later.title(language)}]({later.name}.ipynb)**")
    return "\n\n".join(links)


def notebook_from(source: str, folder: Path, solved: bool, language: str, setup: str = "") -> Any:
    """`folder` has the pictures. `setup` is code to run before the first code cell."""
    if language != "en":
        setup += f'\nfrom ch_examples.workbook import set_language\n\nset_language("{language}")'
    cells, question = [], None
    for block in markup.blocks_of(source, language):
        if block.kind == "prose":
            cells.append(new_markdown_cell(with_pictures(block.text, folder)))
        elif block.kind == "question":
            question = block
            cells.append(new_markdown_cell(_as_prose(question, language)))
        elif block.kind == "python":
            code = (markup.with_answers if solved else markup.without_answers)(block.text)
            if block.label == "question" and question:
                (right,) = [o.letter for o in markup.options_of(question) if o.is_right]
                code = markup.behind_a_guess(code, question, right if solved else "?")
            if setup:  # in the same cell, so that it cannot be left out
                code, setup = f"{code}\n\n{setup.strip()}", ""
            cells.append(_code_cell(code, block.label))
            if block.task:
                cells.append(_checking_cell(block.task, language))
    return _notebook(cells, solved, language)


def _notebook(cells: list[Any], solved: bool, language: str) -> Any:
    about = {"edition": latest_edition(), "language": language, "solved": solved}
    return new_notebook(cells=cells, metadata={"kernelspec": _KERNEL, "fishbook": about})


def _checking_cell(task: str, language: str) -> Any:
    """It needs no other cell, so after a restart it can say what to do, and offer `hint`."""
    setting = "" if language == "en" else f', language="{language}"'
    return _code_cell(
        f'from ch_examples.workbook import check, hint\n\ncheck("{task}"{setting})', "check"
    )


def _code_cell(code: str, tag: str) -> Any:
    return new_code_cell(code, metadata={"tags": [tag]} if tag else {})


def _as_prose(question: markup.Block, language: str) -> str:
    options = [f"- **{option.letter}**: {option.text}" for option in markup.options_of(question)]
    opening = _PREDICT.in_(language) + question.text.splitlines()[0]
    return "\n".join([opening, "", *options, "", _HOW.in_(language)])


def write_new(folder: Path, notebooks: dict[str, Any], files: Mapping[str, Path]) -> None:
    """Write the notebooks, and the files that go with them, that the folder does not have yet."""
    contents = {
        f"{name}.ipynb": f"{nbformat.writes(n)}\n".encode() for name, n in notebooks.items()
    }
    contents |= {name: source.read_bytes() for name, source in files.items()}
    for name, content in contents.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with open(path, "xb") as file:
                file.write(content)
            print(f"wrote {path}")
        except FileExistsError:
            print(f"kept  {path}, which was there already")
    print(f'To open them: python -m jupyterlab "{folder}"')
    if START_PAGE in notebooks:
        print(f"Begin with {START_PAGE}.ipynb.")
