"""Makes each notebook from its chapter's Markdown file, which has the solutions marked in it."""

from __future__ import annotations

import base64
import re
from pathlib import Path
from typing import Any

from dataset._extras import needs

with needs("jupytext nbformat", "The workbook"):
    import jupytext
    import nbformat

_CHAPTERS = Path(__file__).parent / "chapters"
_SOLUTION = re.compile(r"^(?P<indent> *)# SOLUTION\n(?P<answer>.*?)\n *# END$", re.M | re.S)
_KERNEL = {"name": "python3", "display_name": "Python 3", "language": "python"}


def make_notebook(chapter: str, solved: bool) -> Any:
    source = jupytext.reads((_CHAPTERS / f"{chapter}.md").read_text(encoding="utf-8"), fmt="md")
    cells = []
    for cell in source.cells:
        cells.append(cell)
        for name in re.findall(r"\]\((\w+\.png)\)", cell.source):  # Colab shows no attachment
            encoded = base64.b64encode((_CHAPTERS / name).read_bytes()).decode()
            cell.source = cell.source.replace(name, f"data:image/png;base64,{encoded}")
        if _SOLUTION.search(cell.source):
            (task,) = re.findall(r"^(?:def|class) (\w+)", cell.source, re.M)
            body = r"\g<answer>" if solved else r"\g<indent>raise NotImplementedError"
            cell.source = _SOLUTION.sub(body, cell.source)
            call = f'check("{task}", {task})'
            cells.append(nbformat.v4.new_code_cell(call, metadata={"tags": ["check"]}))
    return nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": _KERNEL})


def start(folder: Path, chapters: list[str], solved: bool) -> None:
    """Write the notebooks that the folder does not have yet."""
    folder.mkdir(parents=True, exist_ok=True)
    for chapter in chapters:
        path, text = folder / f"{chapter}.ipynb", nbformat.writes(make_notebook(chapter, solved))
        try:
            with open(path, "x", encoding="utf-8") as file:
                file.write(text + "\n")
            print(f"wrote {path}")
        except FileExistsError:
            print(f"kept  {path}, which was there already")
    print(f'To open them: python -m jupyterlab "{folder}"')
