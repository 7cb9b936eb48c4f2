"""`read`: a scan's data, with its error or its one warning."""

from __future__ import annotations

import warnings

import numpy as np

from dataset._loader import MnistError
from dataset.formats._account import Account, Part
from dataset.formats._content import Reading
from dataset.formats._finding.scan import PathLike, Paths, scanning


class Parts(tuple[Part, Part]):
    """The training part and the test part."""

    class_names: list[str]


def read(
    path: PathLike | None = None,
    *,
    choose: str | None = None,
    train: Paths = None,
    test: Paths = None,
    label: str | int | None = None,
    size: int | None = None,
) -> Parts:
    """`(x_train, t_train), (x_test, t_test)` from a file, a folder or an archive.

    Images are upright uint8 (N, H, W), labels are int64 from 0, and what the source lacks is None.
    Any failure is a MnistError. What looks like data but is not used gets one warning.
    The result also has `class_names`, in which a label's name stands at that label's place.

    Args:
        choose: Which data set, if there are several; or "validation", for that part.
        train: The file, the files or the folder of each part, if their names do not say.
        test: The file, the files or the folder of each part, if their names do not say.
        label: The labels' column or array: its name, or a column's number from 0.
        size: Scales each picture file to a square with this many pixels on a side.
    """
    account = checked_account(path, choose, train, test, Reading(label, size))
    parts = Parts([account.part("train"), account.part("test")])
    highest = max((int(t.max(initial=0)) for t in account.of_kind("labels")), default=-1)
    parts.class_names = account.class_names or list(map(str, range(min(highest + 1, 65536))))
    return parts


def checked_account(
    path: PathLike | None, choose: str | None, train: Paths, test: Paths, reading: Reading
) -> Account:
    if path is None and train is None and test is None:
        raise MnistError("Name a file, a folder or an archive, or the training and test files.")
    size = reading.size
    if size is not None and not (isinstance(size, (int, np.integer)) and 0 < size <= 4096):
        raise MnistError(f"size is the pixels on one side, from 1 to 4096, and not {size!r}.")
    with scanning(path, reading, train, test) as scan:
        account = scan.account(choose)
    if account.error:
        raise account.error
    if size and any(x.shape[1:] != (size, size) for x in account.of_kind("images")):
        raise MnistError("size scales only picture files, and these are none. Leave it out.")
    if account.warning:
        warnings.warn(account.warning, stacklevel=3)
    return account
