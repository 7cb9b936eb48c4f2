"""Marks hand-ins side by side, each notebook in a process of its own."""

from __future__ import annotations

import multiprocessing
import os
import re
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

from ch_examples.workbook import _session
from ch_examples.workbook._hand_ins import HandIn, Notebook
from ch_examples.workbook._tasks import TASKS_BY_CHAPTER
from ch_examples.workbook.tasks import Status, Verdict
from dataset._extras import needs

with needs("ipython", "Marking notebooks"):
    from IPython.core.inputtransformer2 import TransformerManager

# A server that has imported the libraries once starts each process in milliseconds.
_PROCESSES: Any = multiprocessing.get_context("forkserver" if sys.platform == "linux" else "spawn")


class Marks(NamedTuple):
    chapter: str
    file: str  # the notebook that was marked, or ""
    verdicts: dict[str, Verdict]


def mark_all(
    hand_ins: list[HandIn], chapters: list[list[str]], seconds: float, scratch: Path
) -> Iterator[list[Marks]]:
    """For each hand-in in turn, the marks of its chapters."""
    os.environ.update(MPLBACKEND="Agg", OMP_NUM_THREADS="1", PYTHONHASHSEED="0")
    _PROCESSES.set_forkserver_preload([_session.__name__, "dataset.plot"])
    pool = ThreadPoolExecutor(os.cpu_count())
    try:
        jobs = [
            [pool.submit(_mark_chapter, hand_in, chapter, seconds, scratch) for chapter in wanted]
            for hand_in, wanted in zip(hand_ins, chapters)
        ]
        for own_jobs in jobs:
            yield [job.result() for job in own_jobs]
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _mark_chapter(hand_in: HandIn, chapter: str, seconds: float, scratch: Path) -> Marks:
    """Of several notebooks for the chapter, the one with the most passes counts."""
    names = [task.name for task in TASKS_BY_CHAPTER[chapter]]
    results = [
        Marks(chapter, notebook.name, _run(notebook, names, seconds, scratch))
        for notebook in hand_in.notebooks
        if chapter in notebook.chapters
    ]
    cause = (
        f"The notebook {chapter} is missing. Found: {', '.join(hand_in.found[:10]) or 'no file'}."
    )
    missing = Marks(chapter, "", dict.fromkeys(names, Verdict(Status.NOT_RUN, cause)))
    return max(results, key=_rank, default=missing)


def _rank(marks: Marks) -> tuple[int, int]:
    statuses = [verdict.status for verdict in marks.verdicts.values()]
    return statuses.count(Status.PASSED), -statuses.count(Status.UNWRITTEN)


def _run(notebook: Notebook, names: list[str], seconds: float, scratch: Path) -> dict[str, Verdict]:
    cells = [(kind, _as_python(text) if kind == "code" else text) for kind, text in notebook.cells]
    lost: _session.Lost = {}
    while True:
        ours, theirs = _PROCESSES.Pipe(duplex=False)
        arguments = cells, names, notebook.folder.absolute(), tempfile.mkdtemp(dir=scratch), lost
        process = _PROCESSES.Process(target=_session.run, args=(*arguments, theirs), daemon=True)
        process.start()
        theirs.close()
        step = None
        fate = Verdict(Status.TIMED_OUT, f"It took over {seconds:g} s. Does a loop end?")
        try:
            while not isinstance(step, dict) and ours.poll(seconds if step else None):
                step = ours.recv()
        except (EOFError, OSError):
            fate = Verdict(Status.NOT_RUN, "The notebook's Python stopped while this was checked.")
        finally:
            process.kill()
        if isinstance(step, dict):
            undefined = Verdict(Status.FAILED, "It is not defined. Was it deleted, or renamed?")
            return dict.fromkeys(names, undefined) | step
        if step is None or step in lost:
            return dict.fromkeys(names, fate)
        lost[step] = fate


def _as_python(source: str) -> str:
    """Magics that only time or silence their code are dropped, so that the code still runs."""
    source = re.sub(r"(?m)\A\s*%%(time|capture)\b.*|(?<![^\s=])%time +", "", source)
    try:
        return TransformerManager().transform_cell(source)  # type: ignore[no-untyped-call]
    except Exception:  # running it will then report the syntax error
        return source
