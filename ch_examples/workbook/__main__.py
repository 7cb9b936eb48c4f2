"""The workbook: a course in notebooks, in which you write the code and are told what is wrong."""

from __future__ import annotations

import argparse
import json
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from ch_examples.workbook._course.chapter import Chapter, built_in_chapters, chosen_chapters
from ch_examples.workbook._course.editions import as_one_got_them
from ch_examples.workbook._course.recorded import record, recorded_chapter
from ch_examples.workbook._language import LANGUAGES
from ch_examples.workbook._running.archives import is_container, scratch_folder
from ch_examples.workbook._running.hand_ins import HandIn
from ch_examples.workbook._running.reports import Marks, Report
from ch_examples.workbook._teacher.assignment import load_assignment, write_example
from ch_examples.workbook._teacher.layouts import LAYOUTS
from dataset._console import print_any_name, user_path


def main() -> int:
    options = _parser().parse_args()
    print_any_name()
    try:
        with scratch_folder() as scratch:
            return options.run(options, scratch)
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
    start.add_argument("--lang", choices=LANGUAGES, default="en", help="zh for Simplified Chinese")
    start.set_defaults(run=_start)

    check = commands.add_parser("check", help="run one person's notebooks, and mark each task")
    check.add_argument("folders", type=user_path, nargs="+", metavar="FOLDER", help="or a notebook")
    check.add_argument("--json", action="store_true", help="report as JSON")
    check.set_defaults(run=_check)

    new = commands.add_parser("new", help="write an example assignment, for a teacher to edit")
    new.add_argument("folder", type=user_path, metavar="FOLDER")
    new.set_defaults(run=_new)

    mark = commands.add_parser("mark", help="mark a class, with each notebook confined")
    mark.add_argument("hand_ins", type=user_path, metavar="HAND_INS", help="a zip, or its folder")
    mark.add_argument("--csv", type=user_path, metavar="FILE", help="write a gradebook")
    mark.add_argument("--feedback", type=user_path, metavar="FOLDER", help="write a file a student")
    mark.add_argument("--layout", choices=LAYOUTS, help="how the students' files are arranged")
    mark.add_argument("--roster", type=user_path, metavar="FILE", help="the class: .csv or .xlsx")
    mark.add_argument("--upload", type=user_path, metavar="FOLDER", help="write files for the site")
    mark.add_argument("--grade-column", metavar="HEADING", help="the roster's, for --upload")
    text = "let --upload replace the grades that the roster has already"
    mark.add_argument("--replace-grades", action="store_true", help=text)
    mark.set_defaults(run=_mark)

    for command, seconds in ((check, 60), (mark, 10)):
        text = f"of CPU time, for one statement or one task's check (default {seconds})"
        command.add_argument("--timeout", type=float, default=seconds, metavar="SECONDS", help=text)
        text = "let the notebooks do all that you can. Only for code that you trust"
        command.add_argument("--no-sandbox", action="store_true", help=text)
    for command in (start, check, mark):
        which = command.add_mutually_exclusive_group()
        which.add_argument(
            "--chapters", type=int, nargs="+", choices=built_in_chapters(), help="or all"
        )
        which.add_argument("--assignment", type=user_path, metavar="FOLDER", help="a teacher's own")
    return parser


def _start(options: argparse.Namespace, scratch: Path) -> int:
    from ch_examples.workbook._course.notebooks import course_notebooks, notebook_from, write_new

    if not options.assignment:
        chapters = chosen_chapters(options.chapters)
        write_new(options.folder, course_notebooks(chapters, options.solved, options.lang), {})
        return 0
    if options.folder.resolve() == options.assignment.resolve():
        raise ValueError("That folder holds your solutions. Give the students another one.")
    from ch_examples.workbook._teacher.soundness import require_fit_to_hand_out, require_sound

    assignment = load_assignment(options.assignment)
    require_sound(assignment)
    require_fit_to_hand_out(assignment, scratch)
    setup = "# The examples for the checks. Leave these lines as they are.\n"
    setup += "from ch_examples.workbook import check, load_examples\n\n"
    setup += f'load_examples("{record(assignment)}")'
    notebook = notebook_from(
        assignment.source, options.assignment, options.solved, options.lang, setup
    )
    write_new(options.folder, {assignment.name: notebook}, assignment.files)
    return 0


def _check(options: argparse.Namespace, scratch: Path) -> int:
    from ch_examples.workbook._running import process, walls
    from ch_examples.workbook._running.examiner import Conditions
    from ch_examples.workbook._running.marking import mark_all

    # It is one's own work, so it is confined only where that is known to work.
    is_confined = sys.platform == "linux" and not options.no_sandbox and not walls.obstacle()
    process.prepare(is_confined)
    rules = Conditions(options.timeout, scratch, walls.readable_paths() if is_confined else None)
    hand_ins = [HandIn([path], scratch) for path in options.folders]
    for hand_in, path in zip(hand_ins, options.folders):
        if path.is_file() and not is_container(path):
            hand_in.add_neighbours(path)
    if options.assignment:
        wanted = [[load_assignment(options.assignment)]] * len(hand_ins)
    else:
        wanted = [_as_given(*pair, options.chapters) for pair in zip(hand_ins, options.folders)]
    try:
        results = _counted(mark_all(hand_ins, wanted, rules), options.folders)
    except walls.Refusal:  # a container may offer walls, and forbid the calls that raise them
        unconfined = replace(rules, readable=None)
        results = _counted(mark_all(hand_ins, wanted, unconfined), options.folders)
    reports = [Report(str(path), marks) for path, marks in zip(options.folders, results)]
    if options.json:
        print(json.dumps([report.as_json() for report in reports], indent=2))
    else:
        print(*(report.table() for report in reports), sep="\n")
        if any(marks.stopped for report in reports for marks in report.chapters):
            print("To run your own notebooks without those limits, add --no-sandbox.")
    return 0 if all(report.points == report.total for report in reports) else 1


def _counted(results: Iterator[list[Marks]], paths: list[Path]) -> list[list[Marks]]:
    """Of several, each is named as the wait for it begins. The progress cell shows those lines."""
    found = []
    for number, path in enumerate(paths, 1):
        if len(paths) > 1:
            print(f"[{number}/{len(paths)}] {path.name}", file=sys.stderr, flush=True)
        found.append(next(results))
    return found


def _as_given(hand_in: HandIn, path: Path, numbers: list[int] | None) -> list[Chapter]:
    """The chapters to check, each with the tasks that this person's notebook came with."""
    notebooks, chapters = hand_in.notebooks, chosen_chapters(numbers)
    records = [notebook.recorded_examples for notebook in notebooks]
    if not numbers and records and all(records):
        return [recorded_chapter(record) for record in dict.fromkeys(records) if record]
    if not numbers and [notebook.name for notebook in notebooks] == [path.name]:
        if notebooks[0].is_a_project:
            raise ValueError(
                "The project has no tasks to mark. Run its milestones in the notebook."
            )
        if own := notebooks[0].chapters:
            return as_one_got_them(own, notebooks, are_asked_for=True)
    return as_one_got_them(chapters, notebooks, are_asked_for=bool(numbers))


def _new(options: argparse.Namespace, scratch: Path) -> int:
    write_example(options.folder)
    return 0


def _mark(options: argparse.Namespace, scratch: Path) -> int:
    from ch_examples.workbook._teacher.mark import mark

    return mark(options, scratch)


if __name__ == "__main__":
    sys.exit(main())
