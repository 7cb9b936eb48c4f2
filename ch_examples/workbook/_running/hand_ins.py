"""One person's hand-in: the notebooks among some files, folders and zips."""

from __future__ import annotations

import functools
import json
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from ch_examples.workbook._course.chapter import Chapter, built_in_chapters
from ch_examples.workbook._language import Text
from ch_examples.workbook._running import archives
from ch_examples.workbook._running.archives import entries, is_container, unpacked
from ch_examples.workbook._running.unread import Unread, may_hold_answers, why_no_notebook


@dataclass(frozen=True)
class Notebook:
    name: str  # its path in the hand-in
    origin: Path  # the file or folder of the hand-in that it came in
    folder: PurePosixPath  # where it lies in a copy of the hand-in
    cells: list[tuple[str, str]]  # each one's type and text
    stated_edition: int  # in its metadata, which some editors drop
    was_solved: bool  # when `start` wrote it, as its metadata says too

    @functools.cached_property
    def text(self) -> str:
        return "\n".join(text for _, text in self.cells)

    @functools.cached_property
    def code(self) -> str:
        return "\n".join(text for kind, text in self.cells if kind == "code")

    @property
    def language(self) -> str:
        return "zh" if re.search(r"""\bset_language\(["']zh""", self.text) else "en"

    @functools.cached_property
    def edition(self) -> int:
        """The latest that it shows any sign of. Questions came with the second."""
        editions = [self.stated_edition]
        for chapter in self.chapters:
            editions += [min(task.edition for task in chapter.tasks)]
            editions += [task.edition for task in chapter.tasks if task.name in self._checked]
        has_questions = re.search(r"workbook import .*\bguess\b", self.text)
        return max(*editions, 2 if has_questions else 1)

    @functools.cached_property
    def recorded_examples(self) -> str | None:
        """If it is the students' copy of an assignment."""
        match = re.search(r"""\bload_examples\(["']([^"']+)""", self.text)
        return match[1] if match else None

    @functools.cached_property
    def _names(self) -> set[str]:
        return set(re.findall(r"""(?:\bdef +|\bclass +|\bcheck\(["'])(\w+)""", self.text))

    @functools.cached_property
    def _checked(self) -> set[str]:
        return set(re.findall(r"""\bcheck\(["'](\w+)""", self.text))

    def is_for(self, chapter: Chapter) -> bool:
        """Whether it has over half of this chapter's tasks, or no greater share of another's."""
        share, own = self._share_of(chapter), chapter.own_task_names
        # Assignments borrow the chapters' tasks, so some in common prove little.
        is_unlike = self._names.isdisjoint(own) if own else False
        is_unlike |= share <= 0.5 and self.recorded_examples is not None
        if is_unlike and self._checked.difference(chapter.task_names):
            return False
        return share > 0.5 or (0 < share >= self._greatest_share and not self.is_a_project)

    @functools.cached_property
    def is_a_project(self) -> bool:
        """Its functions are the student's own, and may happen to be named as tasks are."""
        return bool(re.search(r"""\bmilestone\(["']""", self.text))

    def contents(self, language: str) -> list[str]:
        """The chapters, or the assignment, that it was written for."""
        if self.recorded_examples:
            tasks = ", ".join(sorted(self._checked))
            return [Text(f"an assignment with {tasks}", f"含有 {tasks} 的作业").in_(language)]
        return [chapter.name for chapter in self.chapters]

    def described(self, language: str) -> str:
        """For one who expected another."""
        if contents := ", ".join(self.contents(language)):
            holds = Text(f" (which holds the tasks of {contents})", f"（其中是 {contents} 的练习）")
        else:
            holds = Text(" (which holds none of the tasks)", "（其中没有本次的练习）")
        return self.name + holds.in_(language)

    @functools.cached_property
    def chapters(self) -> list[Chapter]:
        return [chapter for chapter in built_in_chapters().values() if self.is_for(chapter)]

    @functools.cached_property
    def _greatest_share(self) -> float:
        return max(map(self._share_of, built_in_chapters().values()))

    def _share_of(self, chapter: Chapter) -> float:
        """In the edition that fits it best."""
        editions = [chapter.in_edition(n).task_names for n in {t.edition for t in chapter.tasks}]
        return max((len(self._names & set(names)) / len(names) for names in editions), default=0)


class HandIn:
    def __init__(
        self, paths: list[Path], scratch: Path, own_names: Mapping[str, Path] | None = None
    ) -> None:
        """`own_names` has what the student called a path, where a course site has renamed it."""
        self.notebooks: list[Notebook] = []
        self.unread: list[Unread] = []
        self.files: dict[PurePosixPath, Path] = {}  # all that a copy of the hand-in holds
        self._scratch, self._unpacked, self._bytes = scratch, Counter[str](), 0
        for path in paths:
            name = "" if path.is_dir() and len(paths) == 1 else path.name
            places = [PurePosixPath(n) for n, own in (own_names or {}).items() if own == path]
            self._add(path.resolve(), name, places[0] if places else PurePosixPath(name), path)
            for place in places[1:]:
                self._keep(path.resolve(), place)

    @property
    def unopened(self) -> list[Unread]:
        """The unread files that may hold answers: not data, nor what the code imports or names."""
        files = [file for file in self.unread if may_hold_answers(file.file_name)]
        if not (files and self.notebooks):
            return files
        code = "\n".join([*(notebook.text for notebook in self.notebooks), *self.helper_code()])
        imported = set(re.findall(r"\w+", " ".join(re.findall(r"(?m)^ *%.*|.*import.*", code))))
        used = {  # by its place, since a course site may have renamed a file
            path.name
            for place, path in self.files.items()
            if (place.suffix == ".py" and imported.intersection(place.with_suffix("").parts))
            or (may_hold_answers(place.name) and is_named_in(code, place.name))
        }
        return [file for file in files if ".ipynb" in file.file_name or file.file_name not in used]

    def helper_code(self) -> list[str]:
        helpers = [path for place, path in self.files.items() if place.suffix == ".py"]
        return [path.read_text(encoding="utf-8", errors="replace") for path in helpers]

    def add_neighbours(self, notebook: Path) -> None:
        """For one's own notebook, whose folder may hold anything: the code, and what it names."""
        text = "\n".join(own.text for own in self.notebooks)
        depth = len(notebook.parent.parts)
        for path in entries(notebook.parent):
            if path.suffix == ".py" or is_named_in(text, path.name):
                for file in [path] if path.is_file() else path.rglob("*"):
                    self._keep(file.resolve(), PurePosixPath(*file.parts[depth:]))

    def _add(self, path: Path, name: str, place: PurePosixPath, origin: Path) -> None:
        try:
            if path.is_symlink():
                raise ValueError(Text("it is a link to another file", "是指向别处的链接"))
            if not is_container(path):
                self._keep(path, place)
                self.notebooks.append(Notebook(name, origin, place.parent, *_read_notebook(path)))
            elif name.count("/") > 20:
                raise ValueError(Text("it is nested over 20 levels deep", "嵌套超过了 20 层"))
            else:
                if path.is_file():  # a zip may be the notebook's data, or hold the notebook
                    self._keep(path, place)
                    place = place.with_name(f"{place.name} unpacked")
                for inner in entries(unpacked(path, self._scratch, self._unpacked)):
                    self._add(inner, f"{name}/{inner.name}".lstrip("/"), place / inner.name, origin)
        except (OSError, ValueError) as error:
            reason = error.args[-1]
            if not isinstance(reason, Text):
                reason = Text(str(reason), f"无法读取：{reason}")
            text = Text(f"{name} ({reason.en})", f"{name}（{reason.zh}）")
            self.unread.append(Unread(path.name, text))

    def _keep(self, path: Path, place: PurePosixPath) -> None:
        if path.is_file():
            size = path.stat().st_size
            if self._bytes + size <= archives.MAX_BYTES and len(self.files) < archives.MAX_FILES:
                self._bytes += size
                self.files[place] = path


def is_named_in(code: str, file_name: str) -> bool:
    """Whether code has a file's or a folder's name at the start of a string, or runs it."""
    name, module = re.escape(file_name), re.escape(file_name.removesuffix(".py"))
    in_a_string = rf"""["'](\./)?{name}["'/\\]"""
    imported = rf"""(\bfrom +|\bimport +([\w., ]*, *)?|__import__\(["']){module}\b"""
    in_a_magic = rf"(?m:^ *%\w+ +(-\w+ +)*(\./)?{name}(/|$| ))"  # as in %run and %cd
    return bool(re.search(f"{in_a_string}|{imported}|{in_a_magic}", code))


def _read_notebook(path: Path) -> tuple[list[tuple[str, str]], int, bool]:
    if not path.is_file() or path.stat().st_size > 10**8:
        raise ValueError(Text("it is missing, or larger than 100 MB", "不存在，或超过了 100 MB"))
    try:
        content = json.loads(path.read_bytes())
        cells = [(cell["cell_type"], "".join(cell["source"])) for cell in content["cells"]]
        about = content.get("metadata", {}).get("fishbook", {})
        return cells, int(about.get("edition", 1)), bool(about.get("solved"))
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError):
        raise ValueError(why_no_notebook(path)) from None
