"""From-scratch tutorials, which fetch MNIST's files for themselves, under `run`."""

import http.server
import threading
from pathlib import Path

import pytest

from dataset.adapters._downloads import file_meant
from tests.support import put, run_python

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
        "http://a.invalid/mnist/readme.txt",
        "file:///mnist/train-images-idx3-ubyte.gz",
    ],
)
def test_an_address_that_does_not_name_mnist_is_not_served(url):
    assert file_meant(url) is None


def test_other_requests_reach_their_server():
    class Reply(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"theirs")

    with http.server.HTTPServer(("127.0.0.1", 0), Reply) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/kmnist/train-images-idx3-ubyte.gz"
        code = f"from urllib.request import urlopen; print(urlopen('{url}').read())"
        result = run_python("-m", "dataset", "run", put(Path("main.py"), code.encode()))
        server.shutdown()
    assert (result.stdout, result.stderr) == ("b'theirs'\n", "")
