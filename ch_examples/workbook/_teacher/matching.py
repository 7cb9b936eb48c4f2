"""Whom on the roster a name means. A number and a name must agree, and nothing is guessed."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

from ch_examples.workbook._course.checks import TASKS_BY_CHAPTER
from ch_examples.workbook._teacher.layouts import Student
from ch_examples.workbook._teacher.names import VERSION, is_chinese, numbers_in, words_in
from ch_examples.workbook._teacher.roster import Person, Roster

_WORK = (
    r"(?<![a-z])(?:homework|hw|assignment|exercises?|lab|task|sheet|chapter|ch|notebook|solutions?"
    r"|submission|work|mnist)(?![a-z])|第.{1,3}?[章次周]|(?:作业|作業|实验|练习)[一二三四五六七八九十]*"
)
_NUMBERED_WORK = re.compile(rf"(?i)(?:{_WORK})[\s_#-]*(\d+)")
_NO_NAME = re.compile(
    rf"(?i){'|'.join(TASKS_BY_CHAPTER)}|{_WORK}|{VERSION.pattern[4:]}|报告|[提补迟]交|的|\blate\b"
)
_SURNAMES = (  # the commonest, of some 85% of people
    "王李张刘陈杨黄赵吴周徐孙马朱胡郭何高林罗郑梁谢宋唐许韩冯邓曹彭曾肖田董袁潘于蒋蔡余杜叶程苏魏吕丁任沈"
    "姚卢姜崔钟谭陆汪范金石廖贾夏韦付方白邹孟熊秦邱江尹薛闫段雷侯龙史陶黎贺顾毛郝龚邵万钱严覃武戴莫孔向汤"
)
_SHORT = 3  # a number of so few digits may be the week's, or anything's


class Doubt(Exception):
    """Why a hand-in is given to nobody."""


class Reading(NamedTuple):
    """What the name of one file or folder says."""

    people: list[Person]  # whom it may mean
    is_sure: bool = False  # as a short number alone is not
    is_by_name: bool = False
    words: str = ""  # those that may be somebody's name
    doubt: str = ""


def fitting(people: list[Person]) -> str:
    return f"fits {' and '.join(map(str, people)) or 'nobody'}"


def _name_words(file_name: str) -> list[str]:
    """Those that may be a person's name."""
    return words_in(re.sub(r"\d+", " ", _NO_NAME.sub(" ", file_name)))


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
        joined = {"".join(words[n:] + words[:n]) for n in range(len(words))}
        return _Keys(numbers, {word for word in words if not word.isdecimal()}, joined)

    def is_named_by(self, words: set[str]) -> bool:
        return bool(self.words) and (self.words <= words or bool(self.joined & words))

    def likeness(self, words: set[str]) -> int:
        """How many letters of the name are among these words. Chinese has no spaces to go by."""
        whole = [j for j in self.joined for w in words if j == w or (is_chinese(j) and j in w)]
        return max([*map(len, whole), sum(map(len, self.words & words))])

    def taken_from(self, words: list[str]) -> list[str] | None:
        """The words that are left without the whole name, or None if they do not have it."""
        if self.words and self.words <= set(words):
            return list((Counter(words) - Counter(self.words)).elements())
        for n, word in enumerate(words):
            for name in sorted(self.joined):
                if name == word or (is_chinese(name) and name in word):
                    return [*words[:n], *word.split(name, 1), *words[n + 1 :]]
        return None


class Matcher:
    def __init__(self, roster: Roster) -> None:
        self.roster = roster
        self.keys = {person: _Keys.of(person) for person in roster.people}
        self.known = {part for keys in self.keys.values() for part in keys.words | keys.joined}

    def common_to(self, names: list[str]) -> set[str]:
        """What most names in a folder have is the week's, the course's or the class's."""
        uses = Counter(part for name in names for part in {*numbers_in(name), *_name_words(name)})
        return {part for part, count in uses.items() if count > max(len(names) / 2, 1)} - self.known

    def is_from_canvas(self, name: str, number: str) -> bool:
        """A student's own week_3_20241234_alice has that form too, but its start names nobody."""
        is_named = name.isascii() and any(name in keys.joined for keys in self.keys.values())
        numbered = [p for p, keys in self.keys.items() if number.lstrip("0") in keys.numbers]
        if self.roster.site == "canvas" and any(person.number == number for person in numbered):
            return is_named or not name or len(number) > _SHORT
        return is_named and not (numbered and len(number) > _SHORT)

    def by_the_site(self, student: Student) -> list[Person]:
        """One person, or a team. Moodle's folder for a team has the team's name and number."""
        people, whole = self.roster.people, words_in(student.name_on_the_site)
        members = [person for person in people if person.group and words_in(person.group) == whole]
        if len(groups := sorted({person.group for person in members})) > 1:
            raise Doubt(f"fits the groups {' and '.join(groups)}")
        if not members and len(members := self._named_by_the_site(student)) != 1:
            raise Doubt(fitting(members))
        return members

    def _named_by_the_site(self, student: Student) -> list[Person]:
        words, everyone = words_in(student.name), self.keys.items()
        named = [
            p for p, keys in everyone if keys.words == set(words) or "".join(words) in keys.joined
        ]
        if student.site == self.roster.site and student.number:
            numbered = [person for person in self.keys if person.number == student.number]
            if student.site == "canvas" or (numbered and self._is_name_of(numbered[0], student)):
                return numbered
            if numbered and not student.is_in_a_group:
                raise Doubt(f"has the number of {numbered[0]}, but not the name. Is it a team's?")
            return named if student.is_in_a_group else []
        if student.site == "blackboard":  # the title and the user name may both have a _
            parts = student.name_on_the_site.casefold().split("_")
            codes = ["_".join(parts[n:]).lstrip("0") for n in range(1, len(parts))]
            users = [person for code in codes for person, keys in everyone if code in keys.numbers]
            return users[:1] or self.read(student.name_on_the_site, set()).people
        # The site's number means nothing on another list. A number in the name may.
        if any(len(number) > _SHORT for number in numbers_in(student.name)):
            return self.read(student.name, set()).people
        code = student.number.lstrip("0")
        return [person for person in named if code in self.keys[person].numbers] or named

    def _is_name_of(self, person: Person, student: Student) -> bool:
        """A team's name may stand before it. Hidden identities have no name to compare."""
        letters = "".join(words_in(student.name_on_the_site))
        identifier = "".join(words_in(person.row[0]))  # "participant123", in any language
        is_hidden = identifier == letters.rstrip("0123456789") + person.number
        is_hidden |= person.number in re.findall(r"\d+", person.name)
        return is_hidden or letters.endswith(tuple(self.keys[person].joined))

    def read(self, name: str, common: set[str]) -> Reading:
        """`common` has the words and numbers that tell nobody apart."""
        own_words = set(_name_words(name)) - common
        words = own_words | set(words_in(name)) - common
        numbers = {n.lstrip("0") for n in numbers_in(name) if len(n) > 5 or n not in common}
        codes = numbers | {word for word in words if not word.isdecimal()}  # s1234, or a login
        long_codes = {code for code in codes if len(code) > _SHORT}
        numbered = [person for person, keys in self.keys.items() if keys.numbers & codes]
        surely = [person for person in numbered if self.keys[person].numbers & long_codes]
        likeness = {person: keys.likeness(words) for person, keys in self.keys.items()}
        # The longest name goes first, so that 王明华 is not 王明 too.
        ranked = sorted(
            filter(likeness.get, likeness), key=lambda p: (-likeness[p], p not in numbered)
        )
        likest = [person for person in ranked if likeness[person] == likeness[ranked[0]]]
        for several in (self._named_in_full(name, ranked), surely):
            if len(several) > 1:
                return Reading([], doubt=fitting(several))

        rest = "".join(word for word in _name_words(name) if word in own_words)
        if not surely:
            # A number like this person's, but another, shows someone else of that name.
            lengths = {len(number) for number in numbers if len(number) > _SHORT}
            named = [person for person in likest if self.keys[person].is_named_by(words)]
            likest = named or (likest if len(likest) == 1 and likest[0] in numbered else [])
            likest = [p for p in likest if not lengths & set(map(len, self.keys[p].numbers))]
            of_the_work = {number.lstrip("0") for number in _NUMBERED_WORK.findall(name)}
            numbered = [
                p for p in numbered if p in likest or not self.keys[p].numbers & of_the_work
            ]
            if not likest:
                return Reading([] if own_words else numbered, words=rest)
        numbered = surely or numbered
        agreeing = [person for person in numbered if person in likest]
        if numbered and likest and not agreeing:
            return Reading(
                [], doubt=f"has the number of {numbered[0]}, but the name of {likest[0]}"
            )
        if not likest and self._has_another_name(name, own_words, numbered[0]):
            return Reading([], doubt=f"has the number of {numbered[0]}, but not the name")
        rest = "" if rest in "".join(codes & self.keys[(numbered or likest)[0]].numbers) else rest
        return Reading(agreeing or likest or numbered, True, bool(likest), rest)

    def _named_in_full(self, file_name: str, people: list[Person]) -> list[Person]:
        """No word serves for two of them."""
        words, named = words_in(re.sub(r"\d+", " ", file_name)), []
        for person in people:
            if (rest := self.keys[person].taken_from(words)) is not None:
                words = rest
                named.append(person)
        return named

    def _has_another_name(self, file_name: str, words: set[str], person: Person) -> bool:
        """One that is not on the roster. Pinyin cannot be compared with characters."""
        if is_chinese(person.name):
            return any(word[0] in _SURNAMES and len(word) > 1 for word in words)
        capitalised = [word for word in re.findall(r"[^\W\d_]{3,}", file_name) if word.istitle()]
        known = "".join(self.keys[person].joined) + " " + " ".join(self.keys[person].numbers)
        strange = [word for word in words_in(" ".join(capitalised)) if word in words]
        return any(word not in known for word in strange)
