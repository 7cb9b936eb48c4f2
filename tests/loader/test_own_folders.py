"""A reader's own `common` and `dataset` come before ours."""

import shutil
from pathlib import Path

import pytest

import common
from tests.support import ROOT, put, run_python

AS_THE_BOOK = "import sys, os\nsys.path.append(os.pardir)\n"
FUNCTIONS = """
def sigmoid(x): return "their sigmoid"
softmax = cross_entropy_error = sum_squared_error = sigmoid
"""
LAYERS = """
from common.functions import *
class Relu:
    def forward(self, x): return "their relu"
"""
LOUD = "print('an unrelated file ran')\ndef helper(): return 'their helper'\n"


def run(script, files, start=AS_THE_BOOK, check=True):
    """The script lies in a chapter's folder, beside the files."""
    for name, text in files.items():
        put(Path("book", name), text.encode())
    put(Path("book/ch05/script.py"), (start + script).encode())
    result = run_python("script.py", cwd="book/ch05", check=check)
    return result.stdout.strip() if check else result.stderr.splitlines()[-1]


def test_both_packages_step_aside_in_the_same_way():
    one, other = (ROOT / name / "_step_aside.py" for name in ("common", "dataset"))
    assert one.read_bytes() == other.read_bytes()


@pytest.mark.parametrize("init", [{}, {"common/__init__.py": "", "dataset/__init__.py": ""}])
def test_their_modules_run_and_ours_fill_the_gaps(init):
    files = {
        "common/layers.py": LAYERS,
        "common/functions.py": FUNCTIONS,
        "dataset/mnist.py": "def load_mnist(): return 'their data'",
    }
    script = """
from common.layers import *
from common.gradient import numerical_gradient
from dataset.mnist import load_mnist
from dataset.transforms import Standardize
print(Relu().forward(0), sigmoid(0), load_mnist(), Standardize.of("mnist") is not None, sep=", ")
"""
    assert run(script, files | init) == "their relu, their sigmoid, their data, True"


def test_our_layers_call_their_functions():
    script = "from common.layers import sigmoid; print(sigmoid(0))"
    assert run(script, {"common/functions.py": FUNCTIONS}) == "their sigmoid"


def test_a_later_volume_runs_beside_our_layers():
    files = {
        "common/util.py": "from common.np import GPU\ndef preprocess(text): return text.split()",
        "common/np.py": "GPU = False",
        "dataset/spiral.py": "def load_data(): return 'a spiral'",
    }
    script = """
from dataset import spiral
from common.util import preprocess
from common.layers import Pooling, np
print(spiral.load_data(), preprocess("a b"), Pooling(2, 2).forward(np.ones((1, 1, 4, 4))).shape)
"""
    assert run(script, files) == "a spiral ['a', 'b'] (1, 1, 2, 2)"


def test_what_cannot_come_from_ours_is_an_error_that_names_both_folders():
    respelled = LAYERS + "class AFFINE: pass"
    error = run("import common.multi_layer_net", {"common/layers.py": respelled}, check=False)
    assert str(Path("book/common").resolve()) in error and str(ROOT / "common") in error


BOTH = {"common/layers.py": LAYERS, "dataset/mnist.py": "def load_mnist(): return 'their data'"}
IMPORTS = "from common.layers import Relu\nfrom dataset.mnist import load_mnist\n"


@pytest.mark.parametrize(
    ("script", "cwd"),
    [
        (AS_THE_BOOK + IMPORTS, "book"),
        ("import sys, os; sys.path.append(os.path.abspath('..'))\n" + IMPORTS, "."),
        ("import sys; sys.path += ['../../book']\n" + IMPORTS, "book"),
    ],
)
def test_a_script_gets_its_parent_from_anywhere(script, cwd):
    for name, text in BOTH.items():
        put(Path("book", name), text.encode())
    script += "print(Relu().forward(0), load_mnist())"
    path = put(Path("book/ch05/script.py"), script.encode()).absolute()
    assert run_python(path, cwd=cwd).stdout == "their relu their data\n"


def test_a_script_that_adds_its_parent_after_its_imports_is_told_so():
    assert "before your own" in run(AS_THE_BOOK, BOTH, start=IMPORTS, check=False)


def test_a_script_that_does_not_add_its_parent_gets_ours():
    start = "# sys.path.append(os.pardir)\n" + IMPORTS
    assert run("print(hasattr(Relu, 'backward'))", BOTH, start) == "True"


@pytest.mark.parametrize(
    ("first", "again"),
    [
        ("common.layers", "from common.layers import Relu"),
        ("common.layers", "import common.trainer"),
        ("common.layers", "import common.layers; common.layers.Relu"),
        ("common.layers", "import common.layers as layers"),
        ("common.layers", "from common import layers"),
        ("dataset.mnist", "from common.layers import *"),
        ("dataset.mnist, common", "from common.layers import *"),
        ("common.layers", "from dataset.mnist import load_mnist"),
    ],
)
def test_a_folder_that_a_notebook_adds_too_late_is_an_error(first, again):
    for name, text in BOTH.items():
        put(Path("book", name), text.encode())
    code = f"import {first}, sys\nsys.path.append('book')\n{again}"
    assert "before your own" in run_python("-c", code, check=False).stderr


def test_the_packages_can_be_sent_to_a_worker():
    cloudpickle = pytest.importorskip("cloudpickle")
    assert cloudpickle.loads(cloudpickle.dumps(common)) is common


BOOKS_LAYERS = """
import numpy as np
class Affine:
    def __init__(self, W, b): self.W, self.b, self.dW, self.db = W, b, None, None
    def forward(self, x):
        self.x = x
        return x @ self.W + self.b
    def backward(self, dout):
        self.dW, self.db = self.x.T @ dout, dout.sum(axis=0)
        return dout @ self.W.T
class Dropout:
    def __init__(self, dropout_ratio=0.5): self.dropout_ratio = dropout_ratio
    def forward(self, x, train_flg=True):
        self.mask = np.random.rand(*x.shape) > self.dropout_ratio
        return x * (self.mask if train_flg else 1 - self.dropout_ratio)
    def backward(self, dout): return dout * self.mask
"""
BOOKS_OPTIMIZER = """
class SGD:
    def __init__(self, lr=0.01): self.lr = lr
    def update(self, params, grads):
        for key in params.keys(): params[key] -= self.lr * grads[key]
"""


def test_our_networks_and_trainer_run_on_the_books_layers_and_optimizer():
    script = """
import numpy as np
import common.exchange, common.layers, common.optimizer
from common._layers.structure import all_layers
from common.build import affine
from common.multi_layer_net import MultiLayerNet
from common.multi_layer_net_extend import MultiLayerNetExtend
from common.network import Sequential
from common.trainer import Trainer
np.random.seed(0)
x = np.random.randn(60, 4)
t = x[:, :3].argmax(axis=1)
for network, name, lr in [
    (Sequential([affine(4, 9), common.layers.Dropout(0.1), affine(9, 3)]), "sgd", 0.5),
    (MultiLayerNet(4, [9], 3), "sgd", 0.5),
    (MultiLayerNetExtend(4, [9], 3, use_dropout=True, dropout_ration=0.1), "adamw", 0.05),
]:
    trainer = Trainer(network, x, t, x, t, 60, 60, name, {"lr": lr}, verbose=False, max_grad_norm=5)
    trainer.train()
    assert type(all_layers(network.layers)[0]) is common.layers.Affine
    print(network.accuracy(x, t) > 0.9, type(trainer.optimizer) is common.optimizer.SGD)
"""
    files = {"common/layers.py": BOOKS_LAYERS, "common/optimizer.py": BOOKS_OPTIMIZER}
    assert run(script, files).splitlines() == ["True True", "True True", "True False"]


def test_the_plain_layers_call_their_im2col():
    util = "def im2col(*_): raise SystemExit('their im2col')"
    script = "from common.plain import Pooling, np; Pooling(2, 2).forward(np.ones((1, 1, 4, 4)))"
    assert run(script, {"common/util.py": util}, check=False) == "their im2col"


@pytest.mark.parametrize("first", ["", "import common.layers, dataset.transforms\n"])
def test_unrelated_modules_change_nothing(first):
    files = {"common/util.py": LOUD, "dataset/transforms.py": LOUD, "dataset/mnist/0.txt": ""}
    files |= {"common/__init__.py": "", "dataset/__init__.py": ""}
    script = """
from common.multi_layer_net import MultiLayerNet
from dataset import mnist, variants
print(len(MultiLayerNet(4, [3], 2).params), mnist.train_num)
"""
    assert run(script, files, first + AS_THE_BOOK) == "4 60000"


def test_their_init_and_their_lone_file_give_their_names():
    files = {
        "common/__init__.py": "from .helper import value\nprint('once')",
        "common/helper.py": "value = 1\nprint('only')",
        "dataset.py": "class Mine: pass",
    }
    script = (
        "import common.helper\nfrom dataset import Mine, mnist\nprint(common.value, Mine.__name__)"
    )
    assert run(script, files).split() == ["only", "once", "1", "Mine"]


def test_an_edited_copy_of_ours_is_theirs():
    shutil.copytree(ROOT / "common", "book/common", ignore=shutil.ignore_patterns("__pycache__"))
    edited = (ROOT / "common/layers.py").read_text(encoding="utf-8") + "\nprint('edited')\n"
    assert run("import common.multi_layer_net", {"common/layers.py": edited}) == "edited"


def test_another_copy_of_the_project_is_not_theirs():
    files = {"site-packages/common/layers.py": LAYERS, "site-packages/ch_examples/__init__.py": ""}
    script = "from common.layers import Relu, np; print(Relu().forward(np.ones(1)))"
    assert run(script, files, "import sys; sys.path.append('../site-packages')\n") == "[1.]"


def test_our_commands_run_beside_a_folder_of_data():
    put(Path("dataset/mnist/0.png"), b"")
    assert run_python("-m", "dataset", "--version").stdout.startswith("fishbook-mnist")
