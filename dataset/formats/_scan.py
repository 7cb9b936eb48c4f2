"""Finds the data sets in a source, chooses one, and accounts for every other file.

`read`, `import` and `doctor` are three views of the Account that this gives.
"""

from __future__ import annotations

import os
import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Union

import numpy as np

from dataset.formats._account import Account, Entry, Fate
from dataset.formats._assembly import assemble
from dataset.formats._content import Reading
from dataset.formats._files import File, Lister
from dataset.formats._forms import FORM
from dataset.formats._grouping import Member, group, is_readable_form
from dataset.formats._names import parse_name, part_in, part_of_folder, without_part

PathLike = Union[str, "os.PathLike[str]"]
Paths = Union[PathLike, Sequence[PathLike], None]
_NAME_THE_FILES = "name the files with train= and test= (--train and --test on the command line)"
_FEWEST_LOOSE_PICTURES = 5  # fewer are taken for illustrations


@contextmanager
def scanning(
    source: PathLike | None, label: str | int | None = None, train: Paths = None, test: Paths = None
) -> Iterator[Scan]:
    with tempfile.TemporaryDirectory() as scratch:
        yield Scan(
            Path(os.path.expanduser(source or ".")),
            Lister(Path(scratch), Reading(label)),
            train,
            test,
        )


class Scan:
    def __init__(self, source: Path, lister: Lister, train: Paths, test: Paths) -> None:
        self.source, self._reading = source, lister.reading
        self._assembled: dict[str, Account] = {}
        if train is None and test is None:
            self.files = lister.files_in(source)
            part = part_of_folder(source.name) if source.is_dir() else None
            self.groups = group(self.files, part)
            return
        self.files, members = [], []
        for part, paths in (("train", train), ("test", test)):
            for files in _named_files(source, lister, paths):
                self.files += files
                members += [
                    m._replace(part=part, is_named=True)
                    for g in group(files, part).values()
                    for m in g
                ]
        self.groups = {"": members}

    def account(self, choose: str | None = None) -> Account:
        wants_validation = (
            choose not in (None, *self.groups) and part_in(choose or "") == "validation"
        )
        if wants_validation:
            choose = without_part(choose or "") or None
        names = self._candidates(choose)
        result = self._choose_among(names) if names else Account()
        if choose is not None and not names:
            result.error = f"{self.source} has no {choose!r}. {_how_to_choose(list(self.groups))}"
        self._account_for_the_rest(result, names, is_chosen=choose is not None)
        result.error = result.error or self._reason_if_incomplete(result, choose is not None)
        _set_validation_aside(result, wants_validation, choose)
        brightest = max(
            (a.max(initial=0) for (_, k), a in result.arrays.items() if k == "images"), default=0
        )
        if 0 < brightest < 64:
            result.notes.append(
                f"The pixels only reach {brightest}, not 255. Scale them before you train."
            )
        return result

    def _candidates(self, choose: str | None) -> list[str]:
        if choose is None:
            likely = [name for name, members in self.groups.items() if _is_likely_data(members)]
            return likely or list(self.groups)
        word = re.compile(rf"(?<![a-z0-9]){re.escape(choose)}(?![a-z0-9])", re.I)
        return [choose] if choose in self.groups else list(filter(word.search, self.groups))

    def _assemble(self, name: str) -> Account:
        if name not in self._assembled:
            self._assembled[name] = assemble(self.groups[name], self._reading)
        return self._assembled[name]

    def _choose_among(self, names: list[str]) -> Account:
        """Copies of one data set are no choice to make."""
        best: Account | None = None
        for name in sorted(names, key=lambda name: sum(_size(m.file) for m in self.groups[name])):
            found = self._assemble(name)
            if found.error or not found.arrays:
                continue
            if best is None or (found.has_images and not best.has_images):
                best = found
            elif found.has_images == best.has_images and not _same_data(found, best):
                return Account(
                    error=f"{self.source} holds several data sets. {_how_to_choose(names)}"
                )
        if best is None:
            errors = [self._assemble(name).error for name in names]
            return Account(error=next(filter(None, errors), ""))
        return Account(list(best.entries), dict(best.arrays), best.class_names, list(best.notes))

    def _account_for_the_rest(self, result: Account, names: list[str], is_chosen: bool) -> None:
        seen = {entry.file.location for entry in result.entries}
        for name, members in self.groups.items():
            if members and members[0].file.location in seen:
                continue
            other = self._assembled.get(name)
            if other is None or (is_chosen and name not in names):
                is_worth_a_word = _may_be_data(members, result) and not is_chosen
                fate = Fate.LEFT_OUT if is_worth_a_word else Fate.UNRELATED
                entries = [
                    Entry(m.file, fate, f'it belongs to another set. Choose "{name}"')
                    for m in members
                ]
            elif other.arrays and not other.error and result.arrays:
                is_copy = _same_data(other, result)
                fate, detail = (Fate.COPY, "") if is_copy else (Fate.LEFT_OUT, "it has no images")
                entries = [Entry(member.file, fate, detail) for member in members]
            elif other.error and not other.with_fate(Fate.ERROR, Fate.NEEDS_ARGUMENT):
                entries = [
                    Entry(member.file, Fate.ERROR, other.error.rstrip(".")) for member in members
                ]
            else:
                entries = [
                    e._replace(fate=Fate.LEFT_OUT, detail="its set was not read")
                    if e.fate is Fate.USED
                    else e
                    for e in other.entries
                ]
            result.entries += entries
        for file in self.files:
            if not is_readable_form(file):
                result.entries.append(_entry_for_other_form(file, is_alone=len(self.files) == 1))

    def _reason_if_incomplete(self, result: Account, is_chosen: bool) -> str:
        """Trouble with an unused file is an error if the data may lack something because of it."""
        troubles = result.with_fate(Fate.ERROR, Fate.NEEDS_ARGUMENT, Fate.LEFT_OUT)
        if not result.arrays:
            reasons = [
                *troubles,
                *(entry for entry in result.entries if is_readable_form(entry.file)),
            ]
            reasons.sort(
                key=lambda entry: entry.file.form is None
            )  # a stray link is the least likely
            expected = "Expected IDX, .npz, a pickle, CSV, ARFF, parquet or pictures."
            if reasons and (reasons[0].file.form or reasons[0].file.location == self.source):
                return str(reasons[0])
            return f"{self.source} holds no data set. {reasons[0] if reasons else expected}"
        used = [entry.file for entry in result.with_fate(Fate.USED)]
        for members in self.groups.values():  # a file of this very set that gave nothing
            if used[0] in (member.file for member in members):
                own = {
                    member.file.location
                    for member in members
                    if member.file.form is not FORM["picture"]
                }
                for entry in result.with_fate(Fate.UNRELATED, Fate.LEFT_OUT):
                    if entry.file.location in own:
                        return str(entry)
        for entry in troubles:
            if not (is_chosen and is_readable_form(entry.file)) and _leaves_a_gap(
                entry, result, used
            ):
                return f"{entry} If it is not part of the data, {_NAME_THE_FILES}."
        result.entries = [
            e._replace(fate=Fate.LEFT_OUT) if e.fate in (Fate.ERROR, Fate.NEEDS_ARGUMENT) else e
            for e in result.entries
        ]
        return ""


def _leaves_a_gap(entry: Entry, result: Account, used: list[File]) -> bool:
    file = entry.file
    if used[0].form is FORM["picture"] and (
        file.form is FORM["heic"] or (file.problem and not file.form)
    ):
        folders = {other.names[:depth] for other in used for depth in range(len(other.names))}
        if file.names[:-1] in folders:  # it may be a picture, or a class, of this set
            return True
    lacking = {part for part in ("train", "test") if any(a is None for a in result.part(part))}
    parts = [parse_name(file.names[-1], False).part, *map(part_of_folder, file.names[:-1])]
    part = next(filter(None, parts), None)
    if entry.detail == "it has no images":  # labels, perhaps those of images that have none
        return any(x is not None and t is None for x, t in map(result.part, lacking))
    return part in lacking if part else bool(lacking) and entry.fate is not Fate.LEFT_OUT


def _entry_for_other_form(file: File, is_alone: bool) -> Entry:
    if file.problem:
        return Entry(file, Fate.ERROR if file.form or is_alone else Fate.LEFT_OUT, file.problem)
    if file.form in (FORM["zip"], FORM["tar"]):
        return Entry(file, Fate.ERROR, "it is empty, or not the archive that its name says")
    is_document = file.form in (FORM["web page"], FORM["office"], FORM["torch"])
    if file.form and file.form.advice and (is_alone or not is_document or part_in(file.names[-1])):
        return Entry(file, Fate.LEFT_OUT, file.form.advice)
    return Entry(file, Fate.UNRELATED, "it is not a form of data")


def _set_validation_aside(result: Account, is_wanted: bool, choose: str | None) -> None:
    held_out = {
        kind: result.arrays.pop((part, kind))
        for part, kind in list(result.arrays)
        if part == "validation"
    }
    if is_wanted and not (held_out or result.error):
        result.error = "There is no validation part. Leave out choose=."
    elif held_out and (is_wanted or not result.arrays):
        result.arrays = {("train", kind): array for kind, array in held_out.items()}
    elif held_out:
        word = f"{choose} validation" if choose else "validation"
        result.notes.append(
            f"There is also a validation part of {len(next(iter(held_out.values()))):,} samples, "
            f'which is not used. To get it as the first part, pass choose="{word}" (--choose).'
        )


def _named_files(source: Path, lister: Lister, paths: Paths) -> Iterator[list[File]]:
    """Each is a path from the source folder, or else from the working directory."""
    for path in [paths] if isinstance(paths, (str, os.PathLike)) else paths or []:
        own = Path(os.path.expanduser(path))
        yield lister.files_in(source / own if os.path.lexists(source / own) else own)


def _is_likely_data(members: list[Member]) -> bool:
    """Not so a table of a few columns, or pictures with neither a part nor a numbered class."""
    if members and members[0].file.form is FORM["picture"]:
        return any(member.part or (member.class_name or "").isdecimal() for member in members)
    return any(
        not (m.file.is_only_named_so and _size(m.file)) or m.file.form is not FORM["csv"]
        for m in members
    )


def _may_be_data(members: list[Member], result: Account) -> bool:
    if members[0].file.form is not FORM["picture"]:
        return _is_likely_data(members)
    is_of_pictures = any(entry.file.form is FORM["picture"] for entry in result.entries)
    return is_of_pictures or len(members) >= _FEWEST_LOOSE_PICTURES


def _size(file: File) -> int:
    return 0 if file.problem else os.path.getsize(file.location)


def _same_data(a: Account, b: Account) -> bool:
    same_slots = a.arrays.keys() == b.arrays.keys()
    return same_slots and all(np.array_equal(a.arrays[slot], b.arrays[slot]) for slot in a.arrays)


def _how_to_choose(names: list[str]) -> str:
    listing = "".join(f"\n  {name}" for name in sorted(names))
    return f'Either {_NAME_THE_FILES}, or pass choose="NAME" (--choose NAME), with one of:{listing}'
