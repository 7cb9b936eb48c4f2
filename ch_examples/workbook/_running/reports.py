"""One person's marks: as a table in their own language, and as JSON."""

from __future__ import annotations

import textwrap
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from ch_examples.workbook._course.chapter import Chapter
from ch_examples.workbook._language import Text
from ch_examples.workbook._running.hand_ins import Notebook
from ch_examples.workbook.tasks import Status, Verdict


class Marks(NamedTuple):
    chapter: Chapter
    notebook: Notebook | None  # the one that was marked
    language: str
    verdicts: dict[str, Verdict]
    incidents: tuple[Text, ...] = ()  # each time-out and crash
    signs: tuple[str, ...] = ()  # of tampering, for the teacher's eyes
    stopped: Mapping[str, str] = {}  # by task, what it needed that the walls stopped
    definitions: tuple[str, ...] = ()  # the code that defined the answers


class Line(NamedTuple):
    chapter: str
    file: str
    task: str
    verdict: Verdict
    worth: float

    @property
    def points(self) -> float:
        return self.worth if self.verdict.status is Status.PASSED else 0


@dataclass(frozen=True)
class Report:
    name: str
    chapters: list[Marks]
    doubt: Text | None = None  # why there is no mark
    unopened: tuple[Text, ...] = ()  # the files that may hold answers, each with the reason

    @property
    def is_marked(self) -> bool:
        return self.doubt is None

    @property
    def lines(self) -> list[Line]:
        lines = []
        for marks in self.chapters:
            chapter, file = marks.chapter, marks.notebook.name if marks.notebook else ""
            for task, verdict in marks.verdicts.items():
                lines.append(Line(chapter.name, file, task, verdict, chapter.points.get(task, 1)))
        return lines

    @property
    def points(self) -> float:
        return sum(line.points for line in self.lines)

    @property
    def total(self) -> float:
        return sum(line.worth for line in self.lines)

    @property
    def language(self) -> str:
        languages = [marks.language for marks in self.chapters]
        return max(languages, key=languages.count)

    def incidents(self, language: str) -> list[str]:
        return [
            f"{marks.chapter.name}: {text.in_(language)}"
            for marks in self.chapters
            for text in marks.incidents
        ]

    def score(self, language: str) -> str:
        points, total = f"{self.points:g}", f"{self.total:g}"
        if self.doubt:
            score = Text(f"no mark, as {self.doubt.en}", f"{self.doubt.zh}，暂未评分")
        elif any(line.worth != 1 for line in self.lines):
            score = Text(f"{points} of {total} points", f"得 {points} 分，满分 {total} 分")
        else:
            score = Text(f"{points} of {total} passed", f"共 {total} 题，通过 {points} 题")
        return f"{self.name}: {score.in_(language)}"

    def table(self) -> str:
        rows, said, language = [], set[str](), self.language
        for chapter, file, task, (status, message), _ in self.lines:
            if file not in ("", f"{chapter}.ipynb", *said):
                rows.append(Text(f"Marked {file}:", f"批改的文件：{file}").in_(language))
            rows.append(f"{chapter:<21} {task:<20} {status.text.in_(language)}")
            is_news = file or message not in said  # a missing notebook is explained once
            if message and is_news and status is not Status.UNWRITTEN:
                rows.append(textwrap.indent(message, "    "))
            said |= {file, message}
        if self.unopened:
            rows.append(Text("These files were not read:", "以下文件没有读取：").in_(language))
            rows += [f"    {file.in_(language)}" for file in self.unopened[:10]]
        if incidents := self.incidents(language):
            rows.append(Text("Time-outs and crashes:", "超时与崩溃：").in_(language))
            rows += [f"    {incident}" for incident in incidents]
        return "\n".join([*rows, self.score(language), ""])

    def feedback(self) -> str:
        title = Text(f"Feedback for {self.name}", f"{self.name} 的作业反馈")
        return f"{title.in_(self.language)}\n\n{self.table()}"

    def as_json(self) -> dict[str, Any]:
        tasks = [
            {
                "notebook": line.chapter,
                "task": line.task,
                "status": line.verdict.status.value.lower(),
                "message": line.verdict.message,
                "file": line.file,
            }
            for line in self.lines
        ]
        about = {"folder": self.name, "passed": self.points, "total": self.total}
        return {**about, "tasks": tasks, "incidents": self.incidents("en")}
