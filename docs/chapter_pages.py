"""The workbook's chapters as pages: what a student's notebook holds, and so no solutions."""

from __future__ import annotations

import re

from ch_examples.workbook._course import markup
from ch_examples.workbook._course.chapter import FOLDER, built_in_chapters
from ch_examples.workbook._language import Text

PICTURES = sorted(FOLDER.glob("*.png"))

# As in Jupyter, dollar signs hold formulas. On the manual's other pages they do not.
_SETTINGS = "---\nmyst: {enable_extensions: [dollarmath], dmath_double_inline: true}\n---"
_ONLY_TO_READ = Text(
    "These pages are for reading. They have the text and the code of the notebooks, without the "
    "solutions, and nothing on them runs. To get the notebooks, see [the workbook](/workbook.md).",
    "这些页面仅供阅读：正文和代码与笔记本相同，但不含练习的解答，也不能运行。"
    "获取笔记本的方法见[中文说明](/readme_zh.md)。",
)
_QUESTION = Text("Say what will happen", "思考题")
_TASK = Text("The student writes `{}`, and a check marks it", "练习：由学生写出 `{}`，并自动检查")


def course_pages(language: str) -> dict[str, str]:
    """Markdown, by file name. The workbook's start page is the index."""
    chapters = built_in_chapters().values()
    start = _page((FOLDER / "start.md").read_text(encoding="utf-8"), language)
    note = f"```{{note}}\n{_ONLY_TO_READ.in_(language)}\n```"
    contents = "\n".join(["```{toctree}", ":hidden:", "", *(c.name for c in chapters), "```"])
    title, _, text = start.partition("\n")
    pages = {"index.md": f"{title}\n\n{note}\n{text}\n\n{contents}"}
    pages |= {f"{chapter.name}.md": _page(chapter.source, language) for chapter in chapters}
    return {name: f"{_SETTINGS}\n\n{page}\n" for name, page in pages.items()}


def _page(source: str, language: str) -> str:
    parts = []
    for block in markup.blocks_of(source, language):
        if block.kind == "prose":
            parts.append(_with_the_manuals_links(block.text))
        elif block.kind == "question":
            parts.append(_question(block, language))
        elif block.kind == "python":
            caption = f":caption: {_TASK.in_(language).format(block.task)}\n" if block.task else ""
            code = markup.without_answers(block.text)
            parts.append(f"````{{code-block}} python\n{caption}\n{code}\n````")
    return "\n\n".join(parts)


def _with_the_manuals_links(prose: str) -> str:
    """A notebook becomes its page. Both languages share the pictures, one folder up."""
    prose = re.sub(r"\]\((\w+)\.ipynb\)", r"](\1.md)", prose)
    return re.sub(r"\]\((\w+\.png)\)", r"](../\1)", prose)


def _question(block: markup.Block, language: str) -> str:
    """With no reasons, since they tell which option is right."""
    options = [f"- **{option.letter}**: {option.text}" for option in markup.options_of(block)]
    opening = f"````{{admonition}} {_QUESTION.in_(language)}"
    return "\n".join(
        [opening, ":class: hint", "", block.text.splitlines()[0], "", *options, "````"]
    )
