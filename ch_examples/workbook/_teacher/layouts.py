"""Who handed in what, with no roster. One layout is for the whole class, and never merges two."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from ch_examples.workbook._course.checks import TASKS_BY_CHAPTER
from ch_examples.workbook._running.archives import entries, is_container, unpacked
from ch_examples.workbook._running.hand_ins import HandIn
from ch_examples.workbook._teacher.names import VERSION, numbers_in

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
_TITLES = "|".join(name[4:] for name in TASKS_BY_CHAPTER)
_CHAPTER = re.compile(rf"(?i)(?<![a-z])ch\d+(?:{_TITLES})?")


@dataclass
class Student:
    name: str
    paths: list[Path]
    number: str = ""
    site: str = ""  # the course site that gave the name and the number
    is_in_a_group: bool = False  # on Moodle, whose number may then be the group's
    namesake_mark: str = ""  # tells the student from another of the same name
    is_late: bool | None = None  # None if the names do not say
    own_names: dict[str, Path] = field(default_factory=dict)  # see HandIn
    name_on_the_site: str = ""  # with the team's name, or the assignment's title, before it
    team: str = ""
    is_stray: bool = False  # a loose file that is no notebook, which may be nobody's

    @property
    def label(self) -> str:
        return f"{self.name} ({self.namesake_mark})" if self.namesake_mark else self.name


def students_in(
    paths: list[Path], scratch: Path, layout: str | None, skip: set[Path]
) -> tuple[str, list[Student]]:
    """The layout, and the students. `skip` has the teacher's own files."""
    while len(paths) == 1 and _is_a_wrapper(paths[0], scratch):
        paths = [path for path in _inside(paths[0], scratch) if path.resolve() not in skip]

    if layout == "sections":
        paths = _opened(paths, scratch)
    while layout == "files" and any(path.is_dir() for path in paths):
        paths = [inner for path in paths for inner in (entries(path) if path.is_dir() else [path])]
    if layout is None:
        layout, paths = _found_layout(paths, scratch)

    named = [path for path in paths if layout in SITES and SITES[layout].match(path.name)]
    if layout in SITES and not named:
        raise ValueError(f"No name here is in {layout}'s format. Give another --layout, or none.")
    students = from_a_site(layout, named)
    students += _by_own_names([path for path in paths if path not in named], scratch)
    tell_namesakes_apart([student for student in students if not student.is_stray])
    return layout, students


def _found_layout(paths: list[Path], scratch: Path) -> tuple[str, list[Path]]:
    has_sections = False
    while True:
        if any(SITES["moodle"].match(path.name) for path in paths):
            return "moodle", paths
        words = [m["word"] for path in paths if (m := SITES["blackboard"].match(path.name))]
        if "attempt" in words or (len(set(words)) == 1 and 2 * len(words) > len(paths)):
            return "blackboard", paths
        if _is_canvas(paths):
            return "canvas", paths

        containers = [path for path in paths if is_container(path)]
        crowded = [path for path in containers if _may_hold_several(path, scratch)]
        if not crowded:
            return "sections" if has_sections else "folders" if containers else "files", paths
        if 2 * len(crowded) < len(containers):
            raise ValueError(
                f"{crowded[0].name} holds several notebooks for one chapter. If they are one "
                "student's, give --layout folders, and the best counts. If each folder is a "
                "section with several students, give --layout sections."
            )
        # A section of one student is opened too, but not again the students' own folders.
        paths = _opened(paths, scratch, only=crowded if has_sections else containers)
        has_sections = True


def _is_canvas(paths: list[Path]) -> bool:
    """Names such as week_3_20241234_alice.ipynb have Canvas's format too, so look at them all."""
    work = [path for path in paths if is_container(path) or path.suffix.lower() == ".ipynb"]
    matches = [m for path in paths if path.is_file() and (m := SITES["canvas"].match(path.name))]
    if not matches or 2 * len(matches) <= len(work):
        return False
    if any(m["anonymous"] or "_LATE_" in m.string[: m.end("number")] for m in matches):
        return True
    users = {(m["name"], m["number"]) for m in matches}
    names, numbers = {name for name, _ in users}, {number for _, number in users}
    attachments = [m["attachment"] for m in matches if m["attachment"]]
    is_consistent = len(numbers) == len(users) and len(set(attachments)) == len(attachments)
    if not is_consistent or any(name != name.lower() for name in names):
        return False
    if len(matches) == 1:
        return True
    if 2 * len(names) <= len(users) or len(names) == 1:  # the "name" is the course's or the week's
        return False

    owners = defaultdict(set)  # of each name that the students gave their notebooks
    for match in matches:
        if match["file"].endswith(".ipynb"):
            owners[_without_versions(match["file"])].add(match["number"])
    own_names = Counter(
        next(iter(some)) for name, some in owners.items() if name and len(some) == 1
    )
    if max(own_names.values(), default=0) >= len(users):
        raise ValueError(
            f"Names such as {matches[0].string} may be Canvas's, or the students' own. Give "
            "--layout canvas, or --layout files if each file is another student's."
        )
    return True


def _is_a_wrapper(path: Path, scratch: Path) -> bool:
    """Whether the only entry is the class's folder, and not that of its only student."""
    if not is_container(path) or any(site.match(path.name) for site in SITES.values()):
        return False
    inner = _inside(path, scratch)
    names = [entry.stem for entry in inner if entry.suffix == ".ipynb"]
    has_given_names = bool(names) and all(_CHAPTER.fullmatch(name) for name in names)
    return not has_given_names or any(map(is_container, inner))


def _may_hold_several(path: Path, scratch: Path) -> bool:
    """Whether it has rival notebooks, whose names do not show them to be versions of one."""
    rivals = defaultdict(list)
    for notebook in HandIn([path], scratch).notebooks:
        name = _without_versions(notebook.name).replace(_without_versions(path.stem), "")
        rivals[tuple(chapter.name for chapter in notebook.chapters)].append(name)
    return any(len(set(names)) > 1 or len(names) > 4 for names in rivals.values())


def _without_versions(name: str) -> str:
    name = re.sub(r"\.(ipynb|zip|txt)", "", name)
    return re.sub(r"[\W_]+", "", VERSION.sub("", _CHAPTER.sub("", name))).lower()


def _inside(path: Path, scratch: Path) -> list[Path]:
    return entries(unpacked(path, scratch, Counter()))


def _opened(paths: list[Path], scratch: Path, only: list[Path] | None = None) -> list[Path]:
    chosen = [path for path in paths if path.is_dir()] if only is None else only
    return [inner for p in paths for inner in (_inside(p, scratch) if p in chosen else [p])]


def from_a_site(site: str, paths: list[Path]) -> list[Student]:
    groups = defaultdict(list)
    for path in paths:
        match = SITES[site].match(path.name)
        assert match is not None
        parts = defaultdict(str, match.groupdict(""))
        name = f"anon_{parts['anonymous']}" if parts["anonymous"] else parts["name"]
        groups[name, parts["number"]].append((path, parts))

    students = []
    for (name, number), files in groups.items():
        student = Student(name or number, [path for path, _ in files], number, site)
        if site == "canvas":
            prefixes = [path.name.removesuffix(parts["file"]) for path, parts in files]
            student.is_late = any("LATE_" in prefix for prefix in prefixes)
        student.name_on_the_site, student.own_names = student.name, _own_names(files)
        students.append(student)

    if site == "moodle" and all("-" in student.name for student in students):
        for student in students:  # before 4.1, each member of a team has a folder
            student.team = student.name.rpartition("-")[0]
    if site == "moodle" and all(" - " in student.name for student in students):
        for student in students:
            student.name, student.is_in_a_group = student.name.rpartition(" - ")[2], True
    if site == "blackboard":  # each name is the assignment's title, and then the user name
        names = [student.name.split("_") for student in students]
        title_length = 0
        while names and all(len(name) > title_length + 1 for name in names):
            if len({name[title_length] for name in names}) > 1:
                break
            title_length += 1
        for student, parts_of_name in zip(students, names):
            student.name = "_".join(parts_of_name[title_length:])
            student.number = student.name if student.name.isdecimal() else ""
    return students


def _own_names(files: list[tuple[Path, defaultdict[str, str]]]) -> dict[str, Path]:
    """What the student called each file, so that a notebook finds its helpers and its data."""
    names: dict[str, Path] = {}
    for path, parts in sorted(files, key=lambda file: int(file[1]["attachment"] or 0)):
        name = f"{parts['attempt']}/{parts['file'].lstrip('.') or path.name}".lstrip("/")
        names[name] = path
        first = re.sub(r"-\d+(\.\w+)$", r"\1", name)  # Canvas numbers a second upload
        if parts["attachment"] and (first not in names or first.endswith(".py")):
            names[first] = path
    return names


def is_work(path: Path, scratch: Path) -> bool:
    """Whether it may be, or hold, a notebook."""
    if is_container(path) or ".ipynb" in path.name.lower():
        return True
    return path.suffix != ".py" and bool(HandIn([path], scratch).notebooks)


def _by_own_names(paths: list[Path], scratch: Path) -> list[Student]:
    """Each path is a student, except that alice_ch03 and alice_ch04 go together."""
    students: dict[object, Student] = {}
    for path in paths:
        if not is_work(path, scratch):
            students[path] = Student(path.stem, [path], is_stray=True)
            continue
        label = path.name if path.is_dir() else path.stem
        name = label if path.is_dir() else _CHAPTER.sub("", label).replace("__", "_").strip(" _-")
        is_for_a_chapter = name != label and bool(_without_versions(name))
        key = (path.parent, name) if is_for_a_chapter else path
        if key not in students:
            students[key] = Student(name if is_for_a_chapter else label, [])
        students[key].paths.append(path)

    numbers = {id(student): set(numbers_in(student.name)) for student in students.values()}
    uses = Counter(number for some in numbers.values() for number in some)
    for student in students.values():
        # A short number that others have too is the week's or the class's.
        own = [
            n for n in sorted(numbers[id(student)]) if len(n) > 5 or (len(n) > 1 and uses[n] == 1)
        ]
        student.number = max(own, key=len, default="")
    return list(students.values())


def tell_namesakes_apart(students: list[Student]) -> None:
    counts = Counter(student.name for student in students)
    for student in students:
        if counts[student.name] > 1:
            path = student.paths[0]
            student.namesake_mark = student.number if student.site else path.parent.name
            if len({other.paths[0].parent for other in students}) == 1 and not student.site:
                student.namesake_mark = path.name
