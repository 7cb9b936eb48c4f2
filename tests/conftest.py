import gzip
import io
import os
import socket
from collections import Counter
from unittest import mock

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


@pytest.fixture(scope="session", autouse=True)
def training_images_unpacked_once():
    """Most tests load them. Any other content, even one changed byte, goes through gzip."""
    real, name = gzip.GzipFile, support.NAMES[0]
    packed, unpacked = support.packed(name), support.unpacked(name)

    def open_gzip(filename=None, mode=None, compresslevel=9, fileobj=None, mtime=None):
        if type(fileobj) in (io.BytesIO, io.BufferedReader) and mode in (None, "rb"):
            start = fileobj.tell()
            if fileobj.read(16) == packed[:16]:
                fileobj.seek(start)
                if fileobj.read() == packed:
                    return io.BufferedReader(io.BytesIO(unpacked))
            fileobj.seek(start)
        return real(filename, mode, compresslevel, fileobj, mtime)

    with mock.patch("gzip.GzipFile", open_gzip):
        yield
