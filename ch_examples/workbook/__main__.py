"""The workbook: you write the book's code in notebooks, and are told what is wrong."""

from __future__ import annotations

import argparse
import io
import json
import sys
import textwrap
from pathlib import Path
from typing import Any

from ch_examples.workbook._judge import Status
from ch_examples.workbook._tasks import TASKS_BY_CHAPTER


def main() -> int:
    options = _parser().parse_args()
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name may be outside the console's code page
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        if options.command == "start":
            from ch_examples.workbook._notebooks import start

            start(options.folder.expanduser(), options.solved)
            return 0
        return _check(options.folders, options.timeout, options.json)
    except (ModuleNotFoundError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m ch_examples.workbook", description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    start = commands.add_parser("start", help="write the notebooks; never overwrites one")
    start.add_argument("folder", type=Path, metavar="FOLDER")
    start.add_argument("--solved", action="store_true", help="with the answers filled in")
    check = commands.add_parser("check", help="run the notebooks' code, and mark each task")
    check.add_argument("folders", type=Path, nargs="+", metavar="FOLDER")
    check.add_argument("--json", action="store_true", help="report as JSON")
    check.add_argument(
        "--timeout", type=float, default=60, metavar="SECONDS", help="for a notebook (default 60)"
    )
    return parser


def _check(folders: list[Path], seconds: float, as_json: bool) -> int:
    reports = []
    for folder in folders:
        reports.append(_mark_folder(folder.expanduser(), seconds))
        if not as_json:
            print(_as_table(reports[-1]), flush=True)
    if as_json:
        print(json.dumps(reports, indent=2))
    return 0 if all(report["passed"] == report["total"] for report in reports) else 1


def _mark_folder(folder: Path, seconds: float) -> dict[str, Any]:
    from ch_examples.workbook._marking import mark_notebook

    rows = []
    for chapter, tasks in TASKS_BY_CHAPTER.items():
        verdicts = mark_notebook(folder / f"{chapter}.ipynb", [t.name for t in tasks], seconds)
        for name, (status, message) in verdicts.items():
            rows.append(
                {
                    "notebook": chapter,
                    "task": name,
                    "status": status.value.lower(),
                    "message": message,
                }
            )
    passed = sum(row["status"] == Status.PASSED.value for row in rows)
    return {"folder": str(folder), "passed": passed, "total": len(rows), "tasks": rows}


def _as_table(report: dict[str, Any]) -> str:
    lines, explained = [], set()
    for row in report["tasks"]:
        lines.append(f"{row['notebook']:<22}{row['task']:<21}{row['status']}")
        is_news = (row["notebook"], row["message"]) not in explained
        if row["message"] and is_news and row["status"] != Status.UNWRITTEN.value:
            explained.add((row["notebook"], row["message"]))
            lines.append(textwrap.indent(row["message"], "    "))
    return "\n".join(
        [*lines, f"{report['folder']}: {report['passed']} of {report['total']} passed\n"]
    )


if __name__ == "__main__":
    sys.exit(main())
