"""The marks and the feedback, in the formats in which Moodle and Canvas take them back."""

from __future__ import annotations

import csv
import io
import json
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path

from ch_examples.workbook._teacher.gradebook import Row
from ch_examples.workbook._teacher.layouts import SITES
from ch_examples.workbook._teacher.roster import Person, Roster

FILES = ("marks.csv", "feedback.zip")


class Upload:
    """Making one finds what is wrong with the roster, before any notebook is marked."""

    def __init__(self, roster: Roster | None, grade_heading: str | None) -> None:
        if roster is None or not roster.site:
            raise ValueError(
                "--upload needs --roster with the site's own file: Moodle's grading worksheet, or "
                "Canvas's gradebook export. For a plain class list, use --csv and --feedback."
            )
        self.roster, self.column = roster, _grade_column(roster, grade_heading)
        self.maximums = {person: self._maximum(person) for person in roster.people}

    def _maximum(self, person: Person) -> str:
        if self.roster.site == "moodle":
            text = "".join(person.row[self.column + 1 : self.column + 2])
        else:
            rows = [row for row in self.roster.rows if row[0].strip() == "Points Possible"]
            text = rows[0][self.column] if rows else ""
        if not re.fullmatch(r"\d+([.,]\d+)?", text.strip()) or not text.strip("0., "):
            heading = self.roster.headings[self.column]
            raise ValueError(
                f"The roster gives no maximum for the column {heading!r}, so the marks cannot be "
                "scaled. Check --grade-column. On the site, grade the assignment in points."
            )
        return text.strip()

    def write(self, folder: Path, rows: list[Row]) -> Iterator[str]:
        """Yields what the teacher should know."""
        grades = {row.person: self._grade(row.person, row) for row in rows if row.person}
        is_moodle, headings = self.roster.site == "moodle", self.roster.headings
        kept = [n for n, heading in enumerate(headings) if heading in ("Student", "ID", "Section")]
        columns = range(len(headings)) if is_moodle else [*kept, self.column]
        with open(folder / FILES[0], "w", encoding="utf-8-sig", newline="") as file:
            sheet = csv.writer(file)
            sheet.writerow(headings[n] for n in columns)
            for person in self.roster.people:
                cells = list(person.row)
                cells[self.column] = grades[person]
                sheet.writerow(cells[n] for n in columns)

        with zipfile.ZipFile(folder / FILES[1], "w", zipfile.ZIP_DEFLATED) as archive:
            for row in rows:
                entry = _for_moodle(row) if is_moodle else _for_canvas(row)
                if entry:
                    archive.writestr(*entry)
                elif row.report:
                    yield f"{FILES[1]} cannot carry feedback for {row.name}. Use --feedback."

    def _grade(self, person: Person, row: Row) -> str:
        if row.report is None:  # no hand-in: whatever the site has stays
            return person.row[self.column]
        maximum = self.maximums[person]
        grade = f"{float(maximum.replace(',', '.')) * row.report.points / row.report.total:.2f}"
        return grade.replace(".", ",") if "," in maximum else grade


def _grade_column(roster: Roster, wanted: str | None) -> int:
    headings = [heading.strip() for heading in roster.headings]
    if roster.site == "canvas":  # an assignment's heading ends in its number
        choices = [heading for heading in headings if re.search(r" \(\d+\)$", heading)]
    else:
        choices = ["Grade"] if "Grade" in headings else headings
    if wanted is not None:
        fitting = [h for h in headings if wanted.strip() in (h, re.sub(r" \(\d+\)$", "", h))]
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
                archive.writestr("feedback.txt", text)
            return path.name, content.getvalue()
    return None
