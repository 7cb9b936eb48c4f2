"""Finds what is wrong with an assignment before the students do."""

from __future__ import annotations

import copy
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from ch_examples.workbook._course import markup
from ch_examples.workbook._course.chapter import Chapter
from ch_examples.workbook._running import process
from ch_examples.workbook._running.examiner import Conditions, examine
from ch_examples.workbook._running.hand_ins import HandIn, Notebook
from ch_examples.workbook._running.remote import Calls, stand_in_for
from ch_examples.workbook._teacher.assignment import defined_by
from ch_examples.workbook.tasks import Status, Task, judge, run_layer


def require_sound(assignment: Chapter) -> None:
    """Each solution must pass, and what the students are given must not."""
    with assignment.as_the_working_folder():
        _require_passing_solutions(assignment)
        stubs = defined_by(assignment.source, markup.without_answers)
        for task in assignment.tasks:
            empty = [stubs.get(task.name), lambda *_: None]
            if any(judge(task, stub, assignment.seed).status is Status.PASSED for stub in empty):
                raise ValueError(
                    f"{task.name} passes with nothing written. Put all of its answer between "
                    "`# SOLUTION` and `# END`, let it return a result, and give it inputs that "
                    "need it."
                )


def require_fit_to_hand_out(assignment: Chapter, scratch: Path) -> None:
    """Further demands, which would come too late once the students have the assignment."""
    with assignment.as_the_working_folder():
        solutions = defined_by(assignment.source, markup.with_answers)
        for task in assignment.tasks:
            if task.name in assignment.own_task_names:
                _require_a_change(task, assignment.seed)
                if task.run is run_layer:
                    _require_every_gradient_checked(task, solutions[task.name])

    # As a student's, the solved notebook runs in a folder with only the files that go out.
    blocks = [b for b in markup.blocks_of(assignment.source, "en") if b[:2] == ("python", "")]
    cells = [("code", markup.with_answers(block.text)) for block in blocks]
    notebook = Notebook("", scratch, PurePosixPath(), cells, 1, True)
    process.prepare(is_confined=False)
    marks = examine(HandIn([], scratch), notebook, assignment, Conditions(60, scratch, None))
    if failed := [own for own in marks.verdicts.values() if own.status is not Status.PASSED]:
        raise ValueError(
            f"With only the files that the students get ({', '.join(assignment.files) or 'none'}), "
            'the assignment fails. List those that it needs in tasks.py: FILES = ["data.csv"].\n'
            f"{failed[0].message}"
        )


def _require_passing_solutions(assignment: Chapter) -> None:
    solutions = defined_by(assignment.source, markup.with_answers)
    for task in assignment.tasks:
        answer = solutions[task.name]
        if task.name in assignment.own_task_names:  # as a student's will be, through plain data
            answer = stand_in_for(Calls(answer).reply)
        try:
            verdict = judge(task, answer, assignment.seed)
        except Exception as error:  # the solution ran as the reference, outside the judge's care
            raise ValueError(
                f"Your own solution of {task.name} fails, or its inputs in tasks.py do: "
                f"{type(error).__name__}: {error}"
            ) from None
        if verdict.status is not Status.PASSED:
            raise ValueError(f"Your own solution of {task.name} fails.\n{verdict.message}")


class _Idle:
    """A layer that hands back what it gets."""

    def __init__(self, *_: Any) -> None:
        pass

    def forward(self, x: Any) -> Any:
        return x

    backward = forward


def _require_a_change(task: Task, seed: int) -> None:
    assert task.inputs is not None
    names = task.inputs(np.random.default_rng(0), 1)
    idle: dict[str, Any] = {name: lambda *given, n=n: given[n] for n, name in enumerate(names)}
    for name, answer in ({"x": _Idle} if task.run is run_layer else idle).items():
        if judge(task, answer, seed).status is Status.PASSED:
            raise ValueError(
                f"{task.name} passes if it only returns {name} as it came. In tasks.py, give it "
                "inputs that your solution changes by more, or a smaller tolerance than "
                f"{task.tolerance:g}."
            )


def _require_every_gradient_checked(task: Task, kind: Any) -> None:
    assert task.inputs is not None
    values = task.inputs(np.random.default_rng(0), 2)
    if "dout" not in values:
        if hasattr(kind, "backward") and not task.also:
            raise ValueError(f"{task.name}.backward would not be checked. Add dout to its inputs.")
        return
    arguments = {name: value for name, value in values.items() if name not in ("x", "dout")}
    layer = kind(*arguments.values())
    layer.forward(values["x"])
    before = copy.deepcopy(getattr(layer, "__dict__", {}))
    layer.backward(values["dout"])
    checked = {"dx", "dout", *(f"d{name}" for name in arguments)}
    for name, value in getattr(layer, "__dict__", {}).items():
        if name not in checked and value is not None and repr(value) != repr(before.get(name)):
            raise ValueError(
                f"{task.name}.backward stores self.{name}, which would not be checked. A gradient "
                "must be named d and then an argument of the constructor, as dW is for W. Keep "
                "anything else in a local variable."
            )
