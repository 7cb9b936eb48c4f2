"""Reads a chapter's Markdown file, which holds both languages, the code and the solutions.

<!-- zh -->            on a line of its own, parts a stretch of prose from its Chinese
```python              a code cell, perhaps with tags=["demo"], ["question"] or ["open"]
# SOLUTION ... # END   what a student writes. After # STARTER comes what they start from
English || Chinese     in a comment, a one-line docstring, a "string" or a line of a question
```question NAME       a question with its options and reasons, on the next cell's output
```numbers             expressions for the numbers in the prose above, which the tests compute
<details><summary>     folds an exercise's answer, with a blank line on each side of the answer
"""

from __future__ import annotations

import functools
import itertools
import re
import textwrap
from typing import NamedTuple, NoReturn

from dataset._extras import needs

_CHINESE_FOLLOWS = "\n<!-- zh -->\n"
_NUMBERS = re.compile(r"^```numbers$.*?^```$", re.M | re.S)
_OPENING = re.compile(r"```(python|question|numbers)\b *(.*)")
_SOLUTION = re.compile(
    r"^(?P<indent>[ \t]*)# SOLUTION\n(?P<answer>.*?)\n"
    r"(?:[ \t]*# STARTER\n(?P<starter>.*?)\n)?[ \t]*# END$",
    re.M | re.S,
)
_MARKER = re.compile(r"^[ \t]*# *(SOLUTION|STARTER|END)$", re.M | re.I)
_LIKE_A_MARKER = re.compile(  # but not the heading "# Solution"
    r"(?<!\S)#+ *(BEGIN |END )?SOLUTION\b|^[ \t]+#+ *(?i:(BEGIN )?SOLUTION|STARTER|END):?$|^# END$",
    re.M,
)
_PAIR = re.compile(
    r'(?P<opening>"""|# )(?P<en>(?:(?!# ).)*?) \|\| (?P<zh>.*?)(?P<closing>"""|$)', re.M
)
_PAIR_IN_A_STRING = re.compile(r'"(?P<en>[^"\n]*) \|\| (?P<zh>[^"\n]*[\u4e00-\u9fff][^"\n]*)"')


class Block(NamedTuple):
    kind: str  # "prose", "python", "question" or "numbers"
    label: str  # a cell's tag, or a question's name
    text: str

    @property
    def task(self) -> str | None:
        """The name of the function or class that the student writes in this cell."""
        if self.kind != "python" or self.label or not _MARKER.search(self.text):
            return None
        names = re.findall(r"^(?:def|class) (\w+)", self.text, re.M)
        if len(names) != 1 or _MARKER.search(_SOLUTION.sub("", self.text)):
            raise ValueError(
                "A task's cell needs just one function or class, and each answer in it between the "
                f"lines `# SOLUTION` and `# END`. This one has not:\n{self.text}"
            )
        return names[0]


class Option(NamedTuple):
    letter: str
    text: str
    is_right: bool
    reason: str


class _Fence(NamedTuple):
    kind: str
    label: str
    text: str
    start: int  # of its opening line, in the source
    end: int


@functools.lru_cache
def _fences_in(source: str) -> list[_Fence]:
    """Those that become cells, and not the examples within a list, a quotation or another fence."""
    with needs("markdown-it-py", "The workbook"):
        from markdown_it import MarkdownIt

    lines, fences = source.split("\n"), []
    starts = [0, *itertools.accumulate(len(line) + 1 for line in lines)]
    # A picture's <img> line would otherwise swallow a fence that follows it at once.
    for token in MarkdownIt().disable(["html_block", "inline"]).parse(source):
        if token.type == "fence" and token.map and (opening := _OPENING.match(lines[token.map[0]])):
            start, end = (starts[line] for line in token.map)
            fences.append(_Fence(opening[1], opening[2], token.content, start, end - 1))
    return fences


def blocks_of(source: str, language: str) -> list[Block]:
    source = re.sub(r"[ \t]+$", "", source, flags=re.M)
    blocks, position = [], 0
    for kind, label, text, start, end in _fences_in(source):
        blocks.append(Block("prose", "", _prose(source[position:start], language)))
        if kind == "python":
            label = "".join(re.findall(r'"(\w+)"', label)[:1])
            text = _PAIR.sub(rf"\g<opening>\g<{language}>\g<closing>", text)
            text = _PAIR_IN_A_STRING.sub(rf'"\g<{language}>"', text)
        elif kind == "question":
            pair = r"^(?P<opening>- \[.\] | +|)(?P<en>.*) \|\| (?P<zh>.*)$"
            text = re.sub(pair, rf"\g<opening>\g<{language}>", text, flags=re.M)
        blocks.append(Block(kind, label, text.strip("\n")))
        position = end
    blocks.append(Block("prose", "", _prose(source[position:], language)))
    return [block for block in blocks if block.text]


def untagged_cells(source: str) -> list[str]:
    """As they are written, with their fences and in both languages."""
    return [source[f.start : f.end] for f in _fences_in(source) if f[:2] == ("python", "")]


def _prose(text: str, language: str) -> str:
    english, _, chinese = text.partition(_CHINESE_FOLLOWS)
    return (chinese if chinese and language == "zh" else english).strip("\n")


def with_exercises(source: str, exercises: str) -> str:
    """Their prose goes before the last section, which is the further reading, in each language."""
    stretches = _NUMBERS.split(exercises.strip())
    parts = []
    for language, text in zip(("en", "zh"), source.rsplit(_CHINESE_FOLLOWS, 1)):
        before, heading, after = text.rpartition("\n## ")
        prose = "\n\n".join(_prose(stretch, language) for stretch in stretches if stretch)
        parts.append(f"{before}\n{prose}\n{heading}{after}")
    return _CHINESE_FOLLOWS.join(parts)


def require_paired_markers(source: str, file_name: str) -> None:
    """A marker that is out of place would hand out an answer, or swallow the code after it."""
    source = re.sub(r"[ \t]+$", "", source, flags=re.M)
    cells = [(fence.start, fence.end) for fence in _fences_in(source) if fence.kind == "python"]
    answers = [found for start, end in cells for found in _SOLUTION.finditer(source, start, end)]

    def refuse(position: int, problem: str) -> NoReturn:
        line = source.count("\n", 0, position) + 1
        raise ValueError(
            f"{file_name}, line {line}: {problem} Each answer must stand between the lines "
            "`# SOLUTION` and `# END`, in a block that opens with ```python."
        )

    for answer in answers:
        lines = [
            line for line in answer["answer"].splitlines() if re.match(r"\s*(def|class) ", line)
        ]
        has_left_its_function = any(not line.startswith(answer["indent"]) for line in lines)
        if has_left_its_function or _MARKER.search(f"{answer['answer']}\n{answer['starter']}"):
            refuse(answer.start(), "this answer has no `# END` of its own.")
    for marker in _LIKE_A_MARKER.finditer(source):
        if not any(start <= marker.start() < end for start, end in cells):
            refuse(marker.start(), f"`{marker[0].strip()}` is not in a cell of Python.")
        if not any(answer.start() <= marker.start() < answer.end() for answer in answers):
            refuse(marker.start(), f"`{marker[0].strip()}` lacks its partner, or is misspelt.")


def with_answers(code: str) -> str:
    return _SOLUTION.sub(r"\g<answer>", code)


def without_answers(code: str) -> str:
    def stub(match: re.Match[str]) -> str:
        return match["starter"] or f"{match['indent']}raise NotImplementedError"

    return _SOLUTION.sub(stub, code)


def options_of(question: Block) -> list[Option]:
    found = re.findall(r"^- \[(.)\] (.*)\n +(.*)", question.text, re.M)
    return [
        Option(letter, text, mark == "x", reason)
        for letter, (mark, text, reason) in zip("abcdef", found)
    ]


def behind_a_guess(code: str, question: Block, letter: str) -> str:
    return f'if guess("{question.label}", "{letter}"):\n{textwrap.indent(code, "    ")}'
