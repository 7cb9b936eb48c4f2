"""What a task is, and the judge that tries a reader's answer to it and explains a failure."""

from __future__ import annotations

import copy
import enum
import itertools
import textwrap
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ch_examples.workbook._judge.comparing import matches, usual_size_of
from ch_examples.workbook._judge.hints import NOTHING_CAME_BACK, explaining_hint, hint_for
from ch_examples.workbook._judge.hints import Attempt as Attempt
from ch_examples.workbook._judge.hints import Slips as Slips
from ch_examples.workbook._judge.inspection import borrowed_from, place_of
from ch_examples.workbook._judge.printing import one_try
from ch_examples.workbook._language import Text as Text
from ch_examples.workbook._language import current_language, say

Rng = np.random.Generator
Example = tuple[dict[str, Any], Any]  # inputs by name, and the right result
_HINT = Text("Hint: ", "提示：")
_SIZES = (1, 2, 3, 4)  # small inputs come first, so the first failure is the smallest
_MOST_LINES = 5  # of one value in a message


class Status(enum.Enum):
    """How a task stands: `PASSED`, `FAILED`, `UNWRITTEN`, `TIMED_OUT` or `NOT_RUN`."""

    PASSED = "passed"
    FAILED = "FAILED"
    UNWRITTEN = "not written yet"
    TIMED_OUT = "out of time"
    NOT_RUN = "not run"

    @property
    def text(self) -> Text:
        """In both languages."""
        return Text(self.value, _CHINESE_STATUSES[self])


_CHINESE_STATUSES = dict(zip(Status, ["通过", "未通过", "尚未完成", "超时", "未运行"]))


@dataclass(frozen=True)
class Verdict:
    """A status, and what there is to say about it. It unpacks as `status, message`.

    Args:
        status: How the task stands.
        details: What was tried, and what came of it.
        hint: The mistake that explains a failure, if one is known.
        cause: A reason that lies outside the answer, such as a helper that is wrong.
        error: The name of the exception that the answer raised, if it did.
        language: That of these texts.
    """

    status: Status
    details: str = ""
    hint: str = ""
    cause: str = ""
    error: str = ""
    language: str = field(default_factory=current_language)

    @property
    def message(self) -> str:
        """All of it, for the answer's writer. The hint comes before the numbers."""
        hint = self.hint and _HINT.in_(self.language) + self.hint
        return "\n".join(filter(None, [self.cause, hint, self.details]))

    def __iter__(self) -> Iterator[Any]:
        return iter((self.status, self.message))


class Mistake(Exception):
    """What is wrong with an answer, in words for its writer, and perhaps a hint."""

    def __init__(self, details: object = "", hint: object = "", error: str = "") -> None:
        self.verdict = Verdict(Status.FAILED, str(details), str(hint), error=error)
        super().__init__(self.verdict.message)


@dataclass(frozen=True)
class Task:
    """A task compares an answer with the right results, checks properties of it, or does both.

    Args:
        name: That of the function or class to write.
        inputs: Makes random inputs by name, from a generator and a size from 1 to 4.
        expected: Gives the right result for those inputs: a value, or a dict of values by name.
        run: Gives the answer's result. By default the answer is called with the inputs, in order.
        slips: Hints, each with a test of whether a wrong result's Attempt shows that mistake. A
            hint is given only if every wrong result shows it.
        also: Checks more, given the answer and a generator, and raises Mistake.
        error_slips: Hints that are tried first, and also when the answer raised an error.
        forward: A layer's first half, as a task that is judged before this one.
        examples: Recorded inputs with their right results, in place of `inputs` and `expected`.
        tolerance: The error that is allowed, as a share of the right results' size. None gives
            that of `close` in the course, and 1e-6 in a teacher's assignment.
        edition: That of the course which brought the task. Earlier notebooks do not need it.
        hints: What `hint` gives, one at a time: from a question to think about, to nearly the rule.
    """

    name: str
    inputs: Callable[[Rng, int], dict[str, Any]] | None = None
    expected: Callable[..., Any] | None = None
    run: Callable[..., Any] | None = None
    slips: Slips = field(default_factory=dict)
    also: Callable[[Any, Rng], None] | None = None
    error_slips: Slips = field(default_factory=dict)
    forward: Task | None = None
    examples: Sequence[Example] = ()
    tolerance: float | None = None
    edition: int = 1
    hints: Sequence[str | Text] = ()


def judge(task: Task, answer: Any, seed: int | None = None) -> Verdict:
    """Try an answer on new random inputs or, with a seed, on the same ones each time."""
    rng, global_state = np.random.default_rng(seed), np.random.get_state()
    np.random.seed(rng.integers(2**32))
    progress = ""
    try:
        with np.errstate(all="ignore"):
            _require_own_work(task, answer)
            if task.forward:
                _try_all(task.forward, answer, rng)
                progress = say("forward is right. ", "forward 正确。")
            remark = _try_all(task, answer, rng)
            _require_own_work(task, answer)  # it may have imported a library only as it ran
    except NotImplementedError as error:
        where, _ = place_of(error)
        remedy = say(
            f"Replace `raise NotImplementedError` in {where}.\nIf you have, run that cell with "
            "Shift+Enter, and then its check.",
            f"请把 {where} 中的 `raise NotImplementedError` 换成你的代码。\n"
            "如果已经写好，请先用 Shift+Enter 运行那个单元格，再运行检查。",
        )
        return Verdict(Status.UNWRITTEN, progress + remedy)
    except Mistake as mistake:
        return mistake.verdict
    finally:
        np.random.set_state(global_state)
    return remark or Verdict(Status.PASSED)


def blaming_helpers(verdict: Verdict, helpers: Mapping[str, Verdict]) -> Verdict:
    """A failure's verdict, which first names the failed tasks that the answer uses."""
    failed = ", ".join(name for name, its in helpers.items() if its.status is Status.FAILED)
    if not failed:
        return verdict
    cause = say(
        f"This uses {failed}, which fails its own check. Mend that first: this one may be right.",
        f"它用到了 {failed}，而后者没有通过检查。请先改正后者，本题也许并没有错。",
    )
    return replace(verdict, cause=cause)


def examples_of(task: Task, rng: Rng, tries_for_each_size: int = 12) -> Iterator[Example]:
    """The task's inputs with their right results, the smallest first."""
    yield from task.examples
    if task.inputs and task.expected:
        for size in np.repeat(_SIZES, tries_for_each_size).tolist():
            inputs = task.inputs(rng, size)
            yield inputs, task.expected(**copy.deepcopy(inputs))


def run_layer(kind: Any, **values: Any) -> dict[str, Any]:
    """A task's `run` for a layer. The inputs are its constructor's arguments, then x and dout."""
    arguments = {name: value for name, value in values.items() if name not in ("x", "dout")}
    layer = kind(*arguments.values())
    results = {"out": copy.copy(layer.forward(values["x"]))}
    if "dout" in values:
        results["dx"] = layer.backward(values["dout"])
        results |= {f"d{name}": getattr(layer, f"d{name}", None) for name in arguments}
    return {name: value for name, value in results.items() if value is not None}


def close(got: Any, want: Any) -> bool:
    """The same shape, and values so near that it does not matter where a 1e-7 was added."""
    return matches(got, want, tolerance=None)


def show(name: str, value: Any, *, precisely: bool = False) -> str:
    """A named value, as a failure's message prints it. `precisely` shows more digits."""
    with np.printoptions(precision=8 if precisely else 4, suppress=not precisely, threshold=200):
        text = str(value) if isinstance(value, np.ndarray) else repr(value)
        if isinstance(value, tuple) and all(isinstance(part, np.number) for part in value):
            text = repr(tuple(part.item() for part in value))
        if isinstance(value, (float, np.number)):
            text = f"{value:.9g}" if precisely else f"{value:.6g}"
    lines = [line for line in text.splitlines() if line]
    text = "\n".join(lines if len(lines) <= _MOST_LINES else [*lines[: _MOST_LINES - 1], " ..."])
    if isinstance(value, np.ndarray) and value.ndim > 1:
        title = say(f"{name}, of shape {value.shape}:", f"{name}，形状为 {value.shape}：")
        return f"  {title}\n{textwrap.indent(text, '    ')}"
    return f"  {name} = {text}"


def _require_own_work(task: Task, answer: Any) -> None:
    if theirs := borrowed_from(task.name, answer):
        raise Mistake(
            say(
                f"{task.name} is imported from {theirs}, or calls or inherits it. That is the very "
                "thing to be written. Write your own.",
                f"{task.name} 导入、调用或继承了 {theirs}，而这正是本题要你写的东西。请自己实现。",
            )
        )


def _try_all(task: Task, answer: Any, rng: Rng) -> Verdict | None:
    """Raises Mistake. It returns a verdict if there is a remark on a right answer."""
    examples = list(examples_of(task, rng))
    size = 0 if task.tolerance is None else usual_size_of([want for _, want in examples])
    remarks = [_compare(task, answer, examples[n:], size) for n in range(len(examples))]
    if task.also:
        try:
            with one_try():
                task.also(answer, rng)
        except (NotImplementedError, Mistake):
            raise
        except (Exception, SystemExit) as error:
            raise Mistake(_describe(error), hint_for(error), type(error).__name__) from None
    return next(filter(None, remarks), None)


def _attempt(task: Task, answer: Any, example: Example) -> tuple[Attempt, dict[str, Any]]:
    """Also returns the copy of the inputs that the answer got, and may have changed."""

    def run(given: dict[str, Any]) -> Any:
        return task.run(answer, **given) if task.run else answer(*given.values())

    inputs, want = example
    given, attempt = copy.deepcopy(inputs), Attempt(**inputs)
    vars(attempt).update(want=want, got=None, error=None)
    attempt.rerun = lambda: run(copy.deepcopy(inputs))
    try:
        attempt.got = run(given)
    except (Exception, SystemExit) as error:
        attempt.error = error
    return attempt, given


def _failures(
    task: Task, answer: Any, examples: Iterable[Example], usual_size: float
) -> Iterator[Attempt]:
    for example in examples:
        attempt, _ = _attempt(task, answer, example)
        if attempt.error or not matches(attempt.got, attempt.want, task.tolerance, usual_size):
            yield attempt


def _compare(task: Task, answer: Any, examples: list[Example], usual_size: float) -> Verdict | None:
    """Tries the first example. If that fails, the others put its likely causes to the test."""

    def failure(*lines: str) -> str:
        title = say("The smallest input that we found to fail:", "我们找到的最小的出错输入：")
        shown = list(map(show, inputs, inputs.values()))
        if "\n".join(shown).count("\n") >= 4 * _MOST_LINES:  # nobody would work through those
            shown = [text.partition("\n")[0] + " ..." * ("\n" in text) for text in shown]
        return "\n".join([title, *shown, *lines])

    with one_try():
        attempt, given = _attempt(task, answer, examples[0])
    (inputs, want), got, error = examples[0], attempt.got, attempt.error
    failures = itertools.chain([attempt], _failures(task, answer, examples[1:], usual_size))
    if isinstance(error, (NotImplementedError, Mistake)):
        raise error
    if error:
        hint = explaining_hint(task.error_slips, failures) or hint_for(error)
        raise Mistake(failure(_describe(error)), hint, type(error).__name__)

    result = say("result", "结果")
    has_parts = isinstance(want, dict) and isinstance(got, Mapping)
    for name, value in want.items() if has_parts else [(result, want)]:
        found = got.get(name) if has_parts else got
        if not matches(found, value, task.tolerance, usual_size):
            is_fine = task.tolerance is not None
            lines = [say("Expected:", "应为："), show(name, value, precisely=is_fine)]
            lines += [say("Yours:", "你的结果："), show(name, found, precisely=is_fine)]
            if any(line.endswith("...") for line in lines):
                lines += _worst_place(found, value)
            raise Mistake(failure(*lines), _hint(task, failures, found, value))

    remark = None
    for name, value in inputs.items():
        is_changed = isinstance(value, np.ndarray) and not np.array_equal(given[name], value)
        if is_changed and not matches(given[name], value, task.tolerance):
            fault = say(
                f"The result is right, but your code changed {name}, which its caller may still "
                "need.",
                f"结果正确，但你的代码修改了 {name}，而调用者可能还要用它。",
            )
            hint = say(
                "make a new array, with `a = a * b` for `a *= b`, and np.where for `a[...] = b`.",
                "请生成新数组：`a *= b` 改成 `a = a * b`，`a[...] = b` 改用 np.where。",
            )
            if name != "dout":  # the book's own Relu does that, and a plain network can bear it
                raise Mistake(failure(fault), hint)
            remark = Verdict(Status.PASSED, fault, hint)
    return remark


def _worst_place(got: Any, want: Any) -> list[str]:
    """For arrays that are too long to be shown whole."""
    if not all(isinstance(a, np.ndarray) and a.dtype.kind in "iuf" for a in (got, want)):
        return []
    if got.shape != want.shape:
        return []
    place = np.unravel_index(np.argmax(np.abs(got.astype(float) - want)), want.shape)
    index, right, yours = list(map(int, place)), f"{want[place]:.6g}", f"{got[place]:.6g}"
    return [
        say(
            f"They differ most at {index}, which should be {right}, and is {yours}.",
            f"相差最大的位置是 {index}：应为 {right}，而你的是 {yours}。",
        )
    ]


def _hint(task: Task, failures: Iterable[Attempt], got: Any, want: Any) -> str:
    if got is None:
        return str(NOTHING_CAME_BACK)
    if hint := explaining_hint({**task.error_slips, **task.slips}, failures):
        return hint
    are_arrays = all(
        isinstance(value, (np.ndarray, np.number, float, int)) for value in (got, want)
    )
    if are_arrays and np.shape(got) != np.shape(want):
        return say(
            f"The shape should be {np.shape(want)}, but it is {np.shape(got)}.",
            f"形状应为 {np.shape(want)}，而你的是 {np.shape(got)}。",
        )
    if task.tolerance is not None and matches(got, want, tolerance=1e-3):
        return say(
            f"It is near, but not within the task's tolerance of {task.tolerance:g}. Is a small "
            "term missing, or is there one too many?",
            f"结果很接近，但超出了本题的容差 {task.tolerance:g}。是不是少了或多了一个很小的项？",
        )
    return ""


def _describe(error: BaseException) -> str:
    function, line = place_of(error)
    what = f"{type(error).__name__}: {error}"
    return say(
        f"It raised {what}\n  in {function}: {line}",
        f"运行时出错 {what}\n  位于 {function}：{line}",
    )
