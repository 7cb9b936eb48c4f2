"""Marks hand-ins side by side, each notebook in a process of its own."""

from __future__ import annotations

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from ch_examples.workbook._course.chapter import Chapter
from ch_examples.workbook._language import Text
from ch_examples.workbook._running.examiner import Conditions, examine
from ch_examples.workbook._running.hand_ins import HandIn
from ch_examples.workbook._running.reports import Marks
from ch_examples.workbook.tasks import Status, Verdict


def mark_all(
    hand_ins: list[HandIn], chapters: list[list[Chapter]], rules: Conditions
) -> Iterator[list[Marks]]:
    """For each hand-in in turn, the marks of its chapters."""
    pool = ThreadPoolExecutor(usable_cores())
    try:
        jobs = [
            [pool.submit(_mark_chapter, hand_in, chapter, rules) for chapter in wanted]
            for hand_in, wanted in zip(hand_ins, chapters)
        ]
        for own_jobs in jobs:
            yield [job.result() for job in own_jobs]
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def usable_cores() -> int:
    """On a server, a job may be given only some of them."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def _mark_chapter(hand_in: HandIn, chapter: Chapter, rules: Conditions) -> Marks:
    """Of several notebooks for the chapter, the one with the most points counts."""
    notebooks = [notebook for notebook in hand_in.notebooks if notebook.is_for(chapter)]
    results = [examine(hand_in, notebook, chapter, rules) for notebook in notebooks]
    return max(results, key=_rank) if results else _missing(hand_in, chapter)


def _rank(marks: Marks) -> tuple[float, int, int]:
    """A notebook that the walls stopped may be the better one."""
    statuses = {task: verdict.status for task, verdict in marks.verdicts.items()}
    passed = [task for task, status in statuses.items() if status is Status.PASSED]
    points = sum(marks.chapter.points.get(task, 1) for task in [*passed, *marks.stopped])
    return points, -len(marks.stopped), -list(statuses.values()).count(Status.UNWRITTEN)


def _missing(hand_in: HandIn, chapter: Chapter) -> Marks:
    language = hand_in.notebooks[0].language if hand_in.notebooks else "en"
    found = [notebook.described(language) for notebook in hand_in.notebooks]
    files = ", ".join([*found, *(file.text.in_(language) for file in hand_in.unread)][:10])
    cause = Text(
        f"The notebook {chapter.name} is missing. Found: {files or 'no file'}.",
        f"缺少笔记本 {chapter.name}。找到的文件：{files}。",
    )
    verdict = Verdict(Status.NOT_RUN, cause.in_(language))
    return Marks(chapter, None, language, dict.fromkeys(chapter.task_names, verdict))
