"""The gradebook's rows: each person, with the files that are theirs."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path

from ch_examples.workbook._running.hand_ins import HandIn, is_named_in
from ch_examples.workbook._running.reports import Report
from ch_examples.workbook._teacher.layouts import Student
from ch_examples.workbook._teacher.names import words_in
from ch_examples.workbook._teacher.owners import Claim
from ch_examples.workbook._teacher.roster import Person, Roster


@dataclass
class Row:
    name: str
    number: str
    student: Student | None  # None for someone who handed in nothing
    person: Person | None  # None for a hand-in that is not on a roster
    hand_in: HandIn | None = None
    report: Report | None = None
    look: list[str] = field(default_factory=list)  # signs of copying and of tampering
    parts: list[Student] = field(default_factory=list)  # the hand-ins that the roster joined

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
    claims: list[Claim], roster: Roster | None, scratch: Path
) -> tuple[list[Row], list[str]]:
    """The rows, and what the teacher must be told about them."""
    students = [claim.student for claim in claims]
    rows, strays, notes = _by_roster(claims, roster) if roster else _by_names(students)
    hand_ins: dict[int, HandIn] = {}
    for row in rows:
        if student := row.student:
            if id(student) not in hand_ins:
                hand_ins[id(student)] = HandIn(student.paths, scratch, student.own_names)
            row.hand_in = hand_ins[id(student)]

    unused = []
    for stray in sorted(strays, key=lambda stray: -stray.name.count("/")):  # the nearest counts
        (path,) = stray.paths
        users = [row for row in rows if _takes_as_a_helper(row, path)]
        names = "; ".join(row.name for row in users)
        if users:
            notes.append(f"{path.name} has no owner's name. It was given to its importers: {names}")
        else:
            unused.append(next(iter(stray.own_names), path.name))
    return rows, notes + listed("Not marked, as these are no notebooks:", unused)


def _takes_as_a_helper(row: Row, path: Path) -> bool:
    if path.suffix != ".py" or path.is_symlink() or not row.hand_in:
        return False
    importers = [n for n in row.hand_in.notebooks if is_named_in(n.text, path.name)]
    importers = [notebook for notebook in importers if path.parent in notebook.origin.parents]
    for notebook in importers:
        row.hand_in.files.setdefault(notebook.folder / path.name, path.resolve())
    return bool(importers)


def _by_names(students: list[Student]) -> tuple[list[Row], list[Student], list[str]]:
    """A loose file that is no notebook goes with the one student whose whole name it has."""
    strays, work = [], [student for student in students if not student.is_stray]
    for stray in (student for student in students if student.is_stray):
        words = set(words_in(stray.name))
        owners = [student for student in work if set(words_in(student.name)) <= words]
        if len(owners) == 1:
            owners[0].paths += stray.paths
        else:
            strays.append(stray)
    return [Row(student.label, student.number, student, None) for student in work], strays, []


def _by_roster(claims: list[Claim], roster: Roster) -> tuple[list[Row], list[Student], list[str]]:
    rows, notes = [], []
    folders = [claim.student for claim in claims if claim.student.site == roster.site == "moodle"]
    if folders and not any(claim.owners for claim in claims):
        raise ValueError(
            f"No hand-in, such as {folders[0].paths[0].name}, fits anybody on the worksheet. "
            "Is the worksheet for this assignment? Moodle numbers the participants anew in each. "
            "For teams, it needs the column Group."
        )
    namesakes = Counter(person.name for person in roster.people)
    for person in roster.people:
        name = str(person) if namesakes[person.name] > 1 else person.name
        own = [claim.student for claim in claims if person in claim.owners]
        own.sort(key=lambda student: (student.is_stray, not student.site))
        student = own[0] if own else None
        if len(own) > 1:
            student = replace(own[0], paths=[path for part in own for path in part.paths])
            student.own_names = {name: p for part in own for name, p in part.own_names.items()}
        rows.append(Row(name, person.number, student, person, parts=own))
    if absent := [row.name for row in rows if row.student is None]:
        notes.append(f"No hand-in, and so no mark ({len(absent)}): {'; '.join(absent)}")

    unowned = [(claim.student, claim.doubt) for claim in claims if not claim.owners]
    unmatched = [(student, reason) for student, reason in unowned if not student.is_stray]
    taken = {person.number for person in roster.people}
    for student, _ in unmatched:  # with no number by which a spreadsheet would look up another
        number = "" if student.number in taken else student.number
        rows.append(Row(f"{student.label} (not matched)", number, student, None))
    notes += listed(
        "Marked, but given to nobody on the roster. Rename these and mark again, or type their "
        "marks into your gradebook:",
        [f"{student.label} {reason}" for student, reason in unmatched],
    )
    return rows, [student for student, _ in unowned if student.is_stray], notes
