"""Runs one notebook, and keeps its verdicts. This is outside the notebook's process."""

from __future__ import annotations

import contextlib
import re
import shutil
import threading
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ch_examples.workbook._course.chapter import Chapter
from ch_examples.workbook._language import Text, speaking
from ch_examples.workbook._running import guard
from ch_examples.workbook._running.archives import scratch_folder
from ch_examples.workbook._running.hand_ins import HandIn, Notebook
from ch_examples.workbook._running.process import Lost, Process, crashed, printable
from ch_examples.workbook._running.remote import stand_in_for
from ch_examples.workbook._running.reports import Marks
from ch_examples.workbook._running.session import Job
from ch_examples.workbook.tasks import Status, Task, Verdict, blaming_helpers, judge

Fates = dict[Any, Verdict]  # by step: a statement's (cell, line, column), or a (task, cell)
_STEPS_WORTH_OF_TIME, _MAX_STARTS = 20, 50  # for a whole notebook
_TRIES_ON_THE_SAME_INPUTS = 4  # or the verdicts could be used to find the results, one at a time
_ONE_JUDGE = threading.Lock()  # the language, NumPy's seed and the working folder are global
_ABSENT = ("FileNotFoundError", "ImportError", "ModuleNotFoundError")
_NOT_ALLOWED = Text(
    "Marking allows no network, no other programs, no files but yours, and at most 2 GiB.",
    "批改时不能联网、启动其他程序或使用未提交的文件，内存和磁盘各限 2 GiB。",
)


@dataclass(frozen=True)
class Conditions:
    seconds: float  # of CPU time, for one statement or one check
    scratch: Path
    readable: list[Path] | None  # None for no walls


def examine(hand_in: HandIn, notebook: Notebook, chapter: Chapter, rules: Conditions) -> Marks:
    """After a time-out or a crash it starts again, on a fresh copy, and leaves that step out."""
    names, language, spent = chapter.task_names, notebook.language, 0.0
    lost: Fates = {}
    incidents = []
    while True:
        with scratch_folder(rules.scratch) as copy:
            cwd = _fill(copy, hand_in, notebook, chapter)
            job = Job(notebook.cells, names, language, copy, cwd, rules.readable, set(lost))
            with Process(job, rules.seconds) as process:
                run = _Run(process, chapter, notebook, lost)
                fate = run.follow(_STEPS_WORTH_OF_TIME * rules.seconds - spent)
        if fate is None:
            break
        spent += process.spent
        incidents.append(_incident(run.step, fate.what))
        text = incidents[-1].in_(language)
        verdict = Verdict(fate.status, text[0].upper() + text[1:], error=fate.error)
        is_out_of_time = spent > _STEPS_WORTH_OF_TIME * rules.seconds
        if is_out_of_time or not run.step or run.step in lost or len(lost) >= _MAX_STARTS:
            incidents.append(Text("the rest of the notebook was not run.", "其余部分没有运行。"))
            run.verdicts = dict.fromkeys(names, verdict) | run.verdicts
            break
        lost[run.step] = verdict

    verdicts, stopped = {name: run.explained(name) for name in names}, {}
    for name, verdict in verdicts.items():
        if rules.readable and verdict.status is not Status.PASSED and (what := run.stop_of(name)):
            stopped[name], cause = what, f"{_NOT_ALLOWED.in_(language)}\n{what}"
            verdicts[name] = replace(verdict, status=Status.NOT_RUN, cause=cause, hint="")
    signs = [f"replaces {name}" for name in sorted(run.replaced)[:5]]
    signs += guard.signs_of_prying(notebook, hand_in, run.definitions)
    details = tuple(incidents), tuple(signs), stopped, tuple(run.definitions)
    return Marks(chapter, notebook, language, verdicts, *details)


def _fill(copy: Path, hand_in: HandIn, notebook: Notebook, chapter: Chapter) -> Path:
    """Copies the hand-in, and the assignment's files over it. Returns the notebook's folder."""
    cwd = copy / notebook.folder
    cwd.mkdir(parents=True, exist_ok=True)
    files = {copy / name: source for name, source in hand_in.files.items()}
    files |= {cwd / name: source for name, source in chapter.files.items()}
    for path, source in files.items():
        with contextlib.suppress(FileExistsError, IsADirectoryError, NotADirectoryError):
            path.parent.mkdir(parents=True, exist_ok=True)  # or a file and a folder share a name
            shutil.copyfile(source, path)
    return cwd


def _incident(step: tuple[Any, ...], what: Text) -> Text:
    if len(step) == 3:
        where = Text(f"line {step[1]} of cell {step[0]}", f"第 {step[0]} 个单元格的第 {step[1]} 行")
    elif step:
        where = Text(f"the check of {step[0]}", f"对 {step[0]} 的检查")
    else:
        where = Text("the notebook", "笔记本")
    return Text(f"{where.en} {what.en}", where.zh + what.zh)


class _Run:
    """Follows one process. Whatever that sends may be a student's forgery."""

    def __init__(self, process: Process, chapter: Chapter, notebook: Notebook, lost: Fates) -> None:
        self.process, self.chapter, self.lost = process, chapter, lost
        self.cells, self.language = notebook.cells, notebook.language
        self.step: tuple[Any, ...] = ()
        self.verdicts: dict[str, Verdict] = {}
        self.uses: dict[Any, set[str]] = {}  # the names that a statement sets, or an answer reads
        self.errors = {step: (fate.error, fate.details) for step, fate in lost.items()}
        self.refused = set[Any]()  # the steps that asked for the network, or for another program
        self.replaced = set[str]()
        self.definitions: list[str] = []  # the texts that ran, and that define an answer
        self.tries = Counter[str]()

    def follow(self, seconds_left: float) -> Lost | None:
        """To the notebook's end, or to whatever ended its process."""
        try:
            while self.process.spent <= seconds_left:
                event, *details = self.process.receive()
                if event == "finished":
                    return None
                self.take(event, *details)
        except Lost as fate:
            return fate
        except (ValueError, TypeError, LookupError, OverflowError):  # not one of our messages
            return crashed()
        return Lost(Status.TIMED_OUT, Text("used up the notebook's time.", "用完了全部时间。"))

    def take(self, event: str, *details: Any) -> None:
        if event == "running":
            cell, line, column = map(int, details[0])
            self.step = cell, line, column
            self.uses.setdefault(self.step, set(details[1]))
            self.process.steps += 1
        elif event == "raised":
            self.errors.setdefault(self.step, (printable(details[0]), printable(details[1])))
        elif event == "refused":
            self.refused.add(self.step)
        elif event == "defined":
            self.definitions = [*self.definitions[-200:], str(details[0])[:100_000]]
        elif event == "replaced":
            self.replaced.add(printable(details[0])[:80])
        else:
            self.consider(*details)

    def consider(self, name: str, cell: int, is_final: bool, uses: list[str]) -> None:
        """The student's own check decides. A definition without one can only raise the mark."""
        task = self.chapter.tasks[self.chapter.task_names.index(name)]
        self.step, self.uses[name] = (name, int(cell)), {name, *uses}
        self.process.steps += 1
        verdict = self.lost.get(self.step) or self.judged(task)
        before = self.verdicts.get(name, Verdict(Status.UNWRITTEN)).status
        if is_final or before is Status.UNWRITTEN or verdict.status is Status.PASSED:
            self.verdicts[name] = verdict
        kept = self.verdicts[name]
        self.process.send("done", kept.status is Status.PASSED, kept.error == "NameError")

    def judged(self, task: Task) -> Verdict:
        if task.name not in self.chapter.own_task_names:
            return self.their_verdict(is_built_in=True, seed=self.chapter.seed)
        seed = self.chapter.seed + self.tries[task.name] // _TRIES_ON_THE_SAME_INPUTS
        self.tries[task.name] += 1
        with _ONE_JUDGE, speaking(self.language), self.chapter.as_the_working_folder():
            try:
                verdict = judge(task, stand_in_for(self.process.ask), seed)
            except Exception as error:  # a reply that makes no sense, or a fault in tasks.py
                what = f"{type(error).__name__}: {printable(error)}"
                text = Text(f"could not be finished ({what}).", f"无法完成（{what}）。")
                raise Lost(Status.NOT_RUN, text) from None
        borrowing = self.their_verdict(is_built_in=False, seed=0)
        if borrowing.status is Status.FAILED:
            return borrowing
        return replace(verdict, details=printable(verdict.details), error=printable(verdict.error))

    def their_verdict(self, is_built_in: bool, seed: int) -> Verdict:
        status, details, hint, error = map(printable, self.process.ask("judge", is_built_in, seed))
        return Verdict(Status[status], details, hint, error=error, language=self.language)

    def stop_of(self, name: str) -> str | None:
        """What the walls stopped that a task needed. In doubt it blames them, and gives no mark."""

        def is_theirs(error: str, was_refused: bool) -> bool:
            is_absent = bool(self.refused) and error in _ABSENT  # as after `!wget` or `%pip`
            return error in ("PermissionError", "MemoryError") or was_refused or is_absent

        own = self.verdicts[name].error if name in self.verdicts else "NameError"
        for step, (error, text) in self.errors.items():
            is_read = self.uses.get(step, set()) & self.uses.get(name, set())
            is_needed = step[0] == name or (len(step) == 3 and (is_read or own == "NameError"))
            if is_needed and is_theirs(error, step in self.refused):
                return text
        return own if is_theirs(own, any(step[0] == name for step in self.refused)) else None

    def explained(self, name: str) -> Verdict:
        """The task's verdict, with its cause if that lies elsewhere in the notebook."""
        written = re.compile(rf"(?m)^\s*(def|class) +{name}\b").search
        places = [(n, kind) for n, (kind, text) in enumerate(self.cells, 1) if written(text)]
        cell, kind = max(places, key=lambda place: place[1] == "code", default=(0, "code"))
        undefined = Text(
            "It is not defined. Was it deleted or renamed, or did its code not run?",
            "没有找到它的定义。是不是被删除、改名了，或者它的代码没有运行？",
        )
        if kind != "code":
            undefined = Text(
                f"Its cell, cell {cell}, is {kind}. Make it a code cell.",
                f"它所在的第 {cell} 个单元格是 {kind} 类型，请改为代码单元格。",
            )
        verdict = self.verdicts.get(name, Verdict(Status.FAILED, undefined.in_(self.language)))
        troubles = [step for step in self.errors if len(step) == 3 and kind == "code"]
        if troubles and (name not in self.verdicts or verdict.error == "NameError"):
            _, text = self.errors[max(troubles, key=lambda step: step[0] == cell)]
            earlier = Text("Before this, ", "在此之前，").in_(self.language)
            return replace(verdict, cause=earlier + text[:1].lower() + text[1:])
        if verdict.status is not Status.FAILED:
            return verdict
        used = {
            n: v for n, v in self.verdicts.items() if n in self.uses.get(name, ()) and n != name
        }
        with _ONE_JUDGE, speaking(self.language):
            return blaming_helpers(verdict, used)
