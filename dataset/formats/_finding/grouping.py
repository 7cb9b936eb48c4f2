"""Sorts files into data sets, by their formats and names alone."""

from __future__ import annotations

from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from dataset._loader import loader
from dataset.formats._account import File
from dataset.formats._finding.names import parse_name, part_of_folder, without_sizes
from dataset.formats._forms import FORM

_PICTURE = FORM["picture"]


class _Key(NamedTuple):
    place: tuple[str, ...]
    stem: str
    form: str


def is_readable(file: File) -> bool:
    return file.form.read is not None or file.form is _PICTURE


def group(files: list[File], source: Path) -> dict[str, list[File]]:
    """The files of each data set, each with its part, under a name to choose the set by."""
    part_of_source = part_of_folder(source.name) if source.is_dir() else None
    picture_folders = {file.names[:-1] for file in files if file.form is _PICTURE}
    classes = {folder for folder in picture_folders if _is_class(folder, picture_folders)}
    groups: dict[_Key, list[File]] = defaultdict(list)
    for file in filter(is_readable, files):
        folders = file.names[:-1]
        if file.form is _PICTURE and folders in classes:
            folders, file = folders[:-1], file._replace(class_name=folders[-1])
        # Folders named for a part, or like Kaggle's for the file in them, are not a set's name.
        part = next(filter(None, map(part_of_folder, reversed(folders))), part_of_source)
        place = tuple(n for n in folders if not (part_of_folder(n) or loader.key_of_name(n)))
        if file.form is _PICTURE:
            stem, shard = "" if file.class_name or part else "loose", None
        else:
            own_part, stem, shard = parse_name(file.names[-1], file.form is FORM["parquet"])
            part = own_part or part
        if file.form is FORM["idx"] and not part:  # renamed, so its name says nothing
            stem = ""
        shard = None if file.location == source else shard  # one may be asked for by itself
        groups[_Key(place, stem, file.form.name)].append(file._replace(part=part, shard=shard))

    groups = _joined_across_sizes(groups)
    names = ["/".join(filter(None, [*key.place, key.stem])) for key in groups]
    return {
        name if name and names.count(name) == 1 else f"{name} {key.form}".strip(): groups[key]
        for key, name in zip(groups, names)
    }


def _is_class(folder: tuple[str, ...], picture_folders: set[tuple[str, ...]]) -> bool:
    """A folder named "train" is a class, if it lies beside car and truck and not beside test."""
    if not folder or not part_of_folder(folder[-1]):
        return bool(folder)
    beside = [other[-1] for other in picture_folders - {folder, ()} if other[:-1] == folder[:-1]]
    return bool(beside) and not any(map(part_of_folder, beside))


def _joined_across_sizes(groups: dict[_Key, list[File]]) -> dict[_Key, list[File]]:
    """Such as mnist_train_small.csv and mnist_test.csv, if each part then comes just once."""
    alike: dict[_Key, list[_Key]] = defaultdict(list)
    for key in groups:
        alike[key._replace(stem=without_sizes(key.stem))].append(key)
    joined = {}
    for short_key, keys in alike.items():
        parts = [part for key in keys for part in {file.part for file in groups[key]}]
        if len(keys) > 1 and None not in parts and len(set(parts)) == len(parts):
            joined[short_key] = [file for key in keys for file in groups[key]]
        else:
            joined.update({key: groups[key] for key in keys})
    return joined
