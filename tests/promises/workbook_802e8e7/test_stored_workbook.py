"""Notebooks 3 and assignments 1 open, and get the marks that release 802e8e7 gave them.

That release wrote everything here. Then the notebooks' pictures were cut out, to keep them small,
and a slip was put into each slip.ipynb. Never write these files again with later code.
"""

from pathlib import Path

import pytest

from tests.promises.stored_workbook import marks, unpack, workbook

pytest.importorskip("nbclient")

HERE = Path(__file__).parent


@pytest.fixture(autouse=True)
def stored():
    unpack(HERE)


def test_a_finished_course_is_still_complete():
    assert "97 of 97 passed" in workbook("check", "course", "--chapters", *range(1, 15))


def test_its_chapter_on_torch_is_still_complete():
    pytest.importorskip("torch")
    assert "5 of 5 passed" in workbook("check", "course/ch15_pytorch.ipynb")


@pytest.mark.parametrize(
    ("folder", "options"),
    [("chapter5", ["--chapters", 5]), ("week9-hand-ins", ["--assignment", "week9"])],
)
def test_a_class_gets_the_same_marks(folder, options):
    workbook("mark", folder, *options, "--csv", "marks.csv")
    assert marks("marks.csv") == marks(HERE / f"{folder}.csv")


def test_the_students_copy_checks_itself_and_the_assignment_can_be_set_again():
    assert "6 of 6 points" in workbook("check", "week9-hand-ins/solved.ipynb")
    assert "week9.ipynb" in workbook("start", "again", "--assignment", "week9")
