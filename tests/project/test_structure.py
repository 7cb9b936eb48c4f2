"""Imports go one way, and importing does nothing."""

import ast
import configparser
import os
import re
import sys
import sysconfig
from importlib.util import find_spec
from pathlib import Path

import pytest
from PIL import Image

import mnist
from dataset import _loader
from tests.support import ROOT, put, run_python

PROJECT = {"mnist", "common", "dataset", "ch_examples", "benchmarks", "tests"}
EXTRAS = {
    "matplotlib",
    "PIL",
    "scipy",
    "pyarrow",
    "torch",
    "paddle",
    "keras",
    "threadpoolctl",
    "onnx",
    "onnxruntime",
    "nbformat",
    "nbclient",
    "IPython",
    "charset_normalizer",
    "markdown_it",
    "openpyxl",
    "psutil",
    "landlock",
    "pyseccomp",
    "nono_py",
}
MAY_IMPORT = {
    "mnist.py": set(),
    "common": {"common", "threadpoolctl", "torch", "paddle", "keras", "onnx", "onnxruntime"},
    "dataset": {"dataset", "mnist"} | EXTRAS,
    "ch_examples": {"ch_examples", "dataset", "common"} | EXTRAS,
}


def imports(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from [] if node.level else [node.module.split(".")[0]]
        elif isinstance(node, ast.Call) and re.search(
            "(import_module|__import__)$", ast.unparse(node.func)
        ):
            yield from (a.value.split(".")[0] for a in node.args[:1] if isinstance(a, ast.Constant))


@pytest.mark.parametrize("part", MAY_IMPORT)
def test_imports_go_one_way(part):
    files = [ROOT / part] if part.endswith(".py") else (ROOT / part).rglob("*.py")
    used = {name for path in files for name in imports(path)}
    assert "numpy" in used and used & (PROJECT | EXTRAS) <= MAY_IMPORT[part]


def is_in_the_standard_library(name):
    if hasattr(sys, "stdlib_module_names"):
        return name in sys.stdlib_module_names
    origin = getattr(find_spec(name), "origin", None) or ""  # Python 3.9 has no such list
    is_in_its_folder = origin.startswith(sysconfig.get_path("stdlib")) and "-packages" not in origin
    return is_in_its_folder or origin in ("built-in", "frozen") or name in ("msvcrt", "winreg")


def foreign_imports(part, root=ROOT):
    files = [root / part] if part.endswith(".py") else (root / part).rglob("*.py")
    used = {name for path in files for name in imports(path)} - {"numpy"} - MAY_IMPORT[part]
    return {name for name in used if not is_in_the_standard_library(name)}


@pytest.mark.parametrize("part", ["mnist.py", "common"])
def test_only_numpy_and_the_listed_extras_are_imported(part):
    assert foreign_imports(part) == set()


def test_another_import_would_be_noticed(tmp_path):
    code = b"import os, math, numpy, pytest\ndef f():\n    from scipy.special import expit\n"
    put(tmp_path / "common/_inner/new.py", code + b"    importlib.import_module('numba')")
    assert foreign_imports("common", tmp_path) == {"pytest", "scipy", "numba"}


def test_importing_needs_only_numpy_and_touches_nothing(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "cwd"))
    modules = [f"common.{path.stem}" for path in ROOT.glob("common/[a-z]*.py")]
    parts = ["mnist", "batches", "transforms", "augment", "subsets", "checks", "formats", "cli"]
    parts += ["variants", "adapters"]
    modules += [f"dataset.{name}" for name in parts]
    program = f"""
import sys
sys.modules.update(dict.fromkeys({EXTRAS}))
sys.addaudithook(lambda event, _: event.startswith("socket.") and sys.exit(event))
import {", ".join(modules)}
"""
    run_python("-c", program)
    assert os.listdir() == []


@pytest.mark.parametrize(
    ("module", "missing", "package"),
    [
        ("dataset.plot", "matplotlib", "matplotlib"),
        ("dataset.handwriting", "PIL", "pillow"),
        ("dataset.handwriting", "scipy", "scipy"),
        ("ch_examples.quickstart", "matplotlib", "matplotlib"),
        ("ch_examples.ch08_deep_convnet", "matplotlib", "matplotlib"),
        ("ch_examples.frameworks_torch", "torch", "torch"),
        ("ch_examples.frameworks_paddle", "paddle", "paddlepaddle"),
        ("ch_examples.frameworks_keras", "keras", "keras"),
    ],
)
def test_a_missing_library_says_how_to_install_it(module, missing, package):
    program = f"import sys; sys.modules['{missing}'] = None; import {module}"
    assert f"pip install {package}" in run_python("-c", program, check=False).stderr


def test_pictures_are_imported_and_plotted_without_scipy(digits):
    for number, (image, label) in enumerate(zip(digits[2][:20], digits[3])):
        Path("train", str(label)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(f"train/{label}/{number}.png")
    program = "import sys; sys.modules['scipy'] = None\n"
    program += "from dataset import cli, formats, plot\n"
    program += "plot.grid(*formats.read('train')[0])\n"
    run_python("-c", program + "sys.exit(cli.main(['import', 'train', '--data-dir', 'idx']))")
    assert len(mnist.load_mnist(data_dir="idx", verify=False)[0][0]) == 20


@pytest.mark.parametrize("extra", ["plot", "images", "workbook", "docs", "test"])
def test_each_extra_that_leads_to_handwriting_brings_scipy(extra):
    setup = configparser.ConfigParser()
    setup.read(ROOT / "setup.cfg", encoding="utf-8")
    assert "scipy" in setup["options.extras_require"][extra]


def test_the_stub_and_the_header_match_the_loader():
    def signatures(path):
        tree = ast.parse(Path(path).read_text(encoding="utf-8"))
        functions = [node for node in tree.body if isinstance(node, ast.FunctionDef)]
        return {f.name: ast.unparse(f.args) for f in functions if f.name in mnist.__all__}

    assert signatures(ROOT / "dataset/mnist.pyi") == signatures(mnist.__file__)
    assert re.search(rf"{mnist.__version__}.*MIT", mnist.__doc__)


def test_dataset_uses_just_the_listed_names_of_the_loader():
    sources = "".join(path.read_text(encoding="utf-8") for path in ROOT.glob("dataset/**/*.py"))
    used = set(re.findall(r"loader\.([A-Za-z]\w*)", sources)) & vars(mnist).keys()
    listed = set(re.findall(r"\w+", _loader.__doc__)) & vars(mnist).keys()
    assert used - set(mnist.__all__) <= listed


def borrowed_private_names(path):
    """Underscored names that a module imports or reads, and does not define itself."""
    nodes = list(ast.walk(ast.parse(path.read_text(encoding="utf-8"))))
    own = {node.name for node in nodes if isinstance(node, (ast.FunctionDef, ast.ClassDef))}
    for node in nodes:
        if isinstance(getattr(node, "ctx", None), ast.Store):
            own.add(getattr(node, "attr", getattr(node, "id", None)))
    for node in nodes:
        if isinstance(node, ast.ImportFrom) and node.module.split(".")[0] in PROJECT:
            package = ROOT.joinpath(*node.module.split("."))
            names = [a.name for a in node.names if not list(package.glob(f"{a.name}*"))]
        elif isinstance(node, ast.Attribute):
            names = {node.attr} - own
        else:
            continue
        yield from (name for name in names if re.match("_[^_]", name))


@pytest.mark.parametrize(
    "part",
    ["mnist.py", "dataset/**/*.py", "common/**/*.py", "ch_examples/**/*.py", "benchmarks/*.py"],
)
def test_no_module_uses_anothers_underscored_names(part):
    library_names = {"_replace"}  # NamedTuple's is public
    for path in ROOT.glob(part):
        assert set(borrowed_private_names(path)) <= library_names, path


def test_the_core_of_common_imports_no_public_module():
    folders = [ROOT / "common" / name for name in ("_core", "_arrays", "_layers")]
    paths = [path for folder in folders for path in folder.rglob("*.py")]
    assert paths
    for path in paths:
        text = path.read_text(encoding="utf-8")
        assert not re.findall(r"^\s*(?:from|import) common(?!\._)", text, re.M), path
