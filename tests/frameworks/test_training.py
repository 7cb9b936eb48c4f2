"""The framework lessons: each trains through its own loop or fit, and gives NumPy's losses."""

import importlib
import re

import pytest
from numpy.testing import assert_allclose

from ch_examples import frameworks_numpy
from ch_examples._lesson import Lesson
from ch_examples.frameworks_numpy import Experiment
from tests.examples.test_lessons import accuracy, run_lesson

FRAMEWORKS = ["torch", "paddle", "keras"]


def twenty_steps(module):
    experiment = Experiment(Lesson(quick=True))
    experiment.batches.x, experiment.epochs = experiment.batches.x[: 20 * 32], 1
    return module.train(experiment)[0]


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_twenty_sgd_steps_give_numpys_losses(framework):
    pytest.importorskip(framework)
    got = twenty_steps(importlib.import_module(f"ch_examples.frameworks_{framework}"))
    assert len(got) == 20 and got[-1] < got[0] - 0.5
    assert_allclose(got, twenty_steps(frameworks_numpy), rtol=0, atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_the_lesson_learns(framework):
    pytest.importorskip(framework)
    assert accuracy(run_lesson(f"frameworks_{framework}")) > 88


@pytest.mark.slow
def test_the_comparison():
    for framework in FRAMEWORKS:
        pytest.importorskip(framework)
    found = re.findall(r"test accuracy ([\d.]+)%.*within (\S+)", run_lesson("frameworks_compare"))
    assert len(found) == 4 and all(float(score) > 88 and float(gap) < 1e-4 for score, gap in found)
