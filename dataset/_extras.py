"""Says how to install an optional library that is missing."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def needs(package: str, purpose: str) -> Iterator[None]:
    """Wrap the import of an optional package, named as pip knows it."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"{purpose} needs {package} ({error}). To get it: python -m pip install {package} "
            f"(with uv: uv pip install {package})",
            name=error.name,
        ) from None
