"""The `run` command."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import sys
from pathlib import Path

_STARTUP = Path(__file__).resolve().parent.parent / "adapters" / "_startup"


def run(command: list[str], is_module: bool) -> int:
    """Run a tutorial as it is, with its downloads of MNIST served by our loader

    The script gets a Python of its own, so its arguments, imports and tracebacks are as ever.
    """
    if not command or not (is_module or os.path.exists(command[0])):
        given = f"There is no file {command[0]}" if command else "No script was named"
        raise FileNotFoundError(f"{given}. Use: python -m dataset run SCRIPT [ARGS...]")
    search_path = os.pathsep.join(filter(None, [str(_STARTUP), os.environ.get("PYTHONPATH")]))
    environment = {**os.environ, "PYTHONPATH": search_path}
    if command[0].lower().endswith(".ipynb"):
        if command[1:]:
            raise ValueError(
                f"A notebook takes no arguments, so {' '.join(command[1:])} would be lost. Set "
                "those values in its cells."
            )
        from dataset.cli._notebook import run_notebook

        return run_notebook(Path(command[0]), environment)
    python = [sys.executable, "-m"] if is_module else [sys.executable]
    script = subprocess.Popen([*python, *command], env=environment)
    with contextlib.suppress(ValueError):  # only the main thread may handle signals
        signal.signal(signal.SIGTERM, lambda *_: script.terminate())
    while script.returncode is None:
        with contextlib.suppress(KeyboardInterrupt):  # the script gets Ctrl-C too, and decides
            script.wait()
    return script.returncode if script.returncode >= 0 else 128 - script.returncode
