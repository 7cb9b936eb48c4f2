"""The exercises for pen and paper: each has a folded answer, and code computes its numbers."""

import ast
import re
from decimal import Decimal

import numpy as np
import pytest

from ch_examples.workbook._course import markup
from ch_examples.workbook._course.chapter import EXERCISES, built_in_chapter, built_in_chapters
from ch_examples.workbook._course.checks import LIBRARIES

markdown_it = pytest.importorskip("markdown_it")
LANGUAGES = ("en", "zh")
FOLDED = re.compile(
    r"(?P<question>.*)\n\n<details><summary>\w+</summary>\n\n(?P<answer>.*)\n\n</details>", re.S
)
NUMBER = re.compile(r"(?<![A-Za-z_\d.])-?\d+(?:,\d{3})*(?:\.\d+)?")
each_chapter = pytest.mark.parametrize(
    "name", [c.name for number, c in built_in_chapters().items() if number <= 15]
)


def exercises_of(name):
    """For each: its English, its Chinese and its code."""
    source = (EXERCISES / f"{name}.md").read_text(encoding="utf-8")
    english, chinese = (markup.blocks_of(source, language) for language in LANGUAGES)
    assert [block.kind for block in english] == ["prose", "numbers"] * (len(english) // 2)
    texts = [english[::2], chinese[::2], english[1::2]]
    return [[block.text for block in exercise] for exercise in zip(*texts)]


def numbers_in(text):
    """Not those in names, such as uint8, x_1, chapter 3 and an exercise's heading."""
    text = re.sub(r"[Cc]hapter\s\d+|第\s\d+\s章|^#### \d\.", "", text, flags=re.M)
    return [Decimal(number.replace(",", "")) for number in NUMBER.findall(text)]


def without_algebra(text):
    """The 0, 1 and 2 of a formula such as 2 x (1 - x) are no results. An `assert` tries those."""
    small = r"(?<![\d.,])-?[012](?![.,]?\d)"
    return re.sub(r"\$+[^$]+\$+", lambda formula: re.sub(small, "", formula[0]), text)


def computed_by(code, namespace):
    """The numbers in the value of each line that is an expression. None has no number."""
    for statement in ast.parse(code).body:
        if isinstance(statement, ast.Expr):
            yield from flattened(eval(ast.unparse(statement), namespace))
        else:
            exec(ast.unparse(statement), namespace)


def flattened(value):
    if isinstance(value, (list, tuple)):
        return [number for part in value for number in flattened(part)]
    return [] if value is None else np.ravel(value).tolist()


def rounds_to(value, number):
    """A whole number is exact: code that means "about" says `round`."""
    last_place = number.as_tuple().exponent
    rounding = 0.5 * 10.0**last_place if last_place else 0
    return abs(value - float(number)) <= rounding + 1e-5 * 10.0**last_place


def require_computed(english, chinese, values):
    """The answer has all the values, in their order, and no other number but the question's."""
    question, answer = FOLDED.fullmatch(english).groups()
    rest = iter(numbers_in(answer))
    for value in values:
        assert any(rounds_to(value, n) for n in rest), f"{value} is not next in: {answer}"
    for number in set(numbers_in(without_algebra(answer))) - set(numbers_in(question)):
        assert any(rounds_to(v, number) for v in values), f"nothing computes {number} in: {answer}"
    question_zh, answer_zh = FOLDED.fullmatch(chinese).groups()
    assert sorted(numbers_in(question_zh)) == sorted(numbers_in(question)), "the Chinese differs"
    assert numbers_in(answer_zh) == numbers_in(answer), "the Chinese differs"


@each_chapter
def test_each_number_in_an_answer_is_given_in_the_question_or_computed(name):
    if name in LIBRARIES:
        pytest.importorskip(LIBRARIES[name])
    namespace = {"np": np, "rng": np.random.default_rng(0)}
    for english, chinese, code in exercises_of(name):
        np.random.seed(0)
        require_computed(english, chinese, list(computed_by(code, namespace)))


@pytest.mark.parametrize(
    ("english", "chinese", "complaint"),
    [
        ("0.66 and 6", "0.66 和 6", "is not next"),
        ("6 and 0.67", "6 和 0.67", "is not next"),
        ("0.67 and 3", "0.67 和 3", "is not next"),
        ("0.67 and 6, or 7", "0.67 和 6，或 7", "nothing computes 7"),
        ("0.67 and 6, or 1", "0.67 和 6，或 1", "nothing computes 1"),
        ("0.67 and $6 = 1.5 x$", "0.67 和 $6 = 1.5 x$", "nothing computes 1.5"),
        ("0.67 and 6", "0.67和6，或7", "the Chinese differs"),
        ("0.67 and 6", "6 和 0.67", "the Chinese differs"),
        ("0.67 and 6", "0.67 和 3", "the Chinese differs"),
    ],
)
def test_a_wrong_or_unfounded_number_is_noticed(english, chinese, complaint):
    folded = "2 and 3?\n\n<details><summary>Answer</summary>\n\n{}\n\n</details>".format
    require_computed(folded("2 / 3 is 0.67, and 6"), folded("2 / 3 是 0.67，还有 6"), [2 / 3, 6])
    with pytest.raises(AssertionError, match=complaint):
        require_computed(folded(english), folded(chinese), [2 / 3, 6])


@each_chapter
def test_a_chapter_ends_with_three_or_four_exercises_in_each_language(name):
    exercises = exercises_of(name)
    assert len(exercises) in (3, 4)
    for index, (language, heading) in enumerate([("en", "Further reading"), ("zh", "延伸阅读")]):
        prose = "\n\n".join(exercise[index] for exercise in exercises)
        last = markup.blocks_of(built_in_chapter(name).source, language)[-1]
        assert f"\n\n{prose}\n\n## {heading}\n" in last.text
        assert re.findall(r"^#### (\d)\. ", prose, re.M) == list("1234"[: len(exercises)])
        # Beside Chinese punctuation, Markdown may leave the stars of bold text as they are.
        assert "**" not in re.sub(r"<code>.*?</code>", "", markdown_it.MarkdownIt().render(prose))
    for english, chinese, _ in exercises:
        formulas = [set(re.findall(r"\$+([^$]+)\$+", text)) for text in (english, chinese)]
        assert formulas[0] == formulas[1]
