"""Lets a training step finish before Ctrl-C takes effect."""

from __future__ import annotations

import contextlib
import signal
import threading
from collections.abc import Iterator


@contextlib.contextmanager
def ctrl_c_held() -> Iterator[None]:
    """A first Ctrl-C is raised at the block's end, and a second one at once."""
    usual = signal.default_int_handler
    was_pressed = False

    def hold(*_: object) -> None:
        nonlocal was_pressed
        was_pressed = True
        signal.signal(signal.SIGINT, usual)

    is_main = threading.current_thread() is threading.main_thread()  # only that one gets Ctrl-C
    try:
        if is_main and signal.getsignal(signal.SIGINT) is usual:
            signal.signal(signal.SIGINT, hold)
        yield
    finally:
        if signal.getsignal(signal.SIGINT) is hold:  # on_epoch may have set a handler of its own
            signal.signal(signal.SIGINT, usual)
    if was_pressed:
        raise KeyboardInterrupt
