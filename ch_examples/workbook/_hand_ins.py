"""Who handed in what: the students in a course site's zip or folder, and their notebooks."""

from __future__ import annotations

import contextlib
import json
import re
import tempfile
import zipfile
from collections import Counter, defaultdict
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from ch_examples.workbook._tasks import TASKS_BY_CHAPTER

MAX_BYTES, MAX_FILES = 2**30, 50_000  # of a class's zip, or of all that one student handed in
_MOODLE = r"(.+)_(\d+)_assignsubmission_"
_CANVAS = r"(.+?)(?:_LATE)?_(\d+)_(?:\d+_|text|link)"


class Notebook(NamedTuple):
    name: str  # its path in the hand-in
    folder: Path
    cells: list[tuple[str, str]]  # each one's type and text

    @property
    def chapters(self) -> list[str]:
        """The chapter that it has most tasks of, and any other that it has over half of."""
        text = "\n".join(chain(*self.cells))
        names = set(re.findall(r"""(?:\bdef +|\bclass +|\bcheck\(["'])(\w+)""", text))
        shares = {
            chapter: sum(task.name in names for task in tasks) / len(tasks)
            for chapter, tasks in TASKS_BY_CHAPTER.items()
        }
        return [
            c for c, share in shares.items() if share > 0.5 or share == max(shares.values()) > 0
        ]


class HandIn:
    """The notebooks among some files, folders and zips."""

    def __init__(self, paths: list[Path], scratch: Path) -> None:
        self.notebooks: list[Notebook] = []
        self.found: list[str] = []  # every file, with the reason if it could not be read
        self._scratch, self._unpacked = scratch, Counter[str]()
        for path in paths:
            self._add(path, "" if path.is_dir() and len(paths) == 1 else path.name)

    def _add(self, path: Path, name: str) -> None:
        try:
            if path.is_dir() or path.suffix.lower() == ".zip":
                if name.count("/") > 20:
                    raise ValueError("it is nested past the limit of 20 levels")
                for inner in _entries(unpacked(path, self._scratch, self._unpacked)):
                    self._add(inner, f"{name}/{inner.name}".lstrip("/"))
            else:
                self.notebooks.append(Notebook(name, path.parent, _read_cells(path)))
                self.found.append(name)
        except (OSError, ValueError) as error:
            self.found.append(f"{name} ({getattr(error, 'strerror', None) or error})")


def _read_cells(path: Path) -> list[tuple[str, str]]:
    if not path.is_file() or path.stat().st_size > 10**8:
        raise ValueError("it is missing, or larger than the limit of 100 MB")
    try:
        cells = json.loads(path.read_bytes())["cells"]
        return [(cell["cell_type"], "".join(cell["source"])) for cell in cells]
    except (ValueError, LookupError, TypeError, RecursionError):
        raise ValueError("it is not a notebook, or is damaged") from None


def _entries(folder: Path) -> list[Path]:
    """Without Jupyter's checkpoints, and what macOS and Windows leave in a folder."""
    hidden = re.compile(r"\.|__MACOSX|__pycache__|Thumbs\.db|desktop\.ini|site-packages")
    return sorted(path for path in folder.iterdir() if not hidden.match(path.name))


def unpacked(path: Path, scratch: Path, so_far: Counter[str]) -> Path:
    """A folder as it is, or a new one with a zip's files. `so_far` counts towards the limits."""
    if path.is_dir():
        return path
    folder = Path(tempfile.mkdtemp(dir=scratch))
    try:
        with zipfile.ZipFile(path) as archive:
            members = archive.infolist()
            so_far.update(files=len(members), bytes=sum(member.file_size for member in members))
            if so_far["files"] > MAX_FILES or so_far["bytes"] > MAX_BYTES:
                raise ValueError(f"it holds more than the limit of {MAX_FILES:,} files or 1 GiB")
            for member in members:
                member.filename = _real_name(member).replace("\\", "/")
                archive.extract(member, folder)  # which keeps every name inside the folder
    except Exception as error:  # zipfile, zlib and the disk each have their own
        raise ValueError(f"cannot unpack {path.name}: {error}") from None
    return folder


def _real_name(member: zipfile.ZipInfo) -> str:
    """A zip from macOS or from Chinese Windows does not say how its names are encoded."""
    for encoding in () if member.flag_bits & 0x800 else ("utf-8", "gbk"):
        with contextlib.suppress(UnicodeError):
            return member.filename.encode("cp437").decode(encoding)
    return member.filename


def students_in(folder: Path, outputs: list[Path]) -> dict[str, list[Path]]:
    """Each student's name, with their folders and files."""
    paths = [path for path in _entries(folder) if path.resolve() not in outputs]
    is_one_folder = len(paths) == 1 and paths[0].is_dir()
    if is_one_folder and not (re.match(_MOODLE, paths[0].name) or any(paths[0].glob("ch0*"))):
        return students_in(paths[0], outputs)  # it is the class's folder, and not a student's
    groups = defaultdict(list)
    for path in paths:
        match = re.match(_MOODLE, path.name) or (path.is_file() and re.match(_CANVAS, path.name))
        prefix = path.name if path.is_dir() else re.split(r"(?i)[ _-]ch\d| ?\(\d+\)$", path.stem)[0]
        groups[match.groups() if match else (prefix, "")].append(path)
    namesakes = Counter(name for name, _ in groups)
    return {
        f"{name} ({number})" if namesakes[name] > 1 and number else name: own_paths
        for (name, number), own_paths in groups.items()
    }
