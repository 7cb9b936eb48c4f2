"""What `doctor` finds in the loader's folders. It changes nothing and opens no connection."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from dataset._loader import DATASETS, MnistError, loader
from dataset.cli._transfer import arrays_in, command_line
from dataset.formats._account import Account
from dataset.formats._content import BadValues, LfsPointer, NeedsArgument, NotRead, WebPage
from dataset.formats._finding.scan import Rank, Scan, rank_of, scanning
from dataset.formats._forms import FORM

BROKEN: dict[type[Exception], str] = {  # the kind of finding, by the cause
    WebPage: "web page",
    LfsPointer: "Git LFS pointer",
    EOFError: "cut short",
    Exception: "damaged",
}


class Finding(NamedTuple):
    path: str
    kind: str
    detail: str
    advice: str = ""


def findings_in(place: Path, plan: loader.Plan) -> Iterator[Finding]:
    """The loader's folder is scanned whole. Of the others, only the files that are named like data.

    A later finding about a file replaces an earlier one.
    """
    paths = list(loader.walk(place))
    if place != plan.folder:
        paths = [path for path in paths if _is_named_like_data(path.relative_to(place))]
        for path in paths:
            if not path.is_relative_to(plan.folder):  # which has a scan of its own
                yield from _scanned(path)
    elif place.is_dir():
        yield from _scanned(place)
    for path in paths:
        if loader.key_of_name(path.name) or path.suffix in (".npz", ".pkl"):
            yield from _as_the_loader_sees_it(path, plan)


def _is_named_like_data(path: Path) -> bool:
    has_a_word = any(word.lower() in str(path).lower() for word in (*DATASETS, "ubyte"))
    return has_a_word and path.suffix not in (".py", ".pyc", ".pyi", ".md")


def _as_the_loader_sees_it(path: Path, plan: loader.Plan) -> Iterator[Finding]:
    arrays = arrays_in(path)
    what = str(arrays[0].shape) if len(arrays) == 1 else "all four arrays"
    if arrays and (owner := loader.identify(*arrays)):
        kind = "official" if owner == plan.name else "another data set"
        yield Finding(str(path), kind, f"{DATASETS[owner].title}, {what}")
    elif len(arrays) == 1:
        yield Finding(
            str(path), "another data set", f"no known checksum, {what}; verify=False loads your own"
        )


def _scanned(source: Path) -> Iterator[Finding]:
    try:
        with scanning(source) as scan:
            whole = scan.account()
            yield from _troubles(whole)
            for name, files in scan.groups.items():
                is_default = not whole.error and any(file in whole.used for file in files)
                if name in scan.sets or rank_of(files) is not Rank.STRAY:
                    yield from _data_set(scan, name, is_default)
    except MnistError as error:
        yield Finding(str(source), "not read", str(error))


def _data_set(scan: Scan, name: str, is_default: bool) -> Iterator[Finding]:
    account, files = scan.account(name), scan.groups[name]
    if account.error:
        yield from _troubles(account)
        return
    command = command_line("import", scan.source, *([] if is_default else ["--choose", name]))
    shown, form = [file.shown for file in files], files[0].form
    for path in [os.path.commonpath(shown)] if form is FORM["picture"] else shown:
        if account.labelled_part("train") or account.labelled_part("test"):
            advice = f"To use the data set {name!r}, run: {command}"
            yield Finding(path, "to import", form.name, advice)
        else:
            yield Finding(path, "another data set", f"{form.name}, without both images and labels")


def _troubles(account: Account) -> Iterator[Finding]:
    for file in account.troubles:
        path, advice = Path(file.shown), str(file)
        if file.form is FORM["torch"] and path.parent.name == "processed":
            advice = f"In place of {path.parent}, bring {path.parent.with_name('raw')}."
            yield Finding(file.shown, "torchvision processed", "old torchvision's", advice)
        elif file.cause is NeedsArgument:
            advice = f"The dataset import command needs more: {file}"
            yield Finding(file.shown, "to import", file.problem, advice)
        elif file.cause is NotRead:
            yield Finding(file.shown, "not read", file.problem, advice)
        elif file.has_failed:
            if file.cause not in (LfsPointer, BadValues):  # which can be put right
                advice = f"Delete {path}, or replace it with a whole copy."
            yield Finding(file.shown, BROKEN.get(file.cause, "damaged"), file.problem, advice)
