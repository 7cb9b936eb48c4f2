"""The marks and the feedback, in the formats in which Moodle and Canvas take them back."""

from __future__ import annotations

import io
import json
import re
import zipfile
from pathlib import Path

from ch_examples.workbook._teacher.gradebook import as_csv, write_keeping
from ch_examples.workbook._teacher.layouts import SITES
from ch_examples.workbook._teacher.roster import Person, Roster, maximum_columns, tidy
from ch_examples.workbook._teacher.rows import Row, listed
from ch_examples.workbook._teacher.tables import Uncomputed

FILES = ("marks.csv", "feedback.zip")
_NO = ("no", "nein", "non", "nee", "não", "nie", "нет", "否", "いいえ")


class Upload:
    """Making one finds what is wrong with the roster, before any notebook is marked."""

    def __init__(self, roster: Roster | None, grade_heading: str | None) -> None:
        if roster is None or not roster.site:
            raise ValueError(
                "--upload needs --roster with the site's own file: Moodle's grading worksheet, or "
                "Canvas's gradebook export. For a plain class list, use --csv and --feedback."
            )
        self.roster, self.column = roster, _grade_column(roster, grade_heading)
        self.maximum_column = _maximum_column(roster, self.column)
        self.maximums = {person: self._maximum(person) for person in roster.people}
        for person in roster.people:
            if isinstance(person.row[self.column], Uncomputed):
                raise ValueError(
                    f"The roster's grade for {person} is a formula with no saved value. Open the "
                    "roster in Excel and save it, or type the grade in."
                )

    def _maximum(self, person: Person) -> str:
        if self.roster.site == "moodle":
            text = "".join(person.row[self.maximum_column :][:1])
        else:
            rows = [row for row in self.roster.rows if "Points Possible" in map(tidy, row)]
            text = rows[0][self.column] if rows else ""
        text = tidy(text)
        if not re.fullmatch(r"\d+([.,]\d+)?", text) or not text.strip("0.,"):
            heading = self.roster.headings[self.column]
            raise ValueError(
                f"The roster gives no maximum for the column {heading!r}, so the marks cannot be "
                "scaled. Check --grade-column. On the site, grade the assignment in points."
            )
        return text

    def _is_locked(self, person: Person) -> bool:
        """Moodle says so in a column just after the maximum's, or after the workflow's state."""
        headings = [tidy(heading).casefold() for heading in self.roster.headings]
        if "grade can be changed" in headings:
            cells = [person.row[headings.index("grade can be changed")]]
        else:
            cells = person.row[self.maximum_column + 1 : self.maximum_column + 3]
        return self.roster.site == "moodle" and any(tidy(c).casefold() in _NO for c in cells)

    def write(self, folder: Path, rows: list[Row], may_replace: bool) -> list[str]:
        """Returns what the teacher should know."""
        is_moodle, headings = self.roster.site == "moodle", self.roster.headings
        kept = [n for n, text in enumerate(headings) if tidy(text).casefold() in ("id", "section")]
        columns = [*self.roster.name_columns, *kept, self.column]
        columns = list(range(len(headings))) if is_moodle else columns
        sheet, standing, replaced, locked, notes, has_grades = [headings], [], [], [], [], False
        with zipfile.ZipFile(feedback := io.BytesIO(), "w") as archive:
            for row in rows:
                if row.person is None:
                    continue
                sheet.append(cells := list(row.person.row))
                old, new = tidy(cells[self.column]), self._grade(row.person, row)
                if row.report and self._is_locked(row.person):
                    locked.append(f"{row.name}: ours would be {new or 'no mark'}")
                    continue
                if new and old not in ("", "-") and not _are_equal(old, new):
                    if old.upper() == "EX" or not may_replace:  # Canvas's sign for "excused"
                        standing.append(f"{row.name}: {old} stays, and ours would be {new}")
                        continue  # our feedback would be at odds with that grade
                    replaced.append(f"{row.name}: {old} becomes {new}")
                cells[self.column] = new or cells[self.column]
                has_grades |= bool(new)
                if entry := _for_moodle(row) if is_moodle else _for_canvas(row):
                    archive.writestr(zipfile.ZipInfo(entry[0]), entry[1])  # with no date
                elif row.report:
                    notes.append(f"{FILES[1]} cannot carry {row.name}'s feedback. Use --feedback.")
        notes += listed("These have a grade already (see --replace-grades):", standing)
        notes += listed("These grades are replaced:", replaced)
        notes += listed(
            "Moodle takes no grade for these. Unlock it, or undo its override, in the gradebook:",
            locked,
        )
        marks = as_csv([[row[n] for n in columns] for row in sheet])
        notes += write_keeping(folder / FILES[0], marks)
        notes += write_keeping(folder / FILES[1], feedback.getvalue())
        if not has_grades:
            return [*notes, f"{folder / FILES[0]} has no grade of ours, for the reasons above."]
        return [*notes, f"Upload {' and '.join(str(folder / name) for name in FILES)}."]

    def _grade(self, person: Person, row: Row) -> str:
        if row.report is None or not row.report.is_marked:
            return ""
        maximum = self.maximums[person]
        grade = f"{float(maximum.replace(',', '.')) * row.report.points / row.report.total:.2f}"
        return grade.replace(".", ",") if "," in maximum else grade


def _are_equal(grade: str, ours: str) -> bool:
    is_a_number = re.fullmatch(r"\d+([.,]\d+)?", grade)
    return bool(is_a_number) and float(grade.replace(",", ".")) == float(ours.replace(",", "."))


def _maximum_column(roster: Roster, grade: int) -> int:
    """In Moodle's worksheet it follows the grade's, unless the teacher has moved it."""
    named = [
        n for n, text in enumerate(roster.headings) if tidy(text).casefold() == "maximum grade"
    ]
    constant = [n for n in maximum_columns([p.row for p in roster.people]) if n != grade]
    return (named or (constant if len(constant) == 1 else [grade + 1]))[0]


def _grade_column(roster: Roster, wanted: str | None) -> int:
    headings = [tidy(heading) for heading in roster.headings]
    if roster.site == "canvas":  # an assignment's heading ends in its number
        choices = [heading for heading in headings if re.search(r" \(\d+\)$", heading)]
    else:
        choices = [heading for heading in headings if heading.casefold() == "grade"] or headings
    if wanted is not None:
        fitting = [h for h in headings if tidy(wanted) in (h, re.sub(r" \(\d+\)$", "", h))]
    else:
        fitting = choices
    if len(fitting) != 1:
        raise ValueError(
            "Which column of the roster takes the marks? Give --grade-column with one of these: "
            + ", ".join(f'"{heading}"' for heading in choices or headings)
        )
    return headings.index(fitting[0])


def _for_moodle(row: Row) -> tuple[str, str] | None:
    if row.person is None or row.report is None:
        return None
    name = re.sub(r"[_/\\]", " ", row.person.name)  # Moodle cuts the folder's name at each _
    return f"{name}_{row.person.number}_assignsubmission_file_/feedback.txt", row.report.feedback()


def _for_canvas(row: Row) -> tuple[str, str | bytes] | None:
    """Canvas shows it under the name of the student's own file, so it must be of that kind."""
    if row.student is None or row.report is None or row.student.site != "canvas":
        return None
    marked = [marks.notebook.origin for marks in row.report.chapters if marks.notebook]
    for path in [*marked, *row.student.paths]:
        match, text = SITES["canvas"].match(path.name), row.report.feedback()
        if not (match and match["attachment"]):
            continue
        if path.suffix.lower() == ".ipynb":
            cell = {"cell_type": "markdown", "metadata": {}, "source": f"````text\n{text}````"}
            notebook = {"cells": [cell], "metadata": {}, "nbformat": 4, "nbformat_minor": 4}
            return path.name, json.dumps(notebook, indent=1)
        if path.suffix.lower() == ".zip":
            with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
                archive.writestr(zipfile.ZipInfo("feedback.txt"), text)
            return path.name, content.getvalue()
    return None
