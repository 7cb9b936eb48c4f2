"""IPython's own shell, which Jupyter's kernel has too. So a cell means here what it means there."""

from __future__ import annotations

import ast
import importlib
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from dataset._extras import needs

with needs("ipython", "Marking notebooks"):
    from IPython.core.interactiveshell import InteractiveShell
    from traitlets.config import Config


class Shell(InteractiveShell):
    """It reports an error in place of showing it, and goes on with the cell's next statement.

    What failed here, such as `input()` or an import from Colab, may have worked for the student.
    """

    on_error: Callable[[Any], None]
    _may_run: Callable[[ast.stmt], bool] | None = None

    @classmethod
    def started_in(cls, folder: Path) -> Shell:
        settings = Config(HistoryManager={"enabled": False})
        return cls.instance(ipython_dir=tempfile.mkdtemp(prefix=".", dir=folder), config=settings)

    def run_statements(self, source: str, may_run: Callable[[ast.stmt], bool]) -> None:
        importlib.invalidate_caches()  # the cell before may have written a module an instant ago
        self._may_run = may_run
        self.run_cell(source, store_history=True)  # type: ignore[no-untyped-call]

    async def run_ast_nodes(self, nodelist: Any, *arguments: Any, **options: Any) -> Any:
        may_run, self._may_run = self._may_run, None
        if may_run is None:  # a cell that a magic runs
            return await super().run_ast_nodes(nodelist, *arguments, **options)
        for node in filter(may_run, nodelist):
            hidden = {} if node is nodelist[-1] else {"interactivity": "none"}
            await super().run_ast_nodes([node], *arguments, **options | hidden)
        return False

    def showtraceback(self, *_: Any, **__: Any) -> None:
        self.on_error(sys.exc_info()[1])

    showsyntaxerror = showindentationerror = showtraceback

    def enable_matplotlib(self, gui: Any = None) -> tuple[None, str]:
        return None, "agg"  # whichever was asked for, since no picture is shown

    def enable_gui(self, gui: Any = None) -> None:
        """There is no window to open or close, and nobody who types."""

    ask_exit = init_completer = enable_gui
