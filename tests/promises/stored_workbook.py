"""For the tests of what each release stored for the workbook."""

import csv
import shutil
import tarfile
from pathlib import Path

from tests.support import put, run_python


def unpack(stored):
    shutil.copytree(stored / "week9", "week9")
    with tarfile.open(stored / "notebooks.tar.xz") as archive:
        for member in filter(tarfile.TarInfo.isfile, archive):
            put(Path(member.name), archive.extractfile(member).read())


def workbook(*words):
    return run_python("-m", "ch_examples.workbook", *words).stdout


def marks(path):
    rows = csv.DictReader(Path(path).read_text(encoding="utf-8-sig").splitlines())
    return [row | {"look": None} for row in rows]  # which follows today's solutions
