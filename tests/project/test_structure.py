"""Imports go one way, and importing does nothing."""

import ast
import os
import re
from pathlib import Path

import pytest

import mnist
from dataset import _loader
from tests.support import ROOT, run_python

PROJECT = {"mnist", "common", "dataset", "ch_examples", "benchmarks", "tests"}
EXTRAS = {
    "matplotlib",
    "PIL",
    "pyarrow",
    "torch",
    "paddle",
    "keras",
    "threadpoolctl",
    "onnx",
    "nbformat",
    "nbclient",
    "IPython",
}
MAY_IMPORT = {
    "mnist.py": set(),
    "common": {"common", "threadpoolctl", "torch", "paddle", "keras", "onnx"},
    "dataset": {"dataset", "mnist"} | EXTRAS,
    "ch_examples": {"ch_examples", "dataset", "common"} | EXTRAS,
}


def imports(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield (node.module or "").split(".")[0]


@pytest.mark.parametrize("part", MAY_IMPORT)
def test_imports_go_one_way(part):
    files = [ROOT / part] if part.endswith(".py") else (ROOT / part).rglob("*.py")
    used = {name for path in files for name in imports(path)}
    assert "numpy" in used and used & (PROJECT | EXTRAS) <= MAY_IMPORT[part]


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
    for path in ROOT.glob("common/_core/*.py"):
        text = path.read_text(encoding="utf-8")
        assert not re.findall(r"^\s*(?:from|import) common(?!\._)", text, re.M), path
