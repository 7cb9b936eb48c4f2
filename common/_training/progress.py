"""A progress line that rewrites itself on a screen, and comes seldom in a log file."""

from __future__ import annotations

import sys
import time


class Progress:
    def __init__(self, done_at_start: float = 0) -> None:
        in_notebook = hasattr(sys.stdout, "set_parent")  # as the stream of a Jupyter kernel has
        self._rewrites = in_notebook or (sys.stdout is not None and sys.stdout.isatty())
        self._interval = 0.2 if self._rewrites else 15.0  # seconds
        self._started = self._shown = time.monotonic()
        self._width, self._done_at_start = 0, done_at_start

    def update(self, text: str, done: float) -> None:
        """`done` is the share of the work finished, or 0 if that is not known."""
        now = time.monotonic()
        if now - self._shown < self._interval:
            return
        self._shown = now
        if done > self._done_at_start:
            pace = (now - self._started) / (done - self._done_at_start)
            minutes, seconds = divmod(round(pace * (1 - done)), 60)
            text += f"  {done:.0%}  {minutes}:{seconds:02} left"
        if self._rewrites:
            print("\r" + text.ljust(self._width), end="", flush=True)
            self._width = len(text)
        else:
            print(text, flush=True)

    def say(self, text: str) -> None:
        """Print a line that stays."""
        print("\r" + text.ljust(self._width) if self._width else text, flush=True)
        self._width = 0
