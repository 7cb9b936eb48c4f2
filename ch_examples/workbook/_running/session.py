"""Runs a notebook a statement at a time. This has a process of its own, which nobody trusts.

It names each step to its parent, the examiner, before it takes it. If a step hangs or ends the
process, the parent starts again, and passes that step in `lost`. So it costs only what needs it.
"""

from __future__ import annotations

import ast
import json
import multiprocessing
import os
import random
import re
import signal
import sys
import tempfile
import threading
from collections.abc import Mapping
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from ch_examples.workbook._course.checks import TASKS
from ch_examples.workbook._judge.inspection import variables_of
from ch_examples.workbook._language import say, speak
from ch_examples.workbook._running import guard, walls
from ch_examples.workbook._running.remote import Calls
from ch_examples.workbook._running.shell import Shell
from ch_examples.workbook._running.watch import Watch
from ch_examples.workbook.tasks import Task, judge
from dataset import mnist

_HARMLESS = re.compile(
    r"PATH|HOME|LANG|TMPDIR|MNIST_DIR|(LC_|LD_|XDG_|PYTHON|MPL|OMP_|OPENBLAS_|MKL_|MALLOC_)\w*"
)


@dataclass(frozen=True)
class Job:
    """All that the process is told. No solution is in it, and no result of a teacher's task."""

    cells: list[tuple[str, str]]  # each one's type and text
    task_names: list[str]
    language: str
    copy: Path  # of the hand-in
    cwd: Path  # the notebook's folder in it
    readable: list[Path] | None  # None if there are no walls
    lost: set[Any]  # the steps to leave out. A statement is known by its cell, line and column


def without_secrets(environment: Mapping[str, str]) -> dict[str, str]:
    """A teacher's environment may hold passwords."""
    return {name: value for name, value in environment.items() if _HARMLESS.fullmatch(name)}


def run(job: Job, parent: Connection) -> None:
    for stream in (0, 1, 2):
        os.dup2(os.open(os.devnull, os.O_RDWR), stream)
    sys.stdout = sys.stderr = open(1, "w", encoding="utf-8", errors="replace")  # noqa: SIM115
    os.chdir(job.cwd)
    multiprocessing.current_process().daemon = False  # or it could start no pool of its own
    multiprocessing.set_start_method("fork" if job.readable else None, force=True)
    sys.dont_write_bytecode = True
    random.seed(0)
    speak(job.language)
    shell = Shell.started_in(job.copy)
    shell.run_line_magic("load_ext", "storemagic")  # as a kernel does
    try:
        if job.readable is not None:
            _go_behind_walls(job.readable, job.copy, parent.fileno())
    except Exception as error:  # each library has its own
        return parent.send_bytes(json.dumps(f"{type(error).__name__}: {error}").encode())
    parent.send_bytes(b"null")
    sys.path.insert(0, "")  # as in Jupyter. Any earlier, a student's module could run unconfined
    _Session(job, parent, shell).run()


def _go_behind_walls(readable: list[Path], copy: Path, pipe: int) -> None:
    environment = without_secrets(os.environ)
    os.environ.clear()
    os.environ.update(environment, HOME=str(copy), TMPDIR=str(copy), MNIST_DIR=mnist.dataset_dir)
    tempfile.tempdir = None
    sys.modules.setdefault("mnist", mnist)  # its folder cannot be searched from in here
    sys.stdin = sys.__stdin__
    os.closerange(3, pipe)  # what is open already would pass through the walls
    os.closerange(pipe + 1, 1024)
    walls.confine(readable, copy)
    # With one process, a thread's lock will do. ThreadPool's would be a file that others can reach.
    setattr(multiprocessing.get_context(), "Lock", threading.Lock)  # noqa: B010


class _Session:
    def __init__(self, job: Job, parent: Connection, shell: Shell) -> None:
        self.job, self.names, self.parent = job, job.task_names, parent
        self.answers: dict[str, Any] = {}  # the latest that was judged
        self.defined_in: dict[str, int] = {}  # its cell
        self.passed: dict[str, bool] = {}
        self.lacks_a_name: dict[str, bool] = {}
        self.watch = Watch(self.names, job.copy, job.readable)
        self.shell, self.namespace, shell.on_error = shell, shell.user_ns, self.note
        if job.readable and sys.platform != "win32":
            vars(shell)["system"] = self.watch.refuse  # for `!wget` and `%pip install`
            signal.signal(signal.SIGXFSZ, self.watch.refuse)  # for a file past the limit
        guard.hide_the_workbook(self.check)

    def reply(self, *message: Any) -> None:
        self.parent.send_bytes(json.dumps(message).encode())

    def tell(self, *message: Any) -> None:
        while self.watch.news:
            self.reply(*self.watch.news.pop(0))
        self.reply(*message)

    def run(self) -> None:
        cells, names = self.job.cells, "|".join(self.names)
        mention = rf"(?m)(def +|class +|check\(.|import.*)({names})\b|^({names}) *="
        last = max((n for n, (_, text) in enumerate(cells) if re.search(mention, text)), default=0)
        for index, (kind, source) in enumerate(cells):
            if kind == "code" and (index <= last or any(self.lacks_a_name.values())):
                self.run_cell(index + 1, source)  # the other cells can change no mark
        for name, answer in list(self.answers.items()):
            self.offer(name, answer, is_final=False)  # a later cell may have mended what it needs
        self.watch.news += [("replaced", what) for what in guard.restore()]
        self.tell("finished")

    def run_cell(self, number: int, source: str) -> None:
        self.step = number, 0, 0  # before any statement, as it is parsed
        self.tell("running", self.step, [])
        self.shell.run_statements(source, self.may_run)
        for name in self.names:
            answer = self.namespace.get(name)
            if callable(answer) and answer is not self.answers.get(name):
                self.offer(name, answer, is_final=False)

    def may_run(self, statement: ast.stmt) -> bool:
        self.step = self.step[0], statement.lineno, statement.col_offset
        variables = [  # those that it sets, or may fill
            node.id
            for node in ast.walk(statement)
            if isinstance(node, ast.Name)
            if isinstance(node.ctx, ast.Store) or type(self.namespace.get(node.id)) in (dict, list)
        ]
        self.tell("running", self.step, variables)
        return self.step not in self.job.lost

    def note(self, error: BaseException) -> None:
        what = f"{type(error).__name__}: {error}\n  {getattr(error, 'text', None) or ''}".strip()
        text = say(f"cell {self.step[0]} raised {what}", f"第 {self.step[0]} 个单元格出错 {what}")
        self.tell("raised", type(error).__name__, text)

    def check(self, name: str, answer: Any = None, *, language: str | None = None) -> None:
        answer = self.namespace.get(name) if answer is None else answer
        if name in self.names and answer is not None:
            self.offer(name, answer, is_final=True)
            self.tell("running", self.step, [])

    def offer(self, name: str, answer: Any, is_final: bool) -> None:
        """Has the examiner judge an answer, and does what it asks until it is done."""
        if self.passed.get(name) and (answer is self.answers[name] or not is_final):
            return
        if name not in self.answers or answer is not self.answers[name]:
            self.answers[name], self.defined_in[name] = answer, self.step[0]
        self.watch.news += [("replaced", what) for what in guard.restore()]
        self.tell("answer", name, self.defined_in[name], is_final, variables_of(answer))
        calls = Calls(answer)
        while True:
            request, *details = json.loads(self.parent.recv_bytes())
            if request == "done":
                break
            if request == "judge":
                self.reply(*self.judged(name, answer, *details))
            else:
                self.reply(*calls.reply(request, *details))
        self.passed[name], self.lacks_a_name[name] = details

    def judged(self, name: str, answer: Any, is_built_in: bool, seed: int) -> list[str]:
        """Of a teacher's own task, this sees only whether the answer is a library's."""
        verdict = judge(TASKS[name] if is_built_in else Task(name), answer, seed)
        return [verdict.status.name, verdict.details, verdict.hint, verdict.error]
