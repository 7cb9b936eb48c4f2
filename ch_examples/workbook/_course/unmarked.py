"""Verdicts that are part of no mark: on chapter 12's broken runs, and the project's milestones."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from typing import Any

from ch_examples.workbook._course.checks.ch12_cases import health_of
from ch_examples.workbook._course.checks.ch16 import MILESTONES
from ch_examples.workbook._language import say
from ch_examples.workbook.tasks import Status, Task, Verdict, judge


def verdict_on_case(run: Callable[[], Any]) -> Verdict:
    return _verdict_of(lambda: health_of(run))


def verdict_on_milestone(name: str, names: Mapping[str, Any]) -> Verdict:
    if name not in MILESTONES:
        known = ", ".join(MILESTONES)
        raise ValueError(say(f"The milestones are {known}.", f"里程碑只有这些：{known}。"))
    needed = inspect.signature(MILESTONES[name]).parameters
    if missing := ", ".join(own for own in needed if own not in names):
        text = say(f"It needs these names: {missing}.", f"还需要定义这些名字：{missing}。")
        return Verdict(Status.UNWRITTEN, text)
    return _verdict_of(
        lambda: Verdict(Status.PASSED, MILESTONES[name](*(names[own] for own in needed)))
    )


def _verdict_of(check: Callable[[], Verdict]) -> Verdict:
    """The check's own, unless it raises an error, which the judge explains."""
    verdicts: list[Verdict] = []
    on_an_error = judge(Task("", also=lambda *_: verdicts.append(check())), None)
    return verdicts[0] if verdicts else on_an_error
