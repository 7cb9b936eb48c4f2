"""From-scratch tutorials, which fetch MNIST's files for themselves, under `run`."""

import http.server
import threading
from pathlib import Path
from urllib.request import urlopen

import pytest

from dataset.adapters import _downloads, patch
from tests.support import NAMES, packed, put, run_python

OFFLINE = "import socket; socket.getaddrinfo = None\n"
REPORT = "\nprint(x.shape, int(x.sum(dtype='i8')), t[:3].tolist())"
TUTORIALS = {  # the library that it needs, and its code
    "urlretrieve": (
        "urllib",
        """
import gzip, os
from urllib import request
import numpy as np

base_url = "http://dead.invalid/exdb/mnist/"
for name in ["t10k-images-idx3-ubyte.gz", "t10k-labels-idx1-ubyte.gz"]:
    if not os.path.exists(name):
        request.urlretrieve(base_url + name, name, lambda blocks, size, total: blocks / total)
with gzip.open("t10k-images-idx3-ubyte.gz") as f:
    x = np.frombuffer(f.read(), np.uint8, offset=16).reshape(-1, 28, 28)
with gzip.open("t10k-labels-idx1-ubyte.gz") as f:
    t = np.frombuffer(f.read(), np.uint8, offset=8)
""",
    ),
    "urlopen": (
        "urllib",
        """
import gzip
from urllib.request import Request, build_opener, install_opener, urlopen
import numpy as np

install_opener(build_opener())
def fetch(name):
    url = "https://dead.invalid/someone/mnist/raw/master/" + name
    with urlopen(Request(url, headers={"User-Agent": "Mozilla/5.0"}), timeout=10) as reply:
        assert reply.status == 200 and int(reply.headers["Content-Length"]) > 0
        return np.frombuffer(gzip.GzipFile(fileobj=reply).read(), np.uint8)
x = fetch("t10k-images-idx3-ubyte.gz")[16:].reshape(-1, 28, 28)
t = fetch("t10k-labels-idx1-ubyte.gz")[8:]
""",
    ),
    "requests": (
        "requests",
        """
import gzip
import numpy as np
import requests

url = "https://dead.invalid/cvdf-datasets/mnist/"
reply = requests.get(url + "t10k-images-idx3-ubyte.gz", stream=True)
reply.raise_for_status()
with open("images.gz", "wb") as f:
    for chunk in reply.iter_content(chunk_size=128):
        f.write(chunk)
x = np.frombuffer(gzip.open("images.gz").read(), np.uint8)[16:].reshape(-1, 28, 28)
labels = requests.Session().get(url + "t10k-labels-idx1-ubyte.gz").content
t = np.frombuffer(gzip.decompress(labels), np.uint8)[8:]
""",
    ),
    "npz": (
        "urllib",
        """
import urllib.request
import numpy as np

path, _ = urllib.request.urlretrieve("https://dead.invalid/tf-keras-datasets/mnist.npz")
with np.load(path) as f:
    x, t = f["x_test"], f["y_test"]
    assert f["x_train"].shape == (60000, 28, 28) and f["y_train"].dtype == np.uint8
urllib.request.urlcleanup()
""",
    ),
}


def report_of(digits):
    x, t = digits[2:]
    return f"{x.shape} {x.sum(dtype='i8')} {t[:3].tolist()}\n"


@pytest.mark.parametrize("name", TUTORIALS)
def test_it_runs_unchanged_and_offline(name, digits):
    library, code = TUTORIALS[name]
    pytest.importorskip(library)
    result = run_python(
        "-m", "dataset", "run", put(Path("main.py"), (OFFLINE + code + REPORT).encode())
    )
    assert result.stdout == report_of(digits)
    assert result.stderr.count("comes from our verified copy") == (1 if name == "npz" else 2)


@pytest.mark.parametrize(
    "url",
    [
        "http://a.invalid/train-images-idx3-ubyte.gz",
        "https://a.invalid/tensorflow/tf-keras-datasets/train-images-idx3-ubyte.gz",  # Fashion's
        "http://fashion-mnist.a.invalid/train-images-idx3-ubyte.gz",
        "http://a.invalid/fashion-mnist/raw/master/data/train-images-idx3-ubyte.gz",
        "http://a.invalid/mnist/fashion/train-images-idx3-ubyte.gz",
        "http://a.invalid/kmnist/dataset/kmnist/train-images-idx3-ubyte.gz",
        "http://a.invalid/mnist/corrupted/train-images-idx3-ubyte.gz",
        "http://a.invalid/fashion/mnist.npz",
        "http://a.invalid/rotated-mnist/mnist.npz",
        "http://a.invalid/mnist/readme.txt",
        "file:///mnist/train-images-idx3-ubyte.gz",
    ],
)
def test_an_address_that_does_not_name_mnist_is_not_served(url):
    assert _downloads.file_meant(url) is None


def run(code):
    return run_python("-m", "dataset", "run", put(Path("main.py"), code.encode()))


def test_a_published_md5_passes_offline_from_four_threads():
    code = f"""
import hashlib
from concurrent.futures import ThreadPoolExecutor
from urllib.request import urlopen

def md5(name):
    with urlopen("http://yann.lecun.com/exdb/mnist//" + name) as reply:
        size = int(dict(reply.getheaders())["Content-Length"])
        return hashlib.md5(reply.read(size)).hexdigest()[:6]

print(*ThreadPoolExecutor(4).map(md5, {NAMES}))
"""
    result = run(OFFLINE + code)
    assert result.stdout.split() == ["f68b3c", "d53e10", "9fb629", "ec2911"]
    assert result.stderr.count("comes from our verified copy.") == 4  # and none was asked first


def test_the_books_layout_runs_its_own_loader_and_layer():
    loader = """
import gzip, urllib.request
url_base = "https://ossci-datasets.s3.amazonaws.com/mnist/"
def load_mnist():
    return list(gzip.open(urllib.request.urlopen(url_base + "t10k-labels-idx1-ubyte.gz")).read(11))
"""
    put(Path("dataset/mnist.py"), loader.encode())
    put(Path("common/layers.py"), b"class Relu: forward = staticmethod(lambda x: x[8:])")
    script = "import sys; sys.path.append('..')\nfrom dataset.mnist import load_mnist\n"
    script += "from common.layers import Relu\nprint(Relu.forward(load_mnist()))"
    put(Path("ch05/main.py"), (OFFLINE + script).encode())
    assert run_python("-m", "dataset", "run", "main.py", cwd="ch05").stdout == "[7, 2, 1]\n"


class Reply(http.server.BaseHTTPRequestHandler):
    """The address's first folder says how to behave."""

    def do_GET(self):
        behaviour = self.path.split("/")[1]
        if behaviour == "stalls":
            self.server.stopping.wait(10)
            return
        if behaviour == "lacks-labels" and "idx1" in self.path:
            behaviour = "missing"
        body = b"<html>Log in</html>" if behaviour == "page" else b"theirs"
        if behaviour == "busy-once":
            behaviour = "alive" if hasattr(self.server, "was_busy") else "503"
            self.server.was_busy = True
        statuses = {"missing": 404, "moved": 302}
        self.send_response(
            int(behaviour) if behaviour.isdecimal() else statuses.get(behaviour, 200)
        )
        self.send_header("Location", self.path.replace("moved", "alive"))
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *args):
        pass


@pytest.fixture
def url():
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Reply) as server:
        server.stopping = threading.Event()
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.stopping.set()
        server.shutdown()


@pytest.fixture(params=["urllib", "requests"])
def get(request):
    library = pytest.importorskip(request.param)

    def with_requests(url):
        reply = library.get(url)
        reply.raise_for_status()
        return reply.content

    with patch():
        yield with_requests if request.param == "requests" else lambda url: urlopen(url).read()


@pytest.mark.parametrize(
    "path",
    [
        "rotated-mnist/mnist.npz",
        "alive/mnist.npz",
        f"alive/mnist/{NAMES[0]}",
        f"moved/mnist/{NAMES[0]}",
        f"alive/kmnist/{NAMES[0]}",
    ],
)
def test_a_server_that_is_alive_gives_its_own_file(get, url, path, capsys):
    assert get(f"{url}/{path}") == b"theirs" and capsys.readouterr().err == ""


@pytest.mark.parametrize("behaviour", ["missing", "410", "stalls"])
def test_our_copy_comes_when_the_server_or_the_file_is_gone(
    get, url, behaviour, capsys, monkeypatch
):
    if behaviour == "stalls":
        monkeypatch.setattr(_downloads, "STALL_SECONDS", 0.2)
    assert get(f"{url}/{behaviour}/mnist/{NAMES[3]}") == packed(NAMES[3])
    assert "verified copy, since 127.0.0.1" in capsys.readouterr().err


def test_our_labels_never_join_someone_elses_images(get, url):
    assert get(f"{url}/lacks-labels/mnist/{NAMES[2]}") == b"theirs"
    with pytest.raises(OSError, match="404"):
        get(f"{url}/lacks-labels/mnist/{NAMES[3]}")


def test_someone_elses_images_never_join_our_labels(get, url):
    assert get(f"{url}/lacks-labels/mnist/{NAMES[3]}") == packed(NAMES[3])
    with pytest.raises(OSError, match="may not belong together"):
        get(f"{url}/lacks-labels/mnist/{NAMES[2]}")


def test_a_login_page_reaches_the_script(get, url):
    assert get(f"{url}/page/mnist/{NAMES[3]}") == b"<html>Log in</html>"


def test_a_script_that_tries_again_gets_its_servers_file(get, url):
    with pytest.raises(OSError, match="503"):
        get(f"{url}/busy-once/mnist/{NAMES[3]}")
    assert get(f"{url}/busy-once/mnist/{NAMES[3]}") == b"theirs"


@pytest.mark.parametrize("status", ["401", "403", "416", "429", "500"])
def test_a_servers_own_answer_reaches_the_script(get, url, status):
    with pytest.raises(OSError, match=f"^(HTTP Error )?{status}"):
        get(f"{url}/{status}/mnist/{NAMES[3]}")


def test_keras_checks_a_published_hash(tmp_path):
    keras = pytest.importorskip("keras")
    origin = f"https://storage.googleapis.com/cvdf-datasets/mnist/{NAMES[3]}"
    with patch():
        md5 = "ec29112dd5afa0611ce80d1b7f02629c"
        path = keras.utils.get_file(origin=origin, file_hash=md5, cache_dir=tmp_path)
    assert Path(path).read_bytes() == packed(NAMES[3])
