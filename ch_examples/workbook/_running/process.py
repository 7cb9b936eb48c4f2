"""A notebook's process, as its parent sees it: messages in JSON, and limits on time and memory."""

from __future__ import annotations

import contextlib
import json
import multiprocessing
import os
import re
import sys
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

from ch_examples.workbook._language import Text
from ch_examples.workbook._running import session, walls
from ch_examples.workbook.tasks import Status
from dataset._extras import needs

with needs("psutil", "Marking notebooks"):
    import psutil

CLOCK_FACTOR = 10  # the limit on the clock, as a multiple of that on CPU time
_MAX_MESSAGE_BYTES, _LOOK_EVERY = 2**26, 0.05

# A server that has imported the libraries once starts each process in milliseconds. It is a new
# Python, so nothing that the parent knows, such as a solution, is in its memory.
_PROCESSES: Any = multiprocessing.get_context("forkserver" if sys.platform == "linux" else "spawn")


class Lost(BaseException):
    """The process ended, or was ended. It is no Exception, so that it passes through the judge."""

    def __init__(self, status: Status, what: Text, error: str = "") -> None:
        self.status, self.what, self.error = status, what, error


def crashed() -> Lost:
    return Lost(Status.NOT_RUN, Text("ended the notebook's Python.", "使 Python 进程意外结束了。"))


def prepare(is_confined: bool) -> None:
    """Starts the server, which imports the libraries while the parent goes on with its work."""
    os.environ.update(MPLBACKEND="Agg", PYTHONHASHSEED="0")
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")
    if sys.platform == "linux":
        from multiprocessing import forkserver

        libraries = ["landlock", "pyseccomp"] if is_confined else []
        libraries += [f"IPython.core.{n}" for n in ("application", "logger", "magics", "oinspect")]
        libraries += ["IPython.extensions.storemagic", "dataset.plot", "importlib.readers", "bdb"]
        _PROCESSES.set_forkserver_preload([session.__name__, *libraries])
        environment = session.without_secrets(os.environ) if is_confined else dict(os.environ)
        with mock.patch.dict(os.environ, environment, clear=True):
            forkserver.ensure_running()


class Process:
    """It is ended if a step takes over `seconds` of CPU time, or ten times that by the clock."""

    def __init__(self, job: session.Job, seconds: float) -> None:
        self.spent = 0.0  # in all steps, with the clock's seconds as tenths
        self._job, self._seconds = job, seconds
        self.steps, self._is_awaited = 0, False  # the examiner counts each step as it begins
        self._fate: Lost | None = None
        self._is_over = threading.Event()

    def __enter__(self) -> Process:
        self._pipe, theirs = _PROCESSES.Pipe()
        self._process = _PROCESSES.Process(None, session.run, args=(self._job, theirs), daemon=True)
        self._process.start()
        theirs.close()
        self._watched = psutil.Process(self._process.pid)
        try:  # starting up is not timed, and no student's code has run yet
            obstacle = json.loads(self._pipe.recv_bytes())
        except (EOFError, OSError):
            raise OSError("Python could not be started for a notebook. Is memory short?") from None
        if obstacle:
            raise walls.Refusal(obstacle)
        threading.Thread(target=self._watch, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._is_over.set()
        self._kill()
        self._process.join()
        self._pipe.close()

    def send(self, *message: Any) -> None:
        content = json.dumps(message).encode()
        with self._waiting():
            self._pipe.send_bytes(content)

    def receive(self) -> Any:
        """Never `recv`, which unpickles."""
        with self._waiting():
            return json.loads(self._pipe.recv_bytes(_MAX_MESSAGE_BYTES))

    def ask(self, *message: Any) -> Any:
        self.send(*message)
        return self.receive()

    @contextlib.contextmanager
    def _waiting(self) -> Iterator[None]:
        self._is_awaited = True
        try:
            yield
        except (EOFError, OSError, ValueError, RecursionError):
            raise self._fate or crashed() from None
        finally:
            self._is_awaited = False

    def _watch(self) -> None:
        with contextlib.suppress(psutil.Error):  # it has ended
            if fate := self._wait_for_a_limit():
                self._fate = fate
                self._kill()

    def _kill(self) -> None:
        with contextlib.suppress(psutil.Error):  # without walls, it may have started programs
            for child in [] if self._job.readable else self._watched.children(recursive=True):
                child.kill()
        self._process.kill()

    def _wait_for_a_limit(self) -> Lost | None:
        step, looks, waited, at_start = -1, 0, 0.0, (0.0, 0.0)
        while not self._is_over.wait(_LOOK_EVERY):
            looks += 1
            cpu = sum(self._watched.cpu_times()[:2])
            waited += _LOOK_EVERY * self._is_awaited
            self.spent = cpu + waited / CLOCK_FACTOR
            if step != self.steps:
                step, at_start = self.steps, (cpu, waited)
            if cpu - at_start[0] > self._seconds:
                en = f"took over {self._seconds:g} s of CPU time. Does a loop end?"
                zh = f"占用 CPU 超过了 {self._seconds:g} 秒。是不是有死循环？"
                return Lost(Status.TIMED_OUT, Text(en, zh))
            if waited - at_start[1] > (limit := CLOCK_FACTOR * self._seconds):
                en = f"had not ended after {limit:g} s by the clock. Does it wait for something?"
                zh = f"过了 {limit:g} 秒仍未结束。是不是在等待什么？"
                return Lost(Status.TIMED_OUT, Text(en, zh))
            written = _bytes_in(self._job.copy) if looks % 10 == 0 else 0
            memory = self._watched.memory_info().rss  # macOS keeps no limit on it itself
            if self._job.readable and max(memory, written) > walls.MAX_MEMORY:
                what = Text("took over 2 GiB of memory or disk.", "内存或磁盘超过了 2 GiB。")
                return Lost(Status.NOT_RUN, what, "MemoryError")
        return None


def _bytes_in(folder: Path) -> int:
    total = 0
    with contextlib.suppress(OSError, RecursionError):  # its files come and go
        for path in folder.rglob("*"):
            total += path.lstat().st_size
    return total


def printable(text: object) -> str:
    """A student's text, cut short, and without the signs that steer a terminal."""
    return re.sub("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]", "?", str(text)[:20_000])
