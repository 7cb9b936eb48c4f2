"""Signs of copying, for a teacher to look at: long answers that are equal but for their names."""

from __future__ import annotations

import ast
import builtins
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ch_examples.workbook._course import markup
from ch_examples.workbook._course.chapter import Chapter

# Sizes count the names, numbers and operations that the student wrote.
_LONG = 18  # anyone would write a shorter answer alike
_TELLING = 105  # so much equal code is a sign by itself, if few people have it
_FEW = 3


class Shape(NamedTuple):
    """An answer without its comments, docstrings and layout, and with its variables numbered."""

    text: str
    size: int


class Answer(NamedTuple):
    shape: Shape
    lines: Counter[str]  # its statements, as they are written
    skeletons: Counter[str]  # the same, with no names for the variables


def shapes_in(cells: Iterable[str], names: list[str]) -> dict[str, Answer]:
    """The last definition of each of these tasks."""
    shapes = {}
    for cell in cells:
        if any(name in cell for name in names):
            try:
                statements = ast.parse(cell).body
            except (SyntaxError, ValueError, RecursionError):
                continue
            for node in statements:
                if isinstance(node, (ast.FunctionDef, ast.ClassDef)) and node.name in names:
                    lines = _statements_of(node)
                    shape = _shape_of(node, names)  # which numbers the variables
                    bare = [re.sub(r"\bv\d+\b", "v", line) for line in _statements_of(node)]
                    shapes[node.name] = Answer(shape, Counter(lines), Counter(bare))
    return shapes


def _statements_of(definition: ast.AST) -> list[str]:
    """The first line of each, without docstrings."""
    statements = [node for node in ast.walk(definition) if isinstance(node, ast.stmt)]
    lines = [ast.unparse(node).partition("\n")[0] for node in statements]
    return [line for line in lines if not line.startswith(("def ", "class ", "'", '"'))]


def _shape_of(definition: ast.AST, task_names: list[str]) -> Shape:
    numbered: dict[tuple[int, str], str] = {}
    kept, size = {*task_names, *vars(builtins)}, 0
    methods = [node for node in ast.walk(definition) if isinstance(node, ast.FunctionDef)]
    for scope, method in enumerate(methods, 1):
        if ast.get_docstring(method) is not None:
            method.body = method.body[1:]
        method.returns = None
        for node in ast.walk(method):
            if isinstance(node, ast.arg):
                node.arg = numbered.setdefault((scope, node.arg), f"v{len(numbered)}")
                node.annotation = None
            elif isinstance(node, ast.Attribute) and getattr(node.value, "id", "") == "self":
                node.attr = numbered.setdefault((0, node.attr), f"v{len(numbered)}")
            elif isinstance(node, ast.Name) and node.id not in kept:
                node.id = numbered.setdefault((scope, node.id), f"v{len(numbered)}")
            size += isinstance(node, ast.expr) and method.name != "__init__"
    return Shape("".join(map(ast.dump, methods)), size)


def signs_of_copying(
    chapter: Chapter,
    names: Sequence[str],
    answers: Sequence[dict[str, Answer]],
    teams: Sequence[str] = (),
    began_solved: Sequence[bool] = (),
) -> list[str]:
    """For each student, what to look at in this chapter, or an empty text. A team is one."""
    cells = [block.text for block in markup.blocks_of(chapter.source, "en") if block.task]
    published = shapes_in(map(markup.with_answers, cells), chapter.task_names)
    stubs = shapes_in(map(markup.without_answers, cells), chapter.task_names)
    solved, given = _long(published), _long(stubs)
    written = [_long(own) - given for own in answers]
    authors = [(teams[n] if teams else "") or n for n in range(len(answers))]
    pairs = {(author, answer) for author, some in zip(authors, written) for answer in some}
    counts = Counter(answer for _, answer in pairs)

    def telling(ours: set[tuple[str, Shape]], theirs: set[tuple[str, Shape]]) -> list[str]:
        """The tasks that are equal, if they are all of the work, or much that is rare."""
        equal = ours & theirs
        is_everything = ours == theirs and 2 * len(equal) >= len(solved)
        total = sum(shape.size for _, shape in equal)
        rare = sum(shape.size for task, shape in equal if counts[task, shape] <= _FEW)
        if (is_everything and total >= 3 * _LONG) or rare >= _TELLING:
            return [name for name in chapter.task_names if name in dict(equal)]
        return []

    signs = []
    for n, ours in enumerate(written):
        can_tell = (
            any(began_solved[n : n + 1]) or sum(shape.size for _, shape in solved) >= _TELLING
        )
        nearly = _nearly_published(answers[n], published, stubs) if can_tell else []
        if tasks := nearly or telling(ours, solved):
            signs.append(f"as in --solved: {', '.join(tasks)}")
            continue
        others = {
            m: telling(ours, theirs) for m, theirs in enumerate(written) if authors[m] != authors[n]
        }
        alike = [m for m in others if others[m]]
        who = ", ".join(names[m] for m in alike[:5]) + (" and others" if len(alike) > 5 else "")
        signs.append(f"as in {who}: {', '.join(others[alike[0]])}" if alike else "")
    return signs


def _nearly_published(
    own: dict[str, Answer], published: dict[str, Answer], stubs: dict[str, Answer]
) -> list[str]:
    """The tasks with published lines, if most are there to the letter, or nearly all renamed."""
    for part, share in (("lines", 0.25), ("skeletons", 0.1)):
        secret = {t: getattr(published[t], part) - getattr(stubs[t], part) for t in published}
        found = {t: secret[t] & getattr(own[t], part) for t in secret if t in own}
        total, equal = (sum(sum(c.values()) for c in some.values()) for some in (secret, found))
        if equal > 1 and total - equal <= max(1, share * total):
            return [task for task in found if found[task]]
    return []


def _long(answers: dict[str, Answer]) -> set[tuple[str, Shape]]:
    return {(task, own.shape) for task, own in answers.items() if own.shape.size >= _LONG}
