"""Which blocks of a Markdown file become cells."""

import pytest

from ch_examples.workbook._course.markup import blocks_of, with_exercises

pytest.importorskip("markdown_it")
CELL = "```python\nx = 1\n```"


@pytest.mark.parametrize(
    "prose",
    [
        "Write it so:\n\n````markdown\n```python\nshown = 1\n```\n````",
        "- A list\n\n  ```python\n  shown = 1\n  ```",
        "> ```python\n> shown = 1\n> ```",
        '<img src="https://example.org/a.png">',
        "```text\nshown\n```",
    ],
)
def test_an_example_in_the_prose_is_no_cell(prose):
    blocks = blocks_of(f"{prose}\n{CELL}\nAfter\n{CELL}", "en")
    assert [(block.kind, block.text) for block in blocks] == [
        ("prose", prose),
        ("python", "x = 1"),
        ("prose", "After"),
        ("python", "x = 1"),
    ]


@pytest.mark.parametrize(
    ("language", "prose"),
    [
        ("en", "## Recap\n\nIt\n\nOne\n\nTwo\n\n## Further reading"),
        ("zh", "## 小结\n\n它\n\n一\n\n二\n\n## 延伸阅读"),
    ],
)
def test_exercises_go_before_the_last_section_without_their_numbers(language, prose):
    start = f"## Start\n<!-- zh -->\n## 开始\n{CELL}\n"
    end = "## Recap\n\nIt\n\n## Further reading\n<!-- zh -->\n## 小结\n\n它\n\n## 延伸阅读\n"
    numbers = "\n\n```numbers\n1 + 1\n```\n"
    exercises = f"One\n<!-- zh -->\n一{numbers}\nTwo\n<!-- zh -->\n二{numbers}"
    *earlier, last = blocks_of(with_exercises(start + end, exercises), language)
    assert earlier == blocks_of(start, language) and last.text == prose
