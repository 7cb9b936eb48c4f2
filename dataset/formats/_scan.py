"""Sorts the files of a folder or an archive into data sets, by their forms and names."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from dataset._loader import loader
from dataset._progress import counted
from dataset.formats import _archives
from dataset.formats._content import NotData
from dataset.formats._sniff import READ_ERRORS, cause_of, sniff

_PART = re.compile(
    r"(?:(?<![a-z])|(?<=mnist))(train|test|t10k)(?:ing)?[ _-]?(?:set|data)?(?![a-z])"
)
_NOT_THE_NAME = re.compile(
    r"\d+-of-\d+|\(\d+\)|(?<![a-z])(images?|imgs?|labels?|idx\d?|ubyte|int|[xy])(?![a-z])"
    r"|(\.(gz|bz2|xz|csv|tsv|txt|arff|npz|npy|pkl|parquet))+$"
)
_FILE_ERRORS: tuple[type[Exception], ...] = (*READ_ERRORS, MemoryError)
_FORM_OF_NAME = {
    "idx": r"ubyte|idx\d",
    "csv": r"\.[ct]sv(\.gz)?$",
    "picture": r"\.(png|jpe?g|bmp)$",
}


class Source(NamedTuple):
    path: Path
    form: str
    part: str | None  # "train" or "test", if the path says so
    label: str | None = None  # a picture's class folder


class Skipped(loader.MnistError):
    """A sound file that holds something else."""


@contextmanager
def blaming(path: Path) -> Iterator[None]:
    """Turn a reader's error into a MnistError that names the file."""
    try:
        yield
    except _FILE_ERRORS as error:
        cause = cause_of(error)
        message = f"{path}{', ' if cause.startswith('line ') else ': '}{cause}."
        remedy = "" if ". " in cause else " Check the path, or get another copy."
        raise (Skipped if isinstance(error, NotData) else loader.MnistError)(
            message + remedy
        ) from None


def _words(name: str) -> str:
    return re.sub("(?<=[a-z])(?=[A-Z])", "-", name).lower()


def _part(match: re.Match[str] | None) -> str | None:
    return match and ("train" if match[1] == "train" else "test")


def _form(path: Path, alone: bool) -> str | None:
    """By content. A file that is named like data but is none goes to that reader, to be named."""
    by_name = next(
        (f for f, mark in _FORM_OF_NAME.items() if re.search(mark, path.name.lower())), None
    )
    try:
        form = sniff(path)
    except READ_ERRORS:
        if alone or (re.search(r"\.(zip|tgz|tar|npz|gz)$", path.name) and not by_name):
            raise
        return by_name
    if form == "web page" and (alone or by_name):
        raise ValueError("it is a web page, not data. Download the file itself, or from elsewhere")
    if form in (None, "text") and not path.name.endswith((".md5", ".sha256")):
        return "csv" if form and alone else by_name
    return form


class Scan:
    """`.groups` has the files of each data set found, by a name to choose it by."""

    def __init__(self, root: Path, scratch: Path) -> None:
        self.scratch = scratch
        self.unpacked: dict[Path, Path] = {}  # a scratch folder -> its archive
        self.other_forms: set[str | None] = set()
        self._groups: dict[tuple[str, str], list[Source]] = defaultdict(list)
        self._loose_pictures: dict[tuple[str, str], list[Source]] = defaultdict(list)
        if root.is_dir():
            self._folder(root, (), _part(_PART.fullmatch(_words(root.name))), depth=0)
        else:
            self._file(root, (), None, depth=0, alone=True)

        found = self._groups or self._loose_pictures
        names = [name for name, _ in found]
        self.groups = {
            name if name and names.count(name) == 1 else f"{name} {form}".strip(): sources
            for (name, form), sources in found.items()
        }

    def _folder(self, top: Path, above: tuple[str, ...], part: str | None, depth: int) -> None:
        for count, path in enumerate(counted(_files_below(top), f"Looking in {top.name}", "files")):
            if count >= _archives.MAX_FILES:
                raise loader.MnistError(
                    f"{top} has more than the limit of {count:,} files. Name the data's own folder."
                )
            self._file(path, above + path.relative_to(top).parts[:-1], part, depth, alone=False)

    def _file(
        self, path: Path, folders: tuple[str, ...], part: str | None, depth: int, alone: bool
    ) -> None:
        with blaming(path):
            form = _form(path, alone)
            if form in ("zip", "tar"):
                if depth == 3:
                    raise ValueError("archives are nested past the limit of 3. Unpack it yourself")
                folder = self.scratch / f"{len(self.unpacked):06}" / path.name
                self.unpacked[folder] = path
                _archives.extract(path, form, folder)
        if form in ("zip", "tar"):
            self._folder(folder, folders if alone else (*folders, path.name), part, depth + 1)
            return
        if form in (None, "text", "web page", "torch", "office"):
            self.other_forms.add(form)
            return

        # Folders named for a part, or like Kaggle's for the file in them, are not a set's name.
        parts = [_part(_PART.fullmatch(_words(name))) for name in folders]
        part = next(filter(None, reversed(parts)), part)
        place = [n for n, p in zip(folders, parts) if not p and not loader.key_of_name(n)]
        if form == "picture":
            label = place.pop() if folders and not parts[-1] and place else None
            in_a_set = part is not None or (label or "").isdecimal()
            groups = self._groups if in_a_set else self._loose_pictures
            groups["/".join(place), form].append(Source(path, form, part, label))
            return
        words = _words(path.name)
        part = _part(_PART.search(words)) or part
        stem = re.sub(r"[\W_]+", "-", _NOT_THE_NAME.sub("", _PART.sub("", words))).strip("-")
        if form == "idx" and part is None:  # renamed files: only their content can pair them
            stem = ""
        self._groups["/".join(filter(None, [*place, stem])), str(form)].append(
            Source(path, str(form), part)
        )


def _files_below(top: Path) -> Iterator[Path]:
    seen = set()
    for folder, below, names in os.walk(top, followlinks=True):
        real = os.path.realpath(folder)
        below[:] = (
            [] if real in seen else sorted(n for n in below if not n.startswith((".", "__MACOSX")))
        )
        if real not in seen:
            paths = (Path(folder, name) for name in sorted(names) if not name.startswith("."))
            yield from (path for path in paths if os.path.isfile(path))
        seen.add(real)
