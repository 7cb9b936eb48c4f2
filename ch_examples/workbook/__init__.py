"""The workbook: you write the book's code in notebooks, and are told what is wrong.

python -m ch_examples.workbook start FOLDER
python -m ch_examples.workbook check FOLDER
python -m ch_examples.workbook mark HAND_INS.zip --csv marks.csv --feedback feedback

The notebooks import the two functions below.
"""

from __future__ import annotations

from typing import Any

from ch_examples.workbook._tasks import TASKS
from ch_examples.workbook.tasks import Status, judge

__all__ = ["check", "passed"]

_latest: dict[str, Status] = {}


def check(name: str, answer: Any) -> None:
    """Try your function or class on new random inputs, and print the verdict."""
    if name not in TASKS:
        raise ValueError(f"There is no task {name!r}. The tasks are {', '.join(TASKS)}.")
    verdict = judge(TASKS[name], answer)
    _latest[name] = verdict.status
    print(f"{name}: {verdict.status.value}\n{verdict.message}".rstrip())


def passed(*names: str) -> bool:
    """Whether the latest checks of these tasks all passed. If not, it says which are left."""
    left = [name for name in names if _latest.get(name) is not Status.PASSED]
    if left:
        print(f"This cell runs once these tasks have passed their checks: {', '.join(left)}.")
    return not left
