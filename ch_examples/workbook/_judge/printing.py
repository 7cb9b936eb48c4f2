"""An answer is tried on dozens of inputs. Of all that it prints, one try's lines are of use."""

from __future__ import annotations

import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout

from ch_examples.workbook._language import say

_MOST_LINES, _MOST_CHARACTERS = 30, 10_000  # a loop may print without end


class _LatestTry(io.StringIO):
    text, is_trying = "", False

    def write(self, text: str) -> int:
        if self.is_trying:
            self.text = (self.text + text)[-_MOST_CHARACTERS:]
        return len(text)


@contextmanager
def only_the_latest_try() -> Iterator[None]:
    """Holds back what is printed, and at the end prints that of the latest `one_try`."""
    latest = _LatestTry()
    try:
        with redirect_stdout(latest):
            yield
    finally:  # after Ctrl-C too, since the lines may show why a loop never ends
        lines = latest.text.splitlines()
        if len(lines) > _MOST_LINES:
            cut = say("(Earlier lines are left out.)", "（更早的输出已略去。）")
            lines = [cut, *lines[-_MOST_LINES:]]
        if lines:
            print("\n".join(lines))


@contextmanager
def one_try() -> Iterator[None]:
    """It does nothing outside `only_the_latest_try`, so threads that mark can use the judge."""
    latest = sys.stdout if isinstance(sys.stdout, _LatestTry) else _LatestTry()
    latest.text, latest.is_trying = "", True
    try:
        yield
    finally:
        latest.is_trying = False
