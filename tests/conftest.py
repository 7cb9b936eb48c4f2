import os
import socket
from collections import Counter

# With `pytest -n`, each core has a worker already, and more threads would only compete.
if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ["OMP_NUM_THREADS"] = "1"
# Workers and scripts keep the memory that they free. Getting it anew from Linux is slow.
os.environ["MALLOC_MMAP_THRESHOLD_"] = os.environ["MALLOC_TRIM_THRESHOLD_"] = str(2**29)

import pytest
from hypothesis import HealthCheck, settings

from tests import support

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--forbid-skips", action="store_true", help="fail for a missing library")
    parser.addoption("--slow", action="store_true", help="also run the tests that take minutes")


def pytest_collection_modifyitems(config, items):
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


def pytest_terminal_summary(terminalreporter):
    remedies = Counter()
    for report in terminalreporter.stats.get("skipped", []):
        _, _, reason = report.longrepr
        if "could not import" in reason:
            remedy = 'need more libraries: pip install -r .ci/requirements.txt ".[workbook]"'
        elif "is slow" in reason:
            remedy = "take minutes. To run them too: pytest --slow"
        elif "Fashion-MNIST" in reason:
            remedy = f"need Fashion-MNIST's four .gz files in {support.FASHION}"
        else:
            remedy = "need another system, Python or NumPy. For each reason: pytest -rs"
        remedies[remedy] += 1
    for remedy, count in remedies.items():
        terminalreporter.write_line(f"Skipped {count} that {remedy}")


@pytest.fixture(scope="session", autouse=True)
def private_home(tmp_path_factory):
    """Keeps every test, and every process that it starts, out of the user's home."""
    home = tmp_path_factory.mktemp("home")
    with pytest.MonkeyPatch.context() as patch:
        for name in ("HOME", "USERPROFILE", "LOCALAPPDATA"):
            patch.setenv(name, str(home))
        for name in list(os.environ):
            if name.lower().endswith("_proxy") or name.startswith(("MNIST_", "XDG_", "KERAS_HOME")):
                patch.delenv(name)
        patch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)  # or each process compiles anew
        patch.setenv("MNIST_MIRRORS", (home / "no-mirror").as_uri())
        patch.setenv("MPLBACKEND", "Agg")
        patch.setenv("KERAS_BACKEND", "torch")
        yield home


@pytest.fixture(autouse=True)
def own_data_folder(private_home, tmp_path, monkeypatch):
    """No test finds the cache that another left in the home folder."""
    for name in ("HOME", "USERPROFILE", "LOCALAPPDATA"):
        monkeypatch.setenv(name, str(tmp_path / "own home"))
    monkeypatch.setenv("MPLCONFIGDIR", str(private_home / "matplotlib"))  # its font list is slow


@pytest.fixture(autouse=True)
def loopback_only(tmp_path, monkeypatch):
    resolve = socket.getaddrinfo

    def guarded(host, *args, **kwargs):
        assert host in ("127.0.0.1", "localhost", None), f"a test tried to reach {host}"
        return resolve(host, *args, **kwargs)

    monkeypatch.setattr(socket, "getaddrinfo", guarded)
    (tmp_path / "cwd").mkdir()
    monkeypatch.chdir(tmp_path / "cwd")


@pytest.fixture(scope="session")
def digits():
    """The real x_train, t_train, x_test, t_test."""
    return support.official()
