"""Signs of copying, for a teacher to look at: long answers that are equal but for their names."""

from __future__ import annotations

import ast
import builtins
import contextlib
from collections import Counter
from collections.abc import Iterable
from typing import Any, NamedTuple

from ch_examples.workbook._course import markup
from ch_examples.workbook._course.chapter import Chapter
from ch_examples.workbook._running.reports import Marks

# Sizes count the names, numbers and operations that the student wrote.
_LONG = 18  # anyone would write a shorter answer alike
_TELLING = 105  # so much equal code is a sign by itself, if few people have it
_FEW, _MANY_LINES = 3, 12


class Shape(NamedTuple):
    """An answer without its comments, docstrings and layout, and with no names of its own."""

    task: str
    statements: tuple[str, ...]
    size: int


class Answers:
    """One person's: the last definition of each task in some code."""

    def __init__(self, texts: Iterable[str], task_names: list[str]) -> None:
        definitions: dict[str, ast.stmt] = {}
        for text in texts:
            with contextlib.suppress(SyntaxError, ValueError, RecursionError):
                definitions |= {getattr(node, "name", ""): node for node in ast.parse(text).body}
        self.lines, self.bare_lines = Counter[tuple[str, str]](), Counter[tuple[str, str]]()
        self.long = set[Shape]()
        kept = {*task_names, *vars(builtins)}
        for task in set(task_names).intersection(definitions):
            nodes = list(ast.walk(definitions[task]))
            self.lines.update((task, line) for line in _statements_among(nodes))
            for node in nodes:
                if isinstance(node, ast.Attribute) and getattr(node.value, "id", "") == "self":
                    node.attr = "_"
                elif isinstance(node, ast.Name) and node.id not in kept:
                    node.id = "_"
            bare = _statements_among(nodes)
            self.bare_lines.update((task, line) for line in bare)
            methods = [n for n in nodes if isinstance(n, ast.FunctionDef) and n.name != "__init__"]
            size = sum(isinstance(n, ast.expr) for method in methods for n in ast.walk(method))
            self.long |= {Shape(task, bare, size)} if size >= _LONG else set()


def _statements_among(nodes: list[ast.AST]) -> tuple[str, ...]:
    others = [n for n in nodes if not isinstance(n, (ast.FunctionDef, ast.ClassDef))]
    lines = [ast.unparse(node).partition("\n")[0] for node in others if isinstance(node, ast.stmt)]
    return tuple(line for line in lines if line[0] not in "'\"")  # nor docstrings


def signs_of_copying(chapter: Chapter, people: list[tuple[str, str, Marks]]) -> list[str]:
    """For each person's name, team and marks: what to look at, or an empty text. A team is one."""
    cells = [block.text for block in markup.blocks_of(chapter.source, "en") if block.task]
    solved = Answers(map(markup.with_answers, cells), chapter.task_names)
    given = Answers(map(markup.without_answers, cells), chapter.task_names)
    answers = [Answers(marks.definitions, chapter.task_names) for *_, marks in people]
    written = [own.long - given.long for own in answers]
    authors = [team or name for name, team, _ in people]
    pairs = {(author, shape) for author, shapes in zip(authors, written) for shape in shapes}
    counts = Counter(shape for _, shape in pairs)

    def telling(ours: set[Shape], theirs: set[Shape]) -> set[str]:
        """The tasks that are equal, if they are all of the work, or much that is rare."""
        equal = ours & theirs
        is_everything = ours == theirs and 2 * len(equal) >= len(solved.long)
        total = sum(shape.size for shape in equal)
        rare = sum(shape.size for shape in equal if counts[shape] <= _FEW)
        is_telling = (is_everything and total >= 3 * _LONG) or rare >= _TELLING
        return {shape.task for shape in equal if is_telling}

    signs, can_tell = [], sum((solved.lines - given.lines).values()) >= _MANY_LINES
    for author, own, ours, (*_, marks) in zip(authors, answers, written, people):
        tasks = telling(ours, solved.long)
        if can_tell or (marks.notebook and marks.notebook.was_solved):
            tasks |= _nearly(own.lines, solved.lines - given.lines, but_for=0.2)
            tasks |= _nearly(own.bare_lines, solved.bare_lines - given.bare_lines, but_for=0.1)
        others = [(people[n][0], telling(ours, written[n])) for n in range(len(people))]
        alike = [pair for pair, other in zip(others, authors) if pair[1] and other != author]
        alike = [("--solved", tasks)] if tasks else alike
        who = ", ".join(name for name, _ in alike[:5]) + " and others" * (len(alike) > 5)
        what = ", ".join(sorted(alike[0][1], key=chapter.task_names.index)) if alike else ""
        signs.append(what and f"as in {who}: {what}")
    return signs


def _nearly(ours: Counter[Any], theirs: Counter[Any], but_for: float) -> set[str]:
    """The tasks with equal lines, if ours lack just one of theirs, or no more than that share."""
    equal, total = sum((ours & theirs).values()), sum(theirs.values())
    is_near = equal > 1 and total - equal <= max(1, but_for * total)
    return {task for task, _ in ours & theirs if is_near}
