"""What all networks and tapes share: the lock that threads take turns at, and the open scope."""

from __future__ import annotations

import os
import threading
from contextvars import ContextVar
from typing import Any

# One lock for all, since any two networks may share a layer, and `grad` swaps a layer's weights.
lock = threading.RLock()
if hasattr(os, "register_at_fork"):  # or a child could be born with another thread's turn unended
    os.register_at_fork(
        before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release
    )

# Within `grad`, a formula or a call of a layer, this is a Scope of common._tape.
current_scope: ContextVar[Any] = ContextVar("current_scope", default=None)
