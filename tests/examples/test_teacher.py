"""Marking for credit: who is who, the roster, the way back, assignments and signs of copying."""

import base64
import io
import itertools
import json
import os
import re
import shutil
import struct
import zipfile
import zlib
from collections import Counter
from pathlib import Path

import pytest

pytest.importorskip("IPython")
nbformat = pytest.importorskip("nbformat")

from ch_examples.workbook._course import markup  # noqa: E402
from ch_examples.workbook._course.chapter import built_in_chapters  # noqa: E402
from ch_examples.workbook._course.recorded import recorded_chapter  # noqa: E402
from ch_examples.workbook._running import archives, marking  # noqa: E402
from ch_examples.workbook._running.hand_ins import Notebook  # noqa: E402
from ch_examples.workbook._running.reports import Marks  # noqa: E402
from ch_examples.workbook._teacher import copying, layouts, roster  # noqa: E402
from tests.examples.classes import (  # noqa: E402
    BLANK,
    FILE,
    RIGHT,
    WRONG,
    edit,
    in_edition_2,
    mark,
    notebook,
    owners_of,
    table,
    workbook,
    zipped,
)
from tests.examples.solutions import make_notebook  # noqa: E402
from tests.support import ROOT, put  # noqa: E402


def students_of(names, tmp_path, layout=None):
    for name in names.split("|"):
        put(Path("class", name), RIGHT)
    return layouts.students_in(archives.entries(Path("class")), tmp_path, layout, set())


STAMP = "_attempt_2026-10-05-09-14-0"
LAYOUTS = [
    ("files", "AI_2301_01_张伟.ipynb|AI_2301_02_李娜.ipynb", "AI_2301_01_张伟|AI_2301_02_李娜"),
    ("files", "week_3_20241234_al.ipynb|week_3_20241235_bo.ipynb", "week_3_20241234_al|week_3_20241235_bo"),
    ("files", "ai_1_01_a.ipynb|ai_1_02_b.ipynb|ai_2_03_c.ipynb", "ai_1_01_a|ai_1_02_b|ai_2_03_c"),
    ("files", "AI_ch03_张伟.ipynb|AI_ch03_李娜.ipynb", "AI_张伟|AI_李娜"),
    ("files", "al_ch03.ipynb|al_ch04.ipynb|bo_ch03.ipynb|helpers.py", "al|bo"),
    ("files", "work (1).ipynb|work (2).ipynb", "work (1)|work (2)"),
    ("files", f"all/{FILE}|all/al.ipynb|all/bo.ipynb", "al|bo|ch03_forward_pass"),
    ("folders", f"al/{FILE}|al/ch03 final.ipynb|al/old/{FILE}|bo/x.ipynb|cy.ipynb", "al|bo|cy"),
    ("folders", f"al/{FILE}", "al"),
    ("sections", "A/al.ipynb|A/bo.ipynb|B/al.ipynb|B/cy.ipynb|C/di.ipynb", "al (A)|al (B)|bo|cy|di"),
    ("sections", f"w/A/al/{FILE}|w/A/bo/{FILE}|w/B/cy/{FILE}|w/B/di/{FILE}", "al|bo|cy|di"),
    ("moodle", f".Al_1_assignsubmission_file/{FILE}|Bo_2_assignsubmission_file_a.ipynb|Bo_2_assignsubmission_file_b.ipynb", ".Al|Bo"),
    ("moodle", f"G 1 - Al_7_assignsubmission_file_/{FILE}|G 1 - Bo_7_assignsubmission_file_/{FILE}", "Al|Bo"),
    ("moodle", f"Al_1_assignsubmission_file_/{FILE}", "Al"),
    ("canvas", "anon_aB3xZ_1_w.ipynb|LATE_anon_aB3xZ_2_w.ipynb|anon_Q9_3_w.ipynb", "anon_Q9|anon_aB3xZ"),
    ("canvas", "al_1_11_ch03.ipynb|al_1_12_ch04.ipynb|bo_2_13_ch03.ipynb", "al|bo"),
    ("blackboard", f"Week_3_a_li{STAMP}1_w.ipynb|Week_3_a_li{STAMP}2_w.ipynb|Week_3_bo{STAMP}1.txt", "a_li|bo"),
]  # fmt: skip


@pytest.mark.parametrize(("layout", "names", "want"), LAYOUTS)
def test_each_student_gets_one_row(layout, names, want, tmp_path):
    found, students = students_of(names, tmp_path)
    layouts.tell_namesakes_apart(students)
    labels = sorted(student.name for student in students if not student.is_stray)
    assert (found, labels) == (layout, sorted(want.split("|")))


@pytest.mark.parametrize(
    ("names", "choices"),
    [
        ("hw_3_11_al.ipynb|hw_3_12_bo.ipynb|lab_1_13_cy.ipynb", {"canvas": 2, "files": 3}),
        ("A/al.ipynb|A/bo.ipynb|B/cy.ipynb|C/di.ipynb", {"folders": 3, "sections": 4, "files": 4}),
    ],
)
def test_an_unclear_layout_is_asked_for(names, choices, tmp_path):
    with pytest.raises(ValueError, match="--layout"):
        students_of(names, tmp_path)
    assert {name: len(students_of(names, tmp_path, name)[1]) for name in choices} == choices


@pytest.mark.parametrize(
    ("names", "encoding", "has_field"),
    [
        ("郑伟 叶强 王芳", "gbk", False),
        ("郑伟 张堃 alice", "gbk", False),
        ("Müller Jürgen Groß", "cp850", False),
        ("Müller José 郑伟", "utf-8", False),
        ("Müller José", "utf-8", False),
        ("Пётр Иван", "cp866", True),
    ],
)
def test_a_zips_names_have_one_encoding(names, encoding, has_field, tmp_path):
    stand_ins = {}
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for letter, name in zip("QRS", names.split()):
            raw = name.encode(encoding)
            info = zipfile.ZipInfo(letter * len(raw))
            stand_ins[info.filename.encode()] = raw
            if has_field:
                field = struct.pack("<BI", 1, zlib.crc32(raw)) + name.encode()
                info.extra = struct.pack("<HH", 0x7075, len(field)) + field
            archive.writestr(info, "")
    content = file.getvalue()
    for stand_in, raw in stand_ins.items():
        content = content.replace(stand_in, raw)
    folder = archives.unpacked(put(Path("a.zip"), content), tmp_path, Counter())
    assert sorted(os.listdir(folder)) == sorted(names.split())


MOODLE = """\
Identifier,"Full name","Email address",Status,Grade,"Maximum Grade","Last modified (grade)"
"Participant 123","Ana Silva",ana@example.org,Submitted,,30.00,-
"Participant 124","Bo_Li",bo@example.org,Submitted,,30.00,-
"Participant 125","Ana Silva",ana2@example.org,"No submission",,30.00,-
"""


def test_moodle_there_and_back():
    put(Path("grades.csv"), MOODLE.encode("utf-8-sig"))
    uses_helper = notebook("np.maximum(x, 0)", "__import__('helpers').top(x, 0)")
    files = {
        "Ana Silva_123_assignsubmission_file_w.ipynb": uses_helper,
        "Ana Silva_123_assignsubmission_file_helpers.py": b"from numpy import maximum as top",
        "Bo Li_124_assignsubmission_file_w.ipynb": WRONG,
        "Ana Silva_999_assignsubmission_file_w.ipynb": RIGHT,
    }
    output = mark(files, "--roster", "grades.csv", "--upload", "up")
    assert "Found 3 hand-ins" in output
    assert "no mark (1): Ana Silva (125)" in output and "Ana Silva (999) fits nobody" in output
    assert [(row["number"], row["passed"]) for row in table()] == [
        ("123", "6"), ("124", "5"), ("125", ""), ("999", "6")
    ]  # fmt: skip
    assert list(table()[0])[-4:] == ["predict", "number", "late", "look"]
    want = [
        row | {"Grade": grade} for row, grade in zip(table("grades.csv"), ["30.00", "25.00", ""])
    ]
    assert table("up/marks.csv") == want
    feedback = zipfile.ZipFile("up/feedback.zip")
    folders = ["Ana Silva_123", "Bo Li_124"]
    assert feedback.namelist() == [f"{f}_assignsubmission_file_/feedback.txt" for f in folders]
    assert b"exponent is -x" in feedback.read(feedback.namelist()[1])


def test_moodle_in_another_language_asks_for_the_column():
    sheet = 'ID,Name,Mail,Status,Bewertung,Bestwertung\nTeilnehmer/in 5,Jo Müller,,,,"12,00"\n'
    put(Path("grades.csv"), sheet.encode("utf-8-sig"))
    files = {f"Jo Müller_5_assignsubmission_file/{FILE}": WRONG}
    options = ["--roster", "grades.csv", "--upload", "up"]
    assert "Give --grade-column" in mark(files, *options, check=False)
    mark(files, *options, "--grade-column", "Bewertung")
    assert table("up/marks.csv")[0]["Bewertung"] == "10,00"


CANVAS = """\
Student,ID,SIS User ID,SIS Login ID,Section,Week 2 (1),Week 3 (4321),Current Score
    Points Possible,,,,,5.00,12.00,(read only)
"Silva, Ana",1234,20240001,ana,A,5.00,,100
"Li, Bo",1235,20240002,bo,A,4.00,,80
"Ng, Cy",1236,20240003,cy,B,,,
"""


def test_canvas_there_and_back():
    put(Path("grades.csv"), CANVAS.encode())
    chinese = json.dumps(in_edition_2(True, "zh")).replace("exp(-x)", "exp(x)")
    files = {"silvaana_1234_1_w.ipynb": RIGHT, "libo_LATE_1235_2_作业.ipynb": chinese}
    options = ["--roster", "grades.csv", "--upload", "up"]
    assert '"Week 2 (1)", "Week 3 (4321)"' in mark(files, *options, check=False)
    mark(files, *options, "--grade-column", "Week 3")
    assert [",".join(row.values()) for row in table("up/marks.csv")] == [
        "Silva, Ana,1234,A,12.00", "Li, Bo,1235,A,10.00", "Ng, Cy,1236,B,"
    ]  # fmt: skip
    assert list(table("up/marks.csv")[0]) == ["Student", "ID", "Section", "Week 3 (4321)"]
    assert [row["late"] for row in table()] == ["no", "yes", ""]
    feedback = zipfile.ZipFile("up/feedback.zip")
    assert feedback.namelist() == list(files)
    content = nbformat.reads(feedback.read("libo_LATE_1235_2_作业.ipynb").decode(), 4)
    nbformat.validate(content)
    assert "提示：指数是 -x" in content.cells[0].source and "--solved" not in str(content)


CLASS_LIST = "人工智能 2301 班名单,,\n\n序号,学号,姓名\n1,020241234,张伟\n2,20241235,张伟\n3,20241236,李 娜\n4,20241237,Ana Silva\n合计 4 人,,\n"


@pytest.mark.parametrize("encoding", ["gbk", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("delimiter", ",;\t")
def test_a_class_list_is_matched_by_number_and_never_guessed(encoding, delimiter, tmp_path):
    path = put(Path("list.csv"), CLASS_LIST.replace(",", delimiter).encode(encoding))
    names = "20241234_张伟|张伟|hw_3_李娜|silva_ana|20241235_李娜|20249999_李娜|王芳"
    assert list(owners_of(path, *(f"{name}.ipynb" for name in names.split("|"))).items()) == [
        ("20241234_张伟", "张伟 (020241234)"),
        ("20241235_李娜", "has the number of 张伟 (20241235), but the name of 李 娜 (20241236)"),
        ("20249999_李娜", "fits nobody"),
        ("hw_3_李娜", "李 娜 (20241236)"),
        ("silva_ana", "Ana Silva (20241237)"),
        ("张伟", "fits 张伟 (020241234) and 张伟 (20241235)"),
        ("王芳", "fits nobody"),
    ]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("学号,姓名\n2.02412E+11,张伟\n", "Excel has shortened"),
        ("Number,Name\n1,Al\n1,Bo\n", "2 times"),
        ("a,b,c\n1,2,Al\n", "Head them"),
        ("PK\x03\x04", "save it as CSV"),
        ("", "needs a column"),
    ],
)
def test_a_bad_roster_names_the_remedy(content, words):
    with pytest.raises(ValueError, match=words):
        roster.read_roster(put(Path("list.csv"), content.encode()))


@pytest.mark.parametrize(("above", "below"), [("Week 3\n", ""), ("sep=,\n", "Total,,,2,\n")])
def test_a_worksheet_with_a_title_or_a_total_is_still_moodles(above, below):
    text = "Identifier,Full name,ID number,Grade,Maximum Grade\n"
    text += "Participant 7,Ada Lee,008,,10\nParticipant 8,Bo Yu,007,,10\n"
    found = roster.read_roster(put(Path("list.csv"), (above + text + below).encode()))
    assert found.site == "moodle"
    assert [(p.name, p.number) for p in found.people] == [("Ada Lee", "7"), ("Bo Yu", "8")]


def test_the_cause_is_named_and_old_feedback_is_pointed_out():
    put(Path("notes/last week.txt"), b"")
    files = {
        f"old/{FILE}": json.dumps(make_notebook("ch02_perceptrons", True)),
        "rar/work.rar": b"Rar!",
        f"run/{FILE}": notebook("np.maximum", "top", first=["%run helpers.py"]),
        f"slip/{FILE}": notebook("axis=-1", "axis=0"),
    }
    assert "older files, which are not from this run: last week.txt" in mark(
        files, "--feedback", "notes"
    )
    for name, words in [
        ("old", "holds the tasks of ch02_perceptrons"),
        ("rar", ".rar archive cannot be opened"),
        ("run", "helpers.py"),
        ("slip", "This uses softmax"),
    ]:
        assert words in Path(f"notes/{name}.txt").read_text(encoding="utf-8")


def test_one_total_for_the_class_whatever_is_deleted():
    shutil.unpack_archive(ROOT / "tests/promises/release_6bfee9b/solved_workbook.zip", "old")
    old = Path("old/ch04_learning.ipynb").read_bytes()
    new = make_notebook("ch04_learning", True)
    cut = {"cells": [cell for cell in new.cells if not re.search(r'(def |")slope', cell.source)]}
    for files, want in [
        ({"a.ipynb": old, "b.ipynb": old, "c.ipynb": json.dumps(new)}, ["5/5"] * 3),
        (
            {"a.ipynb": old, "b.ipynb": json.dumps(cut), "c.ipynb": json.dumps(new)},
            ["5/8", "7/8", "8/8"],
        ),
    ]:
        workbook(
            "mark", put(Path("class.zip"), zipped(files)), "--chapters", 4, "--csv", "marks.csv"
        )
        assert [f"{row['passed']}/{row['total']}" for row in table()] == want


def test_marking_counts_the_cores_that_it_may_use(monkeypatch):
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {3, 4}, raising=False)
    assert marking.usable_cores() == 2


def test_an_assignment_of_ones_own():
    workbook("new", "week9")
    workbook("start", "students", "--assignment", "week9")
    workbook("start", "solved", "--assignment", "week9", "--solved")
    given, solved = (
        Path(f, "week9.ipynb").read_text(encoding="utf-8") for f in ("students", "solved")
    )
    record = zlib.decompress(base64.b64decode(re.search(r'load_examples\(\\"(.*?)\\"', given)[1]))
    assert not re.search(r"np\.(log|where|exp)|SOLUTION", given + record.decode())

    remembers = "[np.array(y) for seen, y in T if np.array_equal(seen, x)][0]"
    memorised = json.loads(solved.replace("np.log(1 + np.exp(x))", remembers))
    setup = next(cell for cell in memorised["cells"] if "load_examples" in "".join(cell["source"]))
    softplus = recorded_chapter(base64.b64encode(zlib.compress(record))).tasks[0]
    examples = [(inputs["x"].tolist(), y.tolist()) for inputs, y in softplus.examples]
    setup["source"] += [f"\nT = {examples!r}"]
    put(Path("memorised.ipynb"), json.dumps(memorised).encode())
    Path("week9").rename("away")  # the students' copies need only the package
    assert "6 of 6 points" in workbook("check", "solved").stdout
    assert "6 of 6 points" in workbook("check", "memorised.ipynb").stdout
    assert "0 of 6 points" in workbook("check", "students", check=False).stdout

    Path("away").rename("week9")
    wrong = solved.replace("dout * self.factor", "dout")
    files = {
        "a.ipynb": solved,
        "b.ipynb": wrong,
        "c.ipynb": json.dumps(memorised),
        "d.ipynb": RIGHT,
        "e.ipynb": solved.replace("softplus", "swish").replace("Leaky", "Elu"),
    }
    assert "tasks of an assignment with Elu, softmax, swish" in mark(files, "--assignment", "week9")
    assert "Nobody handed in ch03" in mark({"a.ipynb": solved}, check=False)
    assert ["".join(list(row.values())[1:6]) for row in table()] == [
        "66132",
        "36102",
        "56032",
        "6",
        "6",
    ]


@pytest.mark.parametrize(
    ("file", "old", "new", "words"),
    [
        ("assignment.md", "np.log(1 + np", "np.lg(1 + np", "own solution of softplus fails"),
        ("assignment.md", "return np.log", "np.log", "passes with nothing written"),
        ("assignment.md", "    # SOLUTION\n    return np.log(1 + np.exp(x))\n", "    return x\n    # SOLUTION\n    pass\n", "passes with nothing written"),
        ("assignment.md", "np.log(1 + np.exp(x))", "x - 1e-8 * np.exp(x)", "softplus passes if it only returns x"),
        ("assignment.md", "1, self.slope)", "1, 1 + 1e-8)", "Leaky passes if it only returns x"),
        ("assignment.md", "return np.log(1 + np.exp(x))", "x += 1; return x", "changed x"),
        ("assignment.md", "np.exp(x))\n    # END", "np.exp(x))", "between the lines"),
        ("assignment.md", "```python\ndef softplus", "```py\ndef softplus", "line 19: `# SOLUTION` is not in a cell"),
        ("assignment.md", "x * self.factor\n        # END", "x * self.factor", "line 35: this answer has no `# END`"),
        ("assignment.md", "        # SOLUTION\n        return dout", "        return dout", "line 43: `# END` lacks its partner"),
        ("assignment.md", "    # SOLUTION\n    return np.log(1 + np.exp(x))\n    # END", "    return np.log(1 + np.exp(x))  # SOLUTION", "line 19"),
        ("assignment.md", "return dout *", "self.grad_slope = dout.sum()\n        return dout *", "stores self.grad_slope"),
        ("assignment.md", "## Softplus", "![a plot](absent.png)", "absent.png is not in"),
        ("tasks.py", "softplus_inputs)", "softplus_inputs, also=lambda f, rng: f(rng))", "Generator cannot pass"),
        ("tasks.py", "POINTS =", "FILES = ['assignment.md']\nPOINTS =", "hold your solutions"),
        ("assignment.md", "task: softmax", "task: predict", "own solution of predict fails"),
        ("tasks.py", '    Task("softplus", softplus_inputs),\n', "", "no inputs for softplus"),
        ("tasks.py", '"Leaky": 3', '"Leeky": 3', "Leeky needs just one"),
    ],
)  # fmt: skip
def test_start_refuses_an_unsound_assignment(file, old, new, words):
    shutil.copytree(ROOT / "ch_examples/workbook/_teacher/example", "week9")
    edit(f"week9/{file}", old, new)
    if "predict" in new:
        edit("week9/tasks.py", "softmax", "predict")
    result = workbook("start", "out", "--assignment", "week9", check=False)
    assert result.returncode == 1 and words in result.stderr and not os.path.exists("out")


STYLES = {
    "softmax(x)": [
        "e = np.exp(x - x.max(axis=-1, keepdims=True))\n return e / e.sum(axis=-1, keepdims=True)",
        "e = np.exp(x - np.max(x, axis=1, keepdims=True))\n return e / np.sum(e, axis=1, keepdims=True)",
        "x = x - x.max(1)[:, None]\n return np.exp(x) / np.exp(x).sum(1)[:, None]",
    ],
    "one_hot(labels, n)": [
        "return np.eye(n)[labels]",
        "t = np.zeros((len(labels), n))\n t[np.arange(len(labels)), labels] = 1\n return t",
    ],
    "parse_idx(c)": [
        "n = c[3]\n s = np.frombuffer(c, '>u4', count=n, offset=4)\n return np.frombuffer(c, np.uint8, offset=4 + 4 * n).reshape(s)",
        "s = np.frombuffer(c, '>u4', c[3], 4)\n return np.frombuffer(c[4 + 4 * len(s):], np.uint8).reshape(s)",
        "s = [int.from_bytes(c[4 * i + 4:4 * i + 8], 'big') for i in range(c[3])]\n return np.frombuffer(c[-np.prod(s):], 'u1').reshape(s)",
        "k = 4 + 4 * c[3]\n v = np.frombuffer(c[k:], dtype=np.uint8)\n return v.reshape(np.frombuffer(c[4:k], dtype='>u4'))",
    ],
    "predict(w, x)": [
        "a = relu(x @ w['W1'] + w['b1'])\n b = relu(a @ w['W2'] + w['b2'])\n return softmax(b @ w['W3'] + w['b3'])",
        "for i in '12':\n  x = relu(x @ w['W' + i] + w['b' + i])\n return softmax(x @ w['W3'] + w['b3'])",
        "x = relu(np.dot(x, w['W1']) + w['b1'])\n x = relu(np.dot(x, w['W2']) + w['b2'])\n return softmax(np.dot(x, w['W3']) + w['b3'])",
    ],
}  # fmt: skip


def signs_for(classes_cells, chapter=None, was_solved=False):
    chapter = chapter or built_in_chapters()[3].in_edition(2)
    own = Notebook("", Path(), Path(), [], 2, was_solved)
    people = [
        (f"s{n}", "", Marks(chapter, own, "en", {}, definitions=cells))
        for n, cells in enumerate(classes_cells)
    ]
    return copying.signs_of_copying(chapter, people)


@pytest.mark.parametrize("number", range(1, 16))
def test_the_solved_notebook_is_named_whichever_line_is_changed(number):
    chapter = built_in_chapters()[number]
    cells = [block.text for block in markup.blocks_of(chapter.source, "en") if block.task]
    solved, blank = (
        list(map(fill, cells)) for fill in (markup.with_answers, markup.without_answers)
    )
    assert signs_for([blank], chapter, was_solved=True) == [""]
    for n, cell in enumerate(solved):
        start, word, rest = cell.rpartition("return ")
        changed = [*solved[:n], f"{start}{word}0 or {rest}" if word else cell, *solved[n + 1 :]]
        assert signs_for([changed], chapter, was_solved=True)[0].startswith("as in --solved")
        if number not in (1, 2, 8):  # whose answers anyone would write alike
            assert signs_for([changed], chapter)[0].startswith("as in --solved")


def test_short_answers_that_are_alike_by_nature_are_not_named():
    chapter = built_in_chapters()[2]
    cells = [block.text for block in markup.blocks_of(chapter.source, "en") if block.task]
    own = [markup.with_answers(cell).replace("w @ x", "np.dot(w, x)") for cell in cells]
    assert signs_for([own], chapter) == [""]


def test_copies_are_flagged_and_an_honest_class_is_not():
    # Each has another mix of the styles, though every style is shared with many.
    mixes = list(itertools.product(*STYLES.values()))
    mixes = [mix for mix in mixes if "eye" in mix[1]][1:31]
    honest = [[f"def {head}:\n {body}" for head, body in zip(STYLES, mix)] for mix in mixes]
    blank = [cell["source"] for cell in BLANK["cells"]]
    assert not any(signs_for([*honest, blank, blank]))

    disguised = [
        re.sub(r"\bs\b", "size", cell).replace(":\n", ":  # mine\n\n", 1) for cell in honest[7]
    ]
    solved = [c["source"].replace("powers", "p") for c in json.loads(RIGHT)["cells"]]
    signs = signs_for([*honest, disguised, solved])
    assert signs[7].startswith("as in s30: ") and signs[30].startswith("as in s7: ")
    assert signs[31].startswith("as in --solved: ") and sum(map(bool, signs)) == 3
