"""The loader under the book's import path: the very same module object as ../mnist.py.

A re-export would lose assignments such as `dataset.mnist.url_base = ...`, and a plain
`import mnist` may find an unrelated package of that name. So the file is loaded by its path.
"""

from __future__ import annotations

import importlib.util
import runpy
import sys
from pathlib import Path
from types import ModuleType

_LOADER_FILE = Path(__file__).resolve().parent.parent / "mnist.py"


def _is_loader(file: str | None) -> bool:
    return file is not None and Path(file).resolve() == _LOADER_FILE


def _import_loader() -> ModuleType:
    imported = sys.modules.get("mnist")
    if imported is not None and _is_loader(getattr(imported, "__file__", None)):
        return imported
    found = importlib.util.find_spec("mnist") if imported is None else None
    name_is_ours = imported is None and (found is None or _is_loader(found.origin))
    name = "mnist" if name_is_ours else __name__
    spec = importlib.util.spec_from_file_location(name, _LOADER_FILE)
    assert spec is not None and spec.loader is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


if __name__ == "__main__":
    runpy.run_path(str(_LOADER_FILE), run_name="__main__")
else:
    sys.modules[__name__] = _import_loader()
