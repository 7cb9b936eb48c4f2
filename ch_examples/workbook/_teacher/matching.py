"""Whom on the roster a name means. A number and a name must agree, and nothing is guessed."""

from __future__ import annotations

import re
from collections import defaultdict
from itertools import islice, permutations
from typing import NamedTuple

from ch_examples.workbook._teacher.layouts import Student
from ch_examples.workbook._teacher.names import CHAPTER, CHINESE, VERSION, numbers_in, words_in
from ch_examples.workbook._teacher.roster import Person, Roster

_WORK = (
    r"(?<![a-z])(?:homework|hw|assignment|exercises?|lab|task|sheet|chapter|ch|notebook|solutions?"
    r"|submission|work|mnist|late)(?![a-z])|第.{1,3}?[章次周]|(?:作业|作業|实验|练习)[一二三四五六七八九十]*"
)
_NUMBERED_WORK = re.compile(rf"(?i)(?:{_WORK})[\s_#-]*\d+")
_NO_NAME = re.compile(rf"(?i){_WORK}|{VERSION.pattern[4:]}|报告|[提补迟]交|的")
_SURNAMES = (  # the commonest, of some 85% of people
    "王李张刘陈杨黄赵吴周徐孙马朱胡郭何高林罗郑梁谢宋唐许韩冯邓曹彭曾肖田董袁潘于蒋蔡余杜叶程苏魏吕丁任沈"
    "姚卢姜崔钟谭陆汪范金石廖贾夏韦付方白邹孟熊秦邱江尹薛闫段雷侯龙史陶黎贺顾毛郝龚邵万钱严覃武戴莫孔向汤"
)
_SHORT = 3  # a number of so few digits may be the week's, or anything's


class Reading(NamedTuple):
    """What the name of one file or folder says."""

    people: list[Person]  # whom it may mean
    sign: str = ""  # "name" or "number". A short number is no sure sign
    rest: str = ""  # its other words, which may be a name that we cannot compare
    doubt: str = ""  # why it means nobody, whatever else the path says


def fitting(people: list[Person]) -> str:
    return f"fits {' and '.join(map(str, dict.fromkeys(people))) or 'nobody'}"


class Matcher:
    def __init__(self, roster: Roster) -> None:
        self.site, self.words = roster.site, {p: _letters_in(p.name) for p in roster.people}
        self.by_code: dict[str, list[Person]] = defaultdict(list)  # a number, or a user name
        self.by_name: dict[str, list[Person]] = defaultdict(list)  # in any order, as in silvaana
        for person, words in self.words.items():
            for code in {person.number, *person.other_numbers} - {""}:
                self.by_code[code.casefold().lstrip("0")].append(person)  # as Excel drops zeros
            for name in set(map("".join, islice(permutations(words), 120))) - {""}:
                self.by_name[name].append(person)
        # The longest goes first, so that 王明华 is not 王明 too. Chinese has no spaces to go by.
        names = "|".join(map(" ?".join, sorted(self.by_name, key=len, reverse=True))) or "#"
        self.names = re.compile(rf"(?<![^ {CHINESE}])(?:{names})(?![^ {CHINESE}])")

    def read(self, name: str, common: set[str]) -> Reading:
        """`common` has the words and numbers that tell nobody apart."""
        text = " ".join(_letters_in(CHAPTER.sub(" ", name)))
        names = {tuple(self.by_name[found.replace(" ", "")]) for found in self.names.findall(text)}
        named = sorted((person for namesakes in names for person in namesakes), key=str)
        rest = _NO_NAME.sub(" ", self.names.sub("#", text))
        words = [word for word in words_in(rest) if word not in common]
        codes = {*numbers_in(name), *(word for word in words_in(name) if not word.isdecimal())}
        codes = {code.lstrip("0") for code in codes if code not in common or len(code) > 5}
        surely = {p for code in codes if len(code) > _SHORT for p in self.by_code[code]}
        if len(names) > 1 or len(surely) > 1:
            return Reading([], doubt=fitting([*sorted(surely, key=str), *named]))

        numbered = list(surely) or [p for code in sorted(codes) for p in self.by_code[code]]
        partly = [p for p in numbered if not named and set(words).intersection(self.words[p])]
        if agreeing := partly or [person for person in numbered if person in named]:
            return Reading(agreeing, "name")
        free = {n.lstrip("0") for n in numbers_in(_NUMBERED_WORK.sub(" ", name))} | set(words)
        numbered = list(surely) or [p for code in sorted(codes & free) for p in self.by_code[code]]
        if numbered and named:
            return Reading([], doubt=f"has the number of {numbered[0]}, but the name of {named[0]}")
        words = [word for word in words if not self.by_code[word]]
        if surely and any(self._is_a_strangers(word, name, numbered[0]) for word in words):
            return Reading([], doubt=f"has the number of {numbered[0]}, but not the name")
        if surely:
            return Reading(numbered, "number", "".join(words))
        # A longer name, or another number like theirs, shows that it is someone else.
        lengths = {len(code) for code in codes if len(code) > _SHORT and code.isdecimal()}
        named = [person for person in named if len(person.number.lstrip("0")) not in lengths]
        if named and not re.search(r"\b\w#|#\w", rest):
            return Reading(named, "name", "".join(words))
        return Reading([] if words else numbered, rest="".join(words))

    def _is_a_strangers(self, word: str, file_name: str, person: Person) -> bool:
        """Pinyin cannot be compared with characters."""
        if re.match(f"[{CHINESE}]", person.name):
            return word[0] in _SURNAMES and len(word) > 1
        is_capitalised = len(word) > 2 and word.title() in file_name
        is_anothers = any(word in words for words in self.words.values())
        return is_anothers or (is_capitalised and word not in "".join(self.words[person]))

    def is_from_canvas(self, name: str, number: str) -> bool:
        """A student's own week_3_20241234_alice has that form too, but its start names nobody."""
        is_named = name.islower() and "".join(words_in(name)) in self.by_name
        numbered = self.by_code[number]
        if self.site == "canvas" and any(person.number == number for person in numbered):
            return is_named or not name or len(number) > _SHORT
        return is_named and not (numbered and len(number) > _SHORT)

    def by_the_site(self, student: Student) -> tuple[list[Person], str]:
        """One person or a team, or else why nobody. Moodle names a team's folder for the team."""
        whole = words_in(student.name_on_the_site)
        members = [p for p in self.words if p.group and words_in(p.group) == whole]
        if groups := sorted({person.group for person in members}):
            return (members, "") if len(groups) == 1 else ([], f"fits {' and '.join(groups)}")
        people, sign, rest, _ = self.read(student.name, set())
        people = people if sign == "number" or not rest else []  # a site gives the whole name
        numbered = [person for person in self.words if person.number == student.number]
        if student.site == "blackboard":  # the title and the user name may both have a _
            parts = student.name_on_the_site.casefold().split("_")
            users = [self.by_code["_".join(parts[n:]).lstrip("0")] for n in range(1, len(parts))]
            people = next(filter(None, users), self.read(student.name_on_the_site, set()).people)
        elif student.site == self.site and student.number and whole == words_in(student.name):
            people = numbered  # on any other list, the site's number means nothing
            if numbered and self.site == "moodle" and not self._is_name_of(numbered[0], whole):
                return [], f"has the number of {numbered[0]}, but not the name. Is it a team's?"
        people = [person for person in people if person in numbered] or people
        return (people, "") if len(people) == 1 else ([], fitting(people))

    def _is_name_of(self, person: Person, words: list[str]) -> bool:
        """A team's name may stand before it. Hidden identities have no name to compare."""
        letters = "".join(words).rstrip("0123456789")
        is_hidden = "".join(words_in(person.row[0])) == letters + person.number  # "participant123"
        ends = [self.by_name.get(letters[n:], []) for n in range(len(letters))]
        return is_hidden or person.number in person.name or any(person in end for end in ends)


def _letters_in(name: str) -> list[str]:
    return words_in(re.sub(r"\d+", " ", name))
