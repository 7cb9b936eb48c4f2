"""Sorts files into data sets, by their forms and names alone."""

from __future__ import annotations

from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from dataset._loader import loader
from dataset.formats._files import File
from dataset.formats._forms import FORM
from dataset.formats._names import parse_name, part_of_folder, without_sizes

_PICTURE = FORM["picture"]


class Member(NamedTuple):
    file: File
    part: str | None  # "train", "test" or "validation", if the path says so
    shard: tuple[int, int | None] | None = None
    class_name: str | None = None  # a picture's class folder
    is_named: bool = False  # by train= or test=, which beats what the content says


class _Key(NamedTuple):
    place: tuple[str, ...]
    stem: str
    form: str


def is_readable_form(file: File) -> bool:
    return file.form is not None and (file.form.read is not None or file.form is _PICTURE)


def group(files: list[File], source: Path) -> dict[str, list[Member]]:
    """The files of each data set, under a name to choose it by."""
    part_of_source = part_of_folder(source.name) if source.is_dir() else None
    picture_folders = {file.names[:-1] for file in files if file.form is _PICTURE}
    classes = {folder for folder in picture_folders if _is_class(folder, picture_folders)}
    groups: dict[_Key, list[Member]] = defaultdict(list)
    for file in filter(is_readable_form, files):
        assert file.form is not None
        folders, class_name = file.names[:-1], None
        if file.form is _PICTURE and folders in classes:
            folders, class_name = folders[:-1], folders[-1]
        # Folders named for a part, or like Kaggle's for the file in them, are not a set's name.
        part = next(filter(None, map(part_of_folder, reversed(folders))), part_of_source)
        place = tuple(n for n in folders if not (part_of_folder(n) or loader.key_of_name(n)))
        if file.form is _PICTURE:
            stem = "" if class_name or part else "loose"
            groups[_Key(place, stem, "picture")].append(Member(file, part, None, class_name))
            continue
        name = parse_name(file.names[-1], is_parquet=file.form is FORM["parquet"])
        is_renamed_idx = file.form is FORM["idx"] and not (name.part or part)
        key = _Key(place, "" if is_renamed_idx else name.stem, file.form.name)
        is_the_source = file.location == source  # one shard may be asked for by itself
        groups[key].append(Member(file, name.part or part, None if is_the_source else name.shard))

    groups = _joined_across_sizes(groups)
    names = {key: "/".join(filter(None, [*key.place, key.stem])) for key in groups}
    all_names = list(names.values())
    return {
        name if name and all_names.count(name) == 1 else f"{name} {key.form}".strip(): groups[key]
        for key, name in names.items()
    }


def _is_class(folder: tuple[str, ...], picture_folders: set[tuple[str, ...]]) -> bool:
    """A folder named "train" is a class, if it lies beside car and truck and not beside test."""
    if not folder or not part_of_folder(folder[-1]):
        return bool(folder)
    beside = [other[-1] for other in picture_folders - {folder, ()} if other[:-1] == folder[:-1]]
    return bool(beside) and not any(map(part_of_folder, beside))


def _joined_across_sizes(groups: dict[_Key, list[Member]]) -> dict[_Key, list[Member]]:
    """Such as mnist_train_small.csv and mnist_test.csv, if each part then comes just once."""
    alike: dict[_Key, list[_Key]] = defaultdict(list)
    for key in groups:
        alike[key._replace(stem=without_sizes(key.stem))].append(key)
    joined = {}
    for short_key, keys in alike.items():
        parts = [part for key in keys for part in {member.part for member in groups[key]}]
        if len(keys) > 1 and None not in parts and len(set(parts)) == len(parts):
            joined[short_key] = [member for key in keys for member in groups[key]]
        else:
            joined.update({key: groups[key] for key in keys})
    return joined
