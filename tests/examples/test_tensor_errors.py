"""A Chinese notebook explains Tensor's errors in Chinese."""

import re

import numpy as np
import pytest

from ch_examples.workbook._judge.tensor_errors import translation_of
from ch_examples.workbook._language import speaking
from ch_examples.workbook.tasks import Task, judge
from common import autograd
from common.autograd import Tensor
from common.build import affine  # noqa: F401
from tests.support import ROOT, run_python

MISTAKES = [
    "(lambda x: grad(lambda _: x.sum())(x))(np.ones(2))",
    "w.backward()",
    "w.backward(np.ones(3))",
    "a = np.ones(2); a += w",
    "np.sum(w, dtype=float)",
    "np.sum(w).backward(); w -= w.grad",
    "np.asarray(w)",
    "w[0] = 1",
    "np.linalg.det(w)",
    "w.detach()",
    "np.where(w, 1, 2)",
    "loss = np.sum(w); loss.backward(); loss.backward()",
    "grad(lambda x: x.backward())(1.0)",
    "grad(len)('text')",
    "layer = affine(2, 2); turned = layer.W.T; grad(lambda _: turned.sum())(layer)",
    "noisy = operation(lambda x: (x + np.random.rand(), lambda d: d)); grad(grad(noisy))(1.0)",
    "grad(lambda x: (x, x))(1.0)",
    "grad(lambda x: x)(np.ones(2))",
    "grad(lambda _: 1.0)(affine(2, 2))",
    "AutoLayer()(np.ones((1, 2)))",
    "layer_of(lambda self, x: None)(np.ones((1, 2)))",
    "layer_of(lambda self, x, y: x)(np.ones((1, 2)))",
    "layer_of(lambda self, x: affine(2, 2)(x)).forward(np.ones((1, 2)))",
    "m = layer_of(lambda self, x: vars(self).setdefault('W', np.ones(1)) * self.b)"
    "; m.b = np.ones(1); grad(lambda m: m(1.0))(m)",
    "grad(grad(lambda x: layer_of(lambda self, x: self.call(ByHand(), x))(x).sum()))(1.0)",
]


def layer_of(formula):
    return type("Mine", (autograd.AutoLayer,), {"formula": formula})()


class ByHand:
    def forward(self, x):
        self.x = x
        return x**2

    def backward(self, dout):
        return 2 * self.x * dout


def test_each_error_has_its_own_translation():
    translations = set()
    for code in MISTAKES:
        with pytest.raises((TypeError, ValueError, AttributeError, RuntimeError)) as caught:
            exec(code, vars(autograd) | globals() | {"w": Tensor([1.0, 2.0])})
        assert translation_of(caught.value) == ""
        with speaking("zh"):
            translations.add(translation_of(caught.value))
    sources = [path.read_text(encoding="utf-8") for path in ROOT.glob("common/**/*.py")]
    named = re.findall(r"\bnamed\(\s*\w+Error,", "".join(sources))
    assert "" not in translations and len(translations) == len(named)


def test_a_check_gives_it_as_the_hint():
    task = Task("double", lambda rng, size: {"x": rng.normal(size=size)}, lambda x: 2 * x)
    with speaking("zh"):
        assert "丢失梯度" in judge(task, lambda x: np.asarray(2 * Tensor(x))).hint


def test_a_cell_that_fails_prints_it_once():
    pytest.importorskip("IPython")
    program = """
import sys
from IPython import InteractiveShell
sys.stdout.reconfigure(encoding="ascii", errors="backslashreplace")
cells = ["from ch_examples.workbook import set_language", "from common.autograd import Tensor"]
cells += ["float(Tensor(1))", "set_language('zh')", "set_language('zh')", "float(Tensor(1))", "1/0"]
for cell in cells:
    InteractiveShell.instance().run_cell(cell)
"""
    assert run_python("-c", program).stdout.count(ascii("提示：")[1:-1]) == 1
