"""The command `mark`: from a class's hand-ins to marks, feedback and what to look at."""

from __future__ import annotations

import argparse
from collections import Counter
from pathlib import Path

from ch_examples.workbook._course.chapter import Chapter, built_in_chapter, chosen_chapters
from ch_examples.workbook._course.editions import as_most_got_them
from ch_examples.workbook._running import process, walls
from ch_examples.workbook._running.archives import entries, unpacked
from ch_examples.workbook._running.examiner import Conditions
from ch_examples.workbook._running.hand_ins import HandIn
from ch_examples.workbook._running.marking import mark_all
from ch_examples.workbook._teacher import copying, upload
from ch_examples.workbook._teacher.assignment import load_assignment
from ch_examples.workbook._teacher.attention import report_on, require_handed_in, things_to_see
from ch_examples.workbook._teacher.gradebook import (
    kept_beside,
    summary,
    write_feedback,
    write_gradebook,
)
from ch_examples.workbook._teacher.keeping import require_writable
from ch_examples.workbook._teacher.layouts import LAYOUTS, students_in
from ch_examples.workbook._teacher.owners import Claim, claims_in
from ch_examples.workbook._teacher.roster import Roster, read_roster
from ch_examples.workbook._teacher.rows import Row, rows_for
from ch_examples.workbook._teacher.soundness import require_sound


def mark(options: argparse.Namespace, scratch: Path) -> int:
    _require_right_names(options)
    rules = Conditions(options.timeout, scratch, None if options.no_sandbox else _walls(options))
    process.prepare(is_confined=not options.no_sandbox)
    roster = read_roster(options.roster) if options.roster else None
    for_site = upload.Upload(roster, options.grade_column) if options.upload else None
    rows, notes = rows_for(_find_students(options, roster, scratch), roster, scratch)
    hand_ins = list(dict.fromkeys(row.hand_in for row in rows if row.hand_in))  # a team's once
    chapters = _chapters(options, hand_ins)
    require_handed_in(chapters, hand_ins)
    _try_the_outputs(options)

    results = mark_all(hand_ins, [chapters] * len(hand_ins), rules)
    for count, (hand_in, marks) in enumerate(zip(hand_ins, results), 1):
        for row in rows:
            if row.hand_in is hand_in:
                row.report = report_on(row.name, hand_in, marks)
                lacking = [m.chapter.name for m in marks if not m.notebook and row.report.is_marked]
                line = ", no ".join([row.report.score("en"), *lacking])
                print(f"[{count}/{len(hand_ins)}] {line}", flush=True)
    _look_for_cheating([row for row in rows if row.report], chapters)

    if not options.assignment:
        notes.append("The course's answers are published, so for credit, set tasks of your own.")
    reports = [row.report for row in rows if row.report]
    notes += things_to_see(rows)
    if options.csv:
        notes += write_gradebook(options.csv, rows, chapters)
    if options.feedback:
        notes += write_feedback(options.feedback, reports)
    if for_site:
        notes += for_site.write(options.upload, rows, options.replace_grades)
    print("", summary([report for report in reports if report.is_marked]), *notes, sep="\n")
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


def _find_students(
    options: argparse.Namespace, roster: Roster | None, scratch: Path
) -> list[Claim]:
    own = [options.csv, options.feedback, options.roster, options.upload, options.assignment]
    own += [options.feedback and kept_beside(options.feedback)]
    skip = {path.resolve() for path in own if path}
    paths = entries(unpacked(options.hand_ins, scratch, Counter()))
    paths = [path for path in paths if path.resolve() not in skip]
    if roster:
        claims = claims_in(paths, roster, scratch, options.layout, skip)
        students = [claim.student for claim in claims]
    else:
        layout, students = students_in(paths, scratch, options.layout, skip)
        claims = [Claim(student, []) for student in students]
    if not students:
        raise ValueError(f"{options.hand_ins} is empty. Give the zip from the course site.")
    count = sum(not student.is_stray for student in students)
    found = f"{count} {'hand-in' if roster else 'student'}{'s' * (count != 1)}"
    if strays := len(students) - count:
        found += f" and {strays} other file{'s' * (strays != 1)}"
    if roster:
        print(f"Found {found}. Each goes to the person on the roster whom its path names.")
    else:
        print(
            f"Layout: {layout} ({LAYOUTS[layout]}), with {found}. If that is wrong, give --layout."
        )
    return claims


def _chapters(options: argparse.Namespace, hand_ins: list[HandIn]) -> list[Chapter]:
    if options.assignment:
        assignment = load_assignment(options.assignment)
        require_sound(assignment)
        return [assignment]
    notebooks = [notebook for hand_in in hand_ins for notebook in hand_in.notebooks]
    chapters = as_most_got_them(
        chosen_chapters(options.chapters), notebooks, bool(options.chapters)
    )
    for chapter in chapters:
        if chapter.task_names != built_in_chapter(chapter.name).task_names:
            print(f"Most have {chapter.name} from an earlier release, so only its tasks count.")
    return chapters


def _try_the_outputs(options: argparse.Namespace) -> None:
    files = [options.csv] if options.csv else []
    files += [options.upload / name for name in upload.FILES if options.upload]
    taken = {path.resolve() for path in (options.roster, options.hand_ins) if path}
    for path in files:
        if path.resolve() in taken:
            raise ValueError(f"{path} would be overwritten. Write the marks elsewhere.")
        taken.add(path.resolve())
        require_writable(path)
    if options.feedback:
        options.feedback.mkdir(parents=True, exist_ok=True)


def _look_for_cheating(rows: list[Row], chapters: list[Chapter]) -> None:
    names, teams = [row.name for row in rows], [row.team for row in rows]
    for n, chapter in enumerate(chapters):
        marks = [row.report.chapters[n] for row in rows if row.report]
        answers = [copying.shapes_in(own.definitions, chapter.task_names) for own in marks]
        began = [bool(own.notebook and own.notebook.was_solved) for own in marks]
        signs = copying.signs_of_copying(chapter, names, answers, teams, began)
        for row, own, sign in zip(rows, marks, signs):
            row.look += [text for text in (sign, *own.signs) if text and text not in row.look]
