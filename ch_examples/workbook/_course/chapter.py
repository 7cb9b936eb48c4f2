"""A chapter: its text, its tasks and their points. A teacher's assignment is one too."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from ch_examples.workbook._course import markup
from ch_examples.workbook._course.checks import TASKS, TASKS_BY_CHAPTER
from ch_examples.workbook.tasks import Task

FOLDER = Path(__file__).parent / "chapters"
EXERCISES = FOLDER / "exercises"  # for pen and paper, under their chapters' names


@dataclass(frozen=True)
class Chapter:
    name: str
    source: str  # Markdown, as markup.py describes it
    tasks: list[Task]
    points: Mapping[str, float] = field(default_factory=dict)  # 1 for a task that is not here
    seed: int = 0  # of the inputs for marking
    folder: Path | None = None  # an assignment's, in which its teacher's code runs
    files: Mapping[str, Path] = field(default_factory=dict)  # which go out with it, by name

    @property
    def task_names(self) -> list[str]:
        return [task.name for task in self.tasks]

    @property
    def own_task_names(self) -> list[str]:
        """Those of a teacher's own tasks, whose solutions are secret."""
        return [task.name for task in self.tasks if TASKS.get(task.name) is not task]

    def title(self, language: str) -> str:
        """Its first heading."""
        return markup.blocks_of(self.source, language)[0].text.splitlines()[0].lstrip("# ")

    def as_the_working_folder(self) -> contextlib.AbstractContextManager[None]:
        return working_in(self.folder) if self.folder else contextlib.nullcontext()

    def in_edition(self, edition: int) -> Chapter:
        return replace(self, tasks=[task for task in self.tasks if task.edition <= edition])


@contextlib.contextmanager
def working_in(folder: Path) -> Iterator[None]:
    """Code finds the folder's files and modules, as a notebook in it would."""
    earlier, wrote_bytecode = os.getcwd(), sys.dont_write_bytecode
    os.chdir(folder)
    sys.path.append(str(folder))
    sys.dont_write_bytecode = True
    try:
        yield
    finally:
        sys.dont_write_bytecode = wrote_bytecode
        sys.path.remove(str(folder))
        os.chdir(earlier)


def built_in_chapter(name: str) -> Chapter:
    source = (FOLDER / f"{name}.md").read_text(encoding="utf-8")
    if (exercises := EXERCISES / f"{name}.md").exists():
        source = markup.with_exercises(source, exercises.read_text(encoding="utf-8"))
    return Chapter(name, source, TASKS_BY_CHAPTER[name])


@functools.cache
def built_in_chapters() -> dict[int, Chapter]:
    return {int(name[2:4]): built_in_chapter(name) for name in TASKS_BY_CHAPTER}


def chosen_chapters(numbers: list[int] | None) -> list[Chapter]:
    """All of them, if no numbers are given."""
    return [chapter for n, chapter in built_in_chapters().items() if not numbers or n in numbers]
