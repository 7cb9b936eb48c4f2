"""Chooses one data set in a source, and accounts for the other files.

The rule: the sets are read a Rank at a time, until one gives images or an error. Copies count once.
If two sets of that rank differ, the user must choose.

`read`, `import` and `doctor` are three views of the Account that this gives.
"""

from __future__ import annotations

import enum
import os
import re
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain, filterfalse
from pathlib import Path
from typing import Union

from dataset._console import user_path
from dataset._loader import MnistError, loader
from dataset.formats._account import Account, File
from dataset.formats._content import NAME_THE_FILES, LeftOut, NotRead, OnlyLabels, Reading
from dataset.formats._finding.assembly import assemble
from dataset.formats._finding.files import Lister
from dataset.formats._finding.grouping import group, is_readable
from dataset.formats._finding.names import parse_name, part_in, part_of_folder, without_part
from dataset.formats._forms import FORM, UNKNOWN

PathLike = Union[str, "os.PathLike[str]"]
Paths = Union[PathLike, Sequence[PathLike], None]
_DIM_PIXEL = 64  # if none is as bright as this, the data has another scale


class Rank(enum.Enum):
    DATA = 1  # files of data, and pictures in folders named for a part or a digit
    PICTURES = 2  # other pictures: five or more, or in several folders
    CACHE = 3  # what load_mnist has left in the folder
    STRAY = 4  # fewer pictures, or a table of a few columns. Read only if there is nothing else


def rank_of(files: list[File]) -> Rank:
    if all(file.form is FORM["csv"] and file.is_only_named_so and _size(file) for file in files):
        return Rank.STRAY
    if all(map(_is_our_cache, files)):
        return Rank.CACHE
    is_labelled = any(file.part or (file.class_name or "").isdecimal() for file in files)
    if is_labelled or files[0].form is not FORM["picture"]:
        return Rank.DATA
    has_classes = len({file.class_name for file in files}) > 1
    return Rank.PICTURES if has_classes or len(files) >= 5 else Rank.STRAY


def _is_our_cache(file: File) -> bool:
    if file.problem or file.form is not FORM["pickle"]:
        return False
    return loader.read_cache(file.location, largest_plain=0).state is loader.CacheState.OURS


def _size(file: File) -> int:
    return 0 if file.problem else os.path.getsize(file.location)


@contextmanager
def scanning(
    source: PathLike | None, reading: Reading | None = None, train: Paths = None, test: Paths = None
) -> Iterator[Scan]:
    with tempfile.TemporaryDirectory() as scratch:
        lister = Lister(Path(scratch), reading or Reading())
        yield Scan(user_path(os.fspath(source or ".")), lister, train, test)


class Scan:
    def __init__(self, source: Path, lister: Lister, train: Paths, test: Paths) -> None:
        self.source, self._reading = source, lister.reading
        self.sets: dict[str, Account] = {}  # those that have been read
        if train is None and test is None:
            files = lister.files_in(source)
            self.groups = group(files, source)
        else:
            files = [*_given(source, lister, train, "train"), *_given(source, lister, test, "test")]
            self.groups = {"": list(filter(is_readable, files))}
        self._unreadable = list(_unreadable(files))

    def account(self, choose: str | None = None) -> Account:
        wants_validation = choose not in self.groups and part_in(choose or "") == "validation"
        if wants_validation:
            choose = without_part(str(choose)) or None
        found = self._by_rank() if choose is None else self._by_name(choose)
        others = self._of_other_sets(found) if choose is None else []
        unused = [*found.unused, *others, *self._unreadable]
        result = replace(found, arrays=dict(found.arrays), unused=unused, notes=list(found.notes))
        result.error = result.error or _what_is_lacking(result, self.source)
        _set_validation_aside(result, wants_validation, choose)
        brightest = max((x.max(initial=0) for x in result.of_kind("images")), default=0)
        if 0 < brightest < _DIM_PIXEL:
            result.notes.append(f"The pixels only reach {brightest}, not 255. Scale them first.")
        return result

    def _by_rank(self) -> Account:
        names = {r: [n for n, files in self.groups.items() if rank_of(files) is r] for r in Rank}
        found = self._the_one_among(names[Rank.DATA])
        for rank in (Rank.PICTURES, Rank.CACHE):
            if names[rank] and not (found.error or found.of_kind("images")):
                return self._the_one_among(names[rank])
        if not (names[Rank.DATA] or self._unreadable):
            return self._the_one_among(names[Rank.STRAY])
        return found

    def _by_name(self, choose: str) -> Account:
        word = re.compile(rf"(?<![a-z0-9]){re.escape(choose)}(?![a-z0-9])", re.I)
        names = [choose] if choose in self.groups else list(filter(word.search, self.groups))
        if not names:
            error = f"{self.source} has no {choose!r}. {_how_to_choose(self.groups)}"
            return Account(error=MnistError(error))
        return self._the_one_among(names)

    def _the_one_among(self, names: list[str]) -> Account:
        """The small ones come first, since a choice to be made is then found out soonest."""
        best: Account | None = None
        for name in sorted(names, key=lambda name: sum(map(_size, self.groups[name]))):
            if name not in self.sets:
                self.sets[name] = assemble(self.groups[name], self._reading)
            found = self.sets[name]
            if best is None or _worth(found) > _worth(best):
                best = found
            elif found.arrays and _worth(found) == _worth(best) and not found.has_same_data(best):
                error = f"{self.source} holds several data sets. {_how_to_choose(names)}"
                return Account(error=MnistError(error))
        return best or Account()

    def _of_other_sets(self, found: Account) -> Iterator[File]:
        is_of_pictures = any(file.form is FORM["picture"] for file in found.used)
        for name, files in self.groups.items():
            other = self.sets.get(name)
            if other is None:
                is_beside_pictures = is_of_pictures and files[0].form is FORM["picture"]
                if is_beside_pictures or rank_of(files) not in (Rank.CACHE, Rank.STRAY):
                    reason = LeftOut(f'it belongs to another set. To read that, choose "{name}"')
                    yield from (file.unused(reason) for file in files)
            elif other.arrays and not other.of_kind("images") and not other.has_same_data(found):
                yield from (
                    file.unused(OnlyLabels("it has labels, but no images")) for file in files
                )
            elif other is not found:
                yield from other.unused


def _worth(account: Account) -> tuple[bool, ...]:
    """Images count most, then an error, then labels alone."""
    return bool(account.of_kind("images")), bool(account.error), bool(account.arrays)


def _how_to_choose(names: Iterable[str]) -> str:
    listing = "\n  ".join(sorted(names))
    return f'Either {NAME_THE_FILES}, or pass choose="NAME" (--choose), one of:\n  {listing}'


def _given(source: Path, lister: Lister, paths: Paths, part: str) -> Iterator[File]:
    """The files of train= or test=: paths from the source folder, or from the working directory."""
    for path in [paths] if isinstance(paths, (str, os.PathLike)) else paths or []:
        own = user_path(os.fspath(path))
        files = lister.files_in(source / own if os.path.lexists(source / own) else own)
        for file in chain(*group(files, source).values(), filterfalse(is_readable, files)):
            yield file._replace(part=part, is_part_given=True)


def _unreadable(files: list[File]) -> Iterator[File]:
    """Those that no reader takes, but which may be meant as data."""
    for file in filterfalse(is_readable, files):
        is_seldom_data = file.form in (FORM["web page"], FORM["office"], FORM["torch"])
        if file.problem:
            yield file
        elif file.form in (FORM["zip"], FORM["tar"]):
            yield file.unused(ValueError("it is empty, or not the archive that its name says"))
        elif file.form.advice and (
            len(files) == 1 or part_in(file.names[-1]) or not is_seldom_data
        ):
            yield file.unused(NotRead(file.form.advice))


def _what_is_lacking(result: Account, source: Path) -> MnistError | None:
    """Trouble with an unused file is an error if the data may lack something because of it."""
    if not result.arrays:
        for file in result.troubles + result.unused:
            if file.form is not UNKNOWN or file.location == source:
                return MnistError(str(file))
        expected = "Expected IDX, .npz, a pickle, CSV, ARFF, parquet or pictures."
        return MnistError(f"{source} holds no data set. {next(iter(result.troubles), expected)}")
    for file in result.troubles:
        if _leaves_a_gap(file, result):
            return MnistError(f"{file} If it is not part of the data, {NAME_THE_FILES}.")
    return None


def _leaves_a_gap(file: File, result: Account) -> bool:
    folders = file.names[:-1]
    beside = (used.form for used in result.used if used.names[: len(folders)] == folders)
    if file.form in (FORM["heic"], UNKNOWN) and FORM["picture"] in beside:
        return True  # it may be a picture, or a class, of this set
    lacking = set(filterfalse(result.labelled_part, ("train", "test")))
    if file.cause is OnlyLabels:
        return any(x is not None and t is None for x, t in map(result.part, lacking))
    parts = [parse_name(file.names[-1], False)[0], *map(part_of_folder, folders)]
    if part := next(filter(None, parts), None):
        return part in lacking
    return bool(lacking) and file.has_failed and file.form is not UNKNOWN


def _set_validation_aside(result: Account, is_wanted: bool, choose: str | None) -> None:
    slots = [slot for slot in result.arrays if slot[0] == "validation"]
    held_out = {("train", slot[1]): result.arrays.pop(slot) for slot in slots}
    if is_wanted and not (held_out or result.error):
        result.error = MnistError("There is no validation part. Leave out choose=.")
    elif held_out and (is_wanted or not result.arrays):
        result.arrays = held_out
    elif held_out:
        word = f"{choose or ''} validation".strip()
        result.notes.append(
            f"There is also a validation part of {len(next(iter(held_out.values()))):,} samples, "
            f'which is not used. To get it as the first part, pass choose="{word}" (--choose).'
        )
