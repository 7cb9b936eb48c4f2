"""Python imports this at start-up, in a script that `run` started and in each of its workers."""

import functools
import importlib.machinery
import importlib.util
import sys
from pathlib import Path
from typing import Any

_HERE = Path(__file__).resolve().parent


@functools.cache
def _load(name: str, path: Path) -> Any:
    """By its path and under another name, so that the script's own modules are not hidden."""
    spec: Any = importlib.util.spec_from_file_location(name, path)
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


_serving = _load("_fishbook_serving", _HERE.parent / "_serving.py")
_downloads = _load("_fishbook_downloads", _HERE.parent / "_downloads.py")
_get_loader = functools.partial(_load, "_fishbook_mnist", _HERE.parents[2] / "mnist.py")
_serving.Patch(_get_loader, _downloads.Downloads).apply()

sys.path[:] = [folder for folder in sys.path if Path(folder).resolve() != _HERE]
_hidden = importlib.machinery.PathFinder.find_spec("sitecustomize")  # this Python's own, if any
if _hidden is not None and _hidden.origin:
    _load("sitecustomize", Path(_hidden.origin))
