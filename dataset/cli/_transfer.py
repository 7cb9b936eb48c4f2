"""The commands that move data: fetch, import, export and copy."""

from __future__ import annotations

import itertools
import json
import os
import re
import shlex
import shutil
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from dataset._arrays import Array
from dataset._loader import DATASETS, MnistError, load_mnist, loader
from dataset.checks import check
from dataset.cli._staging import staged
from dataset.formats._account import Account
from dataset.formats._content import Data, Reading
from dataset.formats._finding.picture_sets import ARRANGE
from dataset.formats._forms import FORM, WRITERS
from dataset.formats._read import checked_account

_MOST_PIXELS_CHECKED = 2**23


def fetch(name: str, data_dir: Path | None, mirrors: list[str] | None) -> None:
    """Get a data set ready in a folder"""
    plan = loader.Plan(name, data_dir, mirrors)
    loader.fetch(plan)
    if not all((plan.download_folder / file).is_file() for file in plan.file_names.values()):
        raise MnistError(f"Cannot write into {plan.download_folder}. Pass another --data-dir.")
    print(f"{plan.dataset.title} is ready in {plan.download_folder}. Load it with:")
    print(f"  {call_to_load(name, data_dir)}")


def import_source(
    source: Path | None,
    choose: str | None,
    train: list[Path] | None,
    test: list[Path] | None,
    label: str | None,
    size: int | None,
    data_dir: Path | None,
    force: bool,
) -> None:
    """Bring in data in any format, for load_mnist to load"""
    account = checked_account(source, choose, train, test, Reading(label, size))
    source = source or (train or test or [Path()])[0]
    data = _complete(source, account)
    name = loader.identify(*data[0], *data[1])
    if name is None and data_dir is None:  # keep other data apart from the official files
        stem = (choose or Path(os.path.abspath(source)).name).replace("/", "-")
        # A file loses its endings, such as .csv.gz, but the .1 of v1.1 is part of its name.
        stem = stem if source.is_dir() else re.sub(r"(\.[a-zA-Z]\w*)+$", "", stem)
        data_dir = loader.Plan().folder / "imported" / stem
    plan = loader.Plan(name or "mnist", data_dir)
    _require_no_part_emptied(plan.download_folder, data)
    with staged(plan.download_folder, force) as stage:
        WRITERS["idx"](stage, data, plan.name)
        for path in loader.requested_files(plan):  # under another spelling, these would be loaded
            is_replaced = path.parent == plan.download_folder and (stage / path.name).exists()
            if not is_replaced and path.suffix != ".npz":
                _require_no_clash(path, data)

    _print_origins(account, data)
    _print_problems(data)
    if not len(data[1][0]):
        print("To measure a network, hold some out with dataset.subsets.split_validation(x, t).")
    verdict = f"the official {DATASETS[name].title}" if name else "not a whole official data set"
    print(f"This is {verdict}. It is now in {plan.download_folder}. Load it with:")
    print(f"  {call_to_load(plan.name, data_dir, verify=name is not None)}")


def _listed(items: list[str], most: int) -> str:
    return ", ".join(items[:most]) + (f" and {len(items) - most:,} more" if items[most:] else "")


def _print_origins(account: Account, data: Data) -> None:
    for part, title, (x, t) in zip(("train", "test"), ("training", "test"), data):
        owner = loader.identify(x, t)
        official = f": {DATASETS[owner].title}'s own" if owner else ""
        print(f"{len(x):,} {title} images of {x.shape[1]}x{x.shape[2]}{official}")
        if not len(x):
            continue
        files = [file.shown for file, parts in account.used.items() if part in parts]
        print(f"  from {_listed(files, most=4) or 'the validation part'}")
        labels, counts = np.unique(t, return_counts=True)
        names = [f"{n} ({account.class_names[n]})" if account.class_names else n for n in labels]
        print(f"  in each class: {_listed(list(map('{}: {:,}'.format, names, counts)), most=100)}")


def _print_problems(data: Data) -> None:
    for title, (x, t) in zip(("training", "test"), data):
        if len(x):
            step = x.size // _MOST_PIXELS_CHECKED + 1
            labels = np.unique(t[::step], return_inverse=True)[1]  # any classes will do
            report = check(x[::step], labels, class_count=labels.max() + 1, verbose=False)
            for name, text in report.problems.items():
                print(f"PROBLEM in the {title} images, {name}: {text}")


def _require_no_part_emptied(folder: Path, data: Data) -> None:
    for part, (x, _) in zip(("train", "test"), data):
        path = folder / loader.FILE_NAMES[f"{part}_label"]
        if not len(x) and any(map(len, arrays_in(path))):
            raise MnistError(
                f"{folder} has a {part} part, and this source has none, so it would be lost. "
                "Import both with --train and --test, or pass another --data-dir."
            )


def _require_no_clash(path: Path, data: Data) -> None:
    for array in arrays_in(path):
        is_imported = any(np.array_equal(array, other) for other in (*data[0], *data[1]))
        if not (is_imported or loader.identify(array)):
            raise MnistError(f"{path} is other data under MNIST's name. Pass another --data-dir.")


def arrays_in(path: Path) -> list[Array]:
    """What the loader would read from a file: nothing, if it is missing or damaged."""
    try:
        return list(loader.read_arrays(path).values())
    except MnistError:
        return []


def _complete(source: Path, account: Account) -> Data:
    """load_mnist needs two labelled parts, so one that is missing or unlabelled is left empty."""
    parts = account.part("train"), account.part("test")
    whole = list(map(account.labelled_part, ("train", "test")))
    sample = whole[0] or whole[1]
    if sample is None:
        has_pictures = next(iter(account.used)).form is FORM["picture"]
        remedy = ARRANGE if has_pictures else "Name the folder that holds both"
        raise MnistError(
            f"{source} does not have both images and their labels. {remedy}, or read it with "
            "dataset.formats.read."
        )
    for title, (x, t) in zip(("training", "test"), parts):
        if (x is None) != (t is None):
            present, absent = ("images", "labels") if t is None else ("labels", "images")
            print(
                f"The {title} {present} have no {absent}, and are left out. "
                "dataset.formats.read gives them."
            )

    def stored(x: Array, t: Array) -> tuple[Array, Array]:
        if t.max(initial=0) >= 2**31:
            raise MnistError(f"{source} has a label of {t.max()}. Number the classes from 0.")
        return x, t.astype(np.uint8 if t.max(initial=0) < 256 else np.int32)

    train, test = (stored(*(part or (sample[0][:0], sample[1][:0]))) for part in whole)
    if train[0].shape[1:] != test[0].shape[1:]:
        raise MnistError(f"{source} has training and test images of different sizes. Use one size.")
    return train, test


def export(
    to: str, dest: Path | None, name: str, data_dir: Path | None, verify: bool, force: bool
) -> None:
    """Write a data set for other tools, or for an offline machine"""
    train, test = load_mnist(False, False, name=name, data_dir=data_dir, verify=verify)
    dest = dest or Path(f"{name}-{to}")
    with staged(dest, force) as stage:
        WRITERS[to](stage, ((train[0][:, 0], train[1]), (test[0][:, 0], test[1])), name)
        _require_no_leftovers(dest, stage)
    print(f"Wrote {len(train[1]):,} training and {len(test[1]):,} test images as {to} in {dest}")


def _require_no_leftovers(dest: Path, stage: Path) -> None:
    """What an earlier export left would be read together with the new data."""
    written = {path.relative_to(stage) for path in stage.rglob("*")}
    for path in sorted(written):
        for other in _read_together_with(dest, path):
            is_data = other.is_dir() or (other.exists() and other.suffix in (".png", ".csv"))
            if is_data and other.relative_to(dest) not in written:
                raise FileExistsError(
                    f"{other} is not part of this export, but would be read with it. Export into "
                    "an empty folder."
                )


def _read_together_with(dest: Path, path: Path) -> Iterator[Path]:
    """What a folder of pictures already holds and, at the top, the other part's file or folder."""
    if path.parts[0] in ("training", "testing"):
        yield from (dest / path).glob("*")
    if len(path.parts) == 1:
        other_part = {"train": "test", "test": "train"}
        yield dest / re.sub("train|test", lambda word: other_part[word[0]], path.name)


def copy(dest: Path, with_data: bool, force: bool) -> None:
    """Write mnist.py into a project"""
    original = Path(loader.__file__)
    bundled = Path("dataset", "data")  # beside the file, where a copy also looks
    folder, file = (dest.parent, dest.name) if dest.suffix == ".py" else (dest, original.name)
    with staged(folder, force) as stage:
        shutil.copyfile(original, stage / file)
        kept = _keep_old_copy(folder / file, stage) if force else None
        if with_data:
            (stage / bundled).mkdir(parents=True)
            for name in (*loader.FILE_NAMES.values(), "README.md"):
                shutil.copyfile(original.parent / bundled / name, stage / bundled / name)
    and_data = f", and MNIST in {folder / bundled}" if with_data else ""
    print(f"Wrote {folder / file}{and_data}")
    if kept:
        print(f"The old file is now {kept}. If you added rows to its DATASETS, copy them over.")


def _keep_old_copy(old: Path, stage: Path) -> Path | None:
    """It may hold the user's own rows."""
    if not old.is_file() or old.read_bytes() == (stage / old.name).read_bytes():
        return None
    paths = (old.with_stem(f"{old.stem}_old_{number}") for number in itertools.count(1))
    kept = next(itertools.filterfalse(os.path.lexists, paths))
    shutil.copy2(old, stage / kept.name)
    return kept


def call_to_load(name: str, data_dir: Path | None, verify: bool = True) -> str:
    arguments = [] if name == "mnist" else [f'name="{name}"']
    if data_dir is not None:
        arguments.append(f"data_dir={json.dumps(os.path.abspath(data_dir), ensure_ascii=False)}")
    return f"load_mnist({', '.join(arguments if verify else [*arguments, 'verify=False'])})"


def command_line(*words: object) -> str:
    """Quoted so that it can be pasted into this system's shell."""

    def for_windows(word: str) -> str:
        if re.search("[$`]", word):  # which PowerShell expands inside double quotes
            return "'" + word.replace("'", "''") + "'"
        return word if re.fullmatch(r"[\w.:\\-]+", word) else f'"{word}"'

    quote = for_windows if os.name == "nt" else shlex.quote
    return "python -m dataset " + " ".join(quote(str(word)) for word in words)
