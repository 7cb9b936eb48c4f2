"""With a roster, a notebook goes to the one person whom its path names."""

import tracemalloc
from pathlib import Path

import pytest

pytest.importorskip("nbformat")
openpyxl = pytest.importorskip("openpyxl")

from ch_examples.workbook._teacher.roster import read_roster  # noqa: E402
from tests.examples.classes import (  # noqa: E402
    FILE,
    RIGHT,
    WRONG,
    column,
    mark,
    notebook,
    owners_of,
    zipped,
)
from tests.support import put  # noqa: E402

CLASS = "学号,姓名\n2023001,张三\n2023002,李四\n2023003,王五\n2023004,赵六\n"
CLASS += "2023005,张伟\n2023006,张伟\n"
SEATS = "Number,Name\n1,Ana Silva\n2,Bo Li\n3,Carl Berg\n20245,Ana Costa\n"
USES_A_HELPER = notebook("np.maximum(x, 0)", "__import__('my').top(x, np.loadtxt('zero.csv'))")
HELPERS = {"my.py": b"from numpy import maximum as top", "zero.csv": b"0"}


def test_loose_notebooks_zips_and_late_work_in_one_class():
    put(Path("list.csv"), CLASS.encode("gbk"))
    files = {
        "张三_2023001.ipynb": WRONG,
        "王五_2023003.zip": zipped({"a/b.zip": zipped({FILE: USES_A_HELPER, **HELPERS})}),
        "补交/李四.ipynb": WRONG,
        "补交/张三/第三章.ipynb": RIGHT,
        "补交/邮件.zip": zipped({"1.zip": zipped({"赵六.ipynb": USES_A_HELPER, **HELPERS})}),
        "补交/张伟.ipynb": RIGHT,
        "补交/作业.ipynb": RIGHT,
        "李四/王五的.ipynb": RIGHT,
    }
    output = mark(files, "--roster", "list.csv")
    assert column("passed") == {
        "张三": "6",
        "李四": "5",
        "王五": "6",
        "赵六": "6",
        "张伟 (2023005)": "",
        "张伟 (2023006)": "",
        "李四/王五的 (not matched)": "6",
        "补交/作业 (not matched)": "6",
        "补交/张伟 (not matched)": "6",
    }
    assert "李四/王五的 fits 李四 (2023002) and 王五 (2023003)" in output
    assert "The better counts:\n  张三: " in output


def test_a_helper_with_no_name_goes_to_late_work_too_unless_a_nearer_one_does():
    put(Path("list.csv"), CLASS.encode())
    own = notebook("np.maximum", "__import__('my').top")
    files = dict.fromkeys(["a/张三.ipynb", "a/李四.ipynb", "b/王五.ipynb", "b/赵六.ipynb"], own)
    mark(files | {"my.py": HELPERS["my.py"], "b/my.py": b"top = None"}, "--roster", "list.csv")
    assert list(column("passed").values())[:4] == ["6", "6", "4", "4"]


def test_two_folders_of_one_name_keep_their_own_helpers():
    put(Path("list.csv"), CLASS.encode())
    files = {f"{folder}/{FILE}": USES_A_HELPER for folder in ("张三", "补交/张三")}
    files |= {f"张三/{name}": content for name, content in HELPERS.items()}
    mark(files | {"补交/张三/my.py": b"top = None"}, "--roster", "list.csv")
    assert column("passed")["张三"] == "6"


@pytest.mark.parametrize(
    ("roster", "path", "owner"),
    [
        (CLASS, f"一班/补交/王五/{FILE}", "王五"),
        (CLASS, "2023006/张伟.ipynb", "张伟 (2023006)"),
        (CLASS, "张伟/2023005_ch03.ipynb", "张伟 (2023005)"),
        (CLASS, "王五/2023003_高级作业.ipynb", "王五"),
        (CLASS, "深度学习王五作业.ipynb", "王五"),
        (CLASS, "王五补交.ipynb", "王五"),
        (CLASS, "20261005/王五/v2/1.ipynb", "王五"),
        (CLASS, "2023001/王五.ipynb", None),
        (CLASS, "张三和李四/张三.ipynb", None),
        (CLASS, "late/wangwu_8871_99012_w.ipynb", None),
        (SEATS, "late/Silva, Ana/2.ipynb", "Ana Silva"),
        (SEATS, "Ana Silva/Ana Silva 2.ipynb", "Ana Silva"),
        (SEATS, "class/03/my answers.ipynb", "Carl Berg"),
        (SEATS, "late/silvaana_8871_99012_w.ipynb", "Ana Silva"),
        (SEATS, "late/Bo Li_77_assignsubmission_file/Ana Silva.ipynb", "Bo Li"),
        (SEATS, "Bo Li Wang_77_assignsubmission_file/a.ipynb", None),
        (SEATS, "class/Zoe/3.ipynb", None),
        (SEATS, "ch03_forward_pass_2.ipynb", "Bo Li"),
        (SEATS + "7,Eva Maria Fox\n", "Fox_Maria_Eva.ipynb", "Eva Maria Fox"),
        (SEATS, "Ana/a.ipynb", None),
    ],
)
def test_each_part_of_the_path_counts(roster, path, owner):
    (found,) = owners_of(put(Path("list.csv"), roster.encode()), path).values()
    assert found.startswith(owner or ("fits ", "has the number")), found


def test_moodles_status_tells_who_was_late_and_mail_joins_its_download():
    statuses = {
        "Al Late": "Submitted for grading - 5 mins early",
        "Bo Li": "Submitted for grading - 2 days 3 hours late",
        "Cy Ng": "No submission - Assignment is overdue by: 3 days",
        "Di Wu": "No submission",
    }
    rows = [
        f"Participant {n},{name},{statuses[name]},,6.00\n" for n, name in enumerate(statuses, 1)
    ]
    text = "Identifier,Full name,Status,Grade,Maximum Grade\n" + "".join(rows)
    put(Path("list.csv"), text.encode())
    site = {f"{name}_assignsubmission_file/{FILE}": WRONG for name in ("Al Late_1", "Bo Li_2")}
    files = {"site.zip": zipped(site), "mail/Bo Li.ipynb": RIGHT, "mail/wu_di.ipynb": WRONG}
    mark(files, "--roster", "list.csv")
    assert list(column("late").values()) == ["no", "yes", "", ""]
    assert list(column("passed").values()) == ["5", "6", "", "5"]


@pytest.mark.parametrize("headings", ["Number,Name", "學號,姓名"])
@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        ("big5", "陳大文 林怡君 黃志明"),
        ("big5", "王小明 李大同"),
        ("shift_jis", "山田太郎 佐藤花子 鈴木一郎"),
        ("shift_jis", "さくら タナカ"),
    ],
)
def test_a_roster_in_another_encoding_is_refused(headings, encoding, names):
    rows = [f"{n},{name}" for n, name in enumerate(names.split(), 20240001)]
    with pytest.raises(ValueError, match="CSV UTF-8"):
        read_roster(put(Path("list.csv"), "\n".join([headings, *rows]).encode(encoding)))


@pytest.mark.parametrize(
    ("encoding", "headings", "names"),
    [
        ("gbk", "Number,Name", "郑伟 叶强 王芳 张堃"),
        ("gbk", "學號,姓名", "陳大文 黃志明"),
        ("cp1252", "Number,Name", "Müller José O\u2019Brien"),
        ("utf-8", "Number,Name", "さくら Пётр"),
    ],
)
def test_those_that_we_read_are_not(encoding, headings, names):
    rows = [f"{n},{name}" for n, name in enumerate(names.split(), 20240001)]
    roster = read_roster(put(Path("list.csv"), "\n".join([headings, *rows]).encode(encoding)))
    assert [person.name for person in roster.people] == names.split()


def test_an_excel_number_reads_as_it_is_shown_and_a_far_cell_costs_little():
    book = openpyxl.Workbook()
    book.active.append(["Number", "Name"])
    book.active.append([123456, "Ana Silva"])
    book.active["A2"].number_format = "00000000"
    book.active["Z100000"].number_format = "0.00"
    book.save("list.xlsx")
    tracemalloc.start()
    people = read_roster(Path("list.xlsx")).people
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert list(map(str, people)) == ["Ana Silva (00123456)"] and peak < 20e6
