"""The command `mark`: from a class's hand-ins to marks, feedback and what to look at."""

from __future__ import annotations

import argparse
import tempfile
from collections import Counter
from pathlib import Path

from ch_examples.workbook._course.chapter import Chapter, built_in_chapter, chosen_chapters
from ch_examples.workbook._course.editions import as_most_got_them
from ch_examples.workbook._running import process, walls
from ch_examples.workbook._running.archives import entries, unpacked
from ch_examples.workbook._running.examiner import Conditions
from ch_examples.workbook._running.hand_ins import HandIn
from ch_examples.workbook._running.marking import mark_all
from ch_examples.workbook._teacher import copying, gradebook, layouts, upload
from ch_examples.workbook._teacher.assignment import load_assignment
from ch_examples.workbook._teacher.attention import report_on, require_handed_in, things_to_see
from ch_examples.workbook._teacher.layouts import Student
from ch_examples.workbook._teacher.matching import Matcher
from ch_examples.workbook._teacher.owners import Walk
from ch_examples.workbook._teacher.roster import Roster, read_roster
from ch_examples.workbook._teacher.rows import Row, rows_for
from ch_examples.workbook._teacher.soundness import require_sound


def mark(options: argparse.Namespace, scratch: Path) -> int:
    _require_right_names(options)
    rules = Conditions(options.timeout, scratch, None if options.no_sandbox else _walls(options))
    process.prepare(is_confined=not options.no_sandbox)
    roster = read_roster(options.roster) if options.roster else None
    for_site = upload.Upload(roster, options.grade_column) if options.upload else None
    rows, notes = rows_for(_students(options, roster, scratch), roster, scratch)
    hand_ins = list(dict.fromkeys(row.hand_in for row in rows if row.hand_in))  # a team's once
    chapters = _chapters(options, hand_ins)
    require_handed_in(chapters, hand_ins)
    _try_the_outputs(options)

    results = mark_all(hand_ins, [chapters] * len(hand_ins), rules)
    for count, (hand_in, marks) in enumerate(zip(hand_ins, results), 1):
        for row in rows:
            if row.hand_in is hand_in:
                row.report = report_on(row.name, hand_in, marks)
                print(f"[{count}/{len(hand_ins)}] {row.report.score('en')}", flush=True)
    _look_for_cheating([row for row in rows if row.report], chapters)

    if not options.assignment:
        notes.append("The course's answers are published, so for credit, set tasks of your own.")
    reports = [row.report for row in rows if row.report]
    notes += things_to_see(rows)
    if options.csv:
        notes += gradebook.write_gradebook(options.csv, rows, chapters)
    if options.feedback:
        notes += gradebook.write_feedback(options.feedback, reports)
    if for_site:
        notes += for_site.write(options.upload, rows, options.replace_grades)
    print("", gradebook.summary([own for own in reports if own.is_marked]), *notes, sep="\n")
    return 0


def _require_right_names(options: argparse.Namespace) -> None:
    for path in filter(None, [options.hand_ins, options.roster]):
        if not path.exists():
            raise ValueError(f"There is no file or folder {path.absolute()}. Check its name.")
    if options.csv and options.csv.suffix.lower() in (".xlsx", ".xlsm", ".xls", ".ods"):
        name = options.csv.with_suffix(".csv")
        raise ValueError(f"--csv writes CSV, which Excel opens too. Call the file {name}.")


def _walls(options: argparse.Namespace) -> list[Path]:
    """What the notebooks may read. It raises if they cannot be confined."""
    if obstacle := walls.obstacle():
        raise walls.Refusal(obstacle)
    readable = walls.readable_paths()
    for path in filter(None, [options.hand_ins, options.assignment, options.roster]):
        if inside := set(readable).intersection(path.resolve().parents):
            raise ValueError(
                f"{path} lies in {min(inside)}, which every notebook can read. Move it elsewhere."
            )
    return readable


def _students(options: argparse.Namespace, roster: Roster | None, scratch: Path) -> list[Student]:
    own = [options.csv, options.feedback, options.roster, options.upload, options.assignment]
    own += [options.feedback and gradebook.kept_beside(options.feedback)]
    skip = {path.resolve() for path in own if path}
    paths = entries(unpacked(options.hand_ins, scratch, Counter()))
    paths = [path for path in paths if path.resolve() not in skip]
    if roster:
        students = list(Walk(Matcher(roster), scratch, options.layout, skip).through(paths, {}))
        line = "Found {}. Each goes to the person on the roster whom its path names."
    else:
        layout, students = layouts.students_in(paths, scratch, options.layout, skip)
        line = f"Layout: {layout} ({layouts.LAYOUTS[layout]}), with {{}}. If not, give --layout."
    if not students:
        raise ValueError(f"{options.hand_ins} is empty. Give the zip from the course site.")
    layouts.tell_namesakes_apart(students)
    count = sum(not student.is_stray for student in students)
    print(line.format(f"{count} {'hand-in' if roster else 'student'}{'s' * (count != 1)}"))
    return students


def _chapters(options: argparse.Namespace, hand_ins: list[HandIn]) -> list[Chapter]:
    if options.assignment:
        assignment = load_assignment(options.assignment)
        require_sound(assignment)
        return [assignment]
    notebooks = [notebook for hand_in in hand_ins for notebook in hand_in.notebooks]
    numbers = options.chapters
    chapters = as_most_got_them(chosen_chapters(numbers), notebooks, are_asked_for=bool(numbers))
    for chapter in chapters:
        if chapter.task_names != built_in_chapter(chapter.name).task_names:
            print(f"Most have {chapter.name} from an earlier release, so only its tasks count.")
    return chapters


def _try_the_outputs(options: argparse.Namespace) -> None:
    """So that a bad path, or a file that Excel has open, fails before the work."""
    files = [options.csv] if options.csv else []
    files += [options.upload / name for name in upload.FILES if options.upload]
    taken = {path.resolve() for path in (options.roster, options.hand_ins) if path}
    for path in files:
        if path.resolve() in taken:
            raise ValueError(f"{path} would be overwritten. Write the marks elsewhere.")
        taken.add(path.resolve())
        path.parent.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=path.parent).close()
        if path.exists():
            path.open("ab").close()
    if options.feedback:
        options.feedback.mkdir(parents=True, exist_ok=True)


def _look_for_cheating(rows: list[Row], chapters: list[Chapter]) -> None:
    for n, chapter in enumerate(chapters):
        people = [(row.name, row.team, row.report.chapters[n]) for row in rows if row.report]
        for row, (*_, own), sign in zip(rows, people, copying.signs_of_copying(chapter, people)):
            row.look += [text for text in (sign, *own.signs) if text and text not in row.look]
