"""Runs a notebook's cells in a kernel of this Python, and prints their text."""

from __future__ import annotations

import contextlib
import json
import logging
import re
import sys
import tempfile
from concurrent.futures import Future, ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any

from dataset._extras import needs

with needs("nbclient ipykernel", "Running a notebook"):
    import ipykernel  # noqa: F401
    import nbformat
    from jupyter_client.kernelspec import KernelSpecManager
    from jupyter_client.manager import AsyncKernelManager
    from nbclient import NotebookClient
    from nbclient.exceptions import CellExecutionError, DeadKernelError


class _PrintingClient(NotebookClient):
    def output(self, outs: Any, msg: dict[str, Any], *_: Any, **__: Any) -> None:
        content = msg["content"]
        if msg["msg_type"] == "stream":
            print(content["text"], end="", file=getattr(sys, content["name"]), flush=True)
        elif "text/plain" in content.get("data", {}):
            print(content["data"]["text/plain"], flush=True)


def run_notebook(path: Path, environment: dict[str, str]) -> int:
    """In the notebook's own folder, as Jupyter does. Returns the exit code."""
    try:
        notebook = nbformat.reads(json.dumps(json.loads(path.read_bytes())), as_version=4)
    except Exception as error:  # json, nbformat and its validator each have their own
        raise ValueError(f"{path} is not a notebook ({error}). Download the raw file.") from None
    # With no folder of kernels to look in, "python3" is this Python's own.
    kernels = KernelSpecManager(kernel_dirs=[])
    manager = AsyncKernelManager(kernel_name="python3", kernel_spec_manager=kernels)
    with tempfile.TemporaryDirectory() as sockets, ThreadPoolExecutor(1) as pool:
        if sys.platform != "win32":  # a file that only this user can open, and not a TCP port
            manager.transport, manager.ip = "ipc", str(Path(sockets, "kernel"))
        # On the main thread, nbclient would take Ctrl-C for itself.
        client = _PrintingClient(notebook, manager)
        run = pool.submit(client.execute, cleanup_kc=True, cwd=path.parent, env=environment)
        try:
            while not run.done():
                wait([run], timeout=0.2)  # Windows delivers Ctrl-C only between waits
        except KeyboardInterrupt:
            _kill_the_kernel(manager, run)
            raise
    try:
        run.result()
    except (CellExecutionError, DeadKernelError) as error:
        print(re.sub(r"\x1b\[[\d;]*m", "", str(error)), file=sys.stderr)  # without its colours
        return 1
    return 0


def _kill_the_kernel(manager: Any, run: Future[Any]) -> None:
    logging.disable()  # nbclient would report its death
    while not run.done():
        with contextlib.suppress(AttributeError):  # it has not started yet, or has just ended
            manager.provisioner.process.kill()
        wait([run], timeout=0.2)
