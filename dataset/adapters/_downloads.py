"""Answers a tutorial's own requests for MNIST's files, through urllib and requests.

A well-known address gets our copy at once. Any other may hold someone's altered MNIST, so it is
really asked, and the script gets its answer. Our copy comes only if the server or the file is gone.

Like _serving.py, `run` loads this file by its path, so it imports nothing of ours.
"""

from __future__ import annotations

import io
import re
import sys
import threading
from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any
from urllib.parse import unquote, urlsplit

# These hold the four .gz files, of which ours are exact copies. Our mnist.npz has only the same
# arrays as Keras's, so no address of that is here: a script may check its hash.
WELL_KNOWN = (
    "yann.lecun.com/exdb/mnist",
    "ossci-datasets.s3.amazonaws.com/mnist",
    "storage.googleapis.com/cvdf-datasets/mnist",
    "dataset.bj.bcebos.com/mnist",
    "raw.githubusercontent.com/fgnt/mnist/master",
    "github.com/fgnt/mnist/raw/master",
)
STALL_SECONDS = 15.0  # in which a server must answer
_GONE = (404, 410)

_FILE = re.compile(r"(train|t10k)-(images-idx3|labels-idx1)-ubyte\.gz")
_OTHER_DATA = re.compile(  # KMNIST and the like use the same file names
    r"fashion|[a-z]mnist|rotat|nois[ey]|corrupt|permut|moving|colou?red|binari[sz]|adversarial"
)
_REPOSITORY = re.compile(r"raw|blob|resolve|refs|heads|master|main|data|[0-9a-f]{40}")


def file_meant(url: str) -> str | None:
    """The name of MNIST's file, if the address looks like MNIST's."""
    (host, *folders), name = _place(url)
    if urlsplit(url).scheme not in ("http", "https", "ftp"):
        return None
    if any(map(_OTHER_DATA.search, [host, *folders])):
        return None
    while folders and _REPOSITORY.fullmatch(folders[-1]):  # as in .../mnist/raw/master/
        folders.pop()
    is_meant = name == "mnist.npz" or (_FILE.fullmatch(name) and folders[-1:] == ["mnist"])
    return name if is_meant else None


def _place(url: str) -> tuple[tuple[str, ...], str]:
    """The host with the folders, and the file's name."""
    parts = urlsplit(url.lower())
    *folders, name = unquote(parts.path).split("/")
    host = parts.netloc.rpartition("@")[2].removeprefix("www.")  # never with a password
    return (host, *filter(None, folders)), name


class Downloads:
    """`content_of` gives the bytes of one of MNIST's files, by its name."""

    def __init__(self, content_of: Callable[[str], bytes]) -> None:
        self._content_of = content_of
        self._is_replaced: dict[object, bool] = {}  # by data set, whether our copy stands in for it
        # Every urlopen and urlretrieve ends in the first, and every requests.get in the second.
        self.hooks: dict[str, tuple[str, Callable[..., Any]]] = {
            "urllib.request": ("OpenerDirector.open", self._open),
            "requests": ("Session.send", self._send),
        }

    def _answer(self, url: str, method: str, ask: Callable[[], Any]) -> Any:
        """The server's reply, or the bytes of our copy."""
        folder, name = _place(url)
        if name != "mnist.npz" and "/".join(folder) in WELL_KNOWN:
            return self._our_copy(name, method, "")
        outcome = _reply_or_error(ask)
        status = getattr(outcome, "status_code", getattr(outcome, "status", None))
        is_gone = status in _GONE or (status is None and isinstance(outcome, Exception))
        # The first outcome decides for all four files, so that two data sets are never mixed.
        is_replaced = self._is_replaced.setdefault((folder, name == "mnist.npz"), is_gone)
        if is_gone and is_replaced:
            return self._our_copy(name, method, f", since {folder[0]} failed ({status or outcome})")
        if isinstance(outcome, Exception):
            raise outcome
        if is_replaced:
            raise OSError(
                f"{folder[0]} has {name}, but fishbook-mnist gave an official file when that "
                "server failed, and the two may not belong together. Delete the files that the "
                "script has saved, and run it again."
            )
        return outcome

    def _our_copy(self, name: str, method: str, reason: str) -> bytes:
        if method == "GET":
            sys.stderr.write(f"fishbook-mnist: {name} comes from our verified copy{reason}.\n")
        return self._content_of(name)

    def _open(
        self, original: Any, opener: Any, fullurl: Any, data: Any = None, *more: Any, **options: Any
    ) -> Any:
        ask = partial(original, opener, fullurl, data, *more, **options)
        is_text = isinstance(fullurl, str)  # or else a Request
        url, method = (fullurl, "GET") if is_text else (fullurl.full_url, fullurl.get_method())
        if data is not None or not _is_a_download(url, method):
            return ask()
        reply = self._answer(url, method, ask)
        return _as_http_response(reply, method, url) if isinstance(reply, bytes) else reply

    def _send(self, original: Any, session: Any, request: Any, **options: Any) -> Any:
        from urllib3 import HTTPResponse

        url, method = request.url, request.method
        if not _is_a_download(url, method):
            return original(session, request, **options)
        # As a stream, so that a long download is not taken for a server that does not answer.
        ask = partial(original, session, request, **options | {"stream": True})
        reply = self._answer(url, method, ask)
        if isinstance(reply, bytes):
            body = io.BytesIO(reply if method == "GET" else b"")
            raw = HTTPResponse(
                body,
                _headers(reply),
                200,
                reason="OK",
                preload_content=False,
                request_method=method,
            )
            reply = sys.modules["requests"].adapters.HTTPAdapter().build_response(request, raw)
        if not options.get("stream"):
            _ = reply.content  # reads it, as the script expects
        return reply


def _is_a_download(url: str, method: str) -> bool:
    return method in ("GET", "HEAD") and file_meant(url) is not None


def _reply_or_error(ask: Callable[[], Any]) -> Any:
    """Asks on a thread, which can be left behind if the server does not answer."""
    outcomes: list[Any] = []

    def run() -> None:
        try:
            outcomes.append(ask())
        except Exception as error:  # each library has its own
            outcomes.append(error)

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    thread.join(STALL_SECONDS)
    return outcomes[0] if outcomes else TimeoutError(f"it stalled for {STALL_SECONDS:g} s")


def _headers(content: bytes) -> dict[str, str]:
    return {"Content-Length": str(len(content)), "Content-Type": "application/octet-stream"}


def _as_http_response(content: bytes, method: str, url: str) -> Any:
    """urllib's own kind of reply, read from memory in place of a socket."""
    from http.client import HTTPResponse

    lines = ["HTTP/1.1 200 OK", *map(": ".join, _headers(content).items()), "", ""]
    message = "\r\n".join(lines).encode() + content
    socket: Any = SimpleNamespace(makefile=lambda _: io.BufferedReader(io.BytesIO(message)))
    response = HTTPResponse(socket, method=method)
    response.begin()
    response.url = url
    return response
