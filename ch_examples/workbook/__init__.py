"""The workbook: a course in notebooks, in which you write the code and are told what is wrong.

Example::

    python -m ch_examples.workbook start FOLDER
    python -m ch_examples.workbook check FOLDER
    python -m ch_examples.workbook mark HAND_INS.zip --csv marks.csv --feedback feedback

The notebooks import the functions below.
"""

from __future__ import annotations

import difflib
import inspect
import io
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from ch_examples.workbook._course import markup
from ch_examples.workbook._course.challenges import CHALLENGES, try_recipe
from ch_examples.workbook._course.chapter import built_in_chapters
from ch_examples.workbook._course.checks import TASKS
from ch_examples.workbook._course.progress import Progress, progress_in, what_is_left
from ch_examples.workbook._course.recorded import recorded_chapter
from ch_examples.workbook._course.unmarked import HINTS, verdict_on_case, verdict_on_milestone
from ch_examples.workbook._judge.display import display_verdict, explain_errors_in_cells
from ch_examples.workbook._judge.inspection import helpers_of
from ch_examples.workbook._judge.printing import only_the_latest_try
from ch_examples.workbook._language import Text, current_language, say, speak
from ch_examples.workbook._loop import evaluate, train_epoch, train_step
from ch_examples.workbook.tasks import Status, Verdict, blaming_helpers, judge

__all__ = [
    "challenge",
    "check",
    "evaluate",
    "guess",
    "hint",
    "load_examples",
    "mended",
    "milestone",
    "passed",
    "progress",
    "set_language",
    "tasks_left",
    "train_epoch",
    "train_step",
]

_tasks = dict(TASKS)
_latest: dict[str, Status] = {}
_hints_asked_for: Counter[str] = Counter()
_RUN_THE_CELLS_ABOVE = Text(
    "After a restart, click this cell and choose Run > Run All Above Selected Cell.",
    "如果内核重启过，请点一下本单元格，再选择 Run > Run All Above Selected Cell。",
)

explain_errors_in_cells()  # here, since after a restart any cell may be the first to run


def set_language(language: str) -> None:
    """Make the checks answer in English, "en", or in Simplified Chinese, "zh"."""
    speak(language)


def _no_task_called(name: str) -> str:
    near = difflib.get_close_matches(name, _tasks, n=1, cutoff=0.75)
    return say(
        f"There is no task {name!r}. Have you run the notebook's first cell?",
        f"没有名为 {name!r} 的练习。笔记本的第一个单元格运行过了吗？",
    ) + "".join(say(f" Or do you mean {n!r}?", f"或者你是指 {n!r}？") for n in near)


def check(name: str, answer: Any = None, *, language: str | None = None) -> None:
    """Try your function or class on the task's inputs, and show the verdict.

    Args:
        name: The task's.
        answer: By default, what has that name in the notebook.
        language: As for `set_language`, which a restart of the kernel undoes.
    """
    if language:
        set_language(language)
    if name not in _tasks:
        raise ValueError(_no_task_called(name))
    task = _tasks[name]
    answer = inspect.stack(0)[1].frame.f_globals.get(name) if answer is None else answer
    with only_the_latest_try():
        verdict = _not_run(name) if answer is None else judge(task, answer)
    if verdict.status is Status.FAILED:
        helpers = {n: helper for n, helper in helpers_of(answer).items() if _is_set_with(n, name)}
        with redirect_stdout(io.StringIO()):
            verdicts = {n: judge(_tasks[n], helper) for n, helper in helpers.items() if n != name}
        verdict = blaming_helpers(verdict, verdicts)
    _latest[name] = verdict.status
    offer = say(
        f'If you are stuck, run hint("{name}") in a new cell.',
        f'如果没有思路，可以在新的单元格中运行 hint("{name}")。',
    )
    has_use = task.hints and verdict.status in (Status.FAILED, Status.UNWRITTEN)
    display_verdict(name, verdict, offer if has_use else "")


def _is_set_with(helper: str, name: str) -> bool:
    """A function of the reader's may just happen to be named like another chapter's task."""
    chapters = [chapter.task_names for chapter in built_in_chapters().values()]
    is_elsewhere = any(name in names and helper not in names for names in chapters)
    return helper in _tasks and (helper in _latest or not is_elsewhere)


def _not_run(name: str) -> Verdict:
    remedy = say(
        f"Python does not know {name} yet. Run the cell that defines it, and then this one. If "
        "the kernel was restarted, run all the cells above, from the first.",
        f"Python 还不认识 {name}。请先运行定义它的单元格，再运行这一个。"
        "如果内核重启过，请从第一个单元格起，把上面的单元格全部运行一遍。",
    )
    return Verdict(Status.NOT_RUN, remedy)


def hint(name: str) -> None:
    """Print one more hint on a task or a milestone at each call, under those you have had."""
    name = getattr(name, "__name__", str(name))  # for hint(Tanh), with no quotes
    if name not in _tasks and name not in HINTS:
        print(_help_with(name))
        return
    hints = _tasks[name].hints if name in _tasks else HINTS[name]
    _hints_asked_for[name] += 1
    for number, text in enumerate(hints[: _hints_asked_for[name]], start=1):
        print(say(f"Hint {number} of {len(hints)}: {text}", f"提示 {number}/{len(hints)}：{text}"))
    if _hints_asked_for[name] < len(hints):
        print(
            say("Run this cell again for the next one.", "再运行一次这个单元格，可以看到下一条。")
        )
    if not hints:
        print(
            say(
                f"{name} has no hints: all that it needs is in the text above it.",
                f"{name} 没有额外的提示，所需的内容都在它上方的正文里。",
            )
        )


def _help_with(name: str) -> str:
    """For what is neither a task nor a milestone."""
    if re.fullmatch(r"case_\d", name):
        return say(
            f"Run examine(healthy), and then examine({name}). Find the first line in which they "
            f"clearly differ, and ask which line of {name} could cause that.",
            f"先运行 examine(healthy)，再运行 examine({name})。找出两者明显不同的第一行，"
            f"再想一想 {name} 的哪一行代码会造成这种差别。",
        )
    if _question_called(name):
        return say(
            "That is a question. Choose any letter, and you are told why it is right or wrong.",
            "这是一道思考题。任选一个字母，就能看到它为什么对、为什么错。",
        )
    return _no_task_called(name)


def passed(*names: str) -> bool:
    """Whether the latest checks of these tasks all passed. If not, it says which are left."""
    left = ", ".join(name for name in names if _latest.get(name) is not Status.PASSED)
    if left:
        print(
            say(
                f"This cell runs once these tasks have passed their checks: {left}.",
                f"以下练习通过检查之后，这个单元格才会运行：{left}。",
            )
        )
    if not _latest.keys() >= set(names):
        print(_RUN_THE_CELLS_ABOVE)
    return not left


def guess(name: str, letter: str) -> bool:
    """Say whether your answer to a question is right, and why. False if you gave none."""
    if not (question := _question_called(name)):
        raise ValueError(say(f"There is no question {name!r}.", f"没有名为 {name!r} 的思考题。"))
    typed = unicodedata.normalize("NFKC", str(letter))  # a Chinese keyboard's letters are wide
    return _comment_on(markup.options_of(question), re.sub(r"\W", "", typed).lower())


def _question_called(name: str) -> markup.Block | None:
    for chapter in built_in_chapters().values():
        for block in markup.blocks_of(chapter.source, current_language()):
            if (block.kind, block.label) == ("question", name):
                return block
    return None


def _comment_on(options: list[markup.Option], letter: str) -> bool:
    for option in options:
        if option.letter == letter:
            verdict = say("Right. ", "正确。") if option.is_right else say("No. ", "不对。")
            print(verdict + option.reason)
            for right in [other for other in options if other.is_right and other is not option]:
                print(say(f"It is {right.letter}. ", f"答案是 {right.letter}。") + right.reason)
            print(say("The code prints:", "代码的输出是："))
            return True
    letters = ", ".join(option.letter for option in options)
    print(
        say(f"First put one of {letters} between the quotes.", f"请先在引号中填入 {letters} 之一。")
    )
    return False


def challenge(name: str, recipe: Callable[[], Any]) -> None:
    """Train what `recipe()` returns, (network, optimizer, schedule), and print how far it got."""
    print(try_recipe(CHALLENGES[name], recipe))


def load_examples(recorded: str) -> None:
    """Let `check` know the tasks of a teacher's assignment. Its notebook calls this for you."""
    _tasks.update({task.name: task for task in recorded_chapter(recorded).tasks})


def mended(run: Callable[[], Any]) -> None:
    """Train one of chapter 12's broken runs, and show whether it is well now."""
    display_verdict(run.__name__, verdict_on_case(run))


def milestone(name: str, names: Mapping[str, Any]) -> None:
    """Check a stage of chapter 16's project. `names` is the notebook's `globals()`."""
    verdict = verdict_on_milestone(name, names)
    is_waiting = verdict.status is Status.UNWRITTEN
    display_verdict(name, verdict, str(_RUN_THE_CELLS_ABOVE) if is_waiting else "")


def tasks_left(*names: str) -> None:
    """Say which of these tasks have not passed their latest check. A chapter ends with it."""
    print(what_is_left([n for n in names if _latest.get(n) is not Status.PASSED], len(names)))


def progress(folder: str | Path = ".") -> Progress:
    """Check the saved notebooks in a folder, and return a table of how far each has come."""
    return progress_in(Path(folder))
