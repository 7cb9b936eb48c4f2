"""The workbook: you write the book's code in notebooks, and are told what is wrong."""

from __future__ import annotations

import argparse
import json
import sys
import tempfile
from collections import Counter
from pathlib import Path

from ch_examples.workbook import _reports
from ch_examples.workbook._hand_ins import HandIn, students_in, unpacked
from ch_examples.workbook._tasks import TASKS_BY_CHAPTER
from dataset._console import print_any_name, user_path

_CHAPTERS = {int(chapter[2:4]): chapter for chapter in TASKS_BY_CHAPTER}


def main() -> int:
    options = _parser().parse_args()
    chapters = [name for n, name in _CHAPTERS.items() if n in (options.chapters or _CHAPTERS)]
    print_any_name()
    try:
        if options.command == "start":
            from ch_examples.workbook._notebooks import start

            start(options.folder, chapters, options.solved)
            return 0
        with tempfile.TemporaryDirectory() as scratch:
            return options.run(options, chapters, Path(scratch))
    except (ModuleNotFoundError, OSError, ValueError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m ch_examples.workbook", description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    start = commands.add_parser("start", help="write the notebooks; never overwrites one")
    start.add_argument("folder", type=user_path, metavar="FOLDER")
    start.add_argument("--solved", action="store_true", help="with the answers filled in")
    check = commands.add_parser("check", help="run one person's notebooks, and mark each task")
    check.add_argument("folders", type=user_path, nargs="+", metavar="FOLDER", help="or a notebook")
    check.add_argument("--json", action="store_true", help="report as JSON")
    mark = commands.add_parser("mark", help="mark a class. This runs the students' code")
    mark.add_argument("hand_ins", type=user_path, metavar="HAND_INS", help="a zip, or its folder")
    mark.add_argument("--csv", type=user_path, metavar="FILE", help="write a gradebook")
    mark.add_argument("--feedback", type=user_path, metavar="FOLDER", help="write a file a student")
    for command, run, seconds in ((check, _check, 60), (mark, _mark, 10)):
        command.set_defaults(run=run)
        text = f"for one statement, or for one task's check (default {seconds})"
        command.add_argument("--timeout", type=float, default=seconds, metavar="SECONDS", help=text)
    for command in (start, check, mark):
        command.add_argument("--chapters", type=int, nargs="+", choices=_CHAPTERS, help="or all")
    return parser


def _check(options: argparse.Namespace, chapters: list[str], scratch: Path) -> int:
    from ch_examples.workbook._marking import mark_all

    hand_ins, wanted, reports = [HandIn([path], scratch) for path in options.folders], [], []
    for path, hand_in in zip(options.folders, hand_ins):
        is_one_notebook = hand_in.found == [path.name]
        own_chapters = is_one_notebook and not options.chapters and hand_in.notebooks[0].chapters
        wanted.append(own_chapters or chapters)
    for path, marks in zip(options.folders, mark_all(hand_ins, wanted, options.timeout, scratch)):
        reports.append(_reports.as_report(str(path), marks))
        if not options.json:
            print(_reports.as_table(reports[-1]), flush=True)
    if options.json:
        print(json.dumps(reports, indent=2))
    return 0 if all(report["passed"] == report["total"] for report in reports) else 1


def _mark(options: argparse.Namespace, chapters: list[str], scratch: Path) -> int:
    from ch_examples.workbook._marking import mark_all

    outputs = [path.resolve() for path in (options.csv, options.feedback) if path]
    students = students_in(unpacked(options.hand_ins, scratch, Counter()), outputs)
    if not students:
        raise ValueError(f"{options.hand_ins} is empty. Give the zip from the course site.")
    if options.feedback:  # a bad path, or a file that Excel has open, fails before the work
        options.feedback.mkdir(parents=True, exist_ok=True)
    if options.csv:
        options.csv.parent.mkdir(parents=True, exist_ok=True)
        options.csv.open("a").close()

    hand_ins, reports = [HandIn(paths, scratch) for paths in students.values()], []
    results = mark_all(hand_ins, [chapters] * len(students), options.timeout, scratch)
    for name, marks in zip(students, results):
        reports.append(_reports.as_report(name, marks))
        missing = "".join(f", no {chapter}" for chapter, file, _ in marks if not file)
        print(
            f"[{len(reports)}/{len(students)}] {_reports.score(reports[-1])}{missing}", flush=True
        )
    if options.csv:
        _reports.write_gradebook(options.csv, reports)
    if options.feedback:
        _reports.write_feedback(options.feedback, reports)
    print(_reports.summary(reports))
    return 0


if __name__ == "__main__":
    sys.exit(main())
