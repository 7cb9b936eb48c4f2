"""What a task is, and the judge that tries a reader's answer to it and explains a failure."""

from __future__ import annotations

import copy
import enum
import textwrap
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any, NamedTuple, Union

import numpy as np

from ch_examples.workbook._inspection import borrowed_from
from ch_examples.workbook._language import Text as Text
from ch_examples.workbook._language import say

Rng = np.random.Generator
Example = tuple[dict[str, Any], Any]  # inputs by name, and the right result
Slips = Mapping[Union[str, Text], Callable[["Attempt"], object]]
_SIZES = (1, 2, 3, 4)  # small inputs come first, so the first failure is the smallest


class Status(enum.Enum):
    """How a task stands."""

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


class Verdict(NamedTuple):
    """A status, and what there is to say about it."""

    status: Status
    message: str = ""


class Mistake(Exception):
    """What is wrong with an answer, in words for its writer."""


class Attempt(SimpleNamespace):
    """One failed try: its inputs as attributes, what was expected, `want`, and what came, `got`.

    `rerun()` runs the answer on those inputs again.
    """


@dataclass(frozen=True)
class Task:
    """A task compares an answer with the right results, checks properties of it, or does both.

    Args:
        name: That of the function or class to write.
        inputs: Makes random inputs by name, from a generator and a size from 1 to 4.
        expected: Gives the right result for those inputs: a value, or a dict of values by name.
        run: Gives the answer's result. By default the answer is called with the inputs, in order.
        slips: Hints, each with a test of whether a wrong result's Attempt shows that slip.
        also: Checks more, given the answer and a generator, and raises Mistake.
        error_slips: Hints that are tried first, and also when the answer raised an error.
        forward: A layer's first half, as a task that is judged before this one.
        examples: Recorded inputs with their right results, in place of `inputs` and `expected`.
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
        where = traceback.extract_tb(error.__traceback__)[-1].name
        remedy = say(
            f"Replace `raise NotImplementedError` in {where}.",
            f"请把 {where} 中的 `raise NotImplementedError` 换成你的代码。",
        )
        return Verdict(Status.UNWRITTEN, progress + remedy)
    except Mistake as mistake:
        return Verdict(Status.FAILED, str(mistake))
    finally:
        np.random.set_state(global_state)
    return Verdict(Status.PASSED, remark)


def blaming_helpers(verdict: Verdict, helpers: Mapping[str, Verdict]) -> Verdict:
    """A failure's verdict, which first names the failed tasks that the answer uses."""
    failed = ", ".join(name for name, its in helpers.items() if its.status is Status.FAILED)
    if not failed:
        return verdict
    cause = say(
        f"This uses {failed}, which fails its own check. Mend that first: this one may be right.",
        f"它用到了 {failed}，而后者没有通过检查。请先改正后者，本题也许并没有错。",
    )
    return Verdict(verdict.status, f"{cause}\n{verdict.message}")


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
    if isinstance(want, dict):
        return isinstance(got, Mapping) and all(close(got.get(n), v) for n, v in want.items())
    if isinstance(want, (str, bytes)):
        return isinstance(got, type(want)) and got == want
    if got is None or want is None:
        return got is want
    if isinstance(want, (list, tuple)):  # its parts may differ in shape
        is_sequence = isinstance(got, (list, tuple)) or np.ndim(got) > 0
        return is_sequence and len(got) == len(want) and all(map(close, got, want))
    try:
        values = np.asarray(got, float)
    except (TypeError, ValueError):
        return False
    return values.shape == np.shape(want) and np.allclose(values, want, rtol=1e-4, atol=5e-4)


def show(name: str, value: Any) -> str:
    """A named value, as a failure's message prints it."""
    with np.printoptions(precision=4, suppress=True, threshold=200):
        text = str(value) if isinstance(value, np.ndarray) else repr(value)
        if isinstance(value, (float, np.number)):
            text = f"{value:.6g}"
    if isinstance(value, np.ndarray) and value.ndim > 1:
        title = say(f"{name}, of shape {value.shape}:", f"{name}，形状为 {value.shape}：")
        return f"  {title}\n{textwrap.indent(text, '    ')}"
    return f"  {name} = {text}"


def with_hint(message: str, hint: object) -> str:
    """The message, and under it the hint if there is one."""
    return f"{message}\n{say('Hint: ', '提示：')}{hint}" if hint else message


def _require_own_work(task: Task, answer: Any) -> None:
    if theirs := borrowed_from(task.name, answer):
        raise Mistake(
            say(
                f"{task.name} is imported from {theirs}, or calls or inherits it. That is the very "
                "thing to be written. Write your own.",
                f"{task.name} 导入、调用或继承了 {theirs}，而这正是本题要你写的东西。请自己实现。",
            )
        )


def _try_all(task: Task, answer: Any, rng: Rng) -> str:
    """Raises Mistake, or returns a remark on a right answer."""
    remarks = [_compare(task, answer, *example) for example in examples_of(task, rng)]
    if task.also:
        try:
            task.also(answer, rng)
        except (NotImplementedError, Mistake):
            raise
        except (Exception, SystemExit) as error:
            raise Mistake(_describe(error)) from None
    return max(remarks, default="")


def _compare(task: Task, answer: Any, inputs: dict[str, Any], want: Any) -> str:
    def run(given: dict[str, Any]) -> Any:
        return task.run(answer, **given) if task.run else answer(*given.values())

    def failure(*lines: str, hint: object = "") -> str:
        title = say("The smallest input that we found to fail:", "我们找到的最小的出错输入：")
        return with_hint("\n".join([title, *map(show, inputs, inputs.values()), *lines]), hint)

    given = copy.deepcopy(inputs)
    attempt = Attempt(**inputs)
    vars(attempt).update(want=want, got=None, rerun=lambda: run(copy.deepcopy(inputs)))
    try:
        attempt.got = got = run(given)
    except (NotImplementedError, Mistake):
        raise
    except (Exception, SystemExit) as error:
        raise Mistake(failure(_describe(error), hint=_slip(task.error_slips, attempt))) from None

    result = say("result", "结果")
    has_parts = isinstance(want, dict) and isinstance(got, Mapping)
    for name, value in want.items() if has_parts else [(result, want)]:
        found = got.get(name) if has_parts else got
        if not close(found, value):
            lines = [say("Expected:", "应为："), show(name, value)]
            lines += [say("Yours:", "你的结果："), show(name, found)]
            raise Mistake(failure(*lines, hint=_hint(task, attempt, found, value)))

    remark = ""
    for name, value in inputs.items():
        if isinstance(value, np.ndarray) and not close(given[name], value):
            fault = say(
                f"The result is right, but your code changed {name}, which its caller may still "
                "need.",
                f"结果正确，但你的代码修改了 {name}，而调用者可能还要用它。",
            )
            hint = say(
                "make a new array, as in `a = a * b`, and not `a *= b`.",
                "请生成新数组：写 `a = a * b`，不要写 `a *= b`。",
            )
            if name != "dout":  # the book's own Relu does that, and a plain network can bear it
                raise Mistake(failure(fault, hint=hint))
            remark = with_hint(fault, hint)
    return remark


def _hint(task: Task, attempt: Attempt, got: Any, want: Any) -> str:
    if got is None:
        return say(
            "Nothing came back. Is a `return`, or an assignment to self, missing?",
            "没有得到结果。是不是漏了 `return`，或者忘了给 self 的属性赋值？",
        )
    if hint := _slip({**task.error_slips, **task.slips}, attempt):
        return hint
    are_arrays = all(
        isinstance(value, (np.ndarray, np.number, float, int)) for value in (got, want)
    )
    if are_arrays and np.shape(got) != np.shape(want):
        return say(
            f"The shape should be {np.shape(want)}, but it is {np.shape(got)}.",
            f"形状应为 {np.shape(want)}，而你的是 {np.shape(got)}。",
        )
    return ""


def _slip(slips: Slips, attempt: Attempt) -> str:
    for hint, shows_it in slips.items():
        try:
            if shows_it(attempt):
                return str(hint)
        except Exception:  # a result of the wrong kind, or another error, shows no slip
            continue
    return ""


def _describe(error: BaseException) -> str:
    """With the last line of the reader's own code that ran, and not one deep in a library."""
    frames = list(traceback.walk_tb(error.__traceback__))
    packages = [str(frame.f_globals.get("__name__")).partition(".")[0] for frame, _ in frames]
    own = [n for n, name in enumerate(packages) if name not in ("numpy", "common", "ch_examples")]
    place = traceback.extract_tb(error.__traceback__)[own[-1] if own else -1]
    what = f"{type(error).__name__}: {error}"
    return say(
        f"It raised {what}\n  in {place.name}: {place.line}",
        f"运行时出错 {what}\n  位于 {place.name}：{place.line}",
    )
