"""Finds the data sets in a source, chooses one, and accounts for every other file.

`read`, `import` and `doctor` are three views of the Account that this gives.
"""

from __future__ import annotations

import enum
import os
import re
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Union

from dataset.formats import _unused
from dataset.formats._account import Account, Entry, Fate
from dataset.formats._assembly import assemble
from dataset.formats._content import Reading
from dataset.formats._files import File, Lister
from dataset.formats._forms import FORM
from dataset.formats._grouping import Member, group, is_readable_form
from dataset.formats._names import part_in, without_part

PathLike = Union[str, "os.PathLike[str]"]
Paths = Union[PathLike, Sequence[PathLike], None]
_FEWEST_LOOSE_PICTURES = 5  # fewer are taken for illustrations
_DIM_PIXEL = 64  # if none is as bright as this, the data has another scale


class _Look(enum.Enum):
    """How much a group of files looks like a data set, before it is read."""

    LIKELY = enum.auto()
    POSSIBLE = enum.auto()  # pictures with neither a part nor a numbered class
    UNLIKELY = enum.auto()  # a table of a few columns, or a few loose pictures


@contextmanager
def scanning(
    source: PathLike | None, label: str | int | None = None, train: Paths = None, test: Paths = None
) -> Iterator[Scan]:
    with tempfile.TemporaryDirectory() as scratch:
        lister = Lister(Path(scratch), Reading(label))
        yield Scan(Path(os.path.expanduser(source or ".")), lister, train, test)


class Scan:
    def __init__(self, source: Path, lister: Lister, train: Paths, test: Paths) -> None:
        self.source, self._reading = source, lister.reading
        self._assembled: dict[str, Account] = {}
        if train is None and test is None:
            self.files = lister.files_in(source)
            self.groups = group(self.files, source)
            return
        self.files, self.groups = [], {"": []}
        for part, paths in (("train", train), ("test", test)):
            files = _named_files(source, lister, paths)
            self.files += files
            for members in group(files, source).values():
                self.groups[""] += [m._replace(part=part, is_named=True) for m in members]

    def account(self, choose: str | None = None) -> Account:
        is_a_name = choose is None or choose in self.groups
        wants_validation = not is_a_name and part_in(str(choose)) == "validation"
        if wants_validation:
            choose = without_part(str(choose)) or None
        result = self._likeliest() if choose is None else self._chosen(choose)
        self._account_for_the_rest(result, was_chosen=choose is not None)
        if not (result.error or result.arrays):
            result.error = _unused.why_there_is_no_data(result, self.source)
        result.error = result.error or _unused.why_it_is_incomplete(result, choose is not None)
        _set_validation_aside(result, wants_validation, choose)
        images = [array for (_, kind), array in result.arrays.items() if kind == "images"]
        brightest = max((x.max(initial=0) for x in images), default=0)
        if 0 < brightest < _DIM_PIXEL:
            result.notes.append(f"The pixels only reach {brightest}, not 255. Scale them first.")
        return result

    def _chosen(self, choose: str) -> Account:
        word = re.compile(rf"(?<![a-z0-9]){re.escape(choose)}(?![a-z0-9])", re.I)
        names = [choose] if choose in self.groups else list(filter(word.search, self.groups))
        if not names:
            return Account(error=f"{self.source} has no {choose!r}. {_how_to_choose(self.groups)}")
        return self._the_one_among(names)

    def _likeliest(self) -> Account:
        names = {look: [n for n in self.groups if _look(self.groups[n]) is look] for look in _Look}
        result = self._the_one_among(names[_Look.LIKELY])
        if names[_Look.POSSIBLE] and not (result.error or result.has_images):
            return self._the_one_among(names[_Look.POSSIBLE])
        others = (
            _unused.entry_of_other_form(f, False) for f in self.files if not is_readable_form(f)
        )
        if not names[_Look.LIKELY] and all(entry.fate is Fate.UNRELATED for entry in others):
            return self._the_one_among(names[_Look.UNLIKELY])
        return result

    def _the_one_among(self, names: list[str]) -> Account:
        """Copies of one data set are no choice to make. The small ones are the quickest to read."""
        best, errors = Account(), []
        for name in sorted(names, key=lambda name: sum(_size(m.file) for m in self.groups[name])):
            if name not in self._assembled:
                self._assembled[name] = assemble(self.groups[name], self._reading)
            found = self._assembled[name]
            if found.error:
                errors.append(found.error)
            elif not found.arrays:
                continue
            elif not best.arrays or (found.has_images and not best.has_images):
                best = found
            elif found.has_images == best.has_images and not found.has_same_data(best):
                error = f"{self.source} holds several data sets. {_how_to_choose(names)}"
                return Account(error=error)
        if errors and not best.has_images:
            return Account(error=errors[-1])
        return Account(list(best.entries), dict(best.arrays), best.class_names, list(best.notes))

    def _account_for_the_rest(self, result: Account, was_chosen: bool) -> None:
        accounted = {entry.file.location for entry in result.entries}
        is_of_pictures = any(entry.file.form is FORM["picture"] for entry in result.entries)
        for name, members in self.groups.items():
            if not members or members[0].file.location in accounted:
                continue
            other = self._assembled.get(name)
            if other is not None and not (was_chosen and result.arrays):
                result.entries += _unused.entries_of_other_set(members, other, result)
                continue
            is_beside_pictures = is_of_pictures and members[0].file.form is FORM["picture"]
            may_be_data = is_beside_pictures or _look(members) is not _Look.UNLIKELY
            fate = Fate.LEFT_OUT if may_be_data and not was_chosen else Fate.UNRELATED
            detail = f'it belongs to another set. To read that, choose "{name}"'
            result.entries += [Entry(member.file, fate, detail) for member in members]
        for file in self.files:
            if not is_readable_form(file):
                result.entries.append(_unused.entry_of_other_form(file, len(self.files) == 1))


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


def _named_files(source: Path, lister: Lister, paths: Paths) -> list[File]:
    """Each is a path from the source folder, or else from the working directory."""
    files = []
    for path in [paths] if isinstance(paths, (str, os.PathLike)) else paths or []:
        own = Path(os.path.expanduser(path))
        files += lister.files_in(source / own if os.path.lexists(source / own) else own)
    return files


def _look(members: list[Member]) -> _Look:
    files = [member.file for member in members]
    if all(file.form is FORM["csv"] and file.is_only_named_so and _size(file) for file in files):
        return _Look.UNLIKELY
    if files[0].form is not FORM["picture"]:
        return _Look.LIKELY
    if any(member.part or (member.class_name or "").isdecimal() for member in members):
        return _Look.LIKELY
    has_classes = len({member.class_name for member in members}) > 1
    return _Look.POSSIBLE if has_classes or len(files) >= _FEWEST_LOOSE_PICTURES else _Look.UNLIKELY


def _size(file: File) -> int:
    return 0 if file.problem else os.path.getsize(file.location)


def _how_to_choose(names: Iterable[str]) -> str:
    listing = "".join(f"\n  {name}" for name in sorted(names))
    return f'Either {_unused.NAME_THE_FILES}, or pass choose="NAME" (--choose), one of:{listing}'
