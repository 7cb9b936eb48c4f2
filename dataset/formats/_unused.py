"""The files that a read did not use: why not, and whether the data may lack something for it."""

from __future__ import annotations

from dataset.formats._account import Account, Entry, Fate
from dataset.formats._files import File
from dataset.formats._forms import FORM
from dataset.formats._grouping import Member, is_readable_form
from dataset.formats._names import parse_name, part_in, part_of_folder

NAME_THE_FILES = "name the files with train= and test= (--train and --test on the command line)"
_FAILED = (Fate.ERROR, Fate.NEEDS_ARGUMENT)
_ONLY_LABELS = "it has labels, but no images"


def entries_of_other_set(members: list[Member], other: Account, result: Account) -> list[Entry]:
    """For a data set that was read, and not chosen."""
    if other.error and not other.with_fate(*_FAILED):  # no one file is at fault
        return [Entry(member.file, Fate.ERROR, other.error.rstrip(".")) for member in members]
    if other.arrays and result.arrays and not other.error:
        if other.has_same_data(result):
            return [Entry(member.file, Fate.COPY) for member in members]
        return [Entry(member.file, Fate.LEFT_OUT, _ONLY_LABELS) for member in members]
    sound = [
        Entry(e.file, Fate.LEFT_OUT, "its set was not read") for e in other.with_fate(Fate.USED)
    ]
    return [entry for entry in other.entries if entry.fate is not Fate.USED] + sound


def entry_of_other_form(file: File, is_alone: bool) -> Entry:
    """For a file that no reader takes."""
    if file.problem:
        return Entry(file, Fate.ERROR if file.form or is_alone else Fate.LEFT_OUT, file.problem)
    if file.form in (FORM["zip"], FORM["tar"]):
        return Entry(file, Fate.ERROR, "it is empty, or not the archive that its name says")
    is_seldom_data = file.form in (FORM["web page"], FORM["office"], FORM["torch"])
    if (
        file.form
        and file.form.advice
        and (is_alone or part_in(file.names[-1]) or not is_seldom_data)
    ):
        return Entry(file, Fate.LEFT_OUT, file.form.advice)
    return Entry(file, Fate.UNRELATED, "it is not a form of data")


def why_there_is_no_data(result: Account, source: object) -> str:
    troubles = result.with_fate(*_FAILED, Fate.LEFT_OUT)
    for entry in troubles + [e for e in result.entries if is_readable_form(e.file)]:
        if entry.file.form or entry.fate is Fate.ERROR:
            return str(entry)
    expected = "Expected IDX, .npz, a pickle, CSV, ARFF, parquet or pictures."
    return f"{source} holds no data set. {troubles[0] if troubles else expected}"


def why_it_is_incomplete(result: Account, was_chosen: bool) -> str:
    """Trouble with an unused file is an error if the data may lack something because of it."""
    for entry in result.with_fate(*_FAILED, Fate.LEFT_OUT):
        is_of_another_set = was_chosen and is_readable_form(entry.file)
        if not is_of_another_set and _leaves_a_gap(entry, result):
            return f"{entry} If it is not part of the data, {NAME_THE_FILES}."
    return ""


def _leaves_a_gap(entry: Entry, result: Account) -> bool:
    file = entry.file
    if file.form is FORM["heic"] or (file.problem and not file.form):
        pictures = [e.file for e in result.with_fate(Fate.USED) if e.file.form is FORM["picture"]]
        folders = {p.names[:depth] for p in pictures for depth in range(len(p.names))}
        if file.names[:-1] in folders:  # it may be a picture, or a class, of this set
            return True
    lacking = {part for part in ("train", "test") if any(a is None for a in result.part(part))}
    if entry.detail == _ONLY_LABELS:
        return any(x is not None and t is None for x, t in map(result.part, lacking))
    parts = [parse_name(file.names[-1], False).part, *map(part_of_folder, file.names[:-1])]
    if part := next(filter(None, parts), None):
        return part in lacking
    return bool(lacking) and entry.fate in _FAILED
