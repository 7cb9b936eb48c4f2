import hashlib
import itertools
import os
import shutil
import socket
from collections import Counter
from pathlib import Path

# With `pytest -n`, each core has a worker already, and more threads would only compete.
if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ["OMP_NUM_THREADS"] = "1"
# Workers and scripts keep the memory that they free. Getting it anew from Linux is slow.
os.environ["MALLOC_MMAP_THRESHOLD_"] = os.environ["MALLOC_TRIM_THRESHOLD_"] = str(2**29)

import pytest
from hypothesis import HealthCheck, settings

import mnist
from tests.support import BUNDLED, FASHION, NAMES, ROOT, official, put, put_arrays, unpacked

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")
SERIAL = itertools.count()  # no folder gets the name of one that is gone


def pytest_addoption(parser):
    parser.addoption("--forbid-skips", action="store_true", help="fail for a missing library")
    parser.addoption("--slow", action="store_true", help="also run the tests that take long")
    text = "fail where our code uses something that is deprecated"
    parser.addoption("--forbid-deprecated", action="store_true", help=text)
    text = "leave out the tests that FILE lists, and add to it those that pass"
    parser.addoption("--passed", type=Path, metavar="FILE", help=text)


def pytest_configure(config):
    if config.getoption("--forbid-deprecated"):
        ours = r"(mnist|mnist_under_test|common|dataset|ch_examples|benchmarks)(\..*)?$"
        config.addinivalue_line("filterwarnings", f"error::DeprecationWarning:{ours}")


def pytest_collection_modifyitems(config, items):
    if (record := config.getoption("--passed")) and record.exists():
        passed = set(record.read_text(encoding="utf-8").splitlines())
        config.hook.pytest_deselected(items=[item for item in items if item.nodeid in passed])
        items[:] = [item for item in items if item.nodeid not in passed]
    if not config.getoption("--slow"):
        for item in items:
            if item.get_closest_marker("slow"):
                item.add_marker(pytest.mark.skip(reason="is slow"))


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item, call):
    report = (yield).get_result()
    forbidden = item.config.getoption("--forbid-skips")
    if forbidden and report.skipped and "Fashion-MNIST" not in str(report.longrepr):
        report.outcome, report.longrepr = "failed", f"not allowed to skip: {report.longrepr[2]}"


def pytest_terminal_summary(terminalreporter, config):
    if (record := config.getoption("--passed")) and not hasattr(config, "workerinput"):
        with open(record, "a", encoding="utf-8") as file:
            file.writelines(f"{r.nodeid}\n" for r in terminalreporter.stats.get("passed", []))

    remedies = Counter()
    for report in terminalreporter.stats.get("skipped", []):
        _, _, reason = report.longrepr
        if "could not import" in reason:
            remedy = 'need more libraries: pip install -r .ci/requirements.txt ".[workbook]"'
        elif "is slow" in reason:
            remedy = "are slow. To run them too: pytest --slow"
        elif "Fashion-MNIST" in reason:
            remedy = f"need Fashion-MNIST's four .gz files in {FASHION}"
        else:
            remedy = "need another system, Python or NumPy. For each reason: pytest -rs"
        remedies[remedy] += 1
    for remedy, count in remedies.items():
        terminalreporter.write_line(f"Skipped {count} that {remedy}")


@pytest.fixture(scope="session", autouse=True)
def private_home(tmp_path_factory):
    """Keeps every test, and every process that it starts, out of the user's home."""
    home = tmp_path_factory.mktemp("session-home")
    with pytest.MonkeyPatch.context() as patch:
        for name in ("HOME", "USERPROFILE", "LOCALAPPDATA"):
            patch.setenv(name, str(home))
        for name in list(os.environ):
            if name.lower().endswith("_proxy") or name.startswith(("MNIST_", "XDG_", "KERAS_HOME")):
                patch.delenv(name)
        patch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)  # or each process compiles anew
        patch.setenv("MNIST_MIRRORS", (home / "no-mirror").as_uri())
        patch.setenv("MPLBACKEND", "Agg")
        patch.setenv("MPLCONFIGDIR", str(home / "matplotlib"))  # its font list is slow
        patch.setenv("KERAS_BACKEND", "torch")
        yield home


@pytest.fixture(scope="session")
def warm_cache(private_home):
    mnist.load_mnist(False)
    return mnist.Plan().cache_path


def files_in(folder):
    return {path: path.lstat().st_mtime_ns for path in folder.rglob("*")}


@pytest.fixture(scope="session")
def untouched():
    """Folders that a test left as they were. Deleting them would take longer than most tests."""
    return {}


@pytest.fixture
def borrow(untouched, tmp_path_factory, request):
    """borrow(name, fill) gives a folder as `fill` makes it. It is kept if the test fails."""
    lent, failures = {}, request.session.testsfailed

    def borrow(name, fill):
        if name not in untouched:
            fill(folder := tmp_path_factory.mktemp(f"{name}{next(SERIAL)}", numbered=False))
            untouched[name] = folder, files_in(folder)
        lent[name] = untouched.pop(name)
        return lent[name][0]

    yield borrow
    for name, (folder, files) in lent.items():
        if folder.exists() and files_in(folder) == files:
            untouched[name] = folder, files
        elif request.session.testsfailed == failures:
            shutil.rmtree(folder, ignore_errors=True)


@pytest.fixture
def tmp_path(borrow):
    """As pytest's own, with the test's working directory in it."""
    return borrow("test", lambda folder: (folder / "cwd").mkdir())


@pytest.fixture(autouse=True)
def home(private_home, warm_cache, borrow, monkeypatch):
    """It holds MNIST's cache, and nothing that another test left."""

    def link_the_cache(folder):  # the loader replaces a cache, and never writes into one
        cache = folder / warm_cache.relative_to(private_home)
        cache.parent.mkdir(parents=True)
        os.link(warm_cache, cache)

    home = borrow("home", link_the_cache)
    for name in ("HOME", "USERPROFILE", "LOCALAPPDATA"):
        monkeypatch.setenv(name, str(home))
    return home


@pytest.fixture
def no_cache(home):
    """As before the first load."""
    shutil.rmtree(home)


@pytest.fixture(autouse=True)
def loopback_only(tmp_path, monkeypatch):
    resolve = socket.getaddrinfo

    def guarded(host, *args, **kwargs):
        assert host in ("127.0.0.1", "localhost", None), f"a test tried to reach {host}"
        return resolve(host, *args, **kwargs)

    monkeypatch.setattr(socket, "getaddrinfo", guarded)
    monkeypatch.chdir(tmp_path / "cwd")


@pytest.fixture(scope="session")
def digits():
    """The real x_train, t_train, x_test, t_test."""
    return official()


@pytest.fixture(scope="session")
def project(pytestconfig, request):
    """The small project or, with --slow, ours."""
    return ROOT if pytestconfig.getoption("--slow") else request.getfixturevalue("small_project")


@pytest.fixture(scope="session")
def small_project(tmp_path_factory):
    """mnist.py and its bundled data, in which "MNIST" is only 3,000 images."""
    project = tmp_path_factory.mktemp("project")
    few = [array[:count] for array, count in zip(official(), (2000, 2000, 1000, 1000))]
    bundled, code = put_arrays(project / "dataset/data", few), (ROOT / "mnist.py").read_bytes()
    for name in NAMES:
        ours, new = (hashlib.sha256(unpacked(name, f)).hexdigest() for f in (BUNDLED, bundled))
        code = code.replace(ours.encode(), new.encode())
    put(project / "mnist.py", code)
    return project


@pytest.fixture(scope="session")
def bundled(project):
    return project / "dataset/data"
