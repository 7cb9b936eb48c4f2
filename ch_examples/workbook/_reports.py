"""Marks as people read them: a table, a student's feedback, a gradebook and a class's summary."""

from __future__ import annotations

import csv
import re
import textwrap
from collections import Counter, defaultdict
from itertools import chain
from operator import itemgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ch_examples.workbook.tasks import Status

if TYPE_CHECKING:
    from ch_examples.workbook._marking import Marks


def as_report(name: str, chapters: list[Marks]) -> dict[str, Any]:
    rows = [
        {
            "notebook": chapter,
            "task": task,
            "status": status.value.lower(),
            "message": message,
            "file": file,
        }
        for chapter, file, verdicts in chapters
        for task, (status, message) in verdicts.items()
    ]
    passed = sum(row["status"] == Status.PASSED.value for row in rows)
    return {"folder": name, "passed": passed, "total": len(rows), "tasks": rows}


def score(report: dict[str, Any]) -> str:
    return f"{report['folder']}: {report['passed']} of {report['total']} passed"


def as_table(report: dict[str, Any]) -> str:
    lines, said = [], set[str]()
    for row in report["tasks"]:
        if row["file"] not in ("", f"{row['notebook']}.ipynb", *said):
            lines.append(f"Marked {row['file']}:")
        lines.append(f"{row['notebook']:<22}{row['task']:<21}{row['status']}")
        is_news = row["file"] or row["message"] not in said  # a missing notebook is explained once
        if row["message"] and is_news and row["status"] != Status.UNWRITTEN.value:
            lines.append(textwrap.indent(row["message"], "    "))
        said |= {row["file"], row["message"]}
    return "\n".join([*lines, score(report), ""])


def write_feedback(folder: Path, reports: list[dict[str, Any]]) -> None:
    used = Counter[str]()
    for report in reports:
        name = re.sub(r'[<>:"/\\|?*]', "_", report["folder"])
        used[name.lower()] += 1  # Windows and macOS do not tell letter cases apart
        name += f" ({used[name.lower()]})" * (used[name.lower()] > 1)
        text = f"Feedback for {report['folder']}\n\n{as_table(report)}"
        (folder / f"{name}.txt").write_text(text, encoding="utf-8", errors="replace")


def write_gradebook(path: Path, reports: list[dict[str, Any]]) -> None:
    """Excel needs the byte-order mark to read UTF-8, and a ' before a name like a formula."""
    with open(path, "w", encoding="utf-8-sig", errors="replace", newline="") as file:
        sheet = csv.writer(file)
        sheet.writerow(
            ["student", "passed", "total", *(row["task"] for row in reports[0]["tasks"])]
        )
        for report in reports:
            name = re.sub(r"^(?=\s*[=+@-])", "'", report["folder"])
            points = [int(row["status"] == Status.PASSED.value) for row in report["tasks"]]
            sheet.writerow([name, report["passed"], report["total"], *points])


def summary(reports: list[dict[str, Any]]) -> str:
    """The tasks that were failed most, in the notebooks that were handed in."""
    hints: dict[str, Counter[str]] = defaultdict(Counter)
    for row in chain(*map(itemgetter("tasks"), reports)):
        if row["file"] and row["status"] != Status.PASSED.value:
            found = re.search(r"(?m)(?<=^Hint: ).*|\w+Error: .*|\A.*\Z", row["message"])
            hints[row["task"]][found[0].strip() if found else "A wrong result."] += 1
    lines = [
        "",
        "Failed most:" if hints else "No task was failed in a notebook that was handed in.",
    ]
    for task in sorted(hints, key=lambda task: -sum(hints[task].values()))[:5]:
        lines.append(f"  {task}, by {sum(hints[task].values())} of {len(reports)}")
        lines += [f"    {count} x {hint}" for hint, count in hints[task].most_common(3)]
    return "\n".join(lines)
