"""Runs a notebook a statement at a time, and judges its answers. This has a process of its own.

It names each step to its parent before it takes it. If a step hangs or ends the process, the parent
starts again, and passes that step in `lost`. So it costs only what depends on it.
"""

from __future__ import annotations

import ast
import linecache
import os
import random
import re
import sys
from collections.abc import Hashable
from pathlib import Path
from typing import Any
from unittest.mock import MagicMock

from ch_examples import workbook
from ch_examples.workbook._tasks import TASKS
from ch_examples.workbook.tasks import Status, Verdict, judge

Lost = dict[Hashable, Verdict]


def run(
    cells: list[tuple[str, str]], names: list[str], home: Path, cwd: str, lost: Lost, parent: Any
) -> None:
    """`home` is the notebook's folder, from which it may import."""
    for stream in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    os.chdir(cwd)
    sys.path.append(str(home))
    sys.dont_write_bytecode = True
    random.seed(0)
    parent.send(_Session(names, lost, parent).verdicts_after(cells))


class _Session:
    def __init__(self, names: list[str], lost: Lost, parent: Any) -> None:
        self.names, self.lost, self.parent = names, lost, parent
        self.verdicts: dict[str, Verdict] = {}
        self.answers: dict[str, Any] = {}  # the latest that was judged
        self.defined_in: dict[str, str] = {}  # its cell
        self.errors: list[str] = []
        # Shell lines and magics have become calls on get_ipython(), so they do nothing.
        self.namespace = {"__name__": "__main__", "get_ipython": MagicMock(), "display": print}
        vars(workbook).update(check=self.check, passed=lambda *_: False)  # no demonstration runs

    def verdicts_after(self, cells: list[tuple[str, str]]) -> dict[str, Verdict]:
        names = "|".join(self.names)
        mention = rf"(?m)(def +|class +|check\(.|import.*)({names})\b|^({names}) *="
        last = max(n for n, (_, text) in enumerate(cells) if n == 0 or re.search(mention, text))
        for number, (kind, source) in enumerate(cells):
            if number > last and not self.lacking_a_name():
                break  # the rest can change no mark
            self.place = f"cell {number + 1}"
            if kind == "code":
                self.run_cell(source)
            else:
                self.blame(source, f"Its cell, {self.place}, is {kind}. Make it a code cell.")
        for name in self.lacking_a_name():  # a later cell may have defined what it needed
            self.judge(name, self.answers[name], is_final=False)
            if name in self.lacking_a_name() and self.errors:
                message = f"{self.verdicts[name].message}\nBefore that, {self.errors[0]}"
                self.verdicts[name] = Verdict(Status.FAILED, message)
        return self.verdicts

    def lacking_a_name(self) -> list[str]:
        return [name for name in self.answers if "NameError" in self.verdicts[name].message]

    def run_cell(self, source: str) -> None:
        linecache.cache[self.place] = (0, None, source.splitlines(True), self.place)
        try:
            statements = ast.parse(source, self.place).body
        except (SyntaxError, ValueError) as error:
            return self.note(source, error)
        for statement in statements:
            self.step = (self.place, statement.lineno, statement.col_offset)
            if self.step not in self.lost:
                self.parent.send(self.step)
                try:
                    exec(compile(ast.Module([statement], []), self.place, "exec"), self.namespace)
                except BaseException as error:  # exit() too
                    self.note(ast.unparse(statement), error)
        for name in self.names:
            answer: Any = self.namespace.get(name)
            if callable(answer) and answer is not self.answers.get(name):
                self.judge(name, answer, is_final=False)

    def note(self, source: str, error: BaseException) -> None:
        line = getattr(error, "text", None) or ""
        self.errors.append(f"{self.place} raised {type(error).__name__}: {error}\n  {line}".strip())
        self.blame(source, f"It was never defined, since {self.errors[-1]}")

    def blame(self, source: str, cause: str) -> None:
        """For the tasks whose definitions are in a text that did not run."""
        for name in set(self.names) & set(re.findall(r"(?m)^\s*(?:def|class) +(\w+)", source)):
            self.verdicts.setdefault(name, Verdict(Status.FAILED, cause))

    def check(self, name: str, answer: Any) -> None:
        if name in self.names:
            self.judge(name, answer, is_final=True)
            self.parent.send(self.step)

    def judge(self, name: str, answer: Any, is_final: bool) -> None:
        """The student's own check decides. A definition without one can only raise the mark."""
        before = self.verdicts.get(name, Verdict(Status.UNWRITTEN)).status
        if before is Status.PASSED and (answer is self.answers[name] or not is_final):
            return
        if answer is not self.answers.get(name):
            self.answers[name], self.defined_in[name] = answer, self.place
        step = (name, self.defined_in[name])
        self.parent.send(step)
        verdict = self.lost.get(step) or judge(TASKS[name], answer, seed=0)
        if is_final or before is Status.UNWRITTEN or verdict.status is Status.PASSED:
            self.verdicts[name] = verdict
