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
from dataset.formats._sniff import READ_ERRORS, cause_of, sniff
from dataset.mnist import DATASETS

_PROJECT = Path(loader.__file__).resolve().parent
_IMPORTABLE = ("csv", "arff", "parquet", "zip", "tar", "npz", "pickle")
_BROKEN = ("cut short", "web page", "damaged", "Git LFS pointer")
_CACHE_STATES = {  # as the report names each, and in words
    loader.CacheState.MISSING: ("missing", "none yet; the first load writes it"),
    loader.CacheState.SEALED: ("sealed", "whole"),
    loader.CacheState.STALE: ("sealed", "whole, but out of date; the next load rebuilds it"),
    loader.CacheState.BOOK: ("book", "the book's, whole"),
    loader.CacheState.DAMAGED: ("damaged", "damaged; the next load rebuilds it"),
    loader.CacheState.EDITED: ("foreign", "edited; it is left alone, and verify=False loads it"),
    loader.CacheState.FOREIGN: ("foreign", "not a cache of this data; it is left alone"),
}


def doctor(folder: Path | None, name: str, as_json: bool) -> int:
    """Say what is where, and what to do next"""
    plan = loader.make_plan(name, folder)
    found = loader.find_on_disk(plan)
    state, state_in_words = _CACHE_STATES[found.cache_state]
    seen = {plan.cache_path}
    places: list[dict[str, Any]] = [
        {"folder": str(place), "exists": place.is_dir(), "files": _files(place, plan, seen)}
        for place in plan.search_folders
    ]
    names = {module: _resolve(module) for module in ("mnist", "dataset", "common")}
    loads, verdict = _verdict(plan, found, call_to_load(name, folder))
    advice = [verdict, *_advice(plan, places, names, loads)]
    if state == "foreign":
        advice.append(f"Move {plan.cache_path} away, so that a cache can be written.")
    broken = any(file["kind"] in _BROKEN for place in places for file in place["files"])
    report = {
        "version": loader.__version__,
        "ok": loads
        and not broken
        and state != "foreign"
        and all(n["ours"] for n in names.values()),
        "places": places,
        "cache": {"path": str(plan.cache_path), "state": state, "detail": state_in_words},
        "names": names,
        "next": advice,
    }
    print(json.dumps(report, indent=2) if as_json else _as_text(report))
    return 0 if report["ok"] else 1


def _files(place: Path, plan: loader.Plan, seen: set[Path]) -> list[dict[str, str]]:
    """Those that the loader would come across, and that are or seem to be data."""
    files, pictures = [], Counter[Path]()
    thorough = place == plan.folder  # other places hold much that is unrelated
    words = [word.lower() for word in (*DATASETS, "ubyte")]
    for path in loader.walk(place):
        suggestive = any(word in str(path.relative_to(place)).lower() for word in words)
        if path in seen or not (thorough or suggestive):
            continue
        seen.add(path)
        kind, detail = _describe(path, plan.name)
        if kind == "picture":
            pictures[place / path.relative_to(place).parts[0]] += 1
        elif kind:
            files.append({"path": str(path), "kind": kind, "detail": detail})
    folders = [path for path, count in pictures.items() if count >= 10]
    return files + [{"path": str(p), "kind": "to import", "detail": "pictures"} for p in folders]


def _describe(path: Path, name: str) -> tuple[str, str]:
    """A kind and a detail. The kind is empty for a file that has nothing to do with the data."""
    named = loader.key_of_name(path.name) is not None
    try:
        form = sniff(path)
    except READ_ERRORS as error:
        if not named:
            suspect = re.search(r"\.(gz|zip|npz)$", path.name)
            return ("cut short", cause_of(error)) if suspect else ("", "")
        form = None
    if form == "web page" and (named or re.search(r"\.(gz|zip|npz|csv|pkl)$", path.name)):
        return form, "saved in place of the data"
    if form == "torch" and path.parent.name == "processed":
        return "torchvision processed", "old torchvision's; the raw/ folder beside it is wanted"
    is_container = path.suffix in (".npz", ".pkl") and form in ("npz", "pickle")
    if not (named or form == "idx" or is_container):
        return ("to import", form) if form in _IMPORTABLE else ("picture" * (form == "picture"), "")

    content, problem = loader.read_arrays(path)
    if problem and not is_container:
        return problem.kind.value, problem.cause
    arrays = list(content.values())
    if not arrays:
        return "to import", str(form)
    owner = loader.identify(*arrays)
    what = (
        " and ".join(str(array.shape) for array in arrays)
        if len(arrays) == 1
        else "all four arrays"
    )
    if owner == name:
        return "official", f"{DATASETS[name].title}, {what}"
    title = DATASETS[owner].title if owner else None
    return "another data set", f"{title or 'no known checksum: your own, or damaged'}, {what}"


def _verdict(plan: loader.Plan, found: loader.Found, call: str) -> tuple[bool, str]:
    for problem in found.problems:
        if problem.kind is loader.ProblemKind.OTHER_DATA:
            return False, f"{call} would fail: {problem}"
    if found.missing:
        files = ", ".join(plan.file_names[key] for key in found.missing)
        return False, (
            f"{call} would have to download {files}. Run `python -m dataset fetch --name "
            f"{plan.name}`, or put them in {plan.download_folder}."
        )
    origins = sorted({os.path.dirname(str(origin)) for origin in found.origins.values()})
    return True, f"{call} works offline, from {' and '.join(origins)}."


def _advice(plan: loader.Plan, places: list[Any], names: dict[str, Any], loads: bool) -> list[str]:
    advice = []
    for file in (file for place in places for file in place["files"]):
        path = Path(file["path"])
        if file["kind"] == "Git LFS pointer":
            advice.append(f"Run `git lfs pull` in {path.parent}, to get the real {path.name}.")
        elif file["kind"] in _BROKEN:
            advice.append(f"Delete {path}, or replace it with a whole copy.")
        elif file["kind"] == "to import" and (plan.folder_is_named or not loads):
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
        f"Cache: {report['cache']['path']}: {report['cache']['detail']}",
        "",
    ]
    for module, found in report["names"].items():
        whose = "this project's" if found["ours"] else "NOT this project's"
        lines.append(f"import {module}: {whose} ({found['path']})")
    return "\n".join([*lines, "", "Next:", *(f"  {step}" for step in report["next"])])
