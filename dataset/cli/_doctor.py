"""The `doctor` command: a Diagnosis, as text or as JSON."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from dataset._loader import loader
from dataset.cli._diagnosis import Diagnosis, diagnose


def doctor(folder: Path | None, name: str, as_json: bool) -> int:
    """Say what is where, and what to do next"""
    diagnosis = diagnose(name, folder)
    print(json.dumps(_as_json(diagnosis), indent=2) if as_json else "\n".join(_as_lines(diagnosis)))
    return 0 if diagnosis.ok else 1


def _next_steps(diagnosis: Diagnosis) -> list[str]:
    steps = [diagnosis.verdict]
    wants_other_data = diagnosis.plan.folder_is_named or not diagnosis.loads
    for place in diagnosis.places:
        for finding in place.findings:
            if wants_other_data or finding.kind not in ("to import", "not read"):
                steps.append(finding.advice)
    for name, module in diagnosis.modules.items():
        if module.hidden_copy:
            steps.append(
                f"This project's {name} can hide your own {module.hidden_copy}. To use yours, give "
                "it an __init__.py, and write sys.path.insert(0, ...) for sys.path.append(...)."
            )
        elif not module.is_ours:
            steps.append(
                f"`import {name}` gives {module.path or 'nothing'}, not this project's. If you "
                "did not mean that, rename it, or install into a fresh virtual environment."
            )
    if diagnosis.cache_is_in_the_way:
        steps.append(f"Move {diagnosis.plan.cache_path} away, so that a cache can be written.")
    return list(dict.fromkeys(filter(None, steps)))


def _as_json(diagnosis: Diagnosis) -> dict[str, Any]:
    state, detail = diagnosis.cache_state
    places = [
        {
            "folder": str(folder),
            "exists": folder.is_dir(),
            "files": [{"path": f.path, "kind": f.kind, "detail": f.detail} for f in findings],
        }
        for folder, findings in diagnosis.places
    ]
    return {
        "version": loader.__version__,
        "ok": diagnosis.ok,
        "places": places,
        "cache": {"path": str(diagnosis.plan.cache_path), "state": state, "detail": detail},
        "names": {
            name: {"path": m.path, "ours": m.is_ours} for name, m in diagnosis.modules.items()
        },
        "next": _next_steps(diagnosis),
    }


def _as_lines(diagnosis: Diagnosis) -> Iterator[str]:
    yield f"fishbook-mnist {loader.__version__}\n\nThe loader looks in:"
    for folder, findings in diagnosis.places:
        if findings:
            yield f"  {folder}"
        else:
            yield f"  {folder} ({'nothing more' if folder.is_dir() else 'no such folder'})"
        for finding in findings:
            yield f"    {os.path.relpath(finding.path, folder)}: {finding.kind} ({finding.detail})"
    yield f"\nCache: {diagnosis.plan.cache_path}: {diagnosis.cache_state.detail}\n"
    for name, module in diagnosis.modules.items():
        whose = "this project's" if module.is_ours else "NOT this project's"
        yield f"import {name}: {whose} ({module.path})"
    yield "\nNext:"
    yield from (f"  {step}" for step in _next_steps(diagnosis))
