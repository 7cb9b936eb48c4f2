"""A small change to a solution either fails its check, or carries the rest of the chapter."""

import contextlib
import functools
import io
import re
import warnings
from unittest.mock import patch

import numpy as np
import pytest

pytest.importorskip("nbformat")

from ch_examples import workbook
from ch_examples.workbook._course.checks import LIBRARIES, TASKS
from ch_examples.workbook.tasks import Status
from dataset import mnist
from tests.examples.solutions import SOLVED, changed_solutions, chapter_of, verdicts_on_changes

STILL_RIGHT = {  # how many changes pass
    "softmax": 2,  # axis=1 is the last axis
    "log_softmax": 2,
    "numerical_gradient": 1,  # every slope is overwritten
    "slide_filter": 1,  # as in im2col
    "convolve": 1,
    "im2col": 1,  # every window is overwritten, whatever it starts as
    "Pooling": 2,  # col2im reshapes again
}
# Of these, any number of changes may pass.
ANY_SOUND_DESIGN = ["CausalBlock", "GPT", "random_windows", "Denoiser", "DigitNet"]
# Chapter 14's last spread is exactly 0 for the solution, and about 2 for other sound designs.
NOT_COMPARED = {"spread"}
STEPS, TRAINING_IMAGES, TEST_IMAGES = 20, 3000, 500

load_all = functools.cache(mnist.load_mnist)


def load_a_few(*arguments, **options):
    parts = zip(load_all(*arguments, **options), (TRAINING_IMAGES, TEST_IMAGES))
    return tuple((x[:count].copy(), t[:count].copy()) for (x, t), count in parts)


def results_of(chapter, seed, old="", new=""):
    """The numbers that a short run of the chapter leaves, by name. A warning is an error."""
    plt = pytest.importorskip("matplotlib.pyplot")
    if chapter in LIBRARIES:
        pytest.importorskip(LIBRARIES[chapter]).manual_seed(seed)
    np.random.seed(seed)
    names = {"__name__": "notebook"}
    with contextlib.ExitStack() as stack:
        stack.enter_context(patch.object(mnist, "load_mnist", load_a_few))
        stack.enter_context(patch.object(workbook, "passed", lambda *_: True))
        stack.enter_context(patch.object(plt, "show", lambda *_, **__: None))
        stack.enter_context(contextlib.redirect_stdout(io.StringIO()))
        stack.enter_context(warnings.catch_warnings())
        stack.callback(plt.close, "all")
        warnings.simplefilter("error", RuntimeWarning)
        for cell in SOLVED[chapter].cells:
            if cell.cell_type == "code" and cell.metadata.get("tags", ["demo"]) == ["demo"]:
                source = new if cell.source == old else cell.source
                exec(re.sub(r"(?m)^( *\w*STEPS = )[\d_]+", rf"\g<1>{STEPS}", source), names)
    return dict(sizes_in({n: v for n, v in names.items() if n[0] != "_" and n not in NOT_COMPARED}))


def sizes_in(values, path=""):
    for key, value in values.items():
        if isinstance(value, dict):
            yield from sizes_in(value, f"{path}{key}.")
        elif isinstance(value, list) and value and all(np.isscalar(part) for part in value):
            yield from sizes_in({key: np.array(value)}, path)
        elif (
            isinstance(value, (float, np.floating, np.ndarray))
            and np.result_type(value).kind == "f"
        ):
            yield f"{path}{key}", float(np.sqrt(np.mean(np.square(value, dtype=float))))


results_of_the_solution = functools.cache(results_of)


def require_that_it_carries(chapter, old, new):
    """Another design gives other numbers, but no loss, accuracy or image of another size.

    A short run is noisy, so each size may match the solution's under any of a few seeds.
    """
    unlike = results_of(chapter, 0, old, new)
    assert unlike and unlike.keys() == results_of_the_solution(chapter, 0).keys()
    for seed in range(4):
        want = results_of_the_solution(chapter, seed)
        unlike = {name: size for name, size in unlike.items() if not is_near(size, want[name])}
        if not unlike:
            return
    raise AssertionError({name: f"{size}, not {want[name]}" for name, size in unlike.items()})


def is_near(size, want):
    return want / 1.5 - 0.05 <= size <= want * 1.5 + 0.05


@pytest.mark.slow
@pytest.mark.parametrize(
    "task",
    [
        pytest.param(
            task, marks=[pytest.mark.longest] * (task in [*STILL_RIGHT, *ANY_SOUND_DESIGN])
        )
        for task in TASKS
    ],
)
def test_every_small_change_fails_or_carries_the_chapter(task):
    passing = {
        new: (what, old)
        for (what, old, new), (_, verdict) in zip(
            changed_solutions(task), verdicts_on_changes(task)
        )
        if verdict.status is Status.PASSED
    }
    whats = [what for what, _ in passing.values()]
    assert task in ANY_SOUND_DESIGN or len(passing) == STILL_RIGHT.get(task, 0), whats
    broken = {}
    for new, (what, old) in passing.items():
        try:
            require_that_it_carries(chapter_of(task), old, new)
        except Exception as error:
            broken[what] = repr(error)
    assert not broken


@pytest.mark.slow
@pytest.mark.longest
@pytest.mark.parametrize(
    ("task", "old", "new", "error"),
    [
        ("Network", "in reversed(self.layers)", "in self.layers", ValueError),
        (
            "Relu",
            "def backward(self, dout):",
            "def backward(self, dout):\n        dout = -dout",
            AssertionError,
        ),
    ],
)
def test_a_wrong_answer_would_not_carry_the_chapter(task, old, new, error):
    _, source, _ = next(changed_solutions(task))
    with pytest.raises(error):
        require_that_it_carries(chapter_of(task), source, source.replace(old, new))
