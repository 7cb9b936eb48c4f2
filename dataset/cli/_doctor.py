"""The `doctor` command. It writes nothing and opens no connection."""

from __future__ import annotations

import importlib.machinery
import importlib.util
import json
import os
import re
import sys
from collections import Counter
from pathlib import Path
from typing import Any

from dataset._loader import loader
from dataset.cli._transfer import call_to_load
from dataset.formats._sniff import READ_ERRORS, sniff
from dataset.mnist import DATASETS, MnistError

_PROJECT = Path(loader.__file__).resolve().parent
_IMPORTABLE = ("csv", "arff", "parquet", "zip", "tar", "npz", "pickle")
_BROKEN = ("cut short", "web page", "damaged")
_CACHE_STATES = {
    "missing": "none yet; the first load writes it",
    "sealed": "whole",
    "book": "the book's, whole",
    "damaged": "damaged; the next load rebuilds it",
    "foreign": "not a cache of this data; it is left alone",
}


def doctor(folder: Path | None, name: str, as_json: bool) -> int:
    """Say what is where, and what to do next"""
    load = loader._Load(name, folder)
    cache = loader._read_cache(load.cache_path)
    state = "foreign" if cache.arrays and cache.source != name else cache.state
    seen = {load.cache_path}
    places: list[dict[str, Any]] = [
        {"folder": str(place), "exists": place.is_dir(), "files": _files(place, load, seen)}
        for place in load.places()
    ]
    names = {module: _resolve(module) for module in ("mnist", "dataset", "common")}
    loads, verdict = _dry_run(load, cache, call_to_load(name, folder))
    advice = [verdict, *_advice(load, places, names, loads)]
    if state == "foreign":
        advice.append(f"Move {load.cache_path} away, so that a cache can be written.")
    broken = any(file["kind"] in _BROKEN for place in places for file in place["files"])
    report = {
        "version": loader.__version__,
        "ok": loads
        and not broken
        and state != "foreign"
        and all(n["ours"] for n in names.values()),
        "places": places,
        "cache": {"path": str(load.cache_path), "state": state},
        "names": names,
        "next": advice,
    }
    print(json.dumps(report, indent=2) if as_json else _as_text(report))
    return 0 if report["ok"] else 1


def _files(place: Path, load: loader._Load, seen: set[Path]) -> list[dict[str, str]]:
    """Those that the loader would come across, and that are or seem to be data."""
    files, pictures = [], Counter[Path]()
    thorough = place == load.folder  # other places hold much that is unrelated
    for path in loader._walk(place):
        suggestive = re.search("mnist|fashion|ubyte", str(path.relative_to(place)), re.I)
        if path in seen or not (thorough or suggestive):
            continue
        seen.add(path)
        kind, detail = _describe(path, load.name)
        if kind == "picture":
            pictures[place / path.relative_to(place).parts[0]] += 1
        elif kind:
            files.append({"path": str(path), "kind": kind, "detail": detail})
    folders = [path for path, count in pictures.items() if count >= 10]
    return files + [{"path": str(p), "kind": "to import", "detail": "pictures"} for p in folders]


def _describe(path: Path, name: str) -> tuple[str, str]:
    """A kind and a detail. The kind is empty for a file that has nothing to do with the data."""
    named = loader._key_of_name(path.name) is not None
    try:
        form = sniff(path)
    except READ_ERRORS as error:
        if not named:
            suspect = re.search(r"\.(gz|zip|npz)$", path.name)
            return ("cut short", loader._cause(error)) if suspect else ("", "")
        form = None
    if form == "web page" and (named or re.search(r"\.(gz|zip|npz|csv|pkl)$", path.name)):
        return form, "saved in place of the data"
    if form == "torch" and path.parent.name == "processed":
        return "torchvision processed", "old torchvision's; the raw/ folder beside it is wanted"
    is_container = path.suffix in (".npz", ".pkl") and form in ("npz", "pickle")
    if not (named or form == "idx" or is_container):
        return ("to import", form) if form in _IMPORTABLE else ("picture" * (form == "picture"), "")

    try:
        arrays = list(loader._read_arrays(path).values())
    except MnistError as error:
        cause = str(error).removeprefix(f"{path}: ")
        if is_container:
            return "to import", str(form)
        return "cut short" if "cut short" in cause or "ended" in cause else "damaged", cause
    owners = {loader._identify(array) for array in arrays}
    if not arrays:
        return "to import", str(form)
    what = (
        " and ".join(str(array.shape) for array in arrays)
        if len(arrays) == 1
        else "all four arrays"
    )
    if owners == {name}:
        return "official", f"{DATASETS[name].title}, {what}"
    title = next((row.title for n, row in DATASETS.items() if owners == {n}), None)
    return "another data set", f"{title or 'no known checksum: your own, or damaged'}, {what}"


def _dry_run(load: loader._Load, cache: loader._Cache, call: str) -> tuple[bool, str]:
    try:
        load.gather(cache, trust_stamp=False)
    except MnistError as error:
        return False, f"{call} would fail: {error}"
    if load.missing():
        files = ", ".join(load.files[key] for key in load.missing())
        return False, (
            f"{call} would have to download {files}. Run `python -m dataset fetch --name "
            f"{load.name}`, or put them in {load.downloads}."
        )
    origins = sorted({os.path.dirname(str(origin)) for origin in load.origins.values()})
    return True, f"{call} works offline, from {' and '.join(origins)}."


def _advice(load: loader._Load, places: list[Any], names: dict[str, Any], loads: bool) -> list[str]:
    advice = []
    for file in (file for place in places for file in place["files"]):
        path = Path(file["path"])
        if file["kind"] in _BROKEN:
            advice.append(f"Delete {path}, or replace it with a whole copy.")
        elif file["kind"] == "to import" and (load.named or not loads):
            advice.append(f'To use {path.name}, run: python -m dataset import "{path}"')
        elif file["kind"] == "torchvision processed":
            advice.append(f"In place of {path.parent}, bring {path.parent.with_name('raw')}.")
    for module, found in names.items():
        if not found["ours"]:
            advice.append(
                f"`import {module}` gives {found['path'] or 'nothing'}, not this project's. If you "
                "did not mean that, rename it, or install into a fresh virtual environment."
            )
    return list(dict.fromkeys(advice))


def _resolve(module: str) -> dict[str, Any]:
    """What a script in the working directory would get."""
    spec = importlib.machinery.PathFinder.find_spec(module, [os.getcwd(), *sys.path])
    spec = spec or importlib.util.find_spec(module)
    path = spec.origin or next(iter(spec.submodule_search_locations or ()), None) if spec else None
    own = _PROJECT / ("mnist.py" if module == "mnist" else f"{module}/__init__.py")
    ours = path is not None and os.path.isfile(path) and Path(path).read_bytes() == own.read_bytes()
    return {"path": path, "ours": ours}


def _as_text(report: dict[str, Any]) -> str:
    lines = [f"fishbook-mnist {report['version']}", "", "The loader looks in:"]
    for place in report["places"]:
        note = (
            "" if place["files"] else " (nothing more)" if place["exists"] else " (no such folder)"
        )
        lines.append(f"  {place['folder']}{note}")
        for file in place["files"]:
            name = os.path.relpath(file["path"], place["folder"])
            lines.append(f"    {name}: {file['kind']} ({file['detail']})")
    lines += [
        "",
        f"Cache: {report['cache']['path']}: {_CACHE_STATES[report['cache']['state']]}",
        "",
    ]
    for module, found in report["names"].items():
        whose = "this project's" if found["ours"] else "NOT this project's"
        lines.append(f"import {module}: {whose} ({found['path']})")
    return "\n".join([*lines, "", "Next:", *(f"  {step}" for step in report["next"])])
