"""Who handed in what, with no roster. One layout is for the whole class, and never merges two."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path
from typing import Any

from ch_examples.workbook._running.archives import entries, is_container, unpacked
from ch_examples.workbook._running.hand_ins import HandIn
from ch_examples.workbook._teacher.names import CHAPTER, VERSION, numbers_in, words_in
from ch_examples.workbook._teacher.roster import Person

SITES = {
    "moodle": re.compile(  # the default group has no number
        r"(?P<name>.+?)(?:_(?P<number>\d+))?_assignsubmission_[a-z]+_?(?P<file>.*)"
    ),
    "blackboard": re.compile(  # the word is "attempt", in the site's language
        r"(?P<name>.+?_.+?)_(?P<word>[^\W\d_]+)_(?P<attempt>\d{4}(?:-\d\d){5})_?(?P<file>.*)"
    ),
    "canvas": re.compile(
        r"(?:(?:LATE_)?anon_(?P<anonymous>[^_]+)|(?P<name>[^_]*?)(?:_LATE)?_(?P<number>\d+))"
        r"_(?:(?P<attachment>\d+)_|text|link)(?P<file>.*)"
    ),
}
LAYOUTS = {
    "moodle": "Moodle's download",
    "canvas": "Canvas's download",
    "blackboard": "Blackboard's download",
    "folders": "a folder, zip or file for each student",
    "files": "a file for each student",
    "sections": "a folder for each section, with its students inside",
}


@dataclass(eq=False)
class Student:
    name: str
    paths: list[Path]
    number: str = ""
    site: str = ""  # the course site that gave the name and the number
    name_on_the_site: str = ""  # with the team's name, or the assignment's title, before it
    team: str = ""
    is_late: bool | None = None  # None if the names do not say
    own_names: dict[str, Path] = field(default_factory=dict)  # see HandIn
    is_stray: bool = False  # a loose file that is no notebook, which may be nobody's
    owners: list[Person] = field(default_factory=list)  # on the roster: one person, or a team
    doubt: str = ""  # why it has none
    other_name: str | None = None  # if only a number tells its owner, the words beside that


def students_in(
    paths: list[Path], scratch: Path, layout: str | None, skip: set[Path]
) -> tuple[str, list[Student]]:
    """The layout, and the students. `skip` has the teacher's own files."""
    while len(paths) == 1 and _is_a_wrapper(paths[0], scratch):
        paths = [path for path in _opened(paths, scratch) if path.resolve() not in skip]
    if layout == "sections":
        paths = _opened(paths, scratch, Path.is_dir)
    while layout == "files" and any(path.is_dir() for path in paths):
        paths = _opened(paths, scratch, Path.is_dir)
    if layout is None:
        layout, paths = _found_layout(paths, scratch)

    named = [path for path in paths if layout in SITES and SITES[layout].match(path.name)]
    if layout in SITES and not named:
        raise ValueError(f"No name here is in {layout}'s format. Give another --layout, or none.")
    students = from_a_site(layout, named)
    students += _by_own_names([path for path in paths if path not in named], scratch)
    work = [student for student in students if not student.is_stray]
    for stray in [student for student in students if student.is_stray]:
        owners = [own for own in work if set(words_in(own.name)) <= set(words_in(stray.name))]
        if len(owners) == 1:
            owners[0].paths += stray.paths
            students.remove(stray)
    return layout, students


def _found_layout(paths: list[Path], scratch: Path) -> tuple[str, list[Path]]:
    words = [m["word"] for path in paths if (m := SITES["blackboard"].match(path.name))]
    if any(SITES["moodle"].match(path.name) for path in paths):
        return "moodle", paths
    if "attempt" in words or (len(set(words)) == 1 and 2 * len(words) > len(paths)):
        return "blackboard", paths
    if _is_canvas(paths):
        return "canvas", paths
    containers = [path for path in paths if is_container(path)]
    crowded = [path for path in containers if _may_hold_several(path, scratch)]
    if not crowded:
        return "folders" if containers else "files", paths
    if 2 * len(crowded) < len(containers):
        raise ValueError(
            f"{crowded[0].name} holds several notebooks for one chapter. Give --roster, or else "
            "--layout folders if they are one student's, or --layout sections if they are not."
        )
    layout, paths = _found_layout(_opened(paths, scratch), scratch)
    return layout if layout in SITES else "sections", paths


def _is_canvas(paths: list[Path]) -> bool:
    """Names such as week_3_20241234_alice.ipynb have Canvas's format too, so look at them all."""
    work = [path for path in paths if is_container(path) or path.suffix.lower() == ".ipynb"]
    matches = [m for path in paths if path.is_file() and (m := SITES["canvas"].match(path.name))]
    if 2 * len(matches) <= len(work):
        return False
    if any(m["anonymous"] or "_LATE_" in m.string[: m.end("number")] for m in matches):
        return True
    users = {m["number"]: m["name"].lower() for m in matches}
    uses = Counter(m["attachment"] for m in matches if m["attachment"])
    is_the_courses = len(set(users.values())) <= max(1, len(users) / 2) < len(matches)
    is_odd = any(m["name"] != users[m["number"]] or uses[m["attachment"]] > 1 for m in matches)
    if is_the_courses or is_odd:
        return False
    files = {(m["number"], _without_versions(m["file"])) for m in matches if ".ipynb" in m["file"]}
    if max(Counter(n for n, name in files if name).values(), default=0) >= max(2, len(users)):
        raise ValueError(
            f"Names such as {matches[0].string} may be Canvas's, or the students' own. Give "
            "--roster, or --layout canvas, or --layout files if each file is another student's."
        )
    return True


def _is_a_wrapper(path: Path, scratch: Path) -> bool:
    """Whether the only entry is the class's folder, and not that of its only student."""
    if not is_container(path) or any(site.match(path.name) for site in SITES.values()):
        return False
    inner = _opened([path], scratch)
    names = [entry.stem for entry in inner if entry.suffix == ".ipynb"]
    return not (names and all(map(CHAPTER.fullmatch, names))) or any(map(is_container, inner))


def _may_hold_several(path: Path, scratch: Path) -> bool:
    """Whether it has rival notebooks, whose names do not show them to be versions of one."""
    rivals = defaultdict(list)
    for notebook in HandIn([path], scratch).notebooks:
        name = _without_versions(notebook.name).replace(_without_versions(path.stem), "")
        rivals[tuple(chapter.name for chapter in notebook.chapters)].append(name)
    return any(len(set(names)) > 1 or len(names) > 4 for names in rivals.values())


def _without_versions(name: str) -> str:
    name = re.sub(r"\.(ipynb|zip|txt)", "", name)
    return re.sub(r"[\W_]+", "", VERSION.sub("", CHAPTER.sub("", name))).lower()


def _opened(paths: list[Path], scratch: Path, opens: Any = is_container) -> list[Path]:
    contents = [entries(unpacked(p, scratch, Counter())) if opens(p) else [p] for p in paths]
    return [path for some in contents for path in some]


def from_a_site(site: str, paths: list[Path]) -> list[Student]:
    """Each file also gets back its own name, so that a notebook finds its helpers and its data."""
    students: dict[tuple[str, str], Student] = {}
    matches = {path: SITES[site].match(path.name) for path in paths}
    files = {path: defaultdict(str, m.groupdict("")) for path, m in matches.items() if m}
    for path, parts in sorted(files.items(), key=lambda file: int(file[1]["attachment"] or 0)):
        number = parts["number"]
        name = f"anon_{parts['anonymous']}" if parts["anonymous"] else parts["name"] or number
        student = students.setdefault((name, number), Student(name, [], number, site, name))
        student.paths.append(path)
        if site == "canvas":
            student.is_late = student.is_late or "LATE_" in path.name.removesuffix(parts["file"])
        own_name = f"{parts['attempt']}/{parts['file'].lstrip('.') or path.name}".lstrip("/")
        student.own_names[own_name] = path
        first = re.sub(r"-\d+(\.\w+)$", r"\1", own_name)  # Canvas numbers a second upload
        if parts["attachment"] and (first not in student.own_names or first.endswith(".py")):
            student.own_names[first] = path

    names = [name for name, _ in students]
    columns = zip(*(name.split("_")[:-1] for name in names))  # the title is the words all open with
    title = "_".join(words[0] for words in takewhile(lambda words: len(set(words)) == 1, columns))
    for student in students.values():
        if site == "moodle" and all("-" in name for name in names):
            student.team = student.name.rpartition("-")[0]  # before 4.1, each member has a folder
        if site == "moodle" and all(" - " in name for name in names):
            student.name = student.name.rpartition(" - ")[2]  # and the number is the group's
        if site == "blackboard":  # each name is the assignment's title, and then the user name
            student.name = student.name.removeprefix(f"{title}_")
            student.number = student.name if student.name.isdecimal() else ""
    return sorted(students.values(), key=lambda student: min(student.paths))


def is_work(path: Path, scratch: Path) -> bool:
    """Whether it may be, or hold, a notebook."""
    is_named_so = is_container(path) or ".ipynb" in path.name.lower()
    return is_named_so or (path.suffix != ".py" and bool(HandIn([path], scratch).notebooks))


def name_of(path: Path) -> str:
    return path.name if path.is_dir() else path.stem


def _by_own_names(paths: list[Path], scratch: Path) -> list[Student]:
    """Each path is a student, except that alice_ch03 and alice_ch04 go together."""
    students: dict[object, Student] = {}
    for path in paths:
        is_stray, label = not is_work(path, scratch), name_of(path)
        name = CHAPTER.sub("", label).replace("__", "_").strip(" _-")
        if name != label and _without_versions(name) and not (path.is_dir() or is_stray):
            students.setdefault((path.parent, name), Student(name, [])).paths.append(path)
        else:
            students[path] = Student(label, [path], is_stray=is_stray)

    uses = Counter(n for student in students.values() for n in set(numbers_in(student.name)))
    for student in students.values():  # a short number that others have too is the week's
        own = [n for n in numbers_in(student.name) if len(n) > 5 or (len(n) > 1 and uses[n] == 1)]
        student.number = max(sorted(own), key=len, default="")
    return list(students.values())


def tell_namesakes_apart(students: list[Student]) -> None:
    counts = Counter(student.name for student in students if not student.is_stray)
    is_flat = len({student.paths[0].parent for student in students}) == 1
    for student in students:
        if counts[student.name] > 1 and not student.is_stray:
            place = student.paths[0] if is_flat else student.paths[0].parent
            student.name += f" ({student.number if student.site else place.name})"
