"""What a task is, and the judge that tries a reader's answer to it and explains a failure."""

from __future__ import annotations

import copy
import enum
import textwrap
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

Rng = np.random.Generator
_SIZES = (1, 2, 3, 4)  # small inputs come first, so the first failure is the smallest
_TRIES_FOR_EACH_SIZE = 12


class Status(enum.Enum):
    PASSED = "passed"
    FAILED = "FAILED"
    UNWRITTEN = "not written yet"
    TIMED_OUT = "out of time"
    NOT_RUN = "not run"


class Verdict(NamedTuple):
    status: Status
    message: str = ""


class Mistake(Exception):
    """What is wrong with an answer, in words for its writer."""


class Attempt(SimpleNamespace):
    """The inputs of one try as attributes, with what was expected, `want`, and what came, `got`."""


@dataclass(frozen=True)
class Task:
    """A task compares an answer with the right results, checks properties of it, or does both.

    inputs    makes random inputs by name, from a generator and a size from 1 to 4
    expected  gives the right result for those inputs: a value, or a dict of values by name
    run       gives the answer's result; by default it calls the answer with the inputs
    slips     hints, each with a test of whether a failed Attempt shows that slip
    also      checks more, and raises Mistake
    """

    name: str
    inputs: Callable[[Rng, int], dict[str, Any]] | None = None
    expected: Callable[..., Any] | None = None
    run: Callable[..., Any] | None = None
    slips: Mapping[str, Callable[[Attempt], object]] = field(default_factory=dict)
    also: Callable[[Any, Rng], None] | None = None


def judge(task: Task, answer: Any, seed: int | None = None) -> Verdict:
    """On new random inputs or, with a seed, on the same ones each time."""
    if str(getattr(answer, "__module__", "")).startswith("common."):
        return Verdict(Status.FAILED, f"{task.name} is imported from common. Write your own.")
    rng, global_state = np.random.default_rng(seed), np.random.get_state()
    np.random.seed(rng.integers(2**32))
    try:
        with np.errstate(all="ignore"):
            sizes = np.repeat(_SIZES, _TRIES_FOR_EACH_SIZE).tolist() if task.inputs else []
            remarks = [_compare(task, answer, rng, size) for size in sizes]
            if task.also:
                with _blaming_the_answer(""):
                    task.also(answer, rng)
    except NotImplementedError as error:
        where = traceback.extract_tb(error.__traceback__)[-1].name
        return Verdict(Status.UNWRITTEN, f"Replace `raise NotImplementedError` in {where}.")
    except Mistake as mistake:
        return Verdict(Status.FAILED, str(mistake))
    finally:
        np.random.set_state(global_state)
    return Verdict(Status.PASSED, max(remarks, default=""))


def close(got: Any, want: Any) -> bool:
    """The same shape, and values so near that it does not matter where a 1e-7 was added."""
    if isinstance(want, dict):
        return all(close(got[name], value) for name, value in want.items())
    try:
        values = np.asarray(got, float)
    except (TypeError, ValueError):
        return False
    return values.shape == np.shape(want) and np.allclose(values, want, rtol=1e-4, atol=5e-4)


def show(name: str, value: Any) -> str:
    with np.printoptions(precision=4, suppress=True, threshold=200):
        text = str(value) if isinstance(value, np.ndarray) else repr(value)
        if isinstance(value, (float, np.number)):
            text = f"{value:.6g}"
    if isinstance(value, np.ndarray) and value.ndim > 1:
        return f"  {name}, of shape {value.shape}:\n{textwrap.indent(text, '    ')}"
    return f"  {name} = {text}"


def _compare(task: Task, answer: Any, rng: Rng, size: int) -> str:
    """Raises Mistake, or returns a remark on a right answer."""
    assert task.inputs and task.expected
    inputs = task.inputs(rng, size)
    want, given = task.expected(**copy.deepcopy(inputs)), copy.deepcopy(inputs)
    opening = "\n".join(
        ["The smallest input that we found to fail:", *map(show, inputs, inputs.values())]
    )
    with _blaming_the_answer(opening + "\n"):
        got = task.run(answer, **given) if task.run else answer(*given.values())

    wanted, found = (want, got) if isinstance(want, dict) else ({"result": want}, {"result": got})
    for name, value in wanted.items():
        if not close(found[name], value):
            hint = _hint(task, Attempt(**inputs, want=want, got=got), found[name], value)
            lines = [opening, "Expected:", show(name, value), "Yours:", show(name, found[name])]
            raise Mistake("\n".join([*lines, f"Hint: {hint}"] if hint else lines))
    remark = ""
    for name, value in inputs.items():
        if isinstance(value, np.ndarray) and not np.allclose(given[name], value):
            remark = (
                f"The result is right, but your code changed {name}, which its caller may still "
                "need.\nHint: make a new array, as in `a = a * b`, and not `a *= b`."
            )
            if name != "dout":  # the book's own Relu does that, and a plain network can bear it
                raise Mistake(f"{opening}\n{remark}")
    return remark


def _hint(task: Task, attempt: Attempt, got: Any, want: Any) -> str:
    if got is None:
        return "Nothing came back. Is a `return`, or an assignment to self, missing?"
    for hint, shows_it in task.slips.items():
        try:
            if shows_it(attempt):
                return hint
        except (TypeError, ValueError, IndexError):  # a result of the wrong kind shows no slip
            continue
    if isinstance(got, (np.ndarray, float, int)) and np.shape(got) != np.shape(want):
        return f"The shape should be {np.shape(want)}, but it is {np.shape(got)}."
    return ""


@contextmanager
def _blaming_the_answer(opening: str) -> Iterator[None]:
    try:
        yield
    except (NotImplementedError, Mistake):
        raise
    except (Exception, SystemExit) as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        raise Mistake(
            f"{opening}It raised {type(error).__name__}: {error}\n  in {frame.name}: {frame.line}"
        ) from None
