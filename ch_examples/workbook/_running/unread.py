"""The files of a hand-in that are no notebooks that we can read, and what they may hold."""

from __future__ import annotations

import re
from pathlib import Path
from typing import NamedTuple

from ch_examples.workbook._language import Text

_ARCHIVES = (".rar", ".7z", ".tar", ".gz", ".tgz", ".bz2", ".xz", ".zst", ".zipx")
_DOCUMENTS = (".pdf", ".doc", ".docx", ".odt", ".rtf", ".wps", ".html", ".htm", ".py")


class Unread(NamedTuple):
    file_name: str
    text: Text  # its path in the hand-in, with the reason


def may_be_work(file_name: str) -> bool:
    """A damaged notebook or an archive may hold better answers. A .gz such as MNIST's does not."""
    name = file_name.lower()
    if name.endswith(_DOCUMENTS) or re.search(r"(?<!\.tar)(?<!\.ipynb)\.gz$", name):
        return False
    return ".ipynb" in name or name.endswith((".zip", *_ARCHIVES))


def may_hold_answers(file_name: str) -> bool:
    """So may a report or a script, but no data."""
    return may_be_work(file_name) or file_name.lower().endswith(_DOCUMENTS)


def why_no_notebook(path: Path) -> Text:
    name = path.name.lower()
    if path.suffix.lower() in _ARCHIVES:
        return Text(
            f"a {path.suffix} archive cannot be opened: hand in the notebook itself, or a .zip",
            f"无法打开 {path.suffix} 压缩包，请直接提交笔记本，或改用 .zip",
        )
    if name.endswith(".py"):
        return Text("it is a Python file, not a notebook", "是 Python 文件，不是笔记本")
    if re.search(r"(onlinetext|_\d+_text|_\d+_link)\.html$", name):
        return Text(
            "it is text typed on the site: hand in the notebook as a file",
            "是在网站上输入的文字，请以文件形式提交笔记本",
        )
    if re.search(r"_\d{4}(-\d\d){5}\.txt$", name):
        return Text("it is only Blackboard's receipt", "只是 Blackboard 的回执")
    if ".ipynb" in name and not name.endswith(_DOCUMENTS):
        return Text("it is damaged, or cut short", "已损坏，或不完整")
    return Text("it is not a notebook", "不是笔记本")
