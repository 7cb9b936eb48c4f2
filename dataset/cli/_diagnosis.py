"""What `doctor` finds out, as plain values. It changes nothing and opens no connection."""

from __future__ import annotations

import importlib.machinery
import importlib.util
import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from dataset._loader import loader
from dataset.cli._transfer import arrays_in, call_to_load, command_line, is_importable
from dataset.formats._account import Account, Entry, Fate
from dataset.formats._forms import FORM
from dataset.formats._scan import Scan, scanning
from dataset.mnist import DATASETS, MnistError

_PROJECT = Path(loader.__file__).resolve().parent
_BROKEN = {  # a kind of finding, and words of the cause
    "web page": "web page",
    "Git LFS pointer": "Git LFS",
    "cut short": "cut short",
    "damaged": "",
}


class Finding(NamedTuple):
    path: str
    kind: str
    detail: str
    advice: str = ""


class CacheState(NamedTuple):
    name: str
    detail: str


class Place(NamedTuple):
    folder: Path
    findings: list[Finding]


class Module(NamedTuple):
    path: str | None
    is_ours: bool
    hidden_copy: Path | None = None  # a reader's own, which ours wins over


@dataclass
class Diagnosis:
    plan: loader.Plan
    cache_state: CacheState
    loads: bool
    verdict: str
    places: list[Place] = field(default_factory=list)
    modules: dict[str, Module] = field(default_factory=dict)

    @property
    def cache_is_in_the_way(self) -> bool:
        return self.cache_state.name == "foreign"

    @property
    def ok(self) -> bool:
        has_broken = any(f.kind in _BROKEN for place in self.places for f in place.findings)
        names_are_clear = all(m.is_ours and not m.hidden_copy for m in self.modules.values())
        return self.loads and names_are_clear and not (has_broken or self.cache_is_in_the_way)


def diagnose(name: str, folder: Path | None) -> Diagnosis:
    plan = loader.Plan(name, folder)
    diagnosis = Diagnosis(plan, _cache_state(plan), *_verdict(plan, folder))
    seen = set() if diagnosis.cache_is_in_the_way else {str(plan.cache_path)}
    for place in plan.search_folders:
        findings = {f.path: f for f in _findings(place, plan) if f.path not in seen}
        seen |= findings.keys()
        diagnosis.places.append(Place(place, list(findings.values())))
    diagnosis.modules = {
        module: _resolve(module, folder) for module in ("mnist", "dataset", "common")
    }
    return diagnosis


def _cache_state(plan: loader.Plan) -> CacheState:
    found = loader.Found(plan)
    arrays, seal, is_debris = found.cache
    if not plan.cache_path.exists():
        return CacheState("missing", "none yet; the first load writes it")
    if is_debris:
        return CacheState("damaged", "damaged; the next load rebuilds it")
    if seal.get("source") == plan.source:
        return CacheState("sealed", "whole; a load rebuilds it if it is out of date")
    if found.cached:
        return CacheState("book", "the book's, whole")
    if arrays and not seal:
        return CacheState("foreign", "edited; it is left alone, and verify=False loads it")
    return CacheState("foreign", "not a cache of this data; it is left alone")


def _verdict(plan: loader.Plan, folder: Path | None) -> tuple[bool, str]:
    call = call_to_load(plan.name, folder)
    try:
        found = loader.find_on_disk(plan)
    except MnistError as error:
        return False, f"{call} would fail: {error}"
    if found.missing:
        files = ", ".join(plan.file_names[key] for key in found.missing)
        fetch = command_line("fetch", "--name", plan.name, "--data-dir", plan.folder)
        return (
            False,
            f"{call} would have to download {files}. Put them in {plan.download_folder}, or "
            f"run: {fetch}",
        )
    origins = sorted({os.path.dirname(str(origin)) for origin in found.origins.values()})
    return True, f"{call} works offline, from {' and '.join(origins)}."


def _findings(place: Path, plan: loader.Plan) -> Iterator[Finding]:
    """The loader's folder is scanned whole. Of the others, only the files that are named like data.

    A later finding about a file replaces an earlier one.
    """
    paths = list(loader.walk(place))
    if place != plan.folder:
        paths = [path for path in paths if _is_named_like_data(path.relative_to(place))]
        for path in paths:
            if not path.is_relative_to(plan.folder):  # which has a scan of its own
                yield from _scanned(path)
    elif place.is_dir():
        yield from _scanned(place)
    for path in paths:
        yield from _as_the_loader_sees_it(path, plan)


def _is_named_like_data(path: Path) -> bool:
    has_a_word = any(word.lower() in str(path).lower() for word in (*DATASETS, "ubyte"))
    return has_a_word and path.suffix not in (".py", ".pyc", ".pyi", ".md")


def _as_the_loader_sees_it(path: Path, plan: loader.Plan) -> Iterator[Finding]:
    if not (loader.key_of_name(path.name) or path.suffix in (".npz", ".pkl")):
        return
    arrays = arrays_in(path)
    owner = loader.identify(*arrays) if arrays else None
    what = str(arrays[0].shape) if len(arrays) == 1 else "all four arrays"
    if owner:
        kind = "official" if owner == plan.name else "another data set"
        yield Finding(str(path), kind, f"{DATASETS[owner].title}, {what}")
    elif len(arrays) == 1:
        yield Finding(
            str(path), "another data set", f"no known checksum, {what}; verify=False loads your own"
        )


def _scanned(source: Path) -> Iterator[Finding]:
    try:
        with scanning(source) as scan:
            whole = scan.account()
            yield from _troubles(whole)
            for name in scan.groups:
                yield from _data_set(scan, name, whole)
    except MnistError as error:
        yield Finding(str(source), "not read", str(error))


def _data_set(scan: Scan, name: str, whole: Account) -> Iterator[Finding]:
    files = [member.file for member in scan.groups[name]]
    if all(entry.fate is Fate.UNRELATED for entry in whole.entries if entry.file is files[0]):
        return
    account = scan.account(name)
    own = {file.location for file in files}
    if account.error:
        yield from _troubles(Account([e for e in account.entries if e.file.location in own]))
        return
    is_default = not whole.error and any(e.file.location in own for e in whole.with_fate(Fate.USED))
    command = command_line("import", scan.source, *([] if is_default else ["--choose", name]))
    shown = [file.shown for file in files]
    for path in [os.path.commonpath(shown)] if files[0].form is FORM["picture"] else shown:
        form = files[0].form.name if files[0].form else ""
        if is_importable(account):
            yield Finding(path, "to import", form, f"To use {name}, run: {command}")
        else:
            yield Finding(path, "another data set", f"{form}, without both images and labels")


def _troubles(account: Account) -> Iterator[Finding]:
    for entry in account.with_fate(Fate.ERROR, Fate.NEEDS_ARGUMENT, Fate.LEFT_OUT):
        if finding := _trouble(entry):
            yield finding


def _trouble(entry: Entry) -> Finding | None:
    file, path = entry.file, Path(entry.file.shown)
    if file.form is FORM["torch"] and path.parent.name == "processed":
        advice = f"In place of {path.parent}, bring {path.parent.with_name('raw')}."
        return Finding(file.shown, "torchvision processed", "old torchvision's", advice)
    if entry.fate is Fate.NEEDS_ARGUMENT:
        return Finding(
            file.shown, "to import", entry.detail, f"The dataset import command needs more: {entry}"
        )
    if entry.fate is Fate.LEFT_OUT and not file.problem:
        is_unread = "not read. " in entry.detail or (file.form is not None and file.form.advice)
        return Finding(file.shown, "not read", entry.detail, str(entry)) if is_unread else None
    kind = next(kind for kind, words in _BROKEN.items() if words in entry.detail)
    can_be_put_right = kind == "Git LFS pointer" or entry.detail.startswith("line ")
    advice = str(entry) if can_be_put_right else f"Delete {path}, or replace it with a whole copy."
    return Finding(file.shown, kind, entry.detail, advice)


def _resolve(module: str, folder: Path | None) -> Module:
    """What a script in the working directory would get."""
    spec = importlib.machinery.PathFinder.find_spec(module, [os.getcwd(), *sys.path])
    spec = spec or importlib.util.find_spec(module)
    path = spec.origin or next(iter(spec.submodule_search_locations or ()), None) if spec else None
    own = _PROJECT / ("mnist.py" if module == "mnist" else f"{module}/__init__.py")
    is_ours = (
        path is not None and os.path.isfile(path) and Path(path).read_bytes() == own.read_bytes()
    )
    # The book's scripts lie a folder below its root, which they add at the end of sys.path.
    copies = [root / module for root in (Path.cwd(), Path.cwd().parent, folder or Path.cwd())]
    hidden_copy = next(filter(_is_a_readers_common, copies), None)
    return Module(path, is_ours, hidden_copy)


def _is_a_readers_common(folder: Path) -> bool:
    is_ours = (folder / "_kernels").is_dir()
    return folder.name == "common" and any(folder.glob("*.py")) and not is_ours
