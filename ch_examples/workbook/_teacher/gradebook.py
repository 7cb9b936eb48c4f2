"""A class's marks as the teacher reads them: the gradebook, the feedback files and a summary."""

from __future__ import annotations

import csv
import io
import itertools
import re
import shutil
from collections import Counter, defaultdict
from pathlib import Path

from ch_examples.workbook._course.chapter import Chapter
from ch_examples.workbook._running.reports import Report
from ch_examples.workbook._teacher.rows import Row
from ch_examples.workbook.tasks import Status, Verdict
from dataset._saving import replaceable


def as_csv(rows: list[list[str]]) -> bytes:
    """Excel needs the byte-order mark to read UTF-8."""
    csv.writer(text := io.StringIO()).writerows(rows)
    return text.getvalue().encode("utf-8-sig", errors="replace")


def write_keeping(path: Path, content: bytes, aside: Path | None = None) -> list[str]:
    """The teacher may have edited what is there, so that is kept. Returns what to tell them."""
    notes = []
    if replaceable(path).is_file() and path.read_bytes() not in (content, b""):
        (aside := aside or path.parent).mkdir(exist_ok=True)
        names = (aside / f"{path.stem}.kept-{n}{path.suffix}" for n in itertools.count(1))
        kept = shutil.copy(path, next(name for name in names if not name.exists()))
        notes.append(f"{path} was there already, with other content. That is kept as {kept}.")
    path.write_bytes(content)
    return notes


def write_gradebook(path: Path, rows: list[Row], chapters: list[Chapter]) -> list[str]:
    """Returns what the teacher should know. A name like a formula gets a ' in front."""
    tasks = [name for chapter in chapters for name in chapter.task_names]
    total = sum(chapter.points.get(name, 1) for chapter in chapters for name in chapter.task_names)
    sheet = [["student", "passed", "total", *tasks, "number", "late", "look"]]
    for row in rows:
        name, number = (re.sub(r"^(?=\s*[=+@-])", "'", text) for text in (row.name, row.number))
        points, earned, late = "", [""] * len(tasks), ""
        if row.report and row.report.is_marked:
            points = f"{row.report.points:g}"
            earned = [f"{line.points:g}" for line in row.report.lines]
        for source in filter(None, [row.student, row.student and row.person]):
            if source.is_late is not None:
                late = "yes" if source.is_late else "no"
        sheet.append([name, points, f"{total:g}", *earned, number, late, "; ".join(row.look)])
    return write_keeping(path, as_csv(sheet))


def kept_beside(feedback: Path) -> Path:
    """Earlier feedback must not be sent out with this run's."""
    return Path(f"{feedback.resolve()}.kept")


def write_feedback(folder: Path, reports: list[Report]) -> list[str]:
    """Returns what the teacher should know."""
    used, notes = Counter[str](), []
    others = {path.name for path in folder.iterdir()}
    for report in reports:
        name = re.sub(r'[<>:"/\\|?*]|^\.', "_", report.name)
        used[name.lower()] += 1  # Windows and macOS do not tell letter cases apart
        if used[name.lower()] > 1:
            name += f" ({used[name.lower()]})"
        content = report.feedback().encode(errors="replace")
        notes += write_keeping(folder / f"{name}.txt", content, kept_beside(folder))
        others.discard(f"{name}.txt")
    if others:
        notes.append(
            f"{folder} also holds {len(others)} older files, which are not from this run: "
            f"{', '.join(sorted(others)[:10])}. Move them before you send it out."
        )
    return notes


def summary(reports: list[Report]) -> str:
    """The tasks that were failed most, in the notebooks that were handed in."""
    reasons: dict[str, Counter[str]] = defaultdict(Counter)
    for report in reports:
        for line in report.lines:
            if line.file and line.verdict.status is not Status.PASSED:
                reasons[line.task][_gist(line.verdict)] += 1
    if not reports:
        return "Nobody got a mark."
    if not reasons:
        return "No task was failed in a notebook that got a mark."
    lines = ["Failed most:"]
    for task in sorted(reasons, key=lambda task: -sum(reasons[task].values()))[:5]:
        lines.append(f"  {task}, by {sum(reasons[task].values())} of {len(reports)}")
        lines += [f"    {count} x {reason}" for reason, count in reasons[task].most_common(3)]
    return "\n".join(lines)


def _gist(verdict: Verdict) -> str:
    if verdict.status is Status.UNWRITTEN:
        return "Not written."
    raised = verdict.error and f"It raised {verdict.error}."
    is_short = verdict.details.count("\n") < 2  # or it is a table of numbers
    gist = verdict.cause or verdict.hint or raised or (is_short and verdict.details)
    return (gist or "A wrong result.").partition("\n")[0]
