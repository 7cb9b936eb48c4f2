"""What a notebook tries and what it runs, as Python's audit events tell it."""

from __future__ import annotations

import os
import re
import sys
from pathlib import Path
from typing import Any

from ch_examples.workbook._judge.inspection import names_for

_REFUSED = {"socket.__new__", "socket.getaddrinfo", "subprocess.Popen", "os.system", "os.fork"}
_WATCHED = {*_REFUSED, "open", "compile", "exec"}
_PROBED = ("/proc", "/sys", "/etc", "/dev", "/usr")  # libraries look there, and do without


class Watch:
    """`news` gathers messages for the examiner, which cannot be sent in the midst of a check."""

    def __init__(self, task_names: list[str], copy: Path, readable: list[Path] | None) -> None:
        self.news: list[tuple[str, ...]] = []
        self._copy = str(copy)
        self._reach = tuple(map(str, [copy, *readable, *_PROBED])) if readable else ""
        names = "|".join(name for task in task_names for name in names_for(task))
        self._definition = re.compile(rf"(?m)^[ \t]*(?:def|class) +({names})\b")
        self._compiled: dict[str, str] = {}  # the latest text that defines each of those names
        sys.addaudithook(
            lambda name, values: self._see(name, *values) if name in _WATCHED else None
        )

    def refuse(self, *_: object) -> None:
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
        elif event in _REFUSED:
            self.refuse()
        elif event == "open" and isinstance(thing, (str, os.PathLike)):
            is_outside = not os.path.abspath(thing).startswith(self._reach)
            if is_outside and os.path.isfile(thing):  # its error may be caught, and never shown
                self.news.append(("raised", "PermissionError", f"{thing} could not be read"))
