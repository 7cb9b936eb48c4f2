"""The class as the teacher has it: Moodle's worksheet, Canvas's gradebook, or a plain list."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from dataclasses import dataclass, field
from itertools import dropwhile
from pathlib import Path

from ch_examples.workbook._teacher.tables import Table, read_tables

_NUMBER = re.compile(
    r"(?i)学号|學號|学籍号|考号|学生 ?ID|\bid\b|student.?(no|num|id)|^number$|matri"
)
_LOGIN = re.compile(r"(?i)^user ?name$|^用户名$|login")
_NAME = re.compile(
    r"(?i)姓名|名字|全名|^(姓氏?|名)$|^student$"
    r"|^((full|first|last|given|family|student|sur|vor|nach|vollständiger).?)?name$"
)
_GROUP = re.compile(r"(?i)^(gr(ou|u|oe)p\w{0,2}|.?[组組]|グループ|группа)$")
# "Participant 123", "Teilnehmer/in123" or "参与者123"
_PARTICIPANT = re.compile(r"(?:\D+\s|[^\x00-\x7f]+|\D[a-z/]{6,})(\d+)")
_STATUS = re.compile(r"(?i)^(stat(us|ut|o)|estado|状态|狀態|ステータス)$")
_LATE = re.compile(r"(?i)\b(late|spät|retard|retraso|ritardo)\b|[迟遲晚遅]")
_MAXIMUM = re.compile(r"\d+[.,]\d+")


@dataclass(frozen=True, eq=False)
class Person:
    name: str
    number: str  # the site's own, or the class list's
    other_numbers: list[str]  # such as the university's, or a user name
    row: list[str]
    group: str = ""  # their team, in Moodle's worksheet for a team assignment
    is_late: bool | None = None  # if Moodle's worksheet says

    def __str__(self) -> str:
        return f"{self.name} ({self.number})"


@dataclass(frozen=True)
class Roster:
    site: str  # "moodle", "canvas", or "" for a plain list
    people: list[Person]
    headings: list[str] = field(default_factory=list)  # a site's
    rows: Table = field(default_factory=list)  # all below them, people or not
    name_columns: list[int] = field(default_factory=list)


def read_roster(path: Path) -> Roster:
    tables = read_tables(path)
    roster = _from_a_site(tables[0])
    if roster is None:
        people = [person for table in tables for person in _under_headings(table)]
        people = people or _without_headings(path, tables[0])
        once_each = {(p.name, p.number or id(p)): p for p in people}  # two sheets may have them
        roster = Roster("", list(once_each.values()))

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


def tidy(cell: str) -> str:
    """With plain digits and spaces, and without the ' that makes Excel keep a number as text."""
    visible = "".join(sign for sign in cell if sign.isprintable() or sign.isspace())
    return " ".join(unicodedata.normalize("NFKC", visible).split()).lstrip("'")


def _as_typed(number: str) -> str:
    """A spreadsheet may have made 20,240,001, 20240001.0 or 2.0240001E+07 of a number."""
    whole = re.fullmatch(r"(\d)[.,](\d+)[eE]\+?(\d\d?)", number)
    if whole and len(whole[2]) == int(whole[3]):  # no digit was lost
        return whole[1] + whole[2]
    if re.fullmatch(r"\d{1,3}([ ,.]\d{3}){2,}", number):
        return re.sub(r"\D", "", number)
    return re.sub(r"^(\d+)[.,]00?$", r"\1", number)


def _columns(headings: list[str], pattern: re.Pattern[str]) -> list[int]:
    joined = [re.sub(r"(?<![a-zA-Z]) |(?<=[a-zA-Z])[:*]$", "", tidy(text)) for text in headings]
    return [n for n, heading in enumerate(joined) if pattern.search(heading)]


def _person(row: list[str], names: list[int], numbers: list[int]) -> Person:
    codes = [_as_typed(tidy(row[n])) for n in numbers if tidy(row[n])]
    name = " ".join(tidy(row[n]) for n in names).strip()
    return Person(name, codes[0] if codes else "", codes[1:], row)


# ---------------------------------------- A site's file -----------------------------------------


def _from_a_site(table: Table) -> Roster | None:
    # A site fills in every heading. A title or a note above them has one or two cells.
    first, *rows = list(dropwhile(lambda row: sum(map(bool, row)) < 3, table)) or table
    headings = [tidy(heading).casefold() for heading in first]
    if headings[:2] == ["student", "id"] or {"id", "sis login id", "section"} <= set(headings):
        number = headings.index("id")
        names = [
            n for n, text in enumerate(headings) if text in ("student", "lastname", "firstname")
        ]
        names = names or list(range(number))
        numbers = [number, *(n for n, text in enumerate(headings) if text.startswith("sis "))]
        people = [_person(row, names, numbers) for row in rows if tidy(row[number]).isdecimal()]
        return Roster("canvas", people, first, rows, names)

    for column, heading in enumerate(headings):
        own = [row for row in rows if _PARTICIPANT.fullmatch(tidy(row[column]))]
        identifiers = {tidy(row[column]) for row in own}
        is_one_word = len({re.sub(r"\d+$", "", text) for text in identifiers}) == 1
        if heading == "identifier" or (
            len(headings) > 4
            and len(identifiers) > len(rows) / 2
            and is_one_word
            and not _GROUP.match(heading)
            and (maximum_columns(own) or heading in ("id", "标识符", "identifiant"))
        ):
            return _from_moodle(first, rows, own, column) if own else None
    return None


def maximum_columns(rows: Table) -> list[int]:
    """Those with one number such as 100.00 all the way down, as Moodle's maximum grade is."""
    columns = [{tidy(cell) for cell in column} for column in zip(*rows)]
    return [
        n for n, cells in enumerate(columns) if len(cells) == 1 and _MAXIMUM.fullmatch(min(cells))
    ]


def _from_moodle(headings: list[str], rows: Table, own: Table, identifier: int) -> Roster:
    names = _columns(headings, _NAME)[:1]
    if not names and "Status" not in headings[identifier + 1 : identifier + 2]:
        names = [(identifier + 1) % len(headings)]  # as Moodle has it, in any language
    others = [n for n in _columns(headings, _NUMBER) if n != identifier]
    groups, statuses = _columns(headings, _GROUP), _columns(headings, _STATUS)
    people = []
    for row in own:
        person = _person(row, names, [identifier, *others])
        name, number = person.name or person.number, _PARTICIPANT.sub(r"\1", person.number)
        group, status = (tidy(row[found[0]]) if found else "" for found in (groups, statuses))
        is_late = bool(_LATE.search(status)) or (False if status.startswith("Submitted") else None)
        people.append(Person(name, number, person.other_numbers, row, group, is_late))
    return Roster("moodle", people, headings, rows, names)


# ----------------------------------------- A plain list -----------------------------------------


def _under_headings(table: Table) -> list[Person]:
    """The headings may stand under a title, and again further down or to the right."""
    blocks: list[tuple[list[int], list[int], list[Person]]] = []
    current = 0  # the first of the blocks that the latest headings began
    for row in table:
        if headed := _blocks(row):
            current = len(blocks)
            blocks += [(names, numbers, []) for names, numbers in headed]
        else:
            for names, numbers, people in blocks[current:]:
                people.append(_person(row, names, numbers))
    return [person for _, _, people in blocks for person in people if person.name]


def _blocks(headings: list[str]) -> list[tuple[list[int], list[int]]]:
    """The columns of names and of numbers, in each block. A repeated heading begins the next."""
    numbers = _columns(headings, _NUMBER) + _columns(headings, _LOGIN)
    names = [n for n in _columns(headings, _NAME) if n not in numbers]
    parts: list[dict[str, int]] = [{}]
    for n in sorted({*numbers, *names}):
        heading = tidy(headings[n]).replace(" ", "").casefold()
        if heading in parts[-1]:
            parts.append({})
        parts[-1][heading] = n
    blocks = [
        ([n for n in names if n in part.values()], [n for n in numbers if n in part.values()])
        for part in parts
    ]
    return [block for block in blocks if all(block)]


def _without_headings(path: Path, rows: Table) -> list[Person]:
    """There must then be just two columns, and one of them of numbers."""
    filled = [row for row in rows if sum(bool(tidy(cell)) for cell in row) > 1]
    columns = [n for n in range(len(rows[0])) if any(tidy(row[n]) for row in filled)]
    numbers = [n for n in columns if all(re.search(r"\d", row[n]) for row in filled[1:] or filled)]
    if len(columns) != 2 or len(numbers) != 1:
        raise ValueError(
            f"Cannot tell which columns of {path} hold the numbers and the names. Head them "
            '"Number" and "Name", or "学号" and "姓名".'
        )
    names = [n for n in columns if n not in numbers]
    return [_person(row, names, numbers) for row in filled if re.search(r"\d", row[numbers[0]])]
