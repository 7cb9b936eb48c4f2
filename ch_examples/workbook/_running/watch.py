"""What a notebook does, as Python's audit events tell it, and which failures the walls caused.

`Watch` is in the notebook's process, and `Stops` is with its examiner.
"""

from __future__ import annotations

import os
import re
import sys
from collections import defaultdict
from pathlib import Path
from typing import Any

from ch_examples.workbook._inspection import names_for

_REFUSED = {"socket.__new__", "socket.getaddrinfo", "subprocess.Popen", "os.system", "os.fork"}
_WATCHED = {*_REFUSED, "open", "compile", "exec"}
_PROBED = ("/proc", "/sys", "/etc", "/dev", "/usr")  # libraries look there, and do without
_ABSENT = ("FileNotFoundError", "ImportError", "ModuleNotFoundError")


class Watch:
    """`news` gathers messages for the examiner, which cannot be sent in the midst of a check."""

    def __init__(self, task_names: list[str], copy: Path, readable: list[Path] | None) -> None:
        self.news: list[tuple[str, ...]] = []
        self._copy, self._is_confined = str(copy), readable is not None
        self._open = tuple(map(str, [copy, *(readable or []), *_PROBED]))
        names = "|".join(name for task in task_names for name in names_for(task))
        self._definition = re.compile(rf"(?m)^[ \t]*(?:def|class) +({names})\b")
        self._compiled: dict[str, str] = {}  # the latest text that defines each of those names
        sys.addaudithook(lambda event, details: event in _WATCHED and self._see(event, *details))

    def refuse(self, *_: object) -> None:
        if ("refused",) not in self.news:
            self.news.append(("refused",))

    def _see(self, event: str, thing: Any = None, *details: Any) -> None:
        if event == "compile" and isinstance(thing, (str, bytes)):
            file = str(details[0])
            if file.startswith(self._copy) or not (os.path.isabs(file) and file.endswith(".py")):
                text = thing if isinstance(thing, str) else thing.decode(errors="replace")
                self._compiled |= dict.fromkeys(self._definition.findall(text), text)
        elif event == "exec":
            names = [getattr(inner, "co_name", "") for inner in getattr(thing, "co_consts", ())]
            texts = [self._compiled.pop(name) for name in names if name in self._compiled]
            self.news += [("defined", text) for text in dict.fromkeys(texts)]
        elif self._is_confined and event in _REFUSED:
            self.refuse()
        elif self._is_confined and event == "open" and isinstance(thing, (str, os.PathLike)):
            if os.path.isfile(thing) and not os.path.abspath(thing).startswith(self._open):
                self.news.append(("raised", "PermissionError", f"{thing} could not be read"))


class Stops:
    """What befell each step. In doubt it blames the walls, since no mark beats one too low."""

    def __init__(self) -> None:
        self.refused: set[Any] = set()  # these asked for the network, or for another program
        self.errors: dict[Any, tuple[str, str]] = {}  # each one's name and text
        self.variables: dict[Any, set[str]] = defaultdict(set)  # that it sets, or an answer reads

    def _is_stopped(self, step: Any, error: str) -> bool:
        if error in ("PermissionError", "MemoryError") or (error and step in self.refused):
            return True
        return bool(self.refused) and error in _ABSENT  # as after `!pip install` or `!wget`

    def cause_of(self, check: Any, error: str) -> str | None:
        """What the walls stopped that an answer needed, whose check failed with this error."""
        for step, (its_error, text) in self.errors.items():
            shared = self.variables[step] & self.variables[check]
            is_needed = step == check or (len(step) == 3 and (shared or error == "NameError"))
            if is_needed and self._is_stopped(step, its_error):
                return text
        return None
