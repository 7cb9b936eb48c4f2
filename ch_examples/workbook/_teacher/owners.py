"""With a roster, a notebook goes to the one person whom its path names, whatever the layout."""

from __future__ import annotations

import contextlib
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from ch_examples.workbook._running.archives import entries, is_container, unpacked
from ch_examples.workbook._teacher.layouts import (
    SITES,
    Student,
    from_a_site,
    is_work,
    tell_namesakes_apart,
)
from ch_examples.workbook._teacher.matching import Doubt, Matcher, Reading, fitting
from ch_examples.workbook._teacher.roster import Person, Roster

Way = dict[Path, Reading]  # the folders and zips that lead to a file, and the file


class Claim(NamedTuple):
    student: Student
    owners: list[Person]  # one person, a team, or nobody
    doubt: str = ""  # why nobody
    other_name: str | None = None  # if only a number tells the owner, the words beside it


def claims_in(
    paths: list[Path], roster: Roster, scratch: Path, layout: str | None, skip: set[Path]
) -> list[Claim]:
    claims = list(_Walk(Matcher(roster), scratch, layout, skip).through(paths, {}, Counter()))
    for person in roster.people:
        own = [claim for claim in claims if person in claim.owners and not claim.student.is_stray]
        for rival in _rivals(own):
            doubt = f"fits {person}, but so does a hand-in with another name or number"
            claims[claims.index(rival)] = Claim(rival.student, [], doubt)
    tell_namesakes_apart([claim.student for claim in claims if claim.student.site])
    return claims


def _rivals(claims: list[Claim]) -> list[Claim]:
    """Of one person's hand-ins, those that seem to be from different people."""
    sent = [claim for claim in claims if claim.student.site]
    if len({(claim.student.name, claim.student.number) for claim in sent}) > 1:
        return sent
    names = [claim.other_name for claim in claims if claim.other_name]
    are_alike = all(min(names, key=len) in name for name in names)
    if are_alike and all(claim.other_name is not None for claim in claims):
        return []
    return [claim for claim in claims if claim.other_name]


class _Walk(NamedTuple):
    matcher: Matcher
    scratch: Path
    layout: str | None
    skip: set[Path]  # the teacher's own files

    def through(self, paths: list[Path], way: Way, so_far: Counter[str]) -> Iterator[Claim]:
        """A course site knows who sent a file, so no other name in its path counts."""
        paths = [path for path in paths if path.resolve() not in self.skip]
        for site in SITES:
            sent = dict.fromkeys(path for path in paths if self.is_from(site, path.name))
            paths = [path for path in paths if path not in sent]
            for student in from_a_site(site, list(sent)):
                try:
                    yield Claim(student, self.matcher.by_the_site(student))
                except Doubt as doubt:
                    yield Claim(student, [], str(doubt))

        work = {path for path in paths if is_work(path, self.scratch)}
        common = self.matcher.common_to([_name_of(path) for path in work])
        owners = _owners_on(way)[0] if any(step.is_sure for step in way.values()) else []
        for path in paths:
            name = _name_of(path)
            if owners:  # within someone's own folder, only another's name or number matters
                name = re.sub(rf"(?<!\d)(\d{{1,3}}|{re.escape(owners[0].number)})(?!\d)", " ", name)
            step = self.matcher.read(name, common) if path in work or not owners else Reading([])
            if (
                len(work) == 1
                and not any(earlier.words for earlier in way.values())
                and not step.people
            ):
                step = step._replace(words="")  # the folder of the whole class
            yield from self.into(path, {**way, path: step}, path in work, so_far or Counter())

    def is_from(self, site: str, name: str) -> bool:
        match = SITES[site].match(name)
        if match and site == "canvas" and match["number"] and self.layout != site:
            return not self.layout and self.matcher.is_from_canvas(match["name"], match["number"])
        return bool(match)

    def into(self, path: Path, way: Way, is_work: bool, so_far: Counter[str]) -> list[Claim]:
        """A folder or zip stays whole, with its helpers and data, if it is all one person's."""
        place = PurePosixPath(*(step.name for step in way))
        student = Student(str(place.parent / _name_of(path)), [path], is_stray=not is_work)
        student.number = max(re.findall(r"\d{6,}", student.name), key=len, default="")
        student.own_names = {str(place): path}
        inner = None
        if is_container(path) and not path.is_symlink() and len(way) <= 20:
            with contextlib.suppress(ValueError, OSError):  # its hand-in will say why
                inner = list(
                    self.through(entries(unpacked(path, self.scratch, so_far)), way, so_far)
                )
        owners, doubt = _owners_on(way)
        claims = [claim for claim in inner or [] if claim.owners or not claim.student.is_stray]
        if inner is None or (owners and not claims):
            sure = [step for step in way.values() if step.is_sure]
            is_named = not sure or any(step.is_by_name for step in sure)
            return [Claim(student, owners, doubt, None if is_named else sure[0].words)]
        is_one = all(claim.owners and claim.owners == claims[0].owners for claim in claims[1:])
        if not (claims and is_one) or any(claim.student.site for claim in claims):
            return inner
        if not (owners and claims[0].owners):
            student.name = claims[0].student.name
        return [claims[0]._replace(student=student)]


def _name_of(path: Path) -> str:
    return path.name if path.is_dir() else path.stem


def _owners_on(way: Way) -> tuple[list[Person], str]:
    """The one person whom all its names can mean, or else the reason."""
    steps = list(way.values())
    if doubts := [step.doubt for step in steps if step.doubt]:
        return [], doubts[0]
    # A short number in a folder that may be a stranger's is more likely the chapter's.
    unsure = [s for n, s in enumerate(steps) if s.people and not any(t.words for t in steps[:n])]
    telling = [step for step in steps if step.is_sure] or unsure
    named = list(dict.fromkeys(person for step in telling for person in step.people))
    agreed = [person for person in named if all(person in step.people for step in telling)]
    return (agreed, "") if len(agreed) == 1 else ([], fitting(named))
