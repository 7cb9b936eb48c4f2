"""With a roster, a notebook goes to the one person whom its path names, whatever the layout."""

from __future__ import annotations

import contextlib
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from ch_examples.workbook._running.archives import entries, is_container, unpacked
from ch_examples.workbook._teacher.layouts import SITES, Student, from_a_site, is_work, name_of
from ch_examples.workbook._teacher.matching import Matcher, Reading, fitting
from ch_examples.workbook._teacher.names import numbers_in, words_in
from ch_examples.workbook._teacher.roster import Person

Way = dict[Path, Reading]  # the folders and zips that lead to a file, and the file
_SHORT_NUMBER = re.compile(r"(?<!\d)\d{1,3}(?!\d)")


class Walk(NamedTuple):
    matcher: Matcher
    scratch: Path
    layout: str | None
    skip: set[Path]  # the teacher's own files

    def through(self, paths: list[Path], way: Way, so_far: Any = None) -> Iterator[Student]:
        """A course site knows who sent a file, so no other name in its path counts."""
        paths = [path for path in paths if path.resolve() not in self.skip]
        for site in SITES:
            sent = [path for path in paths if self._is_from(site, path.name)]
            paths = sorted(set(paths).difference(sent))
            for student in from_a_site(site, sent):
                student.owners, student.doubt = self.matcher.by_the_site(student)
                yield student

        work = {path: name_of(path) for path in paths if is_work(path, self.scratch)}
        uses = Counter(w for name in work.values() for w in {*numbers_in(name), *words_in(name)})
        common = {part for part in uses if uses[part] > max(len(work) / 2, 1)}  # as the week is
        owners = _owners_on(way)[0] if any(step.sign for step in way.values()) else []
        for path in paths:
            name = name_of(path) if path in work or not owners else ""
            if owners:  # in someone's own folder, only another's name or long number matters
                name = _SHORT_NUMBER.sub(" ", name.replace(owners[0].number or " ", " "))
            step = self.matcher.read(name, common)
            if len(work) == 1 and not (way or step.people):  # the folder of the whole class
                step = step._replace(rest="")
            yield from self._into(path, {**way, path: step}, path in work, so_far or Counter())

    def _is_from(self, site: str, name: str) -> bool:
        match = SITES[site].match(name)
        if match and site == "canvas" and match["number"] and self.layout != site:
            return not self.layout and self.matcher.is_from_canvas(match["name"], match["number"])
        return bool(match)

    def _into(self, path: Path, way: Way, is_work: bool, so_far: Counter[str]) -> list[Student]:
        """A folder or zip stays whole, with its helpers and data, if it is all one person's."""
        inner, (owners, doubt) = None, _owners_on(way)
        if is_container(path) and not path.is_symlink() and len(way) <= 20:
            with contextlib.suppress(ValueError, OSError):  # its hand-in will say why
                paths = entries(unpacked(path, self.scratch, so_far))
                inner = list(self.through(paths, way, so_far))
        place = PurePosixPath(*(step.name for step in way))
        whole = Student(str(place.parent / name_of(path)), [path], owners=owners, doubt=doubt)
        whole.own_names, whole.is_stray = {str(place): path}, not is_work
        whole.number = max(re.findall(r"\d{6,}", whole.name), key=len, default="")
        if owners and all(step.sign != "name" for step in way.values()):
            whole.other_name = next(step.rest for step in way.values() if step.people)
        parts = [part for part in inner or [] if part.owners or not part.is_stray]
        if inner is None or (owners and all(p.owners == owners and not p.site for p in parts)):
            return [whole]
        is_one = parts and all(part.owners and part.owners == parts[0].owners for part in parts[1:])
        if not is_one or any(part.site for part in parts):
            return inner
        parts[0].paths, parts[0].own_names, parts[0].is_stray = [path], whole.own_names, False
        return parts[:1]


def _owners_on(way: Way) -> tuple[list[Person], str]:
    """The one person whom all its names can mean, or else the reason."""
    steps = list(way.values())
    # A short number in a folder that may be a stranger's is more likely the chapter's.
    unsure = [s for n, s in enumerate(steps) if s.people and not any(t.rest for t in steps[:n])]
    telling = [step for step in steps if step.sign] or unsure
    named = [person for step in telling for person in step.people]
    agreed = {person for person in named if all(person in step.people for step in telling)}
    doubt = next((step.doubt for step in steps if step.doubt), "")
    return (list(agreed), "") if len(agreed) == 1 and not doubt else ([], doubt or fitting(named))


def rivals_among(own: list[Student]) -> list[Student]:
    """Of one person's hand-ins, those that seem to be from different people."""
    if len({(student.name_on_the_site, student.number) for student in own if student.site}) > 1:
        return [student for student in own if student.site]
    names = [student.other_name for student in own if student.other_name]
    is_confirmed = any(student.other_name is None for student in own if not student.is_stray)
    are_alike = all(min(names, key=len) in name for name in names)
    return [student for student in own if student.other_name and (is_confirmed or not are_alike)]
