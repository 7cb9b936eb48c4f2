"""How far someone is: the tasks that are left in a chapter, and a bar for each chapter."""

from __future__ import annotations

import html
import json
import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

from ch_examples.workbook._course.chapter import built_in_chapters
from ch_examples.workbook._course.editions import obstacle_to_marking
from ch_examples.workbook._judge.display import display_status
from ch_examples.workbook._language import current_language, say
from ch_examples.workbook.tasks import Status

_SECONDS = 20  # for one task. Twice what a teacher's `mark` gives it


@dataclass
class Standing:
    """One notebook's."""

    title: str
    file: str
    passed: int
    left: list[str]
    endless: list[str]  # those of them that ran out of time

    @property
    def total(self) -> int:
        return self.passed + len(self.left)

    @property
    def remark(self) -> str:
        if not self.left:
            return "✓"
        if names := ", ".join(self.endless):
            return say(
                f"Out of time: {names}. Does a loop end?", f"超时：{names}。是不是有死循环？"
            )
        return ", ".join(self.left) if self.passed else ""  # all of them would be clutter


@dataclass(repr=False)
class Progress:
    """A notebook shows it as a table with links, and a terminal as text."""

    standings: list[Standing]

    @property
    def summary(self) -> str:
        passed = sum(standing.passed for standing in self.standings)
        total = sum(standing.total for standing in self.standings)
        if not total:
            return say("No chapter is in this folder.", "这个文件夹里没有课程的笔记本。")
        count = say(f"{passed} of {total} tasks are done.", f"共 {total} 题，已完成 {passed} 题。")
        for title in (standing.title for standing in self.standings if standing.left):
            return count + say(f" Next up is {title}.", f"接下来是{title}。")
        return count + say(" What is left is your own project.", "剩下的就是你自己的项目了。")

    def __repr__(self) -> str:
        rows = [
            f"{s.passed:>2}/{s.total:<2} {s.title}  {s.remark}".rstrip() for s in self.standings
        ]
        return "\n".join([*rows, self.summary])

    def _repr_html_(self) -> str:
        rows = []
        for standing in self.standings:
            cells = [
                f'<a href="{quote(standing.file)}">{html.escape(standing.title)}</a>',
                f'<progress value="{standing.passed}" max="{standing.total}"></progress>',
                f"{standing.passed}/{standing.total}",
                standing.remark,
            ]
            rows.append("".join(f'<td style="text-align:left">{cell}</td>' for cell in cells))
        table = "".join(f"<tr>{row}</tr>" for row in rows)
        return f"<table>{table}</table><p><b>{html.escape(self.summary)}</b></p>"


def progress_in(folder: Path) -> Progress:
    """Notebooks go by their names, so that a folder of answers or an old try does not count."""
    files = {folder / f"{chapter.name}.ipynb": chapter for chapter in built_in_chapters().values()}
    paths = [path for path in files if path.is_file() and not obstacle_to_marking(files[path])]
    standings = []
    for path, report in zip(paths, _checked(paths)):
        rows = [row for row in report["tasks"] if row["notebook"] == path.stem]
        left = [row["task"] for row in rows if row["status"] != "passed"]
        endless = [row["task"] for row in rows if row["status"] == Status.TIMED_OUT.value]
        title = files[path].title(current_language())
        standings.append(Standing(title, path.as_posix(), len(rows) - len(left), left, endless))
    return Progress(standings)


def _checked(paths: list[Path]) -> list[dict[str, Any]]:
    """It asks the command `check`, in a process of its own, so the two always agree."""
    if not paths:
        return []
    command = [sys.executable, "-m", "ch_examples.workbook", "check", "--json"]
    command += ["--timeout", str(_SECONDS), "--", *map(str, paths)]
    working = say(
        f"Checking your work. A task with an endless loop takes {_SECONDS} seconds.",
        f"正在检查你的作业。有死循环的练习每题要等 {_SECONDS} 秒。",
    )
    display_status(working)
    errors = ""
    with tempfile.TemporaryFile() as report:  # a second pipe could fill, and stop the process
        with subprocess.Popen(command, stdout=report, stderr=subprocess.PIPE) as process:
            for line in (raw.decode(errors="replace") for raw in process.stderr or ()):
                if re.match(r"\[\d+/\d+\] ", line):
                    display_status(f"{working} {line.strip()}")
                else:
                    errors += line
        report.seek(0)
        if not (content := report.read()):
            raise RuntimeError(errors.strip())
    return json.loads(content)


def what_is_left(left: list[str], total: int) -> str:
    """For the end of a chapter."""
    if not left:
        return say(f"✓ All {total} tasks of this chapter are done.", f"✓ 本章 {total} 题全部完成。")
    done, names = total - len(left), ", ".join(left)
    return say(
        f"{done} of {total} tasks are done. Still to do: {names}.\n"
        "After a restart, a task counts once its check has run again: Run > Run All Cells.",
        f"本章共 {total} 题，已完成 {done} 题。还剩：{names}。\n"
        "重启之后，要重新运行检查才会计入：Run > Run All Cells。",
    )
