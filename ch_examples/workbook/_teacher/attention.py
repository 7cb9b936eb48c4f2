"""Which marks would be guesses, and all else that the teacher must be told after marking."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator

from ch_examples.workbook._course.chapter import Chapter
from ch_examples.workbook._language import Text
from ch_examples.workbook._running.hand_ins import HandIn, Notebook
from ch_examples.workbook._running.reports import Marks, Report
from ch_examples.workbook._running.unread import may_be_work
from ch_examples.workbook._teacher.rows import Row, listed

_UNOPENED = Text("a file cannot be opened", "有文件无法打开")
_STOPPED = Text("an answer needs what marking does not allow", "有答案需要批改时不允许使用的东西")
_ANOTHER = Text("the notebook is not the one that was set", "提交的不是本次布置的笔记本")


def require_handed_in(chapters: list[Chapter], hand_ins: list[HandIn]) -> None:
    """If nobody has a chapter, the mistake is the teacher's."""
    notebooks = [notebook for hand_in in hand_ins for notebook in hand_in.notebooks]
    absent = [c.name for c in chapters if not any(notebook.is_for(c) for notebook in notebooks)]
    if notebooks and absent:
        counts = Counter(name for own in hand_ins for name in _contents_of(own.notebooks))
        found = ", ".join(f"{name} ({count})" for name, count in counts.most_common())
        raise ValueError(
            f"Nobody handed in {', '.join(absent)}. They have: {found or 'no task that we know'}. "
            "Give the --chapters or the --assignment that you set, and that week's hand-ins."
        )


def _contents_of(notebooks: list[Notebook]) -> list[str]:
    return sorted({name for notebook in notebooks for name in notebook.contents("en")})


def report_on(name: str, hand_in: HandIn, marks: list[Marks]) -> Report:
    """It has no mark if the work may be elsewhere than in the notebooks that we ran."""
    report, unopened = Report(name, marks), hand_in.unopened
    is_missing = [own.notebook is None for own in marks]
    if report.points == report.total:
        doubt = None
    elif any(own.stopped for own in marks):
        doubt = _STOPPED
    elif any(may_be_work(file.file_name) or report.points == 0 for file in unopened):
        doubt = _UNOPENED
    elif all(is_missing):
        doubt = _ANOTHER if hand_in.notebooks else _UNOPENED
    else:
        doubt = _ANOTHER if any(is_missing) and _contents_of(_unused(hand_in, marks)) else None
    return Report(name, marks, doubt, tuple(file.text for file in unopened))


def _unused(hand_in: HandIn, marks: list[Marks]) -> list[Notebook]:
    return [n for n in hand_in.notebooks if not any(n.is_for(own.chapter) for own in marks)]


def things_to_see(rows: list[Row]) -> list[str]:
    lists = defaultdict(list)  # by title
    for row in rows:
        if row.report and row.hand_in:
            for title, what in _remarks(row.report, row.hand_in):
                lists[title].append(f"{row.name}: {what}")
    ungrouped = "; ".join(row.name for row in rows if row.is_in_the_default_group)
    incidents = [f"{r.name}, {text}" for r in rows if r.report for text in r.report.incidents("en")]
    signs = [f"{row.name}: {'; '.join(row.look)}" for row in rows if row.look]
    return [
        *(line for title in sorted(lists) for line in listed(title, lists[title])),
        *listed(
            "Moodle's default group is no team, but all who have no group. They share one hand-in, "
            "and so one mark. Check whose work it is:",
            [ungrouped] if ungrouped else [],
        ),
        *listed("Time-outs and crashes:", incidents),
        *listed("To look at. No mark was changed for these:", signs),
    ]


def _remarks(report: Report, hand_in: HandIn) -> Iterator[tuple[str, str]]:
    """The titles of the lists that have this hand-in, each with what to say there."""
    files = "; ".join(file.text.en for file in (hand_in.unopened or hand_in.unread)[:5])
    missing = [own.chapter.name for own in report.chapters if not own.notebook]
    rest = f". The rest would get {report.points:g} of {report.total:g}"
    rest *= len(missing) < len(report.chapters)
    if report.doubt is _STOPPED:
        causes = dict(pair for own in report.chapters for pair in own.stopped.items())
        what = f"{', '.join(causes)} ({min(causes.values())}){rest}"
        yield "No mark, since the walls stopped something that these tasks need:", what
    elif report.doubt is _UNOPENED:
        yield "No mark, since we cannot open what they handed in:", (files or "no file") + rest
    elif report.doubt is _ANOTHER:
        found = "; ".join(own.described("en") for own in _unused(hand_in, report.chapters)[:5])
        yield "No mark, since they handed in another notebook than you set:", found + rest
    elif missing:
        yield "Marked, with 0 for these chapters, which they did not hand in:", ", ".join(missing)
    if report.is_marked and report.unopened:
        yield "Marked by their notebooks. These files beside them were not read:", files
    for own in report.chapters if report.is_marked else []:
        origins = sorted({n.origin for n in hand_in.notebooks if n.is_for(own.chapter)})
        if len(origins) > 1:
            yield "Handed in twice. The better counts:", " and ".join(p.name for p in origins)
