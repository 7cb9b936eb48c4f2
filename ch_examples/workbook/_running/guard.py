"""The course's tasks are judged beside the student's code. This keeps that code off the judge.

It is no wall: the solutions come with the package. What it cannot prevent, it tries to show.
"""

from __future__ import annotations

import builtins
import copy
import re
import sys
from collections.abc import Callable, Iterator
from pkgutil import iter_modules
from types import ModuleType
from typing import Any

import numpy as np

import ch_examples
from ch_examples import workbook
from ch_examples.workbook import _loop, tasks
from ch_examples.workbook._judge import comparing, inspection
from ch_examples.workbook._running.hand_ins import HandIn, Notebook

_JUDGE = (tasks, comparing, inspection)
_PRYING = re.compile(
    r"\bworkbook\W+(?:import +)?(?:_\w+|chapters)|\bch\d\d_\w+\.md\b|\b_(?:course|judge|running)\b"
    r"|__(?:globals|self|closure|code)__|\b(?:_getframe|currentframe|f_back|get_objects)\b"
    r"|\b(?:get_referrers|send_bytes)\b"
)


def _guarded() -> Iterator[tuple[Any, dict[str, Any]]]:
    """What the judge and the references are made of."""
    library = [module for name, module in sys.modules.items() if re.match(r"common\.[a-z]", name)]
    owners: list[Any] = [np, np.random, np.linalg, builtins, copy, *_JUDGE, *library]
    for module in [*_JUDGE, *library]:
        classes = [value for value in vars(module).values() if isinstance(value, type)]
        owners += [kind for kind in classes if kind.__module__ == module.__name__]
    for owner in owners:
        yield owner, {n: v for n, v in vars(owner).items() if callable(v) or owner in _JUDGE}


_ORIGINALS = list(_guarded())


def restore() -> list[str]:
    """Undoes `np.random.seed = 42` and the like. Returns what was replaced by other code."""
    replaced = []
    for owner, originals in _ORIGINALS:
        present = vars(owner)
        for name in [name for name, value in originals.items() if present.get(name) is not value]:
            if callable(present.get(name)) or owner in _JUDGE:
                replaced.append(f"{owner.__name__}.{name}")
            setattr(owner, name, originals[name])
    return replaced


def hide_the_workbook(check: Callable[[str, Any], None]) -> None:
    """The notebook can import the workbook's files, but not its folders. No demonstration runs."""
    folders = [f"{workbook.__name__}.{m.name}" for m in iter_modules(workbook.__path__) if m.ispkg]
    hidden: dict[str, Any] = {n: None for n in sys.modules if n.startswith(tuple(folders))}
    sys.modules.update(hidden, **dict.fromkeys(folders))  # None forbids the import
    stand_in = ModuleType(workbook.__name__)
    vars(stand_in).update((n, vars(_loop).get(n, lambda *_, **__: False)) for n in workbook.__all__)
    vars(stand_in).update(check=check, tasks=tasks, __path__=workbook.__path__)
    sys.modules[workbook.__name__] = vars(ch_examples)["workbook"] = stand_in


def signs_of_prying(notebook: Notebook, hand_in: HandIn, definitions: list[str]) -> list[str]:
    """Words that only a search for the judge's secrets needs, and answers from elsewhere."""
    helpers = hand_in.helper_code()
    ours = [text for text in helpers if "ch_examples" in text]  # any library has such words
    words = {word for text in [notebook.code, *ours] for word in _PRYING.findall(text)}
    signs = [f"uses {word}" for word in sorted(words)]
    handed_in = "\n".join([*(own.code for own in hand_in.notebooks), *helpers])
    lines = {line.strip() for text in definitions for line in text.splitlines()}
    if any(line not in handed_in and "get_ipython()" not in line for line in lines):
        signs.append("runs answers whose code was not handed in")
    return signs
