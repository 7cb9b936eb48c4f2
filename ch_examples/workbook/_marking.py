"""Runs a reader's notebook in a kernel of its own, and then our checks on what it defined."""

from __future__ import annotations

import json
import math
import os
import re
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

from ch_examples.workbook._judge import Status, Verdict
from dataset._extras import needs

with needs("nbclient ipykernel", "Checking notebooks"):
    import ipykernel  # noqa: F401 (the kernel is this Python's)
    import nbformat
    from jupyter_client.kernelspec import KernelSpecManager
    from jupyter_client.manager import AsyncKernelManager
    from nbclient.client import NotebookClient
    from nbclient.exceptions import CellTimeoutError, DeadKernelError

_PROJECT = Path(__file__).resolve().parents[2]


class _QuietClient(NotebookClient):
    def output(self, *_: Any, **__: Any) -> None:
        """What the cells print is not kept, since a loop may print without end."""


def mark_notebook(path: Path, tasks: list[str], seconds: float) -> dict[str, Verdict]:
    """A verdict for each task. The file is left as it is."""
    try:
        cells = nbformat.reads(path.read_text(encoding="utf-8-sig"), as_version=4).cells
        sources = [cell.source for cell in cells if _may_define(cell, tasks)]
    except Exception as error:  # a damaged notebook can raise nearly anything
        cause = "it is missing" if isinstance(error, FileNotFoundError) else f"{error}"[:200]
        return dict.fromkeys(tasks, Verdict(Status.NOT_RUN, f"Cannot read {path}: {cause}"))

    with tempfile.TemporaryDirectory() as scratch:
        log = Path(scratch, "verdicts")
        log.touch()
        record = "__import__('ch_examples.workbook._record', fromlist=['']).record"
        sources += [f"{record}({task!r}, globals(), {str(log)!r})" for task in tasks]
        unfinished = _run_cells(sources, path.parent, seconds)
        rows = map(json.loads, log.read_text(encoding="utf-8").splitlines())
        verdicts = {task: Verdict(Status(status), message) for task, status, message in rows}
    return {task: verdicts.get(task, unfinished) for task in tasks}


def _may_define(cell: Any, tasks: list[str]) -> bool:
    """Checks and demonstrations are skipped, unless an answer was moved into one."""
    is_ours = {"check", "demo"} & set(cell.get("metadata", {}).get("tags", []))
    has_answer = re.search(rf"^(def|class) ({'|'.join(tasks)})\b", cell.source, re.M)
    return cell.cell_type == "code" and (not is_ours or has_answer is not None)


def _run_cells(sources: list[str], folder: Path, seconds: float) -> Verdict:
    """Returns the verdict for the tasks that were not reached."""
    deadline = time.monotonic() + seconds
    client = _QuietClient(
        nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, sources))),
        # With no folders of kernels, "python3" is this very Python.
        km=AsyncKernelManager(kernel_spec_manager=KernelSpecManager(kernel_dirs=[])),
        allow_errors=True,
        shutdown_kernel="immediate",
        timeout_func=lambda _: max(math.ceil(deadline - time.monotonic()), 1),
        resources={"metadata": {"path": str(folder)}},
    )
    client.log.disabled = True
    search_path = os.pathsep.join(filter(None, [str(_PROJECT), os.environ.get("PYTHONPATH")]))
    environment = {**os.environ, "MPLBACKEND": "Agg", "PYTHONPATH": search_path}
    silence = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    try:
        client.execute(cleanup_kc=True, env=environment, **silence)
    except CellTimeoutError:
        return Verdict(Status.TIMED_OUT, f"The notebook took over {seconds:g} s. Does a loop end?")
    except (DeadKernelError, RuntimeError) as error:
        return Verdict(Status.NOT_RUN, f"The notebook's Python stopped: {error}")
    return Verdict(Status.NOT_RUN, "The checks could not run in this notebook.")
