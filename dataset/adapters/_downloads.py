"""Answers a tutorial's own requests for MNIST's files, through urllib and requests.

Like _serving.py, `run` loads this file by its path, so it imports nothing of ours.
"""

from __future__ import annotations

import io
import re
import sys
from collections.abc import Callable
from typing import Any
from urllib.parse import unquote, urlsplit

_FILE = re.compile(r"(train|t10k)-(images-idx3|labels-idx1)-ubyte\.gz")
_OTHER_DATA = re.compile(r"fashion|[a-z]mnist")  # KMNIST and the like use the same file names
_REPOSITORY = re.compile(r"raw|blob|resolve|refs|heads|master|main|data|[0-9a-f]{40}")


def file_meant(url: str) -> str | None:
    """The name of MNIST's file, if the address says that it is MNIST's."""
    parts = urlsplit(url)
    *folders, name = unquote(parts.path).lower().split("/")
    if parts.scheme not in ("http", "https", "ftp"):
        return None
    if any(map(_OTHER_DATA.search, [parts.hostname or "", *folders])):
        return None
    while folders and _REPOSITORY.fullmatch(folders[-1]):  # as in .../mnist/raw/master/
        folders.pop()
    is_meant = name == "mnist.npz" or (_FILE.fullmatch(name) and folders[-1:] == ["mnist"])
    return name if is_meant else None


class Downloads:
    """`content_of` gives the bytes of one of MNIST's files, by its name."""

    def __init__(self, content_of: Callable[[str], bytes]) -> None:
        self._content_of, self._is_loading = content_of, False
        # Every urlopen and urlretrieve ends in the first, and every requests.get in the second.
        self.hooks: dict[str, tuple[str, Callable[..., Any]]] = {
            "urllib.request": ("OpenerDirector.open", self._open),
            "requests": ("adapters.HTTPAdapter.send", self._send),
        }

    def _answer(self, url: str, method: str) -> tuple[io.BytesIO, dict[str, str]] | None:
        name = file_meant(url)
        # While our loader looks for the data, a request may be its own.
        if name is None or method not in ("GET", "HEAD") or self._is_loading:
            return None
        self._is_loading = True
        try:
            content = self._content_of(name)
        finally:
            self._is_loading = False
        if method == "GET":
            print(f"fishbook-mnist: {name} comes from our verified copy.", file=sys.stderr)
        headers = {"Content-Length": str(len(content)), "Content-Type": "application/octet-stream"}
        return io.BytesIO(content if method == "GET" else b""), headers

    def _open(
        self, original: Any, opener: Any, fullurl: Any, data: Any = None, *more: Any, **options: Any
    ) -> Any:
        from http.client import HTTPMessage
        from urllib.response import addinfourl

        is_text = isinstance(fullurl, str)  # or else a Request
        url, method = (fullurl, "GET") if is_text else (fullurl.full_url, fullurl.get_method())
        answer = self._answer(url, method) if data is None else None
        if answer is None:
            return original(opener, fullurl, data, *more, **options)
        body, headers = answer
        message = HTTPMessage()
        for name, value in headers.items():
            message[name] = value
        reply = addinfourl(body, message, url, 200)
        vars(reply).update(getheader=message.get, length=len(body.getvalue()), reason="OK")
        return reply

    def _send(self, original: Any, adapter: Any, request: Any, *more: Any, **options: Any) -> Any:
        answer = self._answer(request.url, request.method)
        if answer is None:
            return original(adapter, request, *more, **options)
        from urllib3 import HTTPResponse

        body, headers = answer
        raw = HTTPResponse(
            body, headers, 200, reason="OK", preload_content=False, request_method=request.method
        )
        return adapter.build_response(request, raw)
