"""The chapters' solutions, and wrong answers that are made from them."""

import ast
import functools
import re

import pytest

from ch_examples.workbook._course.chapter import built_in_chapter
from ch_examples.workbook._course.checks import LIBRARIES, TASKS, TASKS_BY_CHAPTER
from ch_examples.workbook._course.notebooks import chapter_notebook
from ch_examples.workbook.tasks import judge


@functools.cache
def compiled(source):
    return compile(source, "<string>", "exec")


def make_notebook(name, solved, language="en"):
    return chapter_notebook(built_in_chapter(name), solved, language, has_links=True)


def chapter_of(task):
    return next(name for name, tasks in TASKS_BY_CHAPTER.items() if TASKS[task] in tasks)


def solution(task, old="", new=""):
    """A task's solved cell, with one change, among its chapter's other solutions."""
    chapter = chapter_of(task)
    if chapter in LIBRARIES:
        pytest.importorskip(LIBRARIES[chapter])
    namespace = {"__name__": "notebook"}
    for cell in SOLVED[chapter].cells:
        if cell.cell_type == "code" and not cell.metadata.get("tags"):
            is_the_task = re.match(rf"(def|class) {task}\b", cell.source)
            assert not is_the_task or old in cell.source
            exec(compiled(cell.source.replace(old, new) if is_the_task else cell.source), namespace)
    return namespace[task]


SOLVED = {chapter: make_notebook(chapter, solved=True) for chapter in TASKS_BY_CHAPTER}

SWAPS = {
    ast.Add: ast.Sub, ast.Sub: ast.Add, ast.Mult: ast.Div, ast.Div: ast.Mult,
    ast.Gt: ast.Lt, ast.GtE: ast.Gt,
}  # fmt: skip
OTHER_NAMES = {
    "max": "min", "sum": "mean", "mean": "sum", "var": "std", "maximum": "minimum",
    "argmax": "argmin", "argmin": "argmax", "sqrt": "abs", "zeros": "ones", "randn": "rand",
}  # fmt: skip


def changes_of(node):
    """Small changes to one node of a solution: a sign, an axis, a dropped term or factor."""
    if isinstance(node, (ast.BinOp, ast.AugAssign)) and type(node.op) in SWAPS:
        yield type(node)(**{**vars(node), "op": SWAPS[type(node.op)]()})
    if isinstance(node, ast.BinOp):
        yield node.left
    if isinstance(node, ast.UnaryOp):
        yield node.operand
    if isinstance(node, ast.Compare) and type(node.ops[0]) in SWAPS:
        yield ast.Compare(node.left, [SWAPS[type(node.ops[0])]()], node.comparators)
    if isinstance(node, ast.Attribute) and node.attr in OTHER_NAMES:
        yield ast.Attribute(node.value, OTHER_NAMES[node.attr])
    if isinstance(node, ast.Attribute) and node.attr == "T":
        yield node.value
    if isinstance(node, ast.keyword) and node.arg in ("axis", "keepdims"):
        value = isinstance(node.value, ast.Name) or ast.literal_eval(node.value)
        yield ast.keyword(node.arg, ast.Constant(int(not value)))


def changed_solutions(task):
    cells = [cell.source for chapter in SOLVED.values() for cell in chapter.cells]
    (source,) = [text for text in cells if re.match(rf"(def|class) {task}\b", text)]
    for index, node in enumerate(ast.walk(ast.parse(source))):
        for change in changes_of(node):
            tree = ast.parse(source)
            twin = list(ast.walk(tree))[index]
            twin.__class__, twin.__dict__ = type(change), {**vars(twin), **vars(change)}
            yield f"{ast.unparse(node)} -> {ast.unparse(change)}", source, ast.unparse(tree)


@functools.cache
def verdicts_on_changes(task):
    changed = changed_solutions(task)
    return [(what, judge(TASKS[task], solution(task, *texts), seed=0)) for what, *texts in changed]
