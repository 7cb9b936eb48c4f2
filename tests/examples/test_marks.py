"""No mark is wrong or lost, and nothing of the teacher's is overwritten."""

import json
import shutil
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("nbformat")
openpyxl = pytest.importorskip("openpyxl")

from ch_examples.workbook._course import editions  # noqa: E402
from ch_examples.workbook._course.chapter import built_in_chapters  # noqa: E402
from ch_examples.workbook._course.pictures import with_pictures  # noqa: E402
from ch_examples.workbook._running import hand_ins  # noqa: E402
from ch_examples.workbook._teacher.assignment import load_assignment  # noqa: E402
from ch_examples.workbook._teacher.roster import read_roster  # noqa: E402
from ch_examples.workbook._teacher.upload import Upload  # noqa: E402
from ch_examples.workbook.tasks import Status, Task, judge  # noqa: E402
from tests.examples.classes import (  # noqa: E402
    BLANK,
    FILE,
    RIGHT,
    WRONG,
    column,
    edit,
    mark,
    notebook,
    owners_of,
    table,
    workbook,
)
from tests.examples.solutions import make_notebook  # noqa: E402
from tests.support import ROOT, put, snapshot  # noqa: E402


def roster_of(text):
    return read_roster(put(Path("list.csv"), text.encode()))


CHINESE = "学号,姓名\n2024010111,周杰\n2024010112,吴迪\n2024010113,王明\n2024010114,王明华\n"
SEATS = "Number,Name\n1,Ana Silva\n2,Bo Li\n3,Carl Berg\n20245,Ana Costa\n"


@pytest.mark.parametrize(
    ("text", "file", "owner"),
    [
        (CHINESE, "2024010112周杰作业三", None),
        (CHINESE, "2024010112_赵雷", None),
        (CHINESE, "2024010113王明华", None),
        (CHINESE, "2024010119周杰作业三", None),
        (CHINESE, "王明亮", None),
        (CHINESE, "2024010111周杰作业三", "周杰"),
        (CHINESE, "人工智能２０２４０１０１１４王明华", "王明华"),
        (CHINESE, "周杰作业三", "周杰"),
        (CHINESE, "2024010112_神经网络", "吴迪"),
        (CHINESE, "2024010112_wudi", "吴迪"),
        (CHINESE, "2024010114_王明华_周杰", None),
        (CHINESE, "2024010114王明华王明", None),
        (CHINESE, "王明华和周杰", None),
        (CHINESE, "2024010111_周杰_2024010112", None),
        (SEATS, "20245_Ana Costa and Bo Li", None),
        (SEATS, "20245_Ana Costa, Ana Silva", None),
        (SEATS, "Homework 3 - Ana", None),
        (SEATS, "Homework 3 - Zoe", None),
        (SEATS, "Homework 3", None),
        (SEATS, "20245 Ana Silva", None),
        (SEATS, "20245_carl", None),
        (SEATS, "20245 Zoe", None),
        (SEATS, "Homework 3 - Carl", "Carl Berg"),
        (SEATS, "03", "Carl Berg"),
        (SEATS, "Homework 3 - 20245 - Ana", "Ana Costa"),
        (SEATS, "20245_ch03_forward_pass (1)", "Ana Costa"),
    ],
)
def test_a_number_and_a_name_must_not_disagree(text, file, owner):
    roster_of(text)
    (found,) = owners_of("list.csv", f"{file}.ipynb").values()
    assert found.startswith(f"{owner} (" if owner else ("fits ", "has the number"))


def test_two_names_fit_two_people():
    roster_of(CHINESE)
    (reason,) = owners_of("list.csv", "2024010111_周杰_吴迪.ipynb").values()
    assert reason == "fits 周杰 (2024010111) and 吴迪 (2024010112)"


@pytest.mark.parametrize(
    ("names", "kept"),
    [
        (["_liuyang", "_吴迪"], ["_吴迪"]),
        (["_liuyang", "_wudi"], []),
        (["_wudi", "_wu_di_v2"], ["_wudi", "_wu_di_v2"]),
        (["_final", "_吴迪"], ["_final", "_吴迪"]),
    ],
)
def test_a_name_that_cannot_be_confirmed_yields_to_a_rival(names, kept):
    roster_of(CHINESE)
    owners = owners_of("list.csv", *(f"2024010112{name}.ipynb" for name in names))
    assert {name[10:] for name in owners if owners[name] == "吴迪 (2024010112)"} == set(kept)
    assert len(owners) == len(names)


@pytest.mark.parametrize(
    ("text", "site"),
    [
        ("序号,学号,姓名,,序号,学号,姓名\n1,11,Ana Silva,,2,12,Bo Li\n3,,,,,,\n", ""),
        ("学号,姓名\n１１,Ana Silva\n学号,姓名\n１２,Bo Li\n", ""),
        ("Number,Name\n1.1E+01,Ana Silva\n1.2E1,Bo Li\n", ""),
        ("Number,Name\n11.0,Ana Silva\n12.0,Bo Li\n", ""),
        ("Last Name,First Name,Username,Student ID,Last Access,Availability\nAna,Silva,student1,11,,Yes\nBo,Li,student2,12,,Yes\n", ""),
        ('ID,Vollständiger Name,E-Mail-Adresse,Status,Bewertung,Bestwertung\nTeilnehmer/in11,Ana Silva,,,,"10,00"\nTeilnehmer/in12,Bo Li,,,,"10,00"\n', "moodle"),
        ("Maximum Grade,Grade,Full name,Identifier\n10.00,,Ana Silva,Participant 11\n10.00,,Bo Li,Participant 12\n", "moodle"),
    ],
)  # fmt: skip
def test_a_class_list_in_any_form(text, site):
    roster = roster_of(text)
    assert (roster.site, list(map(str, roster.people))) == (site, ["Ana Silva (11)", "Bo Li (12)"])


def test_a_class_by_mail_with_a_list_in_excel():
    book = openpyxl.Workbook()
    for row in [["名单"], ["学号", "姓名"], [2024010111, "周杰"], [2024010112.0, "吴迪"]]:
        book.active.append(row)
    other = book.create_sheet()
    for row in [["姓名", "学号"], ["王明", "2024010113"], ["李娜", 2024010114]]:
        other.append(row)
    book.save("名单.xlsx")
    reads = "np.maximum(x, float(open('李娜.csv').read()) + __import__('tools').ZERO)"
    files = {
        "2024010112周杰作业三.ipynb": RIGHT,
        "2024010113王明.pdf": b"%PDF",
        "2024010114李娜.ipynb": notebook("np.maximum(x, 0)", reads),
        "李娜.csv": b"0",
        "tools.py": b"ZERO = 0",
        "未交名单.txt": "吴迪".encode(),
        "作业统计.xlsx": Path("名单.xlsx").read_bytes(),
    }
    output = mark(files, "--roster", "名单.xlsx")
    assert column("passed") == {
        "周杰": "", "吴迪": "", "王明": "", "李娜": "6", "2024010112周杰作业三 (not matched)": "6"
    }  # fmt: skip
    assert column("number")["2024010112周杰作业三 (not matched)"] == ""
    assert "has the number of 吴迪 (2024010112), but the name of 周杰" in output
    assert (
        "no notebooks:\n  作业统计.xlsx\n  未交名单.txt" in output and "Found 2 hand-ins" in output
    )
    assert "handed in:\n  王明: 2024010113王明.pdf" in output


def test_blackboard_in_chinese():
    roster_of("姓氏,名字,用户名,学生 ID\n张,伟,z.wei,\n李,娜,li_na,20240002\n")
    stamp = "_尝试_2026-10-05-09-14-00"
    reads = notebook("np.maximum(x, 0)", "np.maximum(x, np.loadtxt('zero.csv'))")
    files = {
        f"作业 3_z.wei{stamp}_a.ipynb": reads, f"作业 3_z.wei{stamp}_zero.csv": b"0",
        f"作业 3_z.wei{stamp}.txt": b"", f"作业 3_li_na{stamp}_b.ipynb": WRONG,
    }  # fmt: skip
    assert "Found 2 hand-ins" in mark(files, "--roster", "list.csv")
    assert column("passed") == {"张 伟": "6", "李 娜": "5"}


TEAMS = """\
Maximum Grade,Identifier,Full name,Status,Group,Grade
6.00,Participant 11,Ana Silva,Submitted,Team A,
6.00,Participant 12,Bo Li,Submitted,Team B,
6.00,Participant 13,Cy Ng,Submitted,Team A,
6.00,Participant 14,Di Wu,No submission,Team C,
"""


@pytest.mark.parametrize(
    "folders",
    [
        {"Team A_12": RIGHT, "Team B_14": WRONG},
        {"Team A-Ana Silva_11": RIGHT, "Team A-Cy Ng_13": RIGHT, "Team B-Bo Li_12": WRONG},
    ],
)
def test_a_teams_mark_goes_to_each_member(folders):
    roster_of(TEAMS)
    files = {f"{name}_assignsubmission_file/{FILE}": content for name, content in folders.items()}
    for name in files:  # each team's answers differ from ours, and from the other's
        start = b"[1 + 1][0]; [3][0]; " if "Team A" in name else b"[2][0]; "
        files[name] = files[name].replace(b"    return ", b"    " + start + b"return 1 * ")
    mark(files, "--roster", "list.csv", "--upload", "up")
    assert [row["Grade"] for row in table("up/marks.csv")] == ["6.00", "5.00", "6.00", ""]
    assert not any(column("look").values())


def test_the_default_group_is_pointed_out_in_any_language():
    roster_of(TEAMS.replace("Team A", "Standard-Gruppe"))
    files = {
        f"{name}_assignsubmission_file/{FILE}": WRONG for name in ("Standard-Gruppe", "Team B_3")
    }
    assert "whose work it is:\n  Ana Silva; Cy Ng\n" in mark(files, "--roster", "list.csv")
    assert list(column("passed").values()) == ["5", "5", "5", ""]


def chapter(name):
    return json.dumps(make_notebook(name, True))


def worksheet(names, first=1):
    rows = [
        f"Participant {n},{name},,6.00,{'No' if name == 'Locked' else 'Yes'}\n"
        for n, name in enumerate(names, first)
    ]
    roster_of("Identifier,Full name,Grade,Maximum Grade,Grade can be changed\n" + "".join(rows))


def test_no_mark_that_may_be_too_low_is_uploaded():
    blank, imports = notebook(base=BLANK), notebook("np.exp(-x)", "__import__('my').e(x)")
    cases = {  # the files, the grade, and the words for both the teacher and the student
        "Cut": ({"old.ipynb": WRONG, "final.ipynb": RIGHT[:-50]}, "", "final.ipynb (it is damaged"),
        "Rar": ({"old.ipynb": WRONG, "final.rar": b"Rar!"}, "", "final.rar (a .rar archive"),
        "Zip": ({"old.ipynb": blank, "final.zip": b"PK"}, "", "cannot unpack final.zip"),
        "Pdf": ({"a.ipynb": blank, "work.pdf": b"%PDF"}, "", "work.pdf (it is not a notebook)"),
        "Full": ({"a.ipynb": RIGHT, "old.7z": b"7z"}, "6.00", "old.7z (a .7z archive"),
        "Report": ({"a.ipynb": WRONG, "a.ipynb.pdf": b"%PDF"}, "5.00", "a.ipynb.pdf (it is not"),
        "Data": ({"a.ipynb": imports, "my.py": b"e = abs", "mnist.pkl.gz": b""}, "5.00", "5 of 6"),
        "Other": ({"a.ipynb": chapter("ch02_perceptrons")}, "", "the tasks of ch02_perceptrons"),
        "Script": ({"a.py": b"pass"}, "", "a.py (it is a Python file"),
        "Typed": ({"onlinetext.html": b"<p>"}, "", "text typed on the site"),
    }
    worksheet([*cases, "Locked"])
    files = {f"Locked_{len(cases) + 1}_assignsubmission_file/a.ipynb": RIGHT}
    for n, (name, (own, _, _)) in enumerate(cases.items(), 1):
        files |= {f"{name}_{n}_assignsubmission_file/{file}": own[file] for file in own}
    output = mark(files, "--roster", "list.csv", "--upload", "up", "--feedback", "notes")
    grades = {row["Full name"]: row["Grade"] for row in table("up/marks.csv")}
    assert grades == {name: case[1] for name, case in cases.items()} | {"Locked": ""}
    for name, (_, _, words) in cases.items():
        assert words in output and words in Path(f"notes/{name}.txt").read_text(encoding="utf-8")
    assert "cut short). The rest would get 5 of 6" in output and "Data: m" not in output
    assert "gradebook:\n  Locked: ours would be 6.00" in output


def test_the_better_counts_only_if_both_were_opened():
    roster_of(CHINESE)
    files = {
        "周杰.ipynb": WRONG,
        "周杰_v2.ipynb": RIGHT[:-50],
        "吴迪.ipynb": WRONG,
        "吴迪_v2.ipynb": RIGHT,
    }
    output = mark(files, "--roster", "list.csv")
    assert list(column("passed").values())[:2] == ["", "6"]
    assert (
        "counts:\n  吴迪: 吴迪.ipynb and 吴迪_v2.ipynb\n" in output
        and "周杰.ipynb and" not in output
    )


def test_of_two_chapters_one_is_left_out_or_mistaken():
    files = {f"{name}/3.ipynb": RIGHT for name in ("al", "bo", "cy")}
    files |= {"al/2.ipynb": chapter("ch02_perceptrons"), "cy/4.ipynb": chapter("ch04_learning")}
    output = mark(files, "--chapters", 2, 3)
    assert column("passed") == {"al": column("total")["al"], "bo": "6", "cy": ""}
    assert "did not hand in:\n  bo: ch02" in output and "you set:\n  cy: 4.ipynb" in output


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--chapters", 3, 4], "Nobody handed in ch04_learning. They have: ch03_forward_pass (1)."),
        (["--roster", "list.csv", "--upload", "up"], "Is the worksheet for this assignment?"),
        (["--csv", "m.xlsx"], "Call the file m.csv"),
        (["--roster", "lost.csv"], "There is no file or folder"),
    ],
)
def test_a_slip_of_the_teachers_stops_before_anything_is_written(options, words):
    worksheet(["Al"], first=2)
    assert words in mark({f"Al_1_assignsubmission_file/{FILE}": RIGHT}, *options, check=False)
    assert sorted(path.name for path in Path().iterdir()) == ["class.zip", "list.csv"]


def test_a_receipt_is_called_one(tmp_path):
    path = put(Path("Week 3_al_attempt_2026-10-05-09-14-00.txt"), b"Name: Al")
    assert "Blackboard's receipt" in hand_ins.HandIn([path], tmp_path).unread[0].text.en


def test_a_formula_with_no_value_is_no_empty_grade():
    book = openpyxl.Workbook()
    book.active.append(["Identifier", "Full name", "Grade", "Maximum Grade"])
    book.active.append(["Participant 1", "Al", "=10+5", 20])
    book.save("list.xlsx")
    with pytest.raises(ValueError, match=r"Al \(1\) is a formula"):
        Upload(read_roster(Path("list.xlsx")), None)


def test_writefile_works_and_a_magic_that_defines_nothing_is_explained():
    first = ["%%writefile my.py\nimport numpy", "%%writefile -a 'my.py'\ntop = numpy.maximum"]
    files = {
        "al.ipynb": notebook("np.maximum", "my.top", first=[*first, "import my"]),
        "bo.ipynb": notebook("def sigmoid", "%%timeit\ndef sigmoid"),
    }
    mark(files, "--feedback", "notes")
    assert column("passed") == {"al": "6", "bo": "5"}
    assert "did its code not run?" in Path("notes/bo.txt").read_text(encoding="utf-8")


def test_hidden_identities_are_matched_by_number():
    roster_of('Identifiant,Statut,Note,Note maximale,Modifié\nParticipant 12,Remis,,"20,00",-\n')
    owners = owners_of("list.csv", f"Participant_12_assignsubmission_file/{FILE}")
    assert owners["Participant"].endswith(" (12)")


def test_a_teams_number_is_no_participants():
    roster_of(TEAMS.replace("Group", "Other"))
    assert "a team's?" in owners_of("list.csv", f"Team A_12_assignsubmission_file/{FILE}")["Team A"]


def test_grades_that_are_there_stay_and_so_do_the_teachers_files():
    roster_of(
        "LastName,FirstName,ID,SIS User ID,SIS Login ID,Section,Week 3 (9)\n    Points Possible,,,,,,6.00\n"
        "Silva,Ana,1,,,A,EX\nLi,Bo,2,,,A,4.5\nNg,Cy,3,,,A,\nWu,Di,4,,,A,\n"
    )
    files = {
        "silvaana_1_5_w.ipynb": WRONG, "libo_2_6_w.ipynb": RIGHT, "ngcy_3_7_w.rar": b"Rar!",
        "wudi_4_8_w.ipynb": WRONG,
    }  # fmt: skip
    put(Path("marks.csv"), b"my own sums")
    options = ["--roster", "list.csv", "--upload", "up", "--feedback", "notes"]
    output = mark(files, *options)
    assert list(table("up/marks.csv")[0]) == [
        "LastName",
        "FirstName",
        "ID",
        "Section",
        "Week 3 (9)",
    ]
    assert list(column("Week 3 (9)", "up/marks.csv").values()) == ["EX", "4.5", "", "5.00"]
    assert zipfile.ZipFile("up/feedback.zip").namelist() == ["wudi_4_8_w.ipynb"]
    assert (
        "Silva Ana: EX stays, and ours would be 5.00" in output
        and "Ng Cy: ngcy_3_7_w.rar" in output
    )
    assert (
        "kept as marks.kept-1.csv" in output
        and Path("marks.kept-1.csv").read_bytes() == b"my own sums"
    )

    before = snapshot(Path("up")), snapshot(Path("notes"))
    assert "kept as" not in mark(files, *options)
    assert (snapshot(Path("up")), snapshot(Path("notes"))) == before

    put(Path("notes/Li Bo.txt"), b"Well done!")
    output = mark(files, *options, "--replace-grades")
    assert "replaced:\n  Li Bo: 4.5 becomes 6.00\n" in output and "Silva Ana: EX stays" in output
    assert list(column("Week 3 (9)", "up/marks.csv").values()) == ["EX", "6.00", "", "5.00"]
    assert "Li Bo.kept-1.txt" in output and not list(Path("notes").glob("*kept*"))
    assert Path("notes.kept/Li Bo.kept-1.txt").read_bytes() == b"Well done!"


ASSIGNMENT = """\
# Week 9

```python
import numpy as np
from helpers import RATE
SCALE = np.loadtxt("data.csv")
```

```python
def tiny(x):
    # SOLUTION
    return SCALE * x
    # END
```

```python
def step(w, g):
    # SOLUTION
    return w - RATE * (g + 1e-3 * w)
    # END
```

```python
class Gain:
    param_names = ("gamma",)

    def __init__(self, gamma):
        self.gamma = gamma

    def forward(self, x):
        if x.ndim != 2:
            raise ValueError("rows, please")
        self.x = x
        return self.gamma * x

    def backward(self, dout):
        # SOLUTION
        self.dgamma = np.sum(dout * self.x, axis=0)
        return dout * self.gamma
        # END
```
"""
TASKS = """\
import numpy as np
from ch_examples.workbook.tasks import Mistake, Task, close, run_layer
from common.checks import check_layer

def further(kind, rng):
    if not check_layer(kind(rng.normal(size=3)), rng.normal(size=(4, 3))).ok:
        raise Mistake("The numerical gradient differs.")
    try:
        kind(np.ones(3)).forward(np.ones(3))
    except ValueError:
        return
    raise Mistake("One row alone must be refused.")

def arrays(*names):
    return lambda rng, n: {name: rng.normal(size=2 if name == "gamma" else (n, 2)) for name in names}

TASKS = [
    Task("tiny", arrays("x"), slips={"Mind the sign.": lambda a: np.allclose(a.rerun(), -a.want)}),
    Task("step", arrays("w", "g")),
    Task("Gain", arrays("gamma", "x", "dout"), run=run_layer, also=further),
]
"""


@pytest.fixture
def week9():
    files = {
        "assignment.md": ASSIGNMENT,
        "tasks.py": TASKS,
        "data.csv": "1e-4",
        "helpers.py": "RATE = 0.01",
        "answers.csv": "private",
    }
    for name, text in files.items():
        put(Path("week9", name), text.encode())


@pytest.mark.slow
def test_an_assignment_with_files_small_results_and_further_checks(week9):
    workbook("start", "out", "--assignment", "week9", "--solved")
    assert sorted(map(str, snapshot(Path("out")))) == ["data.csv", "helpers.py", "week9.ipynb"]
    assert "3 of 3" in workbook("check", "out").stdout
    solved = Path("out/week9.ipynb").read_text(encoding="utf-8")
    changes = {
        "right": ("RATE * (g + 1e-3 * w)", "RATE * g - RATE * w / 1000", "111", ""),
        "zero": ("SCALE * x", "0 * x", "011", "Expected"),
        "sign": ("SCALE * x", "-SCALE * x", "011", "Hint: Mind the sign."),
        "no decay": (" + 1e-3 * w", "", "101", "small term"),
        "in place": ("return w - RATE * (g + 1e-3 * w)", "w -= RATE * (g + 1e-3 * w); return w", "101", "changed w"),
        "raises": ("SCALE * x", "x.nothing", "011", "in tiny: return x.nothing"),
        "crashes": ("SCALE * x", "__import__('os')._exit(1)", "011", "the check of tiny ended"),
        "mean": ("np.sum(dout", "np.mean(dout", "110", "dgamma"),
        "lax": ("x.ndim != 2", "False", "110", "One row alone"),
    }  # fmt: skip
    files = {f"{name}.ipynb": solved.replace(*change[:2]) for name, change in changes.items()}
    mark(files, "--assignment", "week9", "--feedback", "notes")
    for row in table():
        *_, points, words = changes[row["student"]]
        feedback = Path("notes", f"{row['student']}.txt").read_text(encoding="utf-8")
        assert row["tiny"] + row["step"] + row["Gain"] == points and words in feedback, feedback


def test_a_file_that_only_the_solution_names_is_not_handed_out_unasked(week9):
    edit("week9/assignment.md", "SCALE * x", "len(open('answers.csv').read()) * x")
    assert "FILES = " in workbook("start", "out", "--assignment", "week9", check=False).stderr
    edit(
        "week9/tasks.py", "TASKS = ", "FILES = ['answers.csv', 'data.csv', 'helpers.py']\nTASKS = "
    )
    workbook("start", "out", "--assignment", "week9")
    assert Path("out/answers.csv").exists()


@pytest.mark.parametrize("path", ['"data/t.csv"', '__import__("pathlib").Path("data") / "t.csv"'])
def test_of_a_folder_only_the_named_files_go_out(week9, path):
    for name in ("data/t.csv", "data/answers.txt", "lib/solved.py", "lib/more.py"):
        put(Path("week9", name), b"1e-4")
    put(Path("week9/lib/helpers.py"), b"RATE = 0.01")
    edit("week9/assignment.md", '"data.csv"', path)
    edit("week9/assignment.md", "from helpers", "from lib.helpers")
    workbook("start", "out", "--assignment", "week9")
    given = sorted(path.name for path in Path("out").rglob("*.*"))
    assert given == ["helpers.py", "t.csv", "week9.ipynb"]
    edit("week9/lib/helpers.py", "RATE", "import lib.more; RATE")
    assert "FILES = " in workbook("start", "again", "--assignment", "week9", check=False).stderr


def test_prose_does_not_change_the_inputs_and_a_task_may_set_its_tolerance():
    shutil.copytree(ROOT / "ch_examples/workbook/_teacher/example", "week9")

    def verdict():
        assignment = load_assignment(Path("week9"))
        return judge(assignment.tasks[0], lambda x: np.log(1.001 + np.exp(x)), assignment.seed)

    before = verdict()
    edit("week9/assignment.md", "An assignment", "Week 9")
    assert verdict() == before and before.status is Status.FAILED
    edit("week9/tasks.py", "softplus_inputs)", "softplus_inputs, tolerance=0.01)")
    assert verdict().status is Status.PASSED


def test_rounding_passes_where_a_result_is_zero():
    def inputs(rng, size):
        return {"x": rng.normal(size=size)}

    task = Task("spread", inputs, lambda x: np.std(x), tolerance=1e-6)
    assert judge(task, lambda x: np.sqrt(np.var(x) + 1e-16), seed=0).status is Status.PASSED


@pytest.mark.parametrize(
    "text",
    [
        '![a](p.png "A title")',
        "![a](my p.png)",
        '![a](my p.png "A title")',
        "![a](my%20p.png)",
        "![a](<my p.png>)",
        '<img width="90" src="my p.png">',
        "![a][1]\n\n[1]: p.png",
    ],
)
def test_a_picture_is_embedded(text):
    for name in ("p.png", "my p.png"):
        put(Path(name), b"abc")
    unchanged = "`![a](absent.png)` and ![a](https://example.org/p.png)\n\n"
    result = with_pictures(unchanged + text, Path())
    assert result.startswith(unchanged) and "data:image/png;base64,YWJj" in result


def test_todays_notebooks_stay_complete_when_the_course_grows(monkeypatch, tmp_path):
    today, after = built_in_chapters(), editions.latest_edition() + 1
    for number in (2, 3):
        put(
            Path("old", f"{number}.ipynb"),
            json.dumps(make_notebook(today[number].name, True)).encode(),
        )
    added = [Task(f"new_{n}", edition=after) for n in range(10)]
    grown = {
        2: today[2],
        3: replace(today[3], tasks=[*today[3].tasks, *added[:9]]),
        99: replace(today[3], name="ch99", tasks=added[9:]),
    }
    for module in (editions, hand_ins):
        monkeypatch.setattr(module, "built_in_chapters", lambda: grown)

    def expected_of(folder):
        notebooks = hand_ins.HandIn([Path(folder)], tmp_path).notebooks
        chapters = editions.as_one_got_them(list(grown.values()), notebooks, are_asked_for=False)
        return [chapter.task_names for chapter in chapters]

    assert expected_of("old") == [today[2].task_names, today[3].task_names]
    put(Path("new/3.ipynb"), json.dumps(make_notebook(today[3].name, True)).encode())
    assert expected_of("new") == [chapter.task_names for chapter in grown.values()]
