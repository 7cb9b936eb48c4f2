"""Reads the files of one data set, and puts their pieces together."""

from __future__ import annotations

import filecmp
import re
from collections import defaultdict

import numpy as np

from dataset._arrays import Array
from dataset._loader import loader
from dataset.formats import _picture_folders
from dataset.formats._account import Account, Entry, Fate
from dataset.formats._content import NeedsArgument, NotData, NotRead, OverLimit, Piece, Reading
from dataset.formats._files import File
from dataset.formats._forms import FORM
from dataset.formats._grouping import Member
from dataset.formats._names import COPY_MARK
from dataset.formats._streams import cause_of

_FATE_OF_ERROR: dict[type, Fate] = {
    NotData: Fate.UNRELATED,
    NotRead: Fate.LEFT_OUT,
    NeedsArgument: Fate.NEEDS_ARGUMENT,
}
_OTHER_SIZE = "its folder's pictures have another size than the classes'"
_Slot = tuple[str, str]  # a part, and "images" or "labels"


def assemble(members: list[Member], reading: Reading) -> Account:
    account = Account()
    pictures = [member for member in members if member.file.form is FORM["picture"]]
    if pictures:
        _add_pictures(account, pictures, reading)
    _add_files(account, [m for m in members if m.file.form is not FORM["picture"]], reading)

    _unswap_official_parts(account.arrays)
    for part in ("train", "test", "validation"):
        x, t = account.part(part)
        if x is not None and t is not None and len(x) != len(t):
            names = ", ".join(entry.file.shown for entry in account.with_fate(Fate.USED)[:4])
            account.error = (
                f"There are {len(x)} {part} images but {len(t)} labels, from {names}. Check that "
                "the files belong together."
            )
    failures = account.with_fate(Fate.ERROR, Fate.NEEDS_ARGUMENT)
    if account.arrays:  # a file of this very set that gave nothing leaves it incomplete
        unused = account.with_fate(Fate.UNRELATED, Fate.LEFT_OUT)
        failures += [entry for entry in unused if entry.file.form is not FORM["picture"]]
    account.error = str(failures[0]) if failures else account.error
    return account


def _failure(file: File, error: Exception) -> Entry:
    if isinstance(error, (OverLimit, ImportError)):
        raise loader.MnistError(f"{file.shown}: {error}.") from None
    return Entry(file, _FATE_OF_ERROR.get(type(error), Fate.ERROR), cause_of(error))


def _add_files(account: Account, members: list[Member], reading: Reading) -> None:
    shards: dict[_Slot, dict[int, tuple[Array, Member]]] = defaultdict(dict)
    for member in sorted(members, key=lambda member: len(member.file.shown)):  # originals first
        file = member.file
        assert file.form is not None and file.form.read is not None
        try:
            if file.problem:
                raise ValueError(file.problem)
            with np.errstate(all="ignore"):
                pieces = file.form.read(file.location, reading)
            if member.is_named:  # of a file with several parts, just the one asked for
                asked = [piece for piece in pieces if piece.part == member.part] or pieces[:1]
                pieces = [piece._replace(part=member.part) for piece in asked]
            parts = [_place(shards, piece, member, len(members)) for piece in pieces]
        except Exception as error:  # damage can make a parser raise nearly anything
            account.entries.append(_failure(file, error))
            continue
        used_as = " and ".join(dict.fromkeys(part for found in parts for part in found))
        account.entries.append(Entry(file, Fate.USED if used_as else Fate.COPY, used_as))
        account.notes += [f"{file.shown}: {piece.note}." for piece in pieces if piece.note]

    for slot, numbered in shards.items():
        first = next(iter(numbered.values()))[1]
        arrays = [numbered[number][0] for number in sorted(numbered)]
        problem = "" if first.is_named else _missing_shard(sorted(numbered), first)
        if len({array.shape[1:] for array in arrays}) > 1:
            problem = (
                "its fellow shards have images of other sizes. Check that they belong together"
            )
        if problem:
            account.entries = [entry for entry in account.entries if entry.file is not first.file]
            account.entries.append(Entry(first.file, Fate.ERROR, problem))
        else:
            account.arrays[slot] = arrays[0] if len(arrays) == 1 else np.concatenate(arrays)


def _missing_shard(numbers: list[int], first: Member) -> str:
    total = (first.shard and first.shard[1]) or len(numbers)
    start = 1 if numbers[0] > 0 and numbers[-1] == total else 0  # some count from 1
    absent = [number for number in range(start, start + total) if number not in numbers]
    if absent or len(numbers) > total:
        cause = f"shard {absent[0]:05} is missing" if absent else "there are more than that"
        return f"it is one of {total} shards, but {cause}. Get them all again"
    return ""


def _place(
    shards: dict[_Slot, dict[int, tuple[Array, Member]]], piece: Piece, member: Member, count: int
) -> list[str]:
    """Returns the parts to which the piece added something new."""
    number, parts = member.shard[0] if member.shard else 0, []
    for kind, array in (("images", piece.images), ("labels", piece.labels)):
        if array is None:
            continue
        array = _undo_emnist(member.file.names[-1], kind, array)
        for part, values in _by_part(array, piece, member, count).items():
            earlier, other = shards[part, kind].setdefault(number, (values, member))
            if other is member:
                parts.append(part)
            elif not np.array_equal(earlier, values):
                raise NeedsArgument(
                    f"it and {other.file.shown} both hold the {part} {kind}, and differ. Name the "
                    "files with train= and test= (--train and --test on the command line)"
                )
    return parts


def _by_part(array: Array, piece: Piece, member: Member, file_count: int) -> dict[str, Array]:
    if part := piece.part or member.part:
        return {part: array}
    if len(array) == 70000:  # OpenML's copy
        return {"train": array[:60000], "test": array[60000:]}
    # Of four renamed IDX files, only the count tells which are the test set.
    is_test = file_count > 2 and member.file.form is FORM["idx"] and len(array) == 10000
    return {"test" if is_test else "train": array}


def _add_pictures(account: Account, members: list[Member], reading: Reading) -> None:
    by_name = {member.file.names: member.file for member in members}
    originals = []
    for member in members:
        file, (*folders, name) = member.file, member.file.names
        twin = by_name.get((*folders, COPY_MARK.sub("", name)), file)
        if file.problem:
            account.entries.append(Entry(file, Fate.ERROR, file.problem))
        elif (
            twin is not file
            and not twin.problem
            and filecmp.cmp(twin.location, file.location, False)
        ):
            account.entries.append(Entry(file, Fate.COPY, f"of {twin.shown}"))
        else:
            originals.append(member)

    originals.sort(key=lambda member: _picture_folders.sort_key(member.file.names))
    try:
        illustrations = _picture_folders.other_sized_classes(list(map(_as_picture, originals)))
        used = [member for member in originals if member.class_name not in illustrations]
        pieces, account.class_names = _picture_folders.read(list(map(_as_picture, used)), reading)
    except _picture_folders.BadPicture as error:
        account.entries.append(Entry(used[error.index].file, Fate.ERROR, str(error)))
        pieces = []
    except (ValueError, ImportError) as error:
        account.entries.append(_failure(members[0].file, error))
        pieces = []
    explained = {entry.file.location for entry in account.entries}
    for member in originals:
        if pieces and member.class_name not in illustrations:
            account.entries.append(Entry(member.file, Fate.USED, member.part or "train"))
        elif member.file.location not in explained:
            detail = _OTHER_SIZE if pieces else "its set was not read"
            account.entries.append(Entry(member.file, Fate.LEFT_OUT, detail))
    for images, labels, part, note in pieces:
        found = {(str(part), "images"): images, (str(part), "labels"): labels}
        account.arrays.update({slot: a for slot, a in found.items() if a is not None})
        account.notes += [note] if note else []


def _as_picture(member: Member) -> _picture_folders.Picture:
    file = member.file
    return _picture_folders.Picture(
        file.location, file.names, member.part or "train", member.class_name
    )


def _unswap_official_parts(arrays: dict[_Slot, Array]) -> None:
    """Official training and test files are known by content, even under each other's names."""
    for kind in ("images", "labels"):
        train, test = arrays.get(("train", kind)), arrays.get(("test", kind))
        if train is None or test is None or len(train) >= len(test):
            continue
        if loader.identify(test.astype(np.uint8)):
            arrays["train", kind], arrays["test", kind] = test, train


def _undo_emnist(file_name: str, kind: str, array: Array) -> Array:
    """EMNIST stores its images transposed, and counts its letters from 1."""
    match = re.match(r"emnist[-_](letters)?", file_name.lower())
    if match and kind == "images":
        return np.ascontiguousarray(array.transpose(0, 2, 1))
    return array - 1 if match and match[1] and array.min(initial=1) > 0 else array
