"""The gradebook's rows: each person, with the files that are theirs."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path

from ch_examples.workbook._running.hand_ins import HandIn, is_named_in
from ch_examples.workbook._running.reports import Report
from ch_examples.workbook._teacher.layouts import Student
from ch_examples.workbook._teacher.owners import rivals_among
from ch_examples.workbook._teacher.roster import Person, Roster


@dataclass
class Row:
    name: str
    number: str
    student: Student | None  # None for someone who handed in nothing
    person: Person | None = None  # None for a hand-in that is not on a roster
    hand_in: HandIn | None = None
    report: Report | None = None
    look: list[str] = field(default_factory=list)  # signs of copying and of tampering

    @property
    def team(self) -> str:
        return (self.person and self.person.group) or (self.student and self.student.team) or ""

    @property
    def is_in_the_default_group(self) -> bool:
        """Moodle's, for those with no group. In any language, its folder has no group's number."""
        if not self.student or self.student.site != "moodle":
            return False
        return self.student.number in ("", "0") or self.team.casefold() == "default group"


def listed(title: str, lines: list[str]) -> list[str]:
    return ["\n  ".join([title, *lines])] if lines else []


def rows_for(
    students: list[Student], roster: Roster | None, scratch: Path
) -> tuple[list[Row], list[str]]:
    """The rows, and what the teacher must be told about them."""
    rows, notes = _by_roster(students, roster) if roster else ([], [])
    taken, unmatched = {row.number for row in rows}, []
    for student in students:
        if not (student.owners or student.is_stray):
            number = "" if student.number in taken else student.number  # it is someone else's
            rows.append(Row(student.name + " (not matched)" * bool(roster), number, student))
            unmatched += [f"{student.name} {student.doubt}"] if roster else []
    notes += listed(
        "Marked, but given to nobody on the roster. Rename these and mark again, or type their "
        "marks into your gradebook:",
        unmatched,
    )
    distinct = {id(row.student): row.student for row in rows if row.student}  # a team's once
    hand_ins = {key: HandIn(own.paths, scratch, own.own_names) for key, own in distinct.items()}
    for row in rows:
        row.hand_in = hand_ins.get(id(row.student))

    strays, unused = [own for own in students if own.is_stray and not own.owners], []
    for stray in sorted(strays, key=lambda own: -own.name.count("/")):  # the nearest helper counts
        (path,) = stray.paths
        if users := "; ".join(row.name for row in rows if _takes_as_a_helper(row, path)):
            notes.append(f"{path.name} has no owner's name. It was given to its importers: {users}")
        else:
            unused.append(stray.name + path.suffix)
    return rows, notes + listed("Not marked, as these are no notebooks:", unused)


def _takes_as_a_helper(row: Row, path: Path) -> bool:
    if path.suffix != ".py" or path.is_symlink() or not row.hand_in:
        return False
    nearby = [own for own in row.hand_in.notebooks if path.parent in own.origin.parents]
    importers = [notebook for notebook in nearby if is_named_in(notebook.text, path.name)]
    for notebook in importers:
        row.hand_in.files.setdefault(notebook.folder / path.name, path.resolve())
    return bool(importers)


def _by_roster(students: list[Student], roster: Roster) -> tuple[list[Row], list[str]]:
    folders = [student for student in students if student.site == roster.site == "moodle"]
    if folders and not any(student.owners for student in folders):
        raise ValueError(
            f"No hand-in, such as {folders[0].paths[0].name}, fits anybody on the worksheet. "
            "Is the worksheet for this assignment? Moodle numbers the participants anew in each. "
            "For teams, it needs the column Group."
        )
    rows, namesakes = [], Counter(person.name for person in roster.people)
    for person in roster.people:
        for rival in rivals_among([student for student in students if person in student.owners]):
            rival.owners, rival.doubt = [], f"fits {person}, but so does another's hand-in"
        own = [student for student in students if person in student.owners]
        student = max(own, key=lambda part: bool(part.site), default=None)
        if student and len(own) > 1:
            student = replace(student, paths=[path for part in own for path in part.paths])
            student.own_names = {name: p for part in own for name, p in part.own_names.items()}
        name = str(person) if namesakes[person.name] > 1 else person.name
        rows.append(Row(name, person.number, student, person))
    absent = [row.name for row in rows if row.student is None]
    return rows, [f"No hand-in, and so no mark ({len(absent)}): {'; '.join(absent)}"] * bool(absent)
