"""The loader, with the names that it has for this package beside its public ones.

The stages of a load   Plan, find_on_disk, Found, fetch, requested_files, resolve_name
Files                  FILE_NAMES, key_of_name, walk, read_arrays, identify, write_whole
The cache              read_cache, CacheState
Parsers                IDX_TYPES, parse_idx, parse_idx_header, idx_bytes, unpickle, as_array

A reader may have a `dataset.mnist` of their own, and `import mnist` may find an unrelated package.
So this package takes the loader from here, where ../mnist.py is imported by its path.
"""

from __future__ import annotations

import importlib.util
import sys
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

__all__ = ["DATASETS", "MAX_BYTES", "MnistError", "load_mnist", "loader", "read_idx"]

_LOADER_FILE = Path(__file__).resolve().parent.parent / "mnist.py"


def _is_loader(file: str | None) -> bool:
    return file is not None and Path(file).resolve() == _LOADER_FILE


def _import_loader() -> ModuleType:
    imported = sys.modules.get("mnist")
    if imported is not None and _is_loader(getattr(imported, "__file__", None)):
        return imported
    found = importlib.util.find_spec("mnist") if imported is None else None
    name_is_ours = imported is None and (found is None or _is_loader(found.origin))
    name = "mnist" if name_is_ours else "dataset._mnist"
    spec = importlib.util.spec_from_file_location(name, _LOADER_FILE)
    assert spec is not None and spec.loader is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    if copy := _users_copy("mnist") or _users_copy("dataset.mnist"):
        # So that `except mnist.MnistError` catches our errors, and we see the copy's own rows.
        vars(module).update(MnistError=copy.MnistError, DATASETS=copy.DATASETS)
    return module


def _users_copy(name: str) -> ModuleType | None:
    """The module of this name, if it is a copy of the loader, from any release."""
    try:
        file = getattr(importlib.util.find_spec(name), "origin", None) or ""
        with open(file, "rb") as source:
            is_a_copy = b"From fishbook-mnist" in source.read(1024) and not _is_loader(file)
    except (OSError, ValueError):  # it has no file
        return None
    return importlib.import_module(name) if is_a_copy else None


if TYPE_CHECKING:
    import mnist as loader
    from mnist import DATASETS, MAX_BYTES, MnistError, load_mnist, read_idx
else:
    loader = _import_loader()
    DATASETS, MAX_BYTES, MnistError = loader.DATASETS, loader.MAX_BYTES, loader.MnistError
    load_mnist, read_idx = loader.load_mnist, loader.read_idx
