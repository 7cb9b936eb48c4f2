"""Makes way for a reader's own package of this name, and gives only the modules that it lacks.

The book's scripts append their root to `sys.path`, so Python finds an installed `common` or
`dataset` first. Both have this very file, since neither may import the other.

Our own modules use the reader's too, unless one only shares its name with ours, as a later
volume's `util.py` does. Names that theirs lacks, such as `AdamW`, they take from ours.
"""

from __future__ import annotations

import atexit
import builtins
import os
import re
import sys
from collections.abc import Sequence
from functools import partial
from importlib import import_module
from importlib.machinery import PathFinder, SourceFileLoader
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

_OURS = Path(__file__).resolve().parent
_PACKAGE = __name__.rpartition(".")[0]
_ALIAS = f"{_PACKAGE}._our_"  # common._our_util is our util.py, while common.util is theirs
_BOTH_PACKAGES = ("common", "dataset")

_our_modules: list[str] = []  # the public ones that have been imported
_checked_path: list[str] = []  # sys.path, when it last hid none of those


def step_aside() -> None:
    """Turn this package into the one that Python would have found without it, if there is one."""
    package: Any = sys.modules[_PACKAGE]
    if not _is_ours(package.__file__):  # theirs is an edited copy of ours, and is running now
        return
    if not any(isinstance(finder, _Finder) for finder in sys.meta_path):
        sys.meta_path.insert(0, _Finder())
        atexit.register(require_none_hidden_here)  # for a script that imports nothing more
    spec = _their_package()
    if spec is None:
        package.__class__ = _Package
        return
    # The same module object and spec, since another thread may be waiting for just these.
    names, their_names = vars(package), vars(module_from_spec(spec))
    vars(package.__spec__).update(vars(spec))
    for name in ("_step_aside", "__file__", "__cached__"):
        names.pop(name, None)
    # A lone dataset.py gets a __path__, or Python would ask no finder for dataset.mnist.
    names.update({"__path__": []} | their_names | {"__spec__": package.__spec__})
    exec(spec.loader.get_code(_PACKAGE) or "", names)


def _is_ours(file: str | None) -> bool:
    return file is not None and _OURS in Path(file).resolve().parents


def _their_package() -> Any:
    """What Python finds without us. A script's ".." holds even if it is started from elsewhere."""
    roots = [entry for entry in sys.path if isinstance(entry, str)]
    script = getattr(sys.modules.get("__main__"), "__file__", None) or ""
    as_typed = [os.pardir if root == os.path.abspath(os.pardir) else root for root in roots]
    meant = [Path(script).parent / root for root in as_typed if os.pardir in Path(root).parts]
    for folders in (roots, map(os.path.normpath, meant)):
        if spec := PathFinder.find_spec(_PACKAGE, list(filter(_is_not_this_project, folders))):
            return spec
    return None


def _is_not_this_project(root: str) -> bool:
    """Between two copies of the project Python's order holds, but an installed one comes last."""
    if os.path.isdir(Path(root, "ch_examples")):
        return _OURS.parent.name.endswith("-packages") and not root.endswith("-packages")
    return not _is_ours(os.path.join(root, _PACKAGE, "__init__.py"))


def _their_folders() -> list[str]:
    package = sys.modules[_PACKAGE]
    folders = [path for path in package.__path__ if Path(path).resolve() != _OURS]
    file = getattr(package, "__file__", None)
    if (file is None or _is_ours(file)) and (spec := _their_package()):  # sys.path may have grown
        folders += spec.submodule_search_locations or []
    return folders


def _their_module(name: str) -> Any:
    """Its spec. A folder with no code, such as dataset/mnist/ with the data, hides none of ours."""
    spec = PathFinder.find_spec(name, _their_folders())
    if spec and not spec.origin and _our_file(name):
        folder = Path(next(iter(spec.submodule_search_locations or ())))
        if folder.is_dir() and not (any(folder.glob("*.py")) or any(folder.glob("*/*.py"))):
            return None
    return spec


def _our_file(name: str) -> str | None:
    spec = PathFinder.find_spec(name, [str(_OURS)])
    return spec.origin if spec else None


def _is_namesake(name: str) -> bool:
    """Whether their module of this name has none of the functions and classes of ours."""
    theirs, ours = _their_module(name).origin or "", _our_file(name) or ""
    if not os.path.isfile(theirs):
        return True
    definition = re.compile(rb"(?m)^(?:def|class) (\w+)")
    our_names = set(definition.findall(Path(ours).read_bytes()))
    return bool(our_names) and our_names.isdisjoint(definition.findall(Path(theirs).read_bytes()))


class _Finder:
    def find_spec(self, name: str, path: Sequence[str] | None, target: Any = None) -> Any:
        """Python asks this about each module that it has not imported yet."""
        if name.partition(".")[0] in _BOTH_PACKAGES:  # or our loader might feed their layers
            _require_none_hidden()
        if not name.startswith(f"{_PACKAGE}."):
            return None
        if name.count(".") > 1:  # a subpackage is never mixed
            file = getattr(PathFinder.find_spec(name, path), "origin", None)
        elif theirs := _their_module(name):
            return None if theirs == PathFinder.find_spec(name, path) else theirs
        else:
            file = _our_file(name.removeprefix(_ALIAS))
        if file and file.endswith(".py") and _is_ours(file):
            return spec_from_file_location(name, file, loader=_Ours(name, file))
        return None if name.count(".") > 1 else PathFinder.find_spec(name, [str(_OURS)])


class _Ours(SourceFileLoader):
    """Runs one of our modules, beside whatever the reader has."""

    def exec_module(self, module: ModuleType) -> None:
        if theirs := _their_folders():
            vars(module)["__builtins__"] = vars(builtins) | {"__import__": _import_for_ours}
        try:
            super().exec_module(module)
        except ImportError as error:
            folder = Path(error.path or "").parent
            if folder not in map(Path, theirs) or "._" in self.name:  # a public name says more
                raise
            raise ImportError(
                f"Your {folder.resolve()} has no {self.name}, and the one in {_OURS} does not work "
                f"with your modules: {error}. Write that module too, or rename your folder to use "
                "only fishbook-mnist's."
            ) from None
        if "._" not in self.name and self.name.count(".") == 1:
            _our_modules.append(self.name)
            names = vars(sys.modules[self.name])
            names.setdefault("__getattr__", partial(_missing_name, self.name))


def _import_for_ours(
    name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
) -> Any:
    if name == _PACKAGE and fromlist:
        return SimpleNamespace(**{one: _module_for_ours(f"{name}.{one}") for one in fromlist})
    if name.rpartition(".")[0] == _PACKAGE and fromlist:
        return _module_for_ours(name, fromlist)
    return __import__(name, globals, locals, fromlist, level)


def _module_for_ours(name: str, fromlist: Sequence[str] = ("__name__",)) -> Any:
    if not (_their_module(name) and _our_file(name)):
        return __import__(name, fromlist=fromlist)
    alias = _ALIAS + name.rpartition(".")[2]
    return import_module(alias) if _is_namesake(name) else _Completed(import_module(name), alias)


class _Completed:
    """Their module as our modules see it: the names that it lacks are ours."""

    def __init__(self, theirs: ModuleType, alias: str) -> None:
        vars(self).update(vars(theirs))  # for `import *`
        self._theirs, self._alias = theirs, alias

    def __getattr__(self, name: str) -> Any:
        theirs = self._theirs
        if name.startswith("_") or hasattr(theirs, name):
            return getattr(theirs, name)
        # Ours must not run in the place of their ReLU, or of what a circular import delays.
        is_respelled = name.lower() in map(str.lower, vars(theirs))
        if is_respelled or getattr(theirs.__spec__, "_initializing", False):
            raise ImportError(f"{theirs.__file__} has no {name!r}", path=theirs.__file__)
        return getattr(import_module(self._alias), name)


class _Package(ModuleType):
    """`from common import layers` asks no finder about a module that is imported already."""

    def __getattribute__(self, name: str) -> Any:
        if f"{_PACKAGE}.{name}" in _our_modules and sys.path != _checked_path:
            _require_none_hidden()
        return super().__getattribute__(name)

    def __reduce__(self) -> tuple[Any, ...]:
        return import_module, (_PACKAGE,)  # as cloudpickle does for a plain module


def _missing_name(module: str, name: str) -> Any:
    if name == "__path__":  # `from module import x` asks for it, even of an imported module
        _require_none_hidden()
    raise AttributeError(f"module {module!r} has no attribute {name!r}")


def _require_none_hidden() -> None:
    for package in _BOTH_PACKAGES:
        twin = sys.modules.get(f"{package}._step_aside")
        if hasattr(twin, "require_none_hidden_here"):
            vars(twin)["require_none_hidden_here"]()
    _checked_path[:] = sys.path


def require_none_hidden_here() -> None:
    """Python imports a module once, so ours would go on running in the place of theirs."""
    is_beside_theirs = _PACKAGE in sys.modules and _our_modules and _their_folders()
    for name in filter(sys.modules.get, _our_modules if is_beside_theirs else ()):
        if (theirs := _their_module(name)) and not _is_namesake(name):
            raise ImportError(
                f"{name} was imported from {_OURS} before your own {theirs.origin} could be found. "
                "Add your folder to sys.path before the first import, and restart Python or the "
                "notebook's kernel."
            )
