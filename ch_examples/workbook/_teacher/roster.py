"""The class as the teacher has it: Moodle's worksheet, Canvas's gradebook, or a plain list."""

from __future__ import annotations

import codecs
import csv
import io
import re
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from itertools import dropwhile
from pathlib import Path

from ch_examples.workbook._encodings import likeliest_encoding
from ch_examples.workbook._teacher.layouts import Student, numbers_in, words_in

_NUMBER = re.compile(r"(?i)学号|學號|学籍号|考号|\bid\b|student.?(no|num|id)|^number$|matri")
_NAME = re.compile(
    r"(?i)姓名|名字|^[姓名]$|^student$|^((full|first|last|given|family|student|sur|vor|nach).?)?name$"
)
_PARTICIPANT = re.compile(r"(?:\D+\s|[^\x00-\x7f]+)(\d+)")  # "Participant 123", in any language


@dataclass(frozen=True, eq=False)
class Person:
    name: str
    number: str  # the site's own, or the class list's
    other_numbers: list[str]  # such as the university's, where a site has it too
    row: list[str]


@dataclass(frozen=True)
class Roster:
    site: str  # "moodle", "canvas", or "" for a plain list
    headings: list[str]
    rows: list[list[str]]  # all below the headings, people or not
    people: list[Person]


def read_roster(path: Path) -> Roster:
    table = _read_table(path)
    # A site fills in every heading. A title or a note above them has one or two cells.
    rows = list(dropwhile(lambda row: sum(map(bool, row)) < 3, table)) or table
    headings = [heading.strip() for heading in rows[0]]
    if headings[:2] == ["Student", "ID"] or {"ID", "SIS Login ID", "Section"} <= set(headings):
        others = [n for n, heading in enumerate(headings) if heading.startswith("SIS ")]
        column = headings.index("ID")
        people = _people(rows[1:], list(range(column)), column, others)
        roster = Roster("canvas", rows[0], rows[1:], people)
    elif _is_moodles(headings, rows[1:]):
        others = [n for n, heading in enumerate(headings) if n and _NUMBER.search(heading)]
        people = _people(_participants(rows[1:]), [] if headings[1] == "Status" else [1], 0, others)
        people = [replace(p, number=_PARTICIPANT.sub(r"\1", p.number)) for p in people]
        roster = Roster("moodle", rows[0], rows[1:], people)
    else:
        roster = _plain_list(path, table)

    for number, count in Counter(person.number for person in roster.people).items():
        if re.fullmatch(r"(?i)\d[.,]\d+E\+\d+", number):
            raise ValueError(
                f"Excel has shortened a number in {path} to {number}. Format that column as text, "
                "or as a number with no decimals, and save it again."
            )
        if number and count > 1:
            raise ValueError(f"{path} has the number {number} {count} times. Give each person one.")
    if not roster.people:
        raise ValueError(f"{path} lists nobody. It needs a row for each student.")
    return roster


def _read_table(path: Path) -> list[list[str]]:
    content = path.read_bytes()
    if content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise ValueError(f"{path} is an Excel workbook. In Excel, save it as CSV.")
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        text = content.decode("utf-16")
    else:
        content = content.removeprefix(codecs.BOM_UTF8)
        text = content.decode(likeliest_encoding(content, western="cp1252"), errors="replace")

    def table(delimiter: str) -> list[list[str]]:
        rows = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter)
        return [row for row in rows if "".join(row).strip()]

    try:  # Excel's separator depends on the country: take that which splits the most rows
        rows = max(map(table, "\t;,"), key=lambda rows: sum(len(row) > 1 for row in rows))
    except csv.Error as error:
        raise ValueError(f"{path} is not a CSV file ({error}). Save it as one.") from None
    width = max(map(len, rows), default=0)
    if width < 2:
        raise ValueError(f"{path} needs a column of numbers, and one of names.")
    return [row + [""] * (width - len(row)) for row in rows]


def _is_moodles(headings: list[str], rows: list[list[str]]) -> bool:
    return len(headings) > 4 and len(_participants(rows)) > len(rows) / 2


def _participants(rows: list[list[str]]) -> list[list[str]]:
    return [row for row in rows if _PARTICIPANT.fullmatch(row[0].strip())]


def _plain_list(path: Path, rows: list[list[str]]) -> Roster:
    for at, row in enumerate(rows):  # the headings may stand under a title
        headings = [re.sub(r"(?<![a-zA-Z])\s+", "", heading).strip() for heading in row]
        numbers = [n for n, heading in enumerate(headings) if _NUMBER.search(heading)]
        names = [n for n, heading in enumerate(headings) if _NAME.search(heading)]
        if numbers and names:
            people = _people(rows[at + 1 :], names, numbers[0], numbers[1:], has_gaps=True)
            return Roster("", row, rows[at + 1 :], people)

    # With no headings that we know, there must be just two columns, and one of them of numbers.
    filled = [row for row in rows if sum(bool(cell.strip()) for cell in row) > 1]
    columns = [n for n in range(len(rows[0])) if any(row[n].strip() for row in filled)]
    numbers = [n for n in columns if all(re.search(r"\d", row[n]) for row in filled[1:] or filled)]
    if len(columns) != 2 or len(numbers) != 1:
        raise ValueError(
            f"Cannot tell which columns of {path} hold the numbers and the names. Head them "
            '"Number" and "Name", or "学号" and "姓名".'
        )
    (name,) = set(columns) - set(numbers)
    below = [row for row in filled if re.search(r"\d", row[numbers[0]])]
    return Roster("", [], below, _people(below, [name], numbers[0], []))


def _people(
    rows: list[list[str]], names: list[int], number: int, others: list[int], has_gaps: bool = False
) -> list[Person]:
    """With `has_gaps`, a name without a number is a person, and a note without a name is not."""
    people = []
    for row in rows:
        cells = [cell.strip().lstrip("'") for cell in row]
        name = " ".join(cells[n] for n in names).strip()
        if name if has_gaps else cells[number]:
            other_numbers = [cells[n] for n in others if cells[n]]
            people.append(Person(name or cells[number], cells[number], other_numbers, row))
    return people


# ------------------------------------------- Matching -------------------------------------------


@dataclass(frozen=True)
class Matching:
    hand_ins: dict[Person, list[Student]]  # of those who handed in
    unmatched: list[tuple[Student, str]]  # each with the reason


def match(roster: Roster, students: list[Student]) -> Matching:
    """By number first, and then by name. What fits nobody, or two people, is never guessed."""
    uses = Counter(number for student in students for number in set(numbers_in(student.name)))
    # A short number in most of the names is the week's or the class's.
    shared = {n for n, count in uses.items() if len(n) < 6 and count > max(len(students) / 2, 1)}
    keys = {person: _Keys.of(person) for person in roster.people}
    hand_ins, unmatched = defaultdict(list), []
    for student in students:
        people = _candidates(student, roster, keys, shared)
        if len(people) == 1:
            hand_ins[people[0]].append(student)
        else:
            names = " and ".join(f"{person.name} ({person.number})" for person in people)
            unmatched.append((student, f"fits {names or 'nobody'}"))

    for person, own in list(hand_ins.items()):
        if len(own) > 1 and any(student.site for student in own):  # the site says they are two
            reason = f"fits {person.name} ({person.number}), but so does another hand-in"
            unmatched += [(student, reason) for student in hand_ins.pop(person)]
    return Matching(dict(hand_ins), unmatched)


@dataclass(frozen=True)
class _Keys:
    """A person's numbers and name, in the forms that are compared."""

    numbers: set[str]  # without leading zeros, which Excel drops
    words: set[str]
    joined: set[str]  # as in Canvas's silvaana, or 张伟 for "张 伟"

    @staticmethod
    def of(person: Person) -> _Keys:
        words = words_in(person.name)
        numbers = {n.casefold().lstrip("0") for n in [person.number, *person.other_numbers] if n}
        return _Keys(
            numbers, set(words), {"".join(words[n:] + words[:n]) for n in range(len(words))}
        )


def _candidates(
    student: Student, roster: Roster, keys: dict[Person, _Keys], shared: set[str]
) -> list[Person]:
    words = words_in(student.name)
    if student.site and student.site == roster.site and student.number:
        numbered = [person for person in roster.people if person.number == student.number]
        if not student.is_in_a_group:
            return numbered
        if numbered and keys[numbered[0]].words >= set(words):  # or the number was the group's
            return numbered

    numbers = set(numbers_in(student.name)) - shared
    if student.is_in_a_group or (student.site and len(student.number) < 4):
        # That number could well equal someone's of another kind.
        numbers.discard(student.number)
    elif student.number:
        numbers.add(student.number)
    numbers = {number.lstrip("0") for number in numbers}
    codes = numbers | {word for word in words if not word.isdecimal()}  # such as s1234 or a login
    by_number = [person for person in roster.people if keys[person].numbers & codes]

    def has_the_name(person: Person) -> bool:
        if student.site:  # then the name is all there is, and must be the whole of it
            return keys[person].words == set(words) or "".join(words) in keys[person].joined
        return keys[person].words <= set(words) or bool(keys[person].joined & set(words))

    by_name = [person for person in roster.people if keys[person].words and has_the_name(person)]
    by_name = [p for p in by_name if not any(keys[p].words < keys[o].words for o in by_name)]
    if by_number:
        return [person for person in by_number if person in by_name] or by_number + by_name
    # A number like this person's, but another, shows that it is someone else of that name.
    lengths = set() if student.site else {len(number) for number in numbers if len(number) > 3}
    return [person for person in by_name if not lengths & set(map(len, keys[person].numbers))]
